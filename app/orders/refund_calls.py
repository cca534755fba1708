"""Having a provider pay a refund, at most once.

A call first asks the provider what has gone back, books that, and sends only if the refund is
still due. So it is safe after a crash, a lost reply, a forgotten key or a restored backup.
"""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import ClassVar, NamedTuple, Protocol

import structlog
from aiohttp import ClientError, ClientSession

from app.db.base import Row
from app.db.chain import Chain
from app.db.sql import Sql
from app.kit import metrics
from app.kit.actor import acting_as
from app.kit.errors import Outage
from app.kit.times import HOUR, MINUTE, SECOND
from app.orders.ledger import Ledger
from app.orders.models import Name
from app.orders.money import Refund, Reversal
from app.orders.refund_service import RefundService
from app.orders.store import accounts, aliases, lookups
from app.orders.store.gates import PROVIDER
from app.outbound.calls import CallFailed, Failure, Result, plan_retry
from app.outbound.http import Outbound, as_failure
from app.outbound.pace import NoTurn, Pace
from app.outbound.queue import Queue
from app.outbound.table import Line, Table

log = structlog.get_logger()

CALL_SECONDS = 20.0
# Alipay wants 3 s between two refunds of one trade.
ASK_AGAIN = (3 * SECOND, 10 * SECOND, 30 * SECOND, MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR)

_ASK_LATER = Chain(
    {
        "planned": """
            UPDATE refund_calls SET tries = tries + 1, last_error = :error, leased_by = NULL,
                next_at = now_ms() + :pause, not_before = now_ms() + :least
            WHERE refund_id = :id AND leased_by = :me RETURNING refund_id
        """
    },
    ["SELECT refund_id FROM planned"],
    durable=False,
)
# For a refund that 0.2.0 has closed, which knows no calls.
_DROP_IF_CLOSED = Sql("""
    DELETE FROM refund_calls
    WHERE refund_id = :id AND (SELECT status FROM refunds WHERE id = :id) <> 'due'
""")


class RefundOrder(NamedTuple):
    """What an adapter is asked to pay back."""

    payment_reference: str
    paid: int
    amount: int
    currency: str
    key: str  # the same for each try, and for a new send if the provider made no refund with it
    sent_at: int


class RefundNews(NamedTuple):
    reversals: Sequence[Reversal] = ()
    is_pending: bool = False  # a refund of this payment is under way, so no other is sent
    trouble: str | None = None  # why that needs a person
    main_reference: str | None = None  # of the payment, which the shop may have named otherwise


class RefundRefused(Exception):
    """The provider has not paid this refund, and will not. Anyone with a key can read the cause."""


class Refunder(Protocol):
    """The part of a provider's adapter that this needs."""

    async def find_refunds(self, http: ClientSession, order: RefundOrder) -> RefundNews: ...

    async def send_refund(self, http: ClientSession, order: RefundOrder) -> RefundNews: ...


class RefundRoute(NamedTuple):
    refunder: Refunder
    pace: Pace
    outbound: Outbound


class RefundCalls(Queue[str, RefundNews]):
    """Its items are the ids of refunds. A row goes when its refund is no longer on its way."""

    name = "refunds"
    table = Table(
        "refund_calls",
        key="refund_id",
        party="provider",
        lines={"first": "true"},
        may_call=f"('{PROVIDER}' || {{party}} = ANY(:parties))",
        stood_for="false",
        columns="provider",
    )
    circuit_prefix = "refunds:"
    at_once: ClassVar[dict[Line, int]] = {"first": 2}  # closes need most of a provider's rate

    def __init__(self, ledger: Ledger, worker: int, routes: Mapping[str, RefundRoute]) -> None:
        super().__init__(ledger.database, worker, parties=[PROVIDER + name for name in routes])
        self._routes = routes
        self._refunds = RefundService(ledger)
        for labels in product(routes, ("answered", "pending", "refused", "no_answer")):
            metrics.refund_calls.labels(*labels)  # so that an alert on an increase sees the first

    def pace(self, party: str) -> Pace | None:
        return self._routes[party].pace if party in self._routes else None

    async def items(self, rows: Sequence[Row], *related: Sequence[Row]) -> list[str | None]:
        return [row[0] for row in rows]

    async def call(self, party: str, items: Sequence[str]) -> list[RefundNews]:
        with acting_as(party):
            return await self._call(party, items[0])

    async def _call(self, party: str, refund_id: str) -> list[RefundNews]:
        route = self._routes[party]
        if (found := await self._if_on_its_way(refund_id)) is None:
            return [RefundNews()]
        refund, order = found
        try:
            async with route.pace.calling(CALL_SECONDS):
                news = await self._send_unless_sent(party, refund, order)
        except RefundRefused as refusal:
            metrics.refund_calls.labels(party, "refused").inc()
            await self._refunds.fail(refund, str(refusal))
            return [RefundNews()]
        except (NoTurn, Outage):
            raise
        except Exception as error:
            metrics.refund_calls.labels(party, "no_answer").inc()
            if not isinstance(error, CallFailed | ClientError | TimeoutError):
                log.exception("refund could not be sent", refund_id=refund.id)
            raise error if isinstance(error, CallFailed) else as_failure(error) from None
        metrics.refund_calls.labels(party, "pending" if news.is_pending else "answered").inc()
        return [news]

    async def record(
        self, results: Sequence[Result[str, RefundNews]]
    ) -> list[Result[str, RefundNews]]:
        for each in results:
            outcome = each.outcome
            failure = outcome if isinstance(outcome, Failure) else None
            error = outcome.cause if isinstance(outcome, Failure) else outcome.trouble
            retry = plan_retry(ASK_AGAIN, each.job.tries + 1, failure)
            await self.write(
                _ASK_LATER,
                id=each.job.key,
                error=error,
                pause=min(retry.pause, HOUR),
                least=min(retry.least, HOUR),
            )
        return []

    async def close(self) -> None:
        for route in self._routes.values():
            await route.outbound.close()

    async def _send_unless_sent(
        self, provider: str, refund: Refund, order: RefundOrder
    ) -> RefundNews:
        route = self._routes[provider]
        news = await route.refunder.find_refunds(route.outbound.session, order)
        if main := news.main_reference:
            await aliases.add(self.database, Name(provider, main), [order.payment_reference])
            async with self.database.reading() as session:
                if len(await aliases.recorded_as(session, Name(provider, main))) > 1:
                    raise RefundRefused("its money is recorded twice, so check that it is owed")
        await self._refunds.take_reversals(news.reversals)
        if news.is_pending or not await self._refunds.begin_call(refund):
            return news
        if any(each.send_key == order.key for each in news.reversals):
            raise RefundRefused("an earlier refund has used its key: send it again")
        if refund.was_called and await self._was_overtaken(refund):
            raise RefundRefused(
                "someone else has refunded this payment meanwhile: check that it is still owed"
            )
        news = await route.refunder.send_refund(route.outbound.session, order)
        await self._refunds.take_reversals(news.reversals)
        return news

    async def _was_overtaken(self, refund: Refund) -> bool:
        """Staff may have paid the same money by hand, while the calls were failing."""
        payment = await self._refunds.find_payment(refund.payment_id)
        async with self.database.reading() as session:
            said = (await accounts.read(session, payment)).reversals
        since = (refund.sent_at or 0) - SECOND  # providers give whole seconds
        return any(not each.send_key and (each.moved_at or 0) > since for each in said)

    async def _if_on_its_way(self, refund_id: str) -> tuple[Refund, RefundOrder] | None:
        async with self.database.reading() as session:
            refund = await lookups.refunds.find(session, id=refund_id)
            if refund and refund.is_on_its_way and refund.send_key:
                payment = (await lookups.payments_of(session, [refund]))[refund.payment_id]
                main = await aliases.main_name(session, Name(payment.provider, payment.reference))
                sums = (payment.amount, refund.amount, refund.currency)
                return refund, RefundOrder(
                    main.reference, *sums, refund.send_key, refund.sent_at or 0
                )
        await self.database.write(_DROP_IF_CLOSED, id=refund_id)
        return None
