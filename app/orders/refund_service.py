"""What becomes of a payment's money: refunds that are closed, sent or recorded, and reversals."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from app.db.base import Collision, Session, despite_collisions
from app.db.incidents import count_incidents
from app.kit.actor import current_actor
from app.orders.errors import Invalid, Refused, payment_not_found
from app.orders.ledger import Ledger, with_account
from app.orders.models import Change, Name
from app.orders.money import Account, Payment, Refund, Reversal
from app.orders.rules import refunds
from app.orders.rules.reversals import follow_provider
from app.orders.store import accounts, aliases, lookups
from app.orders.store.gates import has_key_for

AccountRule = Callable[[Account, int], Account]  # it is given the time too


class Changed(NamedTuple):
    before: Account
    after: Account

    def refund(self, refund_id: str) -> tuple[Refund, bool]:
        """Return a refund, and whether this call changed it."""
        refund = self.after.refund(refund_id)
        return refund, refund not in self.before.refunds


class RefundService:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._database = ledger.database

    async def settle(
        self,
        refund_id: str,
        reference: str | None = None,
        note: str | None = None,
        part: int | None = None,
    ) -> tuple[Refund, bool]:
        has_key = await self._has_key(refund_id)

        def settle(account: Account, refund: Refund, now: int) -> Account:
            if refund.is_with_provider and has_key:  # with none, no answer will ever come
                raise refunds.on_its_way(refund)
            return refunds.settle(account, refund, now, reference, note, part)

        return await self._change_refund(refund_id, settle)

    async def keep(self, refund_id: str, note: str | None) -> tuple[Refund, bool]:
        return await self._change_refund(
            refund_id, lambda account, it, now: refunds.keep(account, it, now, note)
        )

    async def send(self, refund_id: str) -> tuple[Refund, bool]:
        """Queue the call. Whatever its answer is, it is booked as the provider's word."""
        has_key = await self._has_key(refund_id)

        def send(account: Account, refund: Refund, now: int) -> Account:
            if refund.status == "due" and not has_key:
                provider = account.payment.provider
                detail = f"orderclock has no key for {provider}: refund it there, and settle it."
                raise Refused("cannot_send", detail)
            return refunds.send(account, refund, now)

        return await self._change_refund(refund_id, send)

    async def begin_call(self, sent: Refund) -> bool:
        """Note that the provider may get a refund from now on. Say whether it is still to go."""

        def begin(account: Account, refund: Refund, _: int) -> Account:
            return (
                account.with_refund(replace(refund, was_called=True))
                if _is_same_send(refund, sent)
                else account
            )

        return _is_same_send((await self._change_refund(sent.id, begin))[0], sent)

    async def fail(self, sent: Refund, cause: str) -> None:
        """The provider has refused a refund."""

        def fail(account: Account, refund: Refund, now: int) -> Account:
            return (
                refunds.fail(account, refund, now, cause)
                if _is_same_send(refund, sent)
                else account
            )

        await self._change_refund(sent.id, fail)

    async def record(
        self, payment_id: str, amount: int, currency: str | None, reference: str, note: str | None
    ) -> tuple[Refund, bool]:
        """Record money that went back elsewhere. If it closed several refunds, return the last."""

        def record(account: Account, now: int) -> Account:
            payment = account.payment
            if currency not in (None, payment.currency):
                raise Invalid("currency", f"must be the payment's, which is {payment.currency}")
            if payment.outcome == "dismissed":
                raise Refused("payment_conflict", f"Payment {payment.id} was dismissed.")
            recorded = refunds.record_by_hand(account, amount, reference, note, now)
            return follow_provider(recorded, now)

        changed = await self.change(payment_id, record)
        return changed.refund(refunds.settled_as(changed.after, reference)[-1].id)

    async def take_reversals(self, reversals: Sequence[Reversal]) -> None:
        """Store a provider's words, and book them. A payment that comes later books them itself."""
        if not reversals:
            return
        await accounts.hear(self._database, reversals)
        for name in {Name(each.provider, each.payment_reference) for each in reversals}:
            if not await self.catch_up(name):
                await self._database.wait_for_writers("orders")  # one may have looked too soon
                await self.catch_up(name)

    async def catch_up(self, name: Name) -> bool:
        """Book what has gone back of a payment, and say whether there is such a payment."""
        async with self._database.reading() as session:
            if (payment := await aliases.find_payment(session, name)) is None:
                return False
            if not (await accounts.read(session, payment)).reversals:
                return True
        before = (await self.change(payment.id, follow_provider)).before
        if odd := [each for each in before.reversals if each.currency != before.payment.currency]:
            detail = (
                f"{name.provider}: {odd[0].reference} took {odd[0].currency} back from "
                f"{payment.id}, which is in {before.payment.currency}, so record it by hand"
            )
            async with self._database.single_write() as session:
                await count_incidents(session, "callbacks_refused", detail)
        return True

    async def change(self, payment_id: str, rule: AccountRule) -> Changed:
        """Commit what a rule makes of a payment's account, with its order's sums and events."""

        async def attempt() -> Changed:
            payment, changed = await self.find_payment(payment_id), []

            async def apply(session: Session, now: int) -> Changed:
                before = await accounts.lock(session, payment_id)
                if before is None or _holder(before.payment) != _holder(payment):
                    raise Collision("the payment has gone to another order")
                after = refunds.signed(before, rule(before, now), current_actor())
                changed.append(Changed(before, after))
                return changed[-1]

            async def with_order(session: Session, start: Change) -> Change:
                before, after = await apply(session, start.now)
                if before.payment.order_id:
                    change = refunds.book(with_account(start, before), before, after)
                    is_changed = after.payment != before.payment
                    return (
                        change.with_payment(after.payment, before.payment) if is_changed else change
                    )
                await accounts.save(session, before, after)
                return start.with_mismatch(payment_id, False) if after.is_spent else start

            if order_id := await self._order_to_lock(payment):
                await self._ledger.transact(order_id, with_order)
            else:
                async with self._database.transaction() as session:
                    await accounts.save(session, *await apply(session, await session.now()))
            return changed[-1]

        return await despite_collisions(attempt)

    async def find_payment(self, payment_id: str) -> Payment:
        async with self._database.reading() as session:
            if payment := await lookups.payments.find(session, id=payment_id):
                return payment
        raise payment_not_found(payment_id)

    async def _has_key(self, refund_id: str) -> bool:
        payment = await self.find_payment((await self._find(refund_id)).payment_id)
        async with self._database.reading() as session:
            return await has_key_for(session, payment.provider)

    async def _order_to_lock(self, payment: Payment) -> str | None:
        """An order that an unmatched payment once held may have been deleted since."""
        if payment.order_id or not payment.mismatch_for:
            return payment.order_id
        async with self._database.reading() as session:
            order = await lookups.orders.find(session, id=payment.mismatch_for)
        return order.id if order and order.status == "pending" else None

    async def _change_refund(
        self, refund_id: str, rule: Callable[[Account, Refund, int], Account]
    ) -> tuple[Refund, bool]:
        payment_id = (await self._find(refund_id)).payment_id
        changed = await self.change(payment_id, lambda a, now: rule(a, a.refund(refund_id), now))
        return changed.refund(refund_id)

    async def _find(self, refund_id: str) -> Refund:
        async with self._database.reading() as session:
            if refund := await lookups.refunds.find(session, id=refund_id):
                return refund
        raise Refused("refund_not_found", f"There is no refund {refund_id!r}.")


def _holder(payment: Payment) -> tuple[str | None, str | None]:
    return payment.order_id, payment.mismatch_for


def _is_same_send(refund: Refund, sent: Refund) -> bool:
    return refund.is_on_its_way and refund.sent_at == sent.sent_at
