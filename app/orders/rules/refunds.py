"""How a payment's money goes from kept, to due, to refunded or kept again.

These rules work on the payment's account, since it may have no order. `book` carries what they
have done over to the order's sums and events. Money in another currency is in no sum.
"""

from hashlib import sha256
from itertools import count

from msgspec.structs import replace

from app.orders.errors import Invalid, Refused
from app.orders.models import Change, EventType, new_id
from app.orders.money import Account, OwedReason, Payment, Refund, RefundReason, refund_id_of


def new_refund(account: Account, amount: int, reason: RefundReason, now: int) -> Refund:
    payment = account.payment
    id_ = new_id("ref_") if account.refunds else refund_id_of(payment.id)
    return Refund(id_, payment.order_id, payment.id, amount, payment.currency, reason, now)


def owe_refund(
    change: Change, payment: Payment, reason: OwedReason, most: int | None = None
) -> Change:
    """List what is still kept of a payment as due, or as much of it as `most`."""
    before = change.account(payment)
    if (amount := before.kept if most is None else min(most, before.kept)) <= 0:
        return change
    after = before.with_refund(new_refund(before, amount, reason, change.now))
    return replace(book(change, before, after), arisen=(*change.arisen, after))


def settle(
    account: Account,
    refund: Refund,
    now: int,
    reference: str | None,
    note: str | None,
    part: int | None = None,
) -> Account:
    """The shop has given the money back, or a part of it."""
    settled = replace(refund, status="settled", settled_at=now, reference=reference, note=note)
    if refund.status == "due" and part and part != refund.amount:
        if refund.is_on_its_way:
            raise on_its_way(refund)
        if part > refund.amount:
            raise Invalid("amount", f"is more than is due, which is {refund.amount}")
        return settle_part(account, refund, replace(settled, amount=part))
    return _close(account, refund, settled)


def keep(account: Account, refund: Refund, now: int, note: str | None) -> Account:
    """The shop keeps the money, as for an order that it has fulfilled after all."""
    if refund.is_on_its_way:
        raise on_its_way(refund)
    return _close(account, refund, replace(refund, status="kept", kept_at=now, note=note))


def send(account: Account, refund: Refund, now: int) -> Account:
    """Take the payment's first key that is not used up. A restored backup arrives at the same."""
    if refund.status != "due":
        raise _closed(refund)
    if refund.is_on_its_way:
        return account
    used = {each.send_key for each in account.reversals}
    used |= {each.send_key for each in account.refunds if each != refund}
    digests = (sha256(f"{n} {account.payment.reference}".encode()).hexdigest() for n in count())
    key = next(key for each in digests if (key := f"oc{each[:30]}") not in used)
    sent = replace(refund, sent_at=now, send_key=key, failed_at=None, failure=None)
    return account.with_refund(sent)


def fail(account: Account, refund: Refund, now: int, cause: str) -> Account:
    """It is due again, and waits for a person."""
    unsettled = replace(
        refund, settled_at=None, reference=None, reversal=None, confirmed=0, was_called=False
    )
    unsettled = replace(unsettled, closed_by=None)
    failed = replace(unsettled, status="due", sent_at=None, failed_at=now, failure=cause)
    return account.with_refund(failed)


def settle_part(account: Account, refund: Refund, settled: Refund) -> Account:
    """Whoever has heard of the due refund then hears that it is closed, and what is still due."""
    account = account.with_refund(settled)
    if rest := refund.amount - settled.amount:
        return account.with_refund(new_refund(account, rest, refund.reason, refund.created_at))
    return account


def record_by_hand(
    account: Account, amount: int, reference: str, note: str | None, now: int
) -> Account:
    """Money has gone back, and the shop says so. It settles what is due first."""
    if earlier := sum(each.amount for each in settled_as(account, reference)):
        if earlier == amount:
            return account
        detail = f"The reference {reference!r} is recorded for this payment with {earlier}."
        raise Refused("refund_conflict", detail)
    if not account.left:
        raise Refused("payment_spent", f"All of payment {account.payment.id} has gone back.")
    if amount > account.left:
        raise Invalid("amount", f"is more than is left of the payment, which is {account.left}")

    sent = [each for each in account.refunds if each.is_with_provider]
    if amount > account.left - sum(each.amount for each in sent):
        raise on_its_way(sent[0])

    def settled(refund: Refund, part: int) -> Refund:
        closed = replace(refund, status="settled", settled_at=now, reference=reference, note=note)
        return replace(closed, amount=part)

    for due in [each for each in account.refunds if each.status == "due" and each not in sent]:
        if part := min(amount, due.amount):
            account, amount = settle_part(account, due, settled(due, part)), amount - part
    if amount:
        return account.with_refund(settled(new_refund(account, amount, "at_provider", now), amount))
    return account


def settled_as(account: Account, reference: str) -> list[Refund]:
    settled = (each for each in account.refunds if each.status == "settled")
    return [each for each in settled if reference in (each.reference, each.reversal)]


def signed(before: Account, after: Account, actor: str) -> Account:
    """Note who has closed each refund. A provider's word may be booked in anyone's request."""
    closed = {each.id for each in before.refunds if each.status != "due"}
    for each in after.refunds:
        if each.status != "due" and each.id not in closed and each.closed_by is None:
            closer = after.payment.provider if each.reversal else actor
            after = after.with_refund(replace(each, closed_by=closer))
    return after


def book(change: Change, before: Account, after: Account) -> Change:
    """Write what has changed in an account of this order's."""
    after, was = signed(before, after, change.actor), {each.id: each for each in before.refunds}
    to_save = {each.id: each for each in change.refunds}
    for refund in (each for each in after.refunds if each != was.get(each.id)):
        old, to_save[refund.id] = was.get(refund.id), refund
        if old in change.known_refunds:
            change = replace(change, replaced=(*change.replaced, old))
        for type_ in _events(old, refund):
            change = change.with_event(type_, refund.subject)
    booked = tuple(each for each in after.reversals if each not in before.reversals)
    change = replace(change, refunds=tuple(to_save.values()), reversals=change.reversals + booked)

    order = change.order
    if after.payment.currency == order.currency:
        change = change.with_order(
            amount_kept=order.amount_kept + after.kept - before.kept,
            amount_refund_due=order.amount_refund_due + after.total("due") - before.total("due"),
            amount_refunded=order.amount_refunded + before.left - after.left,
        )
    if order.status != "pending":
        return change
    if after.kept > before.kept and change.order.amount_kept >= order.amount:
        return change.with_mismatch(after.payment.id)  # whether that pays it is a person's call
    is_nothing_kept = after.kept == 0 < after.payment.amount
    return change.with_mismatch(after.payment.id, False) if is_nothing_kept else change


def _events(old: Refund | None, new: Refund) -> list[EventType]:
    has_failed = new.status == "due" and new.failed_at not in (None, old and old.failed_at)
    if old and old.status == new.status:
        return ["refund.failed"] if has_failed else []
    if has_failed:
        return ["refund.failed"] if old else ["refund.due", "refund.failed"]
    if new.status == "due":
        return ["refund.due"]
    return ["refund.settled" if new.status == "settled" else "refund.kept"]


def _close(account: Account, refund: Refund, closed: Refund) -> Account:
    if refund.status == closed.status:
        return account
    if refund.status != "due":
        raise _closed(refund)
    return account.with_refund(closed)


def on_its_way(refund: Refund) -> Refused:
    return Refused("refund_sent", f"Refund {refund.id} is on its way to the buyer.")


def _closed(refund: Refund) -> Refused:
    return Refused("refund_closed", f"Refund {refund.id} is already {refund.status}.")
