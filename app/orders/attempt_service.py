"""Registering attempts, and acting on what the shop or a provider says of them."""

import re

from app.db.base import Session
from app.orders.errors import Invalid, Refused
from app.orders.ledger import Ledger
from app.orders.models import ORDER_ID, Answer, Attempt, Change, Money, Name, Notice, new_id
from app.orders.payment_service import PaymentService
from app.orders.rules import attempts
from app.orders.rules.payments import is_for_this_sum
from app.orders.store import lookups


class AttemptService:
    def __init__(self, ledger: Ledger, payment_service: PaymentService) -> None:
        self._ledger = ledger
        self._payment_service = payment_service

    async def open(self, order_id: str, provider: str, reference: str) -> tuple[Attempt, bool]:
        """Return the attempt, and whether it is new."""

        def rule(start: Change) -> Change:
            if start.known_attempt is None:
                attempt = Attempt(new_id("att_"), order_id, provider, reference, start.now)
                return attempts.open_attempt(start, attempt)
            if start.known_attempt.order_id != order_id:
                raise Refused("attempt_conflict", "This attempt belongs to another order.")
            return start

        change = await self._ledger.apply(order_id, rule, attempt=Name(provider, reference))
        return (change.known_attempt, False) if change.known_attempt else (change.attempts[0], True)

    async def close(self, order_id: str, attempt_id: str) -> Attempt:
        """Take the shop's word that an attempt has failed."""
        known = await self._find(order_id, attempt_id)

        def rule(start: Change) -> Change:
            attempt = attempts.find_open(start, known.provider, known.reference)
            return attempts.finish(start, attempt, "closed")

        await self._ledger.apply(order_id, rule)
        return await self._find(order_id, attempt_id)

    async def take_answer(self, attempt: Attempt, answer: Answer) -> None:
        """Act on what a provider says of an attempt."""
        if isinstance(answer, Money) and await self._report(attempt.order_id, answer, attempt):
            return
        word = "closed" if isinstance(answer, Money) else answer

        def rule(start: Change) -> Change:
            latest = attempts.find_open(start, attempt.provider, attempt.reference)
            return start if latest is None else attempts.take_word(start, latest, word)

        await self._ledger.apply(attempt.order_id, rule)

    async def take_notice(self, notice: Notice) -> None:
        """Act on a callback. It finds its order by the attempt, and then by the order's id."""
        answer, attempt = notice.answer, None
        async with self._ledger.database.reading() as session:
            if notice.attempt_reference:
                name = {"provider": notice.provider, "reference": notice.attempt_reference}
                attempt = await lookups.attempts.find(session, **name)
            if isinstance(answer, Money) and attempt is None:
                order_id = await _whose(session, notice, answer)
            if notice.secondary and isinstance(answer, Money):
                name = {"provider": answer.provider, "reference": answer.reference}
                known = await lookups.payments.find(session, **name)
                if (
                    known
                    and known.order_id
                    and (known.amount, known.currency) != (answer.amount, answer.currency)
                ):
                    return

        if attempt is not None:
            await self.take_answer(attempt, answer)
        elif isinstance(answer, Money):
            if order_id is not None:
                await self._report(order_id, answer, None)
            elif answer.amount:
                await self._payment_service.keep_unmatched(answer)

    async def _report(self, order_id: str, money: Money, attempt: Attempt | None) -> bool:
        """Return False for a checkout that took nothing and does not pay the order."""
        service = self._payment_service
        try:
            receipt = await service.report(order_id, money, attempt.reference if attempt else None)
        except Invalid:
            if money.amount:
                raise
            return False
        added = {money.amount - price for price in money.prices if price < money.amount}
        if added and not receipt.is_new and receipt.order.amount_refund_due:
            # It was reported before its checkout was known, so its tax was listed as an excess.
            async with self._ledger.database.reading() as session:
                refund = await lookups.refunds.find(session, payment_id=receipt.payment.id)
            is_excess = refund and (refund.status, refund.reason) == ("due", "excess")
            if refund and is_excess and refund.amount in added:
                await service.keep(refund.id, "Tax or shipping that the checkout added")
        return True

    async def _find(self, order_id: str, attempt_id: str) -> Attempt:
        async with self._ledger.database.reading() as session:
            attempt = await lookups.attempts.find(session, id=attempt_id)
        if attempt is None or attempt.order_id != order_id:
            raise Refused("attempt_not_found", f"Order {order_id} has no attempt {attempt_id}.")
        return attempt


async def _whose(session: Session, notice: Notice, money: Money) -> str | None:
    """Return the order that an unregistered checkout pays, if any.

    Two shops can share a provider's account and an order number. So an order that has a checkout
    of its own there is paid by another only for its very sum.
    """
    if not re.fullmatch(ORDER_ID, notice.order_id or ""):
        return None
    if (order := await lookups.orders.find(session, id=notice.order_id)) is None:
        return None
    if is_for_this_sum(order, money):
        return order.id
    if notice.secondary and money.currency != order.currency:
        return None  # perhaps the buyer's own currency, which the checkout's callback converts
    own = await lookups.attempts.find_all(session, "order_id", [order.id])
    return None if any(each.provider == notice.provider for each in own) else order.id
