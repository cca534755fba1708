"""The rule: from what has been said of an overdue order, to its next state. It does no I/O.

When in doubt, the order is held. Only a person, or a limit that the shop has set, overrules that.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from app.orders.models import Said

State = Literal["attempts", "confirm_hook", "payment_processing", "payment_mismatch"]
Ruling = Literal["clear", "flag", "limit", "hold", "money"]

CLEARING = ("closed", "not_begun", "unpaid")
NO_ANSWER = ("none", "wait", "unusable", "paid")


class Word(NamedTuple):
    """The latest from one party, and when it was asked for."""

    said: Said | None = None  # it has not been asked yet
    asked_at: int = 0


class Times(NamedTuple):
    due_at: int  # the deadline, or the end of a pause. The buyer could still pay until then
    grace_ends: int
    wait_ends: int | None  # if MAX_WAIT_SECONDS is set


class TimeOut(NamedTuple):
    attempts_unverified: bool
    unconfirmed: bool
    overruled_by: Literal["release", "limit"] | None = None


def judge(word: Word, times: Times) -> Ruling:
    if word.said == "processing":
        return "money"
    if word.said in (None, "paid") or word.asked_at < times.due_at:
        return "hold"
    if word.said in CLEARING:
        return "clear"
    if word.said in ("open", "nobody"):
        return "flag" if word.asked_at >= times.grace_ends else "hold"
    return "hold" if times.wait_ends is None or word.asked_at < times.wait_ends else "limit"


def next_state(
    checkouts: Sequence[Word],
    shop: Word | None,
    times: Times,
    is_released: bool = False,
    has_mismatch: bool = False,
) -> State | TimeOut:
    """`checkouts` has a word for each open attempt. `shop` is None if there is no confirm hook."""
    providers = {judge(each, times) for each in checkouts}
    hook = "clear" if shop is None else judge(shop, times)
    flags = (bool(providers - {"clear"}), hook != "clear")
    if is_released:
        return TimeOut(*flags, "release")
    if "money" in providers:
        return "payment_processing"
    if has_mismatch:
        return "payment_mismatch"
    if "hold" in providers:
        return "attempts"
    if hook == "hold":
        return "confirm_hook"
    return TimeOut(*flags, "limit" if "limit" in (*providers, hook) else None)
