"""AUTO_REFUND: sending refunds as they arise, in the transaction that lists them."""

from collections.abc import Collection
from typing import NamedTuple

from app.db.base import Session
from app.orders.models import Change
from app.orders.money import Account, OwedReason
from app.orders.rules import refunds
from app.orders.store import accounts, lookups
from app.orders.store.gates import has_key_for


class RefundPolicy(NamedTuple):
    adapters: Collection[str] = ()  # the providers that can tell of money that went back
    send_reasons: Collection[OwedReason] = ()
    with_aliases: Collection[str] = ()  # those that show the shop several ids of one payment


NO_ADAPTERS = RefundPolicy()


async def send_as_they_arise(session: Session, change: Change, policy: RefundPolicy) -> Change:
    for account in change.arisen:
        payment, refund = account.payment, account.refunds[-1]
        is_chosen = refund.reason in policy.send_reasons and await _is_sure(session, account)
        if is_chosen and await has_key_for(session, payment.provider):
            reversals = (await accounts.read(session, payment)).reversals
            before = Account(payment, change.account(payment).refunds, reversals)
            change = refunds.book(change, before, refunds.send(before, refund, change.now))
    return change


async def _is_sure(session: Session, account: Account) -> bool:
    """What only the shop has reported may include tax, or be another payment under a new name."""
    payment = account.payment
    if payment.is_guess or account.refunds[-1].reason not in ("duplicate", "excess"):
        return not payment.is_guess
    earlier = await lookups.payments.find_all(session, "order_id", [payment.order_id])
    return all(each.is_verified for each in (*earlier, payment))
