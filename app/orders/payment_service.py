"""Recording payments, and giving them their orders. One that is sent again is recorded once."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from typing import NamedTuple

from msgspec.structs import replace

from app.db.base import Session
from app.db.incidents import count_incidents
from app.kit.times import MINUTE
from app.orders.errors import Refused, payment_not_found
from app.orders.ledger import Ledger, Rule, with_account
from app.orders.models import Attempt, Change, Hint, Name, Order, new_id
from app.orders.money import Account, Money, Payment
from app.orders.refund_service import RefundService
from app.orders.rules import attempts, mismatches, payments
from app.orders.store import accounts, aliases, hints, lookups, unmatched
from app.orders.store.gates import has_key_for


class Receipt(NamedTuple):
    payment: Payment
    order: Order
    is_new: bool
    now: int


class _Stopped(Refused):
    """A rule has gone far enough, and nothing is to be written."""

    def __init__(self, change: Change) -> None:
        super().__init__("order_pending", "")
        self.change = change


class PaymentService:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.refunds = RefundService(ledger)

    async def pay_in_full(self, order_id: str, provider: str, reference: str) -> Receipt:
        """Pay all that is owed, or refuse."""
        name = Name(provider, reference)

        def rule(change: Change) -> Change:
            if (known := change.known_payment) is None:
                change = payments.pay_in_full(change, new_id("pay_"), name)
            else:
                payments.check_repeat(known, order_id, None)
                change = change if known.order_id else payments.adopt(change, known)
            return attempts.finish(change, attempts.find_open(change, provider, reference), "paid")

        return await self._take(order_id, name, rule)

    async def report(self, order_id: str, money: Money, attempt: Attempt | None = None) -> Receipt:
        """Record money that has moved. `attempt` is the checkout that took it."""
        reference = attempt.reference if attempt else money.reference
        name = Name(money.provider, money.reference)

        def rule(change: Change) -> Change:
            checkout = attempts.find_open(change, money.provider, reference)
            known_closed = attempt and replace(attempt, status="closed")
            change = payments.take(change, new_id("pay_"), money, checkout or known_closed)
            # Only now: it is the attempt's being open that lets a payment be in time.
            return attempts.finish(change, checkout, "paid")

        def unless_in_doubt(change: Change) -> Change:
            if change.known_payment is None and (
                change.partials or change.order.status != "pending"
            ):
                raise _Stopped(change)
            return rule(change)

        if money.price is None and money.provider in self._ledger.policy.with_aliases:
            try:
                return await self._take(order_id, name, unless_in_doubt)
            except _Stopped as doubt:
                if repeat := await self._leave_to_provider(doubt.change, money):
                    return repeat
        return await self._take(order_id, name, rule)

    async def set_aside(self, order_id: str, money: Money, checkout: str | None) -> None:
        """Keep money that names an order as unmatched, and have it hold that order."""

        def rule(change: Change) -> Change:
            if registered := attempts.find_open(change, money.provider, checkout):  # just now
                taken = payments.take(change, new_id("pay_"), money, registered)
                return attempts.finish(taken, registered, "paid")
            payment = change.known_payment or payments.as_payment(money, new_id("pay_"), change.now)
            if payment.outcome != "unmatched":
                return change
            if checkout != money.reference or not payment.checkout:  # a session says more
                payment = payments.with_checkout(payment, money, checkout)
            return mismatches.set_aside(change, payment)

        name = Name(money.provider, money.reference)
        await self._take(order_id, name, rule)
        await self.refunds.catch_up(name)

    async def keep_unmatched(self, money: Money, note: str | None = None) -> tuple[Payment, bool]:
        """Return the payment under this name, and whether it is new."""
        database, name = self._ledger.database, Name(money.provider, money.reference)
        async with database.reading() as session:
            if known := await aliases.find_payment(session, name):
                name = Name(known.provider, known.reference)
                money = replace(money, reference=known.reference)
        new = payments.as_payment(money, new_id("pay_"), await database.now())
        is_new = await unmatched.keep_if_new(
            database, replace(payments.with_checkout(new, money, None), note=note)
        )
        if money.provider in self._ledger.policy.adapters:
            await self.refunds.catch_up(name)
        async with database.reading() as session:
            return (await lookups.payments.find_named(session, [name]))[name], is_new

    async def confirm(self, payment: Payment, money: Money) -> None:
        """Take a callback's word on a known payment. Of two times, the later is a repeat's."""
        is_earlier = money.paid_at is not None and money.paid_at < payment.paid_at - MINUTE
        if payment.is_verified and not is_earlier:
            return

        def rule(account: Account, _: int) -> Account:
            paid_at = min(account.payment.paid_at, money.paid_at or payment.paid_at)
            return replace(
                account, payment=replace(account.payment, paid_at=paid_at, is_verified=True)
            )

        await self.refunds.change(payment.id, rule)

    async def assign(self, payment_id: str, order_id: str, dry_run: bool = False) -> Receipt:
        """Treat unmatched money, or money that is all due back, as reported now for an order."""

        def stop(change: Change) -> Change:
            raise _Stopped(change)

        try:
            return await self._assign(payment_id, order_id, stop if dry_run else lambda it: it)
        except _Stopped as stopped:
            return _receipt(stopped.change, "payment.recorded")

    async def _assign(self, payment_id: str, order_id: str, then: Rule) -> Receipt:
        payment = await self.refunds.find_payment(payment_id)
        if payment.outcome == "dismissed":
            raise _dismissed(payment_id)
        if payment.order_id not in (None, order_id):
            return await self._move(payment, payment.order_id or "", order_id, then)

        def rule(change: Change) -> Change:
            known = change.known_payment or payment
            payments.check_repeat(known, order_id, None)
            if known.order_id:
                return change
            if change.account(known).is_spent:
                raise Refused("payment_spent", f"All of payment {payment_id} has gone back.")
            checkout = attempts.find_open(change, known.provider, known.checkout or known.reference)
            return attempts.finish(payments.adopt(change, known, checkout), checkout, "paid")

        name = Name(payment.provider, payment.reference)
        return await self._take(order_id, name, lambda change: then(rule(change)))

    async def accept(self, payment_id: str, note: str | None) -> Receipt:
        payment = await self.refunds.find_payment(payment_id)
        order_id = payment.order_id or payment.mismatch_for
        if payment.outcome == "dismissed":
            raise _dismissed(payment_id)
        if order_id is None:
            raise Refused(
                "payment_conflict", f"Payment {payment_id} has no order: assign it first."
            )

        async def decide(session: Session, start: Change) -> Change:
            if (account := await accounts.lock(session, payment_id)) is None:
                raise payment_not_found(payment_id)
            payments.check_repeat(account.payment, order_id, None)
            return payments.accept(with_account(start, account), account.payment, note)

        return _receipt(await self._ledger.transact(order_id, decide), "order.paid")

    async def dismiss(self, payment_id: str, note: str | None) -> tuple[Payment, bool]:
        """Mark unmatched money as none of ours. Say whether this call did."""
        if is_new := await unmatched.dismiss_if_unmatched(self._ledger.database, payment_id, note):
            self._ledger.events_written.wake()
        if (payment := await self.refunds.find_payment(payment_id)).outcome != "dismissed":
            detail = f"Payment {payment_id} belongs to order {payment.order_id}."
            raise Refused("payment_conflict", detail)
        await self._stop_holding(payment)
        return payment, is_new

    async def _take(self, order_id: str, name: Name, rule: Rule) -> Receipt:
        try:
            change = await self._ledger.apply(order_id, rule, name)
        except Refused as refusal:
            if refusal.code == "payment_conflict" and (
                moved := await self._if_moved(order_id, name)
            ):
                return moved
            raise
        known = change.known_payment
        if known and change.payment and known.mismatch_for != order_id:
            await self._stop_holding(known)
        return _receipt(change, "payment.recorded")

    async def _leave_to_provider(self, change: Change, money: Money) -> Receipt | None:
        """The order has a payment that this may be a further name of, as a capture is.

        Answer as for a repeat, and have the provider asked. It tells of any money that is new.
        """
        order, database = change.order, self._ledger.database
        async with database.reading() as session:
            earlier = await lookups.payments.find_all(session, "order_id", [order.id])
            alike = next((each for each in earlier if payments.may_include(each, money)), None)
            if not (alike and await has_key_for(session, money.provider)):
                return None
        for reference in (alike.reference, money.reference):
            await hints.add_own(database, Hint(money.provider, reference), order.id)
        if order.status == "pending":  # so that it can't time out before the answer
            change = await self._ledger.apply(order.id, lambda c: mismatches.doubt(c, alike.id))
        return Receipt(alike, change.order, False, change.now)

    async def reconcile(self, main: Name) -> None:
        """Deal with money that was recorded under two names before they were known to be one."""
        async with self._ledger.database.reading() as session:
            found = await aliases.recorded_as(session, main)
        found.sort(key=lambda each: each.order_id is None)
        for first, each in product(found[:1], found[1:]):
            if each.order_id is None:
                await self.dismiss(each.id, f"The same money as {first.id}")
                continue
            detail = f"{main.provider}: payments {first.id} and {each.id} are the same money"
            async with self._ledger.database.single_write() as session:
                await count_incidents(session, "callbacks_refused", detail)

    async def _move(self, payment: Payment, source: str, target: str, then: Rule) -> Receipt:
        async def decide(session: Session, starts: Sequence[Change]) -> list[Change]:
            account = await accounts.lock(session, payment.id)
            if account is None or account.payment.order_id != source:
                raise Refused("payment_conflict", f"Payment {payment.id} has just been moved.")
            left = payments.move_out(with_account(starts[0], account), account.payment, target)
            refunds = left.account(account.payment).refunds
            return [left, then(payments.move_in(starts[1], account.payment, refunds))]

        changes = await self._ledger.transact_many([source, target], decide)
        return _receipt(changes[1], "payment.recorded")

    async def _if_moved(self, order_id: str, name: Name) -> Receipt | None:
        """A repeat of a report is no conflict, although its money now pays another order."""
        async with self._ledger.database.reading() as session:
            payment = await aliases.find_payment(session, name)
            refunds = await accounts.refunds_of(session, [payment] if payment else [])
        if payment and any(each.moved_to and each.order_id == order_id for each in refunds):
            found = await lookups.order_and_now(self._ledger.database, "id", order_id)
            return found and Receipt(payment, found[0], False, found[1])
        return None

    async def _stop_holding(self, payment: Payment) -> None:
        """If this step is lost, the order stays held until a person releases it."""
        if order_id := payment.mismatch_for:

            def rule(start: Change) -> Change:
                is_pending = start.order.status == "pending"
                return start.with_mismatch(payment.id, False) if is_pending else start

            with suppress(Refused):  # the order has been deleted
                await self._ledger.apply(order_id, rule)


def _receipt(change: Change, event_if_new: str) -> Receipt:
    payment = change.payment or change.known_payment
    assert payment is not None
    is_new = any(type_ == event_if_new for type_, _ in change.events)
    return Receipt(payment, change.order, is_new, change.now)


def _dismissed(payment_id: str) -> Refused:
    detail = f"Payment {payment_id} was dismissed. To undo that, report it for its order."
    return Refused("payment_conflict", detail)
