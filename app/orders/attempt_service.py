"""Registering attempts, and closing them on the shop's word or at its wish."""

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace

from app.db.base import Session
from app.orders.errors import Refused
from app.orders.ledger import Ledger, with_account
from app.orders.models import Attempt, Change, Name, new_attempt
from app.orders.rules import attempts, payments
from app.orders.store import accounts, lookups
from app.orders.store.gates import has_close_hook, has_key_for

LOOKS, LOOK_EVERY = 30, 0.1  # for the answer to a close


class _NeedsMoreLocks(Refused):
    """The checkout is another order's, or has already taken money."""

    def __init__(self, order_ids: list[str]) -> None:
        super().__init__("attempt_conflict", "This attempt belongs to another order.")
        self.order_ids = order_ids


class AttemptService:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    async def open(
        self, order_id: str, provider: str, reference: str, amount: int | None = None
    ) -> tuple[Attempt, bool]:
        """Return the attempt, and whether it is new."""
        name = Name(provider, reference)

        def new(now: int) -> Attempt:
            return new_attempt(order_id, provider, reference, amount, now)

        def rule(start: Change) -> Change:
            if (known := start.known_attempt) is None:
                if any(Name(each.provider, each.checkout or "") == name for each in start.strays):
                    raise _NeedsMoreLocks([order_id])
                return attempts.open_attempt(start, new(start.now))
            if known.order_id != order_id:
                raise _NeedsMoreLocks([known.order_id, order_id])
            if known.amount != amount:
                raise Refused("attempt_conflict", "This attempt is registered with another amount.")
            return start

        async def decide(session: Session, starts: Sequence[Change]) -> list[Change]:
            *others, start = starts
            known = await lookups.attempts.find(session, provider=provider, reference=reference)
            if known is None:
                return [*others, await _with_its_money(session, start, new(start.now))]
            if not others or known.order_id != others[0].order.id:  # a request like this has won
                return [*others, rule(replace(start, known_attempt=known))]
            # A slow payment that is under way is now on its way to the new order.
            taken = replace(new(start.now), progress="processing" if known.processing else None)
            return [
                attempts.give_up_reference(others[0], known),
                attempts.open_attempt(start, taken),
            ]

        try:
            change = await self._ledger.apply(order_id, rule, attempt=name)
        except _NeedsMoreLocks as more:
            change = (await self._ledger.transact_many(more.order_ids, decide))[-1]
        return (change.known_attempt, False) if change.known_attempt else (change.attempts[0], True)

    async def close(self, order_id: str, attempt_id: str) -> Attempt:
        """Take the shop's word that an attempt has failed."""
        known = await self._find(order_id, attempt_id)

        def rule(start: Change) -> Change:
            attempt = attempts.find_open(start, known.provider, known.reference)
            return attempts.finish(start, attempt, "closed")

        await self._ledger.apply(order_id, rule)
        return await self._find(order_id, attempt_id)

    async def close_at_provider(self, order_id: str, attempt_id: str) -> Attempt:
        """Have a worker close it now, and wait a moment for the answer."""
        known = await self._find(order_id, attempt_id)

        async def decide(session: Session, start: Change) -> Change:
            if not (await has_key_for(session, known.provider) or await has_close_hook(session)):
                detail = f"orderclock has no key for {known.provider}, and no close hook."
                raise Refused("cannot_close", detail)
            latest = await lookups.attempts.find(session, id=attempt_id)
            return attempts.ask_to_close(start, latest or known)

        await self._ledger.transact(order_id, decide)
        for _ in range(LOOKS):
            attempt = await self._find(order_id, attempt_id)
            if attempt.status != "open" or attempt.processing:
                break
            await asyncio.sleep(LOOK_EVERY)
        return attempt

    async def _find(self, order_id: str, attempt_id: str) -> Attempt:
        async with self._ledger.database.reading() as session:
            attempt = await lookups.attempts.find(session, id=attempt_id)
        if attempt is None or attempt.order_id != order_id:
            raise Refused("attempt_not_found", f"Order {order_id} has no attempt {attempt_id}.")
        return attempt


async def _with_its_money(session: Session, start: Change, attempt: Attempt) -> Change:
    """Register a checkout whose money was set aside, however late that is."""
    for stray in start.strays:
        if (stray.provider, stray.checkout) == (attempt.provider, attempt.reference):
            account = await accounts.lock(session, stray.id)
            if account and account.payment.outcome == "unmatched":
                paid = payments.adopt(with_account(start, account), account.payment, attempt)
                return attempts.finish(paid, attempt, "paid")
    return attempts.open_attempt(start, attempt)
