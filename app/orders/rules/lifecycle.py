"""How a pending order is extended or cancelled. app/timeouts says when it times out."""

from app.orders.errors import already_paid, deadline_passed, order_closed
from app.orders.models import NO_GATES, CancelReason, Change, Deadline, Gates, HoldLimits, Order
from app.orders.rules.refunds import owe_refund
from app.orders.rules.reminders import follow_order
from app.orders.rules.terms import resolve_deadline


def check_running(order: Order, now: int, gates: Gates = NO_GATES) -> None:
    if order.status != "pending":
        raise order_closed(order)
    if now >= order.expires_at and not gates.is_paused(now):
        raise deadline_passed(order, now)


def check_extendable(change: Change) -> None:
    """A held order still has its stock, so it can be given more time."""
    if not change.order.is_held:
        check_running(change.order, change.now, change.gates)


def extend(change: Change, asked: Deadline, holds: HoldLimits) -> Change:
    """Keep the later of the two deadlines."""
    order = change.order
    check_extendable(change)
    deadline = resolve_deadline(asked, order.created_at, change.now, holds)
    if deadline <= order.expires_at:
        return change
    return move_deadline(change, deadline).with_event("order.extended")


def move_deadline(change: Change, deadline: int) -> Change:
    change = follow_order(change)  # first, so that no reminder that has lapsed comes back
    return follow_order(change.with_order(expires_at=deadline, check_at=deadline, held_by=None))


def cancel_on_request(change: Change, note: str | None) -> Change:
    if change.order.status == "paid":
        raise already_paid(change.order)
    if change.order.status == "cancelled":
        return change
    return cancel(change.with_order(cancel_note=note), "requested")


def cancel(change: Change, reason: CancelReason) -> Change:
    """Cancel a pending order. What was paid towards it is owed back."""
    change = _end(change, "cancelled").with_order(cancelled_at=change.now, cancel_reason=reason)
    for payment in (each for each in change.partials if each.currency == change.order.currency):
        change = owe_refund(change, payment, "incomplete")
    return change.with_event("order.cancelled")


def mark_paid(change: Change, paid_at: int) -> Change:
    return _end(change, "paid").with_order(paid_at=paid_at).with_event("order.paid")


def _end(change: Change, status: str) -> Change:
    """Leave `pending`. Attempts that are still open are closed in the background."""
    order = change.order
    change = follow_order(change.with_order(status=status, check_at=None, held_by=None))
    for payment in change.partials:
        if payment.currency != order.currency and payment.id in order.mismatch_ids:
            change = owe_refund(change, payment, "wrong_currency")
    return change
