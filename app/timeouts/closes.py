"""Asking each open attempt's provider to close it: through its adapter, or else the close hook."""

from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar, Literal, NamedTuple

import structlog
from aiohttp import ClientError
from msgspec.structs import replace

from app.db.base import Row
from app.db.chain import Chain
from app.db.sql import columns
from app.kit import metrics
from app.kit.errors import Outage
from app.orders.errors import Invalid, Refused
from app.orders.ledger import Ledger
from app.orders.models import Answer, Attempt, Change, Order
from app.orders.money import Money
from app.orders.provider_news import ProviderNews
from app.orders.rules import attempts
from app.orders.store.gates import PAUSE_ENDS, PROVIDER
from app.outbound.calls import CallFailed, Failure, Result
from app.outbound.http import Outbound, as_failure
from app.outbound.pace import NoTurn, Pace
from app.outbound.runner import Runner
from app.outbound.table import Line, Table
from app.providers.base import Closer, UnreadablePayment
from app.timeouts import confirms
from app.timeouts.asking import ITS_ORDERS, Asking
from app.timeouts.bad_orders import leaving_out_bad
from app.timeouts.finish import CLOSED, NOW, ONLY_ATTEMPT_IS_CLOSED, Finisher, noting_closed
from app.timeouts.parties import MAY_CLOSE

log = structlog.get_logger()

CALL_SECONDS = 5.0
HOOK = "hook"  # the close hook's name, in metrics and in `paces`

ITS_ATTEMPTS = f"""
    SELECT {columns(Attempt)} FROM attempts WHERE id = ANY(ARRAY(SELECT attempt_id FROM leased))
"""
# As finish.CLOSED, for a shop with a confirm hook. If it is lost, the checkout is closed again.
_PASS_TO_SHOP = Chain(
    {
        "written": f"""
            UPDATE orders SET open_attempts = 0 WHERE {ONLY_ATTEMPT_IS_CLOSED} RETURNING id
        """,
        **noting_closed(at=NOW),
        "leased": f"""
            UPDATE timeouts SET state = 'confirm_hook', queued_at = {NOW}, review_at = {NOW},
                next_at = {NOW} + :lease, not_before = {NOW} + :lease, leased_by = :lessee
            WHERE order_id = ANY(ARRAY(SELECT id FROM written)) RETURNING order_id, queued_at
        """,
    },
    ["SELECT order_id, 0 AS tries, queued_at, queued_at AS leased_at FROM leased", ITS_ORDERS],
    durable=False,
)


class Checkout(NamedTuple):
    order: Order
    attempt: Attempt
    is_wanted: bool  # or else the call's row is stale, and only has to go


class Route(NamedTuple):
    """How a provider is reached."""

    name: str
    closer: Closer
    pace: Pace
    outbound: Outbound


Reply = Answer | Literal["nobody"] | UnreadablePayment


class Closes(Asking[Checkout, Reply]):
    """A pending order's call is in the first line. Clean-up after an ended one is in the second."""

    name, cause = "closes", "news"
    table = Table(
        "closes",
        key="attempt_id",
        party="provider",
        lines={"first": f"live = true AND {PAUSE_ENDS} <= now_ms()", "second": "live = false"},
        may_call=MAY_CLOSE,
        stood_for="review_at <= :probed_at",
        columns="order_id, provider",
        related=(ITS_ORDERS, ITS_ATTEMPTS),
    )
    circuit_prefix = PROVIDER
    at_once: ClassVar[dict[Line, int]] = {"first": 128, "second": 32}

    def __init__(
        self,
        ledger: Ledger,
        finisher: Finisher,
        worker: int,
        parties: Collection[str],
        routes: Mapping[str | None, Route],
        shop: Runner[Order, confirms.Reply],
    ) -> None:
        """`routes` are by provider, and the close hook's is under None."""
        super().__init__(ledger, finisher, worker, parties)
        self._routes = routes
        self._shop = shop
        self._news = ProviderNews(ledger)

    def order_id(self, item: Checkout) -> str:
        return item.order.id

    def actor(self, item: Checkout) -> str:
        return item.attempt.provider

    def pace(self, party: str) -> Pace | None:
        route = self._route(party)
        return route.pace if route else None

    async def items(self, rows: Sequence[Row], *related: Sequence[Row]) -> list[Checkout | None]:
        orders = {row[1]: Order(*row) for row in related[0]}
        found = {row[0]: Attempt(*row) for row in related[1]}

        def checkout(attempt: Attempt, now: int) -> Checkout:
            order = orders[attempt.order_id]
            if order.status != "pending":
                return Checkout(order, attempt, attempt.status == "open")
            if now < order.expires_at:
                return Checkout(order, attempt, attempt.status == "open" and attempt.close_asked)
            order = replace(
                order, held_by="payment_processing" if attempt.processing else "attempts"
            )
            return Checkout(order, attempt, attempt.status == "open")

        return [checkout(found[row[0]], row[3]) if row[0] in found else None for row in rows]

    async def call(self, party: str, items: Sequence[Checkout]) -> list[Reply]:
        [(order, attempt, is_wanted)] = items
        if (route := self._route(party)) is None or not is_wanted:
            return ["nobody"]
        try:
            answer = await _close(route, order, attempt)
        except CallFailed as failure:
            outcome = "throttled" if failure.kind == "throttled" else "no_answer"
            metrics.provider_calls.labels(route.name, outcome).inc()
            if isinstance(failure, UnreadablePayment):
                return [failure]
            raise
        metrics.provider_calls.labels(
            route.name, "paid" if isinstance(answer, Money) else answer
        ).inc()
        return [answer]

    async def finish_plainest(self, results: Sequence[Result[Checkout, Reply]]) -> Collection[str]:
        keys = [r.job.key for r in results if r.outcome == "closed" and r.job.item.order.held_by]
        if self._ledger.holds.confirms:
            return await leaving_out_bad(self._pass_to_shop, keys)
        return await leaving_out_bad(lambda some: self._finisher.cancel(CLOSED, some, "news"), keys)

    async def take(self, result: Result[Checkout, Reply]) -> bool:
        attempt, outcome = result.job.item.attempt, result.outcome
        if isinstance(outcome, Money):  # which counts whoever has the lease
            try:
                await self._news.take_money(attempt, outcome)
                return True
            except (Refused, Invalid) as error:
                log.error("provider's payment refused", order_id=attempt.order_id, cause=str(error))
                outcome = UnreadablePayment(f"its payment could not be recorded: {error}")
        if isinstance(outcome, UnreadablePayment):
            return await self._hear(result, attempt.id, "paid", Failure(str(outcome), "declined"))
        if isinstance(outcome, Failure):
            return await self._hear(result, attempt.id, "none", outcome)
        if outcome in ("open", "processing", "not_begun", "nobody"):
            return await self._hear(result, attempt.id, outcome)

        def close(start: Change) -> Change:
            if latest := attempts.find_open(start, attempt.provider, attempt.reference):
                return attempts.take_word(start, replace(latest, calls=latest.calls + 1), outcome)
            return start

        return await self._hear(result, attempt.id, "closed", first=close)

    async def close(self) -> None:
        for route in self._routes.values():
            await route.outbound.close()

    def _route(self, provider: str) -> Route | None:
        return self._routes.get(provider, self._routes.get(None))

    async def _pass_to_shop(self, keys: Sequence[object]) -> dict[str, None]:
        lease = self._shop.lease_for(len(keys))
        rows, orders = await self.write(
            _PASS_TO_SHOP,
            keys=keys,
            lease=lease.ms,
            lessee=lease.by,
            **self._ledger.trust.parameters(),
        )
        if lease.by:
            self._shop.take(confirms.PARTY, await self._shop.queue.jobs(rows, orders))
        else:
            self._shop.look_now()
        return dict.fromkeys(row[0] for row in rows)


async def _close(route: Route, order: Order, attempt: Attempt) -> Answer:
    try:
        async with route.pace.calling(CALL_SECONDS):
            return await route.closer.close(route.outbound.session, order, attempt)
    except (CallFailed, NoTurn, Outage):
        raise
    except Exception as error:
        if not isinstance(error, ClientError | TimeoutError):  # a bug, in one adapter alone
            log.exception("provider's reply could not be read", order_id=order.id)
        raise as_failure(error, "the close hook" if route.name == HOOK else "") from None
