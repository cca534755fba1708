"""Asking the shop's confirm hook about overdue orders, a batch in each call."""

import asyncio
from collections.abc import Collection, Sequence
from functools import partial
from itertools import groupby
from typing import ClassVar

from msgspec.structs import replace

from app.db.base import Row
from app.kit import actor, metrics
from app.orders.errors import Invalid, Refused
from app.orders.ledger import Ledger
from app.orders.models import Order, Verdict
from app.orders.payment_service import PaymentService
from app.orders.store.gates import PAUSE_ENDS
from app.outbound.calls import CallFailed, Failure, Result
from app.outbound.http import Outbound, as_failure
from app.outbound.table import Line, Table
from app.timeouts.asking import ITS_ORDERS, Asking
from app.timeouts.bad_orders import leaving_out_bad
from app.timeouts.finish import UNPAID, Finisher
from app.timeouts.hooks import ConfirmHook
from app.timeouts.parties import MAY_CONFIRM

PARTY = "confirm_hook"  # the state of the rows that wait for it
CIRCUIT = "shop:" + PARTY
CALL_SECONDS = 10.0

Reply = Verdict | None  # None: it was not asked, since there is no hook or no need any more


class Confirms(Asking[Order, Reply]):
    name, cause = "confirms", "confirm"
    table = Table(
        "timeouts",
        key="order_id",
        party="state",
        lines={"first": f"next_at IS NOT NULL AND {PAUSE_ENDS} <= now_ms()"},
        may_call=MAY_CONFIRM,
        stood_for="review_at <= :probed_at",
        columns="order_seq",
        related=[ITS_ORDERS],
    )
    circuit_prefix = CIRCUIT.removesuffix(PARTY)
    at_once: ClassVar[dict[Line, int]] = {"first": 4}
    largest_batch = 500
    # To ask about an order is to stop its payment, which must not happen during a pause.
    takes_empty_probe = True

    def __init__(
        self,
        ledger: Ledger,
        finisher: Finisher,
        worker: int,
        parties: Collection[str],
        hook: ConfirmHook | None,
    ) -> None:
        super().__init__(ledger, finisher, worker, parties)
        self._hook = hook
        self._outbound = Outbound()
        self._payments = PaymentService(ledger)

    def order_id(self, item: Order) -> str:
        return item.id

    def actor(self, item: Order) -> str:
        return actor.CONFIRM_HOOK

    async def items(self, rows: Sequence[Row], *related: Sequence[Row]) -> list[Order | None]:
        """Only an order that is still due is `held_by` the hook, and so is asked about."""
        orders, now = (Order(*row) for row in related[0]), rows[0][3]
        by_id = {
            o.id: replace(o, held_by=PARTY) if o.status == "pending" and o.expires_at <= now else o
            for o in orders
        }
        return [by_id.get(row[0]) for row in rows]

    async def call(self, party: str, items: Sequence[Order]) -> list[Reply]:
        due = [order for order in items if order.held_by]
        if self._hook is None or (items and not due):
            return [None] * len(items)
        try:
            async with asyncio.timeout(CALL_SECONDS):
                said = await self._hook.ask(self._outbound.session, due)
        except (CallFailed, OSError, ValueError) as error:
            metrics.confirm_calls.labels("no_answer").inc()
            raise error if isinstance(error, CallFailed) else as_failure(error) from None
        metrics.confirm_calls.labels("answered").inc()
        return [
            said.get(o.id, Verdict(error=f"order {o.id} was left out")) if o.held_by else None
            for o in items
        ]

    async def finish_plainest(self, results: Sequence[Result[Order, Reply]]) -> Collection[str]:
        unpaid = [each.job for each in results if each.outcome == Verdict(final=True)]
        done: dict[str, int] = {}
        for asked_at, jobs in groupby(unpaid, lambda job: job.leased_at):
            cancel = partial(self._finisher.cancel, UNPAID, by=self.cause, asked_at=asked_at)
            done |= await leaving_out_bad(cancel, [job.key for job in jobs])
        return done

    async def take(self, result: Result[Order, Reply]) -> bool:
        verdict = result.outcome
        if verdict is None:
            return await self._hear(result, None, "wait")
        if isinstance(verdict, Failure):
            return await self._hear(result, None, "none", verdict)
        order_id, error, says_paid = result.job.item.id, verdict.error, verdict.says_paid
        for money in verdict.payments:  # which count whoever has the lease
            try:
                await self._payments.report(order_id, money)
            except (Refused, Invalid) as refusal:
                error, says_paid = f"order {order_id}: {refusal}", True
        if error:
            return await self._hear(
                result, None, "paid" if says_paid else "unusable", Failure(error)
            )
        return await self._hear(result, None, "unpaid" if verdict.final else "wait")

    async def close(self) -> None:
        await self._outbound.close()
