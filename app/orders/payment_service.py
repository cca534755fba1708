"""Recording payments and closing refunds. A payment that is sent again is recorded once."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from app.db.base import Session
from app.orders.errors import Refused
from app.orders.ledger import Ledger
from app.orders.models import Change, Money, Name, Order, Payment, Refund, new_id
from app.orders.rules import attempts, payments, refunds
from app.orders.store import lookups, unmatched


class Receipt(NamedTuple):
    payment: Payment
    order: Order
    is_new: bool
    now: int


class PaymentService:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    async def pay_in_full(self, order_id: str, provider: str, reference: str) -> Receipt:
        """Pay all that is owed, or refuse."""
        return await self._take(order_id, Name(provider, reference), None, reference)

    async def report(self, order_id: str, money: Money, attempt: str | None = None) -> Receipt:
        """Record money that has moved. `attempt` is the reference of the checkout that took it."""
        name = Name(money.provider, money.reference)
        return await self._take(order_id, name, money, attempt or money.reference)

    async def keep_unmatched(self, money: Money) -> None:
        now = await self._ledger.database.now()
        payment = payments.as_payment(money, new_id("pay_"), None, "unmatched", now)
        await unmatched.keep_if_new(self._ledger.database, payment)

    async def assign(self, payment_id: str, order_id: str) -> Receipt:
        """Treat unmatched money as reported now for an order."""
        payment = await self._find(payment_id)
        if payment.outcome == "dismissed":
            detail = f"Payment {payment_id} was dismissed. To undo that, report it for its order."
            raise Refused("payment_conflict", detail)
        money = Money(payment.provider, payment.reference, payment.amount, payment.currency)
        return await self.report(order_id, money)

    async def dismiss(self, payment_id: str, note: str | None) -> Payment:
        """Mark unmatched money as none of ours."""
        if await unmatched.dismiss_if_unmatched(self._ledger.database, payment_id, note):
            self._ledger.events_written.wake()
        if (payment := await self._find(payment_id)).outcome != "dismissed":
            detail = f"Payment {payment_id} belongs to order {payment.order_id}."
            raise Refused("payment_conflict", detail)
        return payment

    async def settle(
        self, refund_id: str, reference: str | None = None, note: str | None = None
    ) -> Refund:
        rule = partial(refunds.settle, reference=reference, note=note)
        return (await self.close_refund(refund_id, rule))[0]

    async def keep(self, refund_id: str, note: str | None) -> Refund:
        return (await self.close_refund(refund_id, partial(refunds.keep, note=note)))[0]

    async def close_refund(
        self, refund_id: str, rule: Callable[[Change, Refund], Change]
    ) -> tuple[Refund, bool]:
        """Return the refund, and whether it was this call that closed it."""
        async with self._ledger.database.reading() as session:
            refund = await lookups.refunds.find(session, id=refund_id)
        if refund is None:
            raise Refused("refund_not_found", f"There is no refund {refund_id!r}.")
        latest: Refund = refund

        async def decide(session: Session, start: Change) -> Change:
            nonlocal latest  # read again under the lock: another request may have closed it
            latest = await lookups.refunds.find(session, id=refund_id) or latest
            return rule(start, latest)

        change = await self._ledger.transact(refund.order_id, decide)
        return (change.refunds[0], True) if change.refunds else (latest, False)

    async def _find(self, payment_id: str) -> Payment:
        async with self._ledger.database.reading() as session:
            payment = await lookups.payments.find(session, id=payment_id)
        if payment is None:
            raise Refused("payment_not_found", f"There is no payment {payment_id!r}.")
        return payment

    async def _take(self, order_id: str, name: Name, money: Money | None, attempt: str) -> Receipt:
        def rule(change: Change) -> Change:
            known = change.known_payment
            if known and known.order_id is None and money and money.price is not None:
                change = payments.adopt(change, known, checkout=money)
            elif known:
                payments.check_repeat(known, order_id, money)
                if known.order_id is None:
                    change = payments.adopt(change, known)
                else:
                    change = payments.fit_recorded(change, known, money)
            elif money is None:
                change = payments.pay_in_full(change, new_id("pay_"), name)
            else:
                change = payments.record(change, new_id("pay_"), money)
            # Only now: it is the attempt's being open that lets a payment be in time.
            paid_by = attempts.find_open(change, name.provider, attempt)
            return attempts.finish(change, paid_by, "paid")

        change = await self._ledger.apply(order_id, rule, name)
        payment = change.payment or change.known_payment
        assert payment is not None
        return Receipt(payment, change.order, change.payment is not None, change.now)
