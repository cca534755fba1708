"""Attempts: checkouts that must be closed before an order's goods are released."""

from msgspec.structs import replace

from app.orders.errors import Refused
from app.orders.models import Attempt, AttemptStatus, Change, Standing
from app.orders.rules.lifecycle import check_running

MOST_OPEN = 20


def open_attempt(change: Change, attempt: Attempt) -> Change:
    check_running(change.order, change.now, change.gates)
    if len(change.open_attempts) >= MOST_OPEN:
        detail = f"An order can have {MOST_OPEN} open attempts: close those that have failed."
        raise Refused("too_many_attempts", detail)
    return change.with_attempt(attempt)


def give_up_reference(change: Change, attempt: Attempt) -> Change:
    """Let a new order have a checkout that this one is done with, as after a declined card."""
    if attempt.status == "paid" or (attempt.status == "open" and change.order.status == "pending"):
        state = "has taken money" if attempt.status == "paid" else "is still open: close it first"
        raise Refused("attempt_conflict", f"This attempt of order {attempt.order_id} {state}.")
    closed = replace(attempt, status="closed", closed_at=attempt.closed_at or change.now)
    freed = replace(closed, reference=attempt.id, former_reference=attempt.reference)
    return change.with_attempt(freed)


def ask_to_close(change: Change, attempt: Attempt) -> Change:
    """It is open until its provider says otherwise, whatever the shop has said of it before."""
    is_reopened = attempt.status == "closed" and change.order.status == "pending"
    if (
        attempt.close_asked
        or attempt.former_reference
        or not (is_reopened or attempt.status == "open")
    ):
        return change
    return change.with_attempt(replace(attempt, status="open", closed_at=None, close_asked=True))


def find_open(change: Change, provider: str, reference: str | None) -> Attempt | None:
    named = (a for a in change.open_attempts if (a.provider, a.reference) == (provider, reference))
    return next(named, None)


def finish(change: Change, attempt: Attempt | None, status: AttemptStatus) -> Change:
    """Note that an open attempt is over. An overdue order that waited for it alone then ends."""
    if attempt is None:
        return change
    over = replace(attempt, status=status, closed_at=change.now)
    return replace(change.with_attempt(over), cause="news")


def take_word(change: Change, attempt: Attempt, word: Standing) -> Change:
    """Act on what a provider says of an open attempt. A word that is repeated writes no event."""
    has_failed = word in ("failed", "declined") or (word == "closed" and attempt.processing)
    if word == "processing" and attempt.progress != "processing":
        attempt = replace(attempt, progress="processing")
        change = change.with_event("attempt.processing", attempt.id)
    elif has_failed and attempt.progress != "failed":
        attempt = replace(attempt, progress="failed")
        change = change.with_event("attempt.failed", attempt.id)
    elif word in ("open", "not_begun") and attempt.processing:
        attempt = replace(attempt, progress=None)
    if word in ("closed", "failed"):
        return finish(change, attempt, "closed")
    return change if attempt in change.open_attempts else change.with_attempt(attempt)
