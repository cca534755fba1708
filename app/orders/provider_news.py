"""Acting on what a provider says, in a callback or in answer to a call."""

from msgspec.structs import replace

from app.db.base import Session
from app.kit.actor import acting_as
from app.orders.errors import Invalid
from app.orders.ledger import Ledger
from app.orders.models import Answer, Attempt, Change, Name, Notice
from app.orders.money import Money, Payment
from app.orders.payment_service import PaymentService
from app.orders.rules import attempts
from app.orders.rules.mismatches import ask_whose
from app.orders.store import accounts, aliases, lookups


class ProviderNews:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._payments = PaymentService(ledger)
        self._refunds = self._payments.refunds

    async def take_money(self, asked_about: Attempt, money: Money) -> None:
        """Take what a call has found. The checkout may have gone to a new order meanwhile."""
        await self._learn_names(money)
        await self._refunds.take_reversals(money.reversals)
        async with self._ledger.database.reading() as session:
            attempt = await _attempt(session, asked_about.provider, asked_about.reference)
        await self._take_answer(attempt or asked_about, money)

    async def take_notice(self, notice: Notice) -> None:
        """Act on a callback. It finds its order by the attempt, and then by the order's id."""
        with acting_as(notice.provider):
            await self._take_notice(notice)

    async def _take_notice(self, notice: Notice) -> None:
        answer = notice.answer
        if isinstance(answer, Money):
            await self._learn_names(answer)
        await self._refunds.take_reversals(
            (*notice.reversals, *answer.reversals)
            if isinstance(answer, Money)
            else notice.reversals
        )
        if answer is None:
            return
        async with self._ledger.database.reading() as session:
            attempt = await _attempt(session, notice.provider, notice.attempt_reference)
            known = await _payment(session, answer) if isinstance(answer, Money) else None
        if isinstance(answer, Money):
            await self._take_told_money(notice, answer, attempt, known)
        elif attempt:
            await self._take_answer(attempt, answer)

    async def _learn_names(self, money: Money) -> None:
        main = Name(money.provider, money.reference)
        await aliases.add(self._ledger.database, main, money.aliases)
        if money.aliases:
            await self._payments.reconcile(main)

    async def _take_told_money(
        self, notice: Notice, money: Money, attempt: Attempt | None, known: Payment | None
    ) -> None:
        if known:
            await self._payments.confirm(known, money)
            differs = (known.amount, known.currency) != (money.amount, money.currency)
            if known.order_id and differs and notice.secondary:
                return
        if attempt:
            await self._take_answer(attempt, money)
            return
        async with self._ledger.database.reading() as session:
            order = await lookups.orders.find(session, id=notice.order_id or "")
            own = await lookups.attempts.find_all(session, "order_id", [order.id]) if order else []
        if order is None:
            if known:
                return
            if notice.invoice:
                await self._learn_names(replace(money, aliases=(notice.invoice,)))
                money = replace(money, reference=notice.invoice)
            if money.amount and notice.is_news:
                await self._payments.keep_unmatched(money)
            return
        # Two shops can share an account and an order number. And a payment's own event may be in
        # the buyer's currency, which its checkout's event converts.
        is_doubtful = (
            notice.needs_attempt
            or any(each.provider == money.provider for each in own)
            or (notice.secondary and money.currency != order.currency)
        )
        if not is_doubtful or (known and known.order_id == order.id):
            await self._report(order.id, money, None)
        elif money.amount:
            await self._payments.set_aside(order.id, money, notice.attempt_reference)

    async def _take_answer(self, attempt: Attempt, answer: Answer) -> None:
        if isinstance(answer, Money) and await self._report(attempt.order_id, answer, attempt):
            return
        word = "closed" if isinstance(answer, Money) else answer

        def rule(start: Change) -> Change:
            latest = attempts.find_open(start, attempt.provider, attempt.reference)
            return start if latest is None else ask_whose(attempts.take_word(start, latest, word))

        await self._ledger.apply(attempt.order_id, rule)

    async def _report(self, order_id: str, money: Money, attempt: Attempt | None) -> bool:
        """Return False for a checkout that has no money for the order."""
        try:
            receipt = await self._payments.report(order_id, money, attempt)
        except Invalid:
            if money.amount:
                raise
            return False
        order = receipt.order
        if not receipt.is_new and order.amount_refund_due:
            # It was reported before its checkout was known, so its tax was listed as an excess.
            async with self._ledger.database.reading() as session:
                refunds = await accounts.refunds_of(session, [receipt.payment])
            for each in refunds:
                is_excess = (each.status, each.reason, each.sent_at) == ("due", "excess", None)
                if is_excess and money.explains(money.amount - each.amount):
                    await self._refunds.keep(each.id, "Tax or shipping that the checkout added")
        return receipt.payment.order_id in (None, order.id)


async def _attempt(session: Session, provider: str, reference: str | None) -> Attempt | None:
    if reference is None:
        return None
    return await lookups.attempts.find(session, provider=provider, reference=reference)


async def _payment(session: Session, money: Money) -> Payment | None:
    return await aliases.find_payment(session, Name(money.provider, money.reference))
