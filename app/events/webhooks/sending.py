"""The runner's queue of deliveries. A row lives from when it is queued until it is accepted."""

from collections.abc import Sequence
from typing import ClassVar, Protocol

import structlog
from msgspec import Struct

from app.db.base import Database, Row
from app.db.chain import Chain
from app.db.sql import records
from app.events import reader
from app.events.models import Event
from app.events.webhooks.receivers import CIRCUIT_PREFIX
from app.kit import metrics
from app.kit.times import DAY, HOUR, SECOND
from app.outbound.calls import Failure, Job, Result, plan_retry
from app.outbound.queue import Queue
from app.outbound.table import Line, Table

log = structlog.get_logger()

WINDOW = 3 * DAY
RETRIES = (*(SECOND * 2**n for n in range(12)), HOUR)


class Transport(Protocol):
    """How events reach a receiver: over HTTP, or on a broker's topic."""

    async def deliver(self, event: Event) -> None:
        """Return once the receiver has the event, or raise CallFailed. Takes 30 s at most."""

    async def close(self) -> None: ...


class _FailedTry(Struct):
    seq: int
    tries: int
    pause: int | None  # None: retries are over
    least_pause: int
    error: str


_ACCEPT = Chain({"accepted": "DELETE FROM deliveries WHERE seq = ANY(:keys)"}, durable=False)
_NOTE_FAILURES = Chain(
    {
        "failed": f"""
            UPDATE deliveries SET tries = t.tries, last_error = t.error, leased_by = NULL,
                next_at = now_ms() + t.pause, not_before = now_ms() + t.least_pause
            FROM {records(_FailedTry)}
            WHERE deliveries.seq = t.seq AND deliveries.seq = ANY(:keys) AND leased_by = :me
        """
    },
    durable=False,
)


class Deliveries(Queue[Event, None]):
    """New events are handed to the first line, so retries that hang never hold them up."""

    name = "deliveries"
    table = Table(
        "deliveries",
        key="seq",
        party="receiver_id",
        lines={"second": "next_at IS NOT NULL"},
        may_call="{party} = ANY(:receivers)",
        stood_for=f"queued_at <= CAST(:probed_at AS bigint) - {WINDOW}",
        columns="batch_id, n",
    )
    circuit_prefix = CIRCUIT_PREFIX
    at_once: ClassVar[dict[Line, int]] = {"first": 64, "second": 32}
    ahead = 500  # so that sending never waits for the database
    gather_seconds = 0.025

    def __init__(self, database: Database, worker: int) -> None:
        super().__init__(database, worker, receivers=[])
        self._transports: dict[str, Transport] = {}

    def add(self, receiver_id: str, transport: Transport) -> None:
        self._transports[receiver_id] = transport
        self.parameters["receivers"] = list(self._transports)

    async def items(self, rows: Sequence[Row], *_: Sequence[Row]) -> list[Event | None]:
        runs = [reader.Run(batch_id, 0, n, n) for *_, batch_id, n in rows]
        async with self.database.reading() as session:
            events = {(e.batch_id, e.n): e for e in await reader.read_runs(session, runs)}
        return [events.get((run.batch_id, run.first_n)) for run in runs]

    async def call(self, party: str, items: Sequence[Event]) -> list[None]:
        await self._transports[party].deliver(items[0])
        return [None]

    async def record(self, results: Sequence[Result[Event, None]]) -> list[Result[Event, None]]:
        accepted = [each.job.key for each in results if each.outcome is None]
        tries = [_failed_try(each.job, each.outcome) for each in results if each.outcome]
        if accepted:
            await self.write(_ACCEPT, keys=accepted)
        if tries:
            await self.write(_NOTE_FAILURES, rows=tries, keys=[each.seq for each in tries])
        if failed := sum(each.pause is None for each in tries):
            log.error("webhooks failed for good: replay them", count=failed)
        outcomes = {"accepted": len(accepted), "retrying": len(tries) - failed, "failed": failed}
        for outcome, count in outcomes.items():
            metrics.webhook_tries.labels(outcome).inc(count)
        return []

    async def close(self) -> None:
        for transport in self._transports.values():
            await transport.close()


def _failed_try(job: Job[Event], failure: Failure) -> _FailedTry:
    tries, time_left = job.tries + failure.was_tried, job.queued_at + WINDOW - job.leased_at
    pause, least = (min(ms, time_left) for ms in plan_retry(RETRIES, tries, failure))
    is_over = time_left <= 0 or failure.kind == "gone"
    return _FailedTry(int(job.key), tries, None if is_over else pause, least, failure.cause)
