"""What a payment does to an order, and what becomes of the money."""

from msgspec.structs import replace

from app.orders.errors import Invalid, Refused, already_paid, deadline_passed, order_closed
from app.orders.models import (
    NO_GATES,
    Change,
    Gates,
    Money,
    Name,
    Order,
    Outcome,
    Payment,
    RefundReason,
)
from app.orders.rules.lifecycle import cancel, end
from app.orders.rules.refunds import owe_refund
from app.orders.rules.terms import with_terms

LARGEST_SUM = 2**63 - 1


def pay_in_full(change: Change, payment_id: str, name: Name) -> Change:
    """Pay all that is owed, or refuse: the shop can still hold this money back."""
    order = change.order
    if order.status == "paid":
        raise already_paid(order)
    if order.status == "cancelled":
        raise order_closed(order)
    if not in_time(order, change.now, change.gates):
        raise deadline_passed(order, change.now)
    owed = order.amount - order.amount_kept
    return record(change, payment_id, Money(name.provider, name.reference, owed, order.currency))


def record(change: Change, payment_id: str, money: Money) -> Change:
    """Record money that has moved. What the order can't use is owed back."""
    paid_at = time_paid(money, change.now)
    change = _fit_price(change, money, paid_at)
    before = change.order
    outcome = outcome_of(before, money, paid_at, change.gates)
    if not money.amount and outcome != "paid":
        raise Invalid("amount", "can be 0 only for a free order that is still pending")
    payment = as_payment(money, payment_id, before.id, outcome, change.now)
    change = replace(change, payment=payment).with_event("payment.recorded", payment_id)
    if outcome == "wrong_currency":
        return owe_refund(change, payment, money.amount, "wrong_currency")

    if before.amount_received + money.amount > LARGEST_SUM:
        raise Invalid("amount", "would take the order's sums past what can be stored")
    change = change.with_order(
        amount_received=before.amount_received + money.amount,
        amount_kept=before.amount_kept + money.amount,
    )
    if outcome == "partial":
        return replace(change, partials=(*change.partials, payment))
    if outcome == "paid":
        change = end(change, "paid").with_order(paid_at=paid_at).with_event("order.paid")
        excess = change.order.amount_kept - before.amount
        return owe_refund(change, payment, excess, "excess") if excess else change
    if before.status == "pending":  # late, so it is due, and there is nobody to ask
        change = cancel(change, "timeout")
    if _may_have_been_in_time(change, money):
        return owe_refund(change, payment, money.amount, "reported_late")
    return owe_refund(change, payment, money.amount, _why_unwanted(change.order, paid_at))


def _fit_price(change: Change, money: Money, paid_at: int) -> Change:
    """A checkout for what is owed pays it in full, whatever tax or a coupon made of the sum."""
    order = change.order
    is_usable = outcome_of(order, money, paid_at, change.gates) in ("paid", "partial")
    if not is_usable or order.amount - order.amount_kept not in money.prices:
        return change
    return with_terms(change, {"amount": order.amount_kept + money.amount})


def fit_recorded(change: Change, known: Payment, money: Money | None) -> Change:
    """A payment was taken for a part, and now its checkout shows that a discount made it so."""
    order = change.order
    if money is None or order.status != "pending" or known.outcome != "partial":
        return change
    if order.amount - order.amount_kept + known.amount not in money.prices:
        return change
    change = with_terms(change, {"amount": order.amount_kept})
    return end(change, "paid").with_order(paid_at=known.paid_at).with_event("order.paid")


def is_for_this_sum(order: Order, money: Money) -> bool:
    """Say whether money fits an order, and is not another shop's with the same order number."""
    ours = {order.amount, order.amount - order.amount_kept}
    return money.currency == order.currency and bool(ours & {money.amount, *money.prices})


def _may_have_been_in_time(change: Change, money: Money) -> bool:
    """A checkout that was never seen open after the deadline is found paid, at no known time."""
    unseen = any(a.provider == money.provider and not a.said_open for a in change.open_attempts)
    found_by_a_call = money.price is not None and money.paid_at is None
    return bool(change.order.attempts_unverified) and unseen and found_by_a_call


def adopt(change: Change, payment: Payment, checkout: Money | None = None) -> Change:
    """Record money that had matched no order, now that its order is known.

    If its `checkout` is known too, that has the sums, in the shop's own currency.
    """
    if checkout is not None:
        return record(change, payment.id, replace(checkout, paid_at=payment.paid_at))
    money = Money(
        payment.provider, payment.reference, payment.amount, payment.currency, payment.paid_at
    )
    return record(change, payment.id, money)


def in_time(order: Order, paid_at: int, gates: Gates = NO_GATES) -> bool:
    by_the_deadline = paid_at <= max(order.expires_at, gates.pause_ends)
    return order.status == "pending" and (by_the_deadline or order.open_attempts > 0)


def outcome_of(order: Order, money: Money, paid_at: int, gates: Gates = NO_GATES) -> Outcome:
    if money.currency != order.currency:
        return "wrong_currency"
    if order.status == "paid":
        return "duplicate"
    keeps_its_stock = order.status == "pending" and (gates.confirms or order.is_held)
    if not (keeps_its_stock or in_time(order, paid_at, gates)):
        return "late"
    return "paid" if order.amount_kept + money.amount >= order.amount else "partial"


def time_paid(money: Money, now: int) -> int:
    return now if money.paid_at is None else min(money.paid_at, now)


def as_payment(money: Money, id_: str, order_id: str | None, outcome: Outcome, now: int) -> Payment:
    return Payment(
        id=id_,
        order_id=order_id,
        provider=money.provider,
        reference=money.reference,
        amount=money.amount,
        currency=money.currency,
        paid_at=time_paid(money, now),
        recorded_at=now,
        outcome=outcome,
    )


def check_repeat(known: Payment, order_id: str | None, money: Money | None) -> None:
    """Allow a payment to be sent again, unless it names another order or amount."""
    if known.order_id not in (None, order_id):
        difference = "order"
    elif money is not None and (known.amount, known.currency) != (money.amount, money.currency):
        difference = "amount or currency"
    else:
        return
    raise Refused(
        "payment_conflict",
        f"This provider and reference are recorded as {known.id}, with another {difference}.",
    )


def _why_unwanted(order: Order, paid_at: int) -> RefundReason:
    if order.status == "paid":
        return "duplicate"
    timed_out = order.cancel_reason == "timeout"
    return "reported_late" if timed_out and paid_at <= order.expires_at else "late"
