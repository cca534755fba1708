"""What a payment does to an order, and what becomes of the money."""

import msgspec
from msgspec.structs import replace

from app.orders.errors import Invalid, Refused, already_paid, deadline_passed, order_closed
from app.orders.models import NO_GATES, Attempt, Change, Gates, Name, Order
from app.orders.money import Account, Money, Outcome, OwedReason, Payment, Refund
from app.orders.rules.lifecycle import cancel, mark_paid
from app.orders.rules.mismatches import is_near_miss, set_aside
from app.orders.rules.refunds import book, keep, owe_refund
from app.orders.rules.reversals import follow_provider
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


def take(change: Change, payment_id: str, money: Money, checkout: Attempt | None) -> Change:
    """Take a report of money, or its repeat. `checkout` is the attempt that took it."""
    known = change.known_payment
    if money.may_be_gone and not change.known_reversals and not (known and known.order_id):
        return set_aside(change, known or as_payment(money, payment_id, change.now))
    if known is None:
        return record(change, payment_id, money, checkout)
    if known.order_id is None and money.price is not None:  # its sums, in the shop's own currency
        return record(change, known.id, replace(money, paid_at=known.paid_at), checkout, known)
    check_repeat(known, change.order.id, money)
    if known.order_id is None:
        return adopt(change, known, checkout)
    return _fit_recorded(change, known, money, checkout)


def record(
    change: Change,
    payment_id: str,
    money: Money,
    checkout: Attempt | None = None,
    known: Payment | None = None,
) -> Change:
    """Record money that has moved. What the order can't use is owed back."""
    payment = replace(as_payment(money, payment_id, change.now), order_id=change.order.id)
    if known:
        payment = replace(
            payment, reference=known.reference, recorded_at=known.recorded_at, note=known.note
        )
        payment = replace(payment, is_verified=payment.is_verified or known.is_verified)
    if money.price is not None and checkout is None:
        payment = replace(payment, is_guess=not _is_for_its_sum(change.order, money))
    before, account = _open_account(change, payment)
    paid_at = payment.paid_at
    if not account.is_spent:
        change = _fit_price(change, money, paid_at)
    order = change.order
    # A provider's refund counts as if it had come after the payment. A person sees what is left.
    counted = money if money.price is not None else replace(money, amount=account.left)
    outcome = "returned" if account.is_spent else outcome_of(order, counted, paid_at, change.gates)
    is_mismatch = (
        outcome in ("partial", "wrong_currency")
        and keeps_its_stock(order, paid_at, change.gates)
        and is_near_miss(order, counted, checkout)
    )
    if not money.amount and outcome != "paid" and not is_mismatch:
        raise Invalid("amount", "can be 0 only for a free order that is still pending")
    payment = replace(payment, outcome=outcome, mismatch_for=order.id if is_mismatch else None)
    change = change.with_payment(payment).with_event("payment.recorded", payment_id)
    if money.currency == order.currency:
        if order.amount_received + money.amount > LARGEST_SUM:
            raise Invalid("amount", "would take the order's sums past what can be stored")
        change = change.with_order(
            amount_received=order.amount_received + money.amount,
            amount_kept=order.amount_kept + money.amount,
        )
    change = book(change, before, account).with_mismatch(payment_id, is_mismatch)

    if is_mismatch or outcome in ("partial", "returned"):
        return replace(change, partials=(*change.partials, payment))
    if outcome == "wrong_currency":
        return owe_refund(change, payment, "wrong_currency")
    if outcome == "paid":
        change = mark_paid(change, paid_at)
        return owe_refund(change, payment, "excess", change.order.amount_kept - order.amount)
    if order.status == "pending":  # late, so it is due, and there is nobody to ask
        change = cancel(change, "timeout")
    if _may_have_been_in_time(change, money):
        return owe_refund(change, payment, "reported_late")
    return owe_refund(change, payment, _why_unwanted(change.order, paid_at))


def _is_for_its_sum(order: Order, money: Money) -> bool:
    sums = (order.amount, order.amount - order.amount_kept)
    fits = money.amount in sums or any(map(money.explains, sums))
    return fits and money.currency == order.currency


def _open_account(change: Change, payment: Payment) -> tuple[Account, Account]:
    """Return the account as other orders have booked it, and as this one is to."""
    refunds = change.account(payment).refunds
    before = Account(payment, tuple(r for r in refunds if r.order_id), change.known_reversals)
    adopted = tuple(replace(r, order_id=r.order_id or payment.order_id) for r in refunds)
    return before, follow_provider(replace(before, refunds=adopted), change.now)


def _fit_price(change: Change, money: Money, paid_at: int) -> Change:
    """A checkout for what is owed pays it in full, whatever tax or a coupon made of the sum."""
    order = change.order
    is_usable = outcome_of(order, money, paid_at, change.gates) in ("paid", "partial")
    if not is_usable or not money.explains(order.amount - order.amount_kept):
        return change
    return with_terms(change, {"amount": order.amount_kept + money.amount})


def _fit_recorded(change: Change, known: Payment, money: Money, checkout: Attempt | None) -> Change:
    """A payment was taken for a part, and now its checkout shows what it was meant to be."""
    order, kept = change.order, change.account(known).kept
    if order.status != "pending" or known.outcome != "partial" or not kept:
        return change
    if money.explains(order.amount - order.amount_kept + kept):
        return mark_paid(with_terms(change, {"amount": order.amount_kept}), known.paid_at)
    if checkout and checkout.status == "open" and is_near_miss(order, money, checkout):
        doubted = replace(known, mismatch_for=order.id)
        return change.with_payment(doubted, known).with_mismatch(known.id)
    return change


def adopt(change: Change, payment: Payment, checkout: Attempt | None = None) -> Change:
    """Record money that had matched no order, now that its order is known."""
    money = Money(payment.provider, payment.reference, payment.amount, payment.currency)
    if payment.checkout_json:  # whose tax or discount may make it fit
        money = msgspec.json.decode(payment.checkout_json, type=Money)
    return record(change, payment.id, replace(money, paid_at=payment.paid_at), checkout, payment)


def accept(change: Change, payment: Payment, note: str | None) -> Change:
    """A person takes a payment as enough."""
    order = change.order
    if payment.outcome == "paid":
        return change
    if order.status != "pending":
        raise already_paid(order) if order.status == "paid" else order_closed(order)
    if payment.amount and not change.account(payment).kept:
        raise Refused("payment_spent", f"Payment {payment.id} has gone back, or is a due refund.")
    was = payment if payment.order_id else None
    if was is None:  # as if its checkout had been registered
        change = adopt(change, payment, Attempt("", order.id, payment.provider, "", change.now))
        payment = change.payment or payment
    if change.order.status == "pending":
        if payment.currency == order.currency:
            change = with_terms(change, {"amount": change.order.amount_kept})
        others = tuple(each for each in change.partials if each.id != payment.id)
        change = mark_paid(replace(change, partials=others), payment.paid_at)
    return change.with_payment(replace(payment, outcome="paid", note=note), was)


def move_out(change: Change, payment: Payment, to_order: str) -> Change:
    """Take a payment whose whole sum is a due refund off its order's books."""
    before = change.account(payment)
    due = next((r for r in before.refunds if (r.status, r.amount) == ("due", payment.amount)), None)
    if due is None:
        detail = (
            f"Payment {payment.id} belongs to order {payment.order_id}. "
            "It can be moved only while its whole sum is a due refund."
        )
        raise Refused("payment_spent" if before.is_spent else "payment_conflict", detail)
    after = keep(before, due, change.now, f"Moved to order {to_order}")
    after = after.with_refund(replace(after.refund(due.id), moved_to=to_order))
    order = change.order
    change = replace(book(change, before, after), replaced=(payment, due))
    if payment.currency != order.currency:
        return change
    received = order.amount_received - payment.amount
    return change.with_order(
        amount_received=received, amount_kept=order.amount_kept, mismatches=order.mismatches
    )


def move_in(change: Change, payment: Payment, refunds: tuple[Refund, ...]) -> Change:
    order = change.order
    if order.status != "pending":
        raise already_paid(order) if order.status == "paid" else order_closed(order)
    if payment.currency != order.currency:
        detail = f"The payment is in {payment.currency}, and order {order.id} in {order.currency}."
        raise Refused("payment_conflict", detail)
    return adopt(replace(change, known_refunds=(*change.known_refunds, *refunds)), payment)


def _may_have_been_in_time(change: Change, money: Money) -> bool:
    """A checkout that was never seen open after the deadline is found paid, at no known time."""
    unseen = any(a.provider == money.provider and not a.said_open for a in change.open_attempts)
    found_by_a_call = money.price is not None and money.paid_at is None
    return bool(change.order.attempts_unverified) and unseen and found_by_a_call


def in_time(order: Order, paid_at: int, gates: Gates = NO_GATES) -> bool:
    by_the_deadline = paid_at <= max(order.expires_at, gates.pause_ends)
    return order.status == "pending" and (by_the_deadline or order.open_attempts > 0)


def keeps_its_stock(order: Order, paid_at: int, gates: Gates = NO_GATES) -> bool:
    is_held = gates.confirms or order.is_held or order.mismatches is not None
    return (order.status == "pending" and is_held) or in_time(order, paid_at, gates)


def outcome_of(order: Order, money: Money, paid_at: int, gates: Gates = NO_GATES) -> Outcome:
    if money.currency != order.currency:
        return "wrong_currency"
    if order.status == "paid":
        return "duplicate"
    if not keeps_its_stock(order, paid_at, gates):
        return "late"
    return "paid" if order.amount_kept + money.amount >= order.amount else "partial"


def as_payment(money: Money, id_: str, now: int) -> Payment:
    """Return money as a payment that has no order yet."""
    return Payment(
        id=id_,
        order_id=None,
        provider=money.provider,
        reference=money.reference,
        amount=money.amount,
        currency=money.currency,
        paid_at=now if money.paid_at is None else min(money.paid_at, now),
        recorded_at=now,
        outcome="unmatched",
        is_verified=money.price is not None,
    )


def with_checkout(payment: Payment, money: Money, reference: str | None) -> Payment:
    """Keep a checkout's sums with its unmatched payment, for when that gets its order."""
    told = msgspec.json.encode(replace(money, reversals=())).decode()
    return replace(payment, checkout=reference, checkout_json=None if money.price is None else told)


def may_include(known: Payment, money: Money) -> bool:
    is_alike = (known.provider, known.currency) == (money.provider, money.currency)
    return is_alike and money.amount <= known.amount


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


def _why_unwanted(order: Order, paid_at: int) -> OwedReason:
    if order.status == "paid":
        return "duplicate"
    timed_out = order.cancel_reason == "timeout"
    return "reported_late" if timed_out and paid_at <= order.expires_at else "late"
