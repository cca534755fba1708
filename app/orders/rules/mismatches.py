"""Money that names a pending order and does not clearly pay it. The order waits for a person."""

from msgspec.structs import replace

from app.orders.models import Attempt, Change, Order
from app.orders.money import Money, Payment

NEAR_MISS_PERCENT = 2


def is_near_miss(order: Order, money: Money, checkout: Attempt | None) -> bool:
    """Say whether money that falls short, or is in another currency, was meant to be enough."""
    is_same_currency = money.currency == order.currency
    if checkout:
        return checkout.amount is None or not is_same_currency or money.amount < checkout.amount
    short = order.amount - order.amount_kept - money.amount
    return is_same_currency and short * 100 <= order.amount * NEAR_MISS_PERCENT


def set_aside(change: Change, payment: Payment) -> Change:
    """Keep money that may not be this order's as unmatched."""
    if change.order.status != "pending":
        return change.with_payment(payment)
    doubted = replace(payment, mismatch_for=change.order.id)
    change = change.with_payment(doubted).with_mismatch(payment.id)
    return ask_whose(replace(change, strays=(*change.strays, doubted)))


def doubt(change: Change, payment_id: str) -> Change:
    """Have a part payment hold its order, since more money may have come under another name."""
    for known in (each for each in change.partials if each.id == payment_id):
        doubted = replace(known, mismatch_for=change.order.id)
        change = change.with_payment(doubted, known).with_mismatch(known.id)
    return change


def ask_whose(change: Change) -> Change:
    """A checkout that its buyer has completed may be the one that took an unmatched payment.

    Asking its provider can no longer stop the buyer, so that need not wait for the deadline.
    """
    for attempt in change.open_attempts:
        is_suspect = any(each.provider == attempt.provider for each in change.strays)
        if is_suspect and attempt.processing and not attempt.close_asked:
            change = change.with_attempt(replace(attempt, close_asked=True))
    return change
