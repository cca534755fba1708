"""The business's view, read from SQL alone, so that it worsens when every worker is dead.

Each query walks an index, and each count stops at MOST_COUNTED.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from app.db.base import Database
from app.db.incidents import Incidents, recent_incidents
from app.db.sql import Sql
from app.events.webhooks.receivers import Receiver
from app.events.webhooks.states import outage_of
from app.kit.times import DAY, HOUR, SECOND
from app.kit.urls import origin_of
from app.monitoring.clock_steps import CLOCK_STEPPED
from app.monitoring.heartbeat import LiveProcess, live_processes, workers_parties
from app.monitoring.timeout_facts import RECENT, TimeoutFacts, read_timeout_facts
from app.orders.store.counts import Sends, count_sends, read_counts
from app.orders.store.gates import CONFIRM_HOOK
from app.orders.store.overdue import MOST_COUNTED, Overdue, count_overdue
from app.outbound.circuit import failing_parties
from app.timeouts.waits import CANCELLED_UNVERIFIED

OVERDUE_SLACK = SECOND
NIGHTLY_JOBS = ("sweep", "audit")
_NO_INCIDENTS = Incidents(0, "")

_RECEIVERS = Sql("SELECT id, position, url FROM receivers WHERE id = ANY(:ids)")
_QUEUED = Sql(f"""
    SELECT count(*) - count(next_at), count(CASE WHEN tries > 0 THEN next_at END), count(next_at),
        (SELECT now_ms() - written_at FROM event_batches WHERE id = (
            SELECT min(batch_id) FROM deliveries))
    FROM (
        SELECT next_at, tries FROM deliveries ORDER BY seq LIMIT {MOST_COUNTED}
    ) AS queued
""")
_UNQUEUED = """
    SELECT now_ms() - written_at FROM event_batches
    WHERE last_position > :after {} ORDER BY last_position LIMIT 1
"""
_UNQUEUED_OF_ANY_TYPE = Sql(_UNQUEUED.format(""))
_UNQUEUED_OF_TYPE = Sql(_UNQUEUED.format("AND type = :type"))
_LAST_NIGHTLY = Sql("""
    SELECT finished_at, ok FROM nightly_runs WHERE job = :job AND finished_at IS NOT NULL
    ORDER BY finished_at DESC LIMIT 1
""")
_INSTALLED_AT = Sql("SELECT created_at FROM installation")


@dataclass(frozen=True)
class Webhooks:
    failed: int
    retrying: int
    oldest_ms: int
    waiting: int = 0


@dataclass(frozen=True)
class ReceiverDown:
    id: str
    origin: str  # without the path, where tokens often sit
    since: int
    cause: str


@dataclass(frozen=True)
class Nightly:
    finished_at: int | None
    ok: bool
    age_ms: int  # since it last finished, or since the installation if it has never run


@dataclass(frozen=True)
class Facts:
    now: int
    overdue: Overdue
    failing_orders: int
    refunds_due: int
    oldest_refund_ms: int
    unmatched_payments: int
    webhooks: Webhooks
    nightly: dict[str, Nightly]
    processes: list[LiveProcess]
    write_error: str | None = None  # of an order that is failing
    sends: Sends = field(default_factory=Sends)
    timeouts: TimeoutFacts = field(default_factory=TimeoutFacts)
    callbacks_refused: Incidents = _NO_INCIDENTS  # in the last 15 minutes
    receivers_down: Sequence[ReceiverDown] = ()
    cancelled_unverified: Incidents = _NO_INCIDENTS  # in the last day
    clock_steps: Incidents = _NO_INCIDENTS  # in the last hour
    awaited_standby: str | None = None  # for which commits hang
    # These three can come from the process that asks, where SQL cannot tell.
    expects_intake: bool = False
    disk_error: str | None = None
    timer_up: bool = True

    @property
    def workers(self) -> list[LiveProcess]:
        return [process for process in self.processes if process.role != "api"]

    @property
    def worker_has_hook(self) -> bool:
        return any(CONFIRM_HOOK in worker.parties.split() for worker in self.workers)

    @property
    def lacks_workers(self) -> bool:
        return not self.workers and not self.takes_no_writes

    @property
    def takes_no_writes(self) -> bool:
        """Workers may then well be running, and unable to say so."""
        return bool(self.disk_error or self.awaited_standby)


async def read_facts(
    database: Database, grace: int, receivers: Sequence[Receiver], disk_error: str | None = None
) -> Facts:
    """`receivers` and `disk_error` are those of this process."""
    configured = {receiver.id: receiver for receiver in receivers}
    in_use = await database.read(_RECEIVERS, ids=await receivers_in_use(database, receivers))
    circuits = await failing_parties(database)
    processes = await live_processes(database)
    disk_errors = [disk_error, *(process.disk_error for process in processes)]
    now, failing, write_error, refunds_due, unmatched, oldest_refund_ms = await read_counts(
        database
    )
    return Facts(
        now=now,
        overdue=await count_overdue(database, OVERDUE_SLACK),
        failing_orders=failing,
        refunds_due=refunds_due,
        oldest_refund_ms=oldest_refund_ms or 0,
        unmatched_payments=unmatched,
        webhooks=await _webhooks(database, configured, {row[0]: row[1] for row in in_use}),
        nightly={job: await _nightly(database, job, now) for job in NIGHTLY_JOBS},
        processes=processes,
        write_error=write_error,
        sends=await count_sends(database, RECENT),
        timeouts=await read_timeout_facts(database, grace, circuits),
        callbacks_refused=await recent_incidents(database, "callbacks_refused", RECENT),
        receivers_down=[
            ReceiverDown(id_, origin_of(url), down.opened_at, down.cause)
            for id_, _, url in in_use
            if (down := outage_of(id_, circuits))
        ],
        cancelled_unverified=await recent_incidents(database, CANCELLED_UNVERIFIED, DAY),
        clock_steps=await recent_incidents(database, CLOCK_STEPPED, HOUR),
        awaited_standby=await database.awaited_standby(),
        expects_intake=any(each.is_topic for each in receivers),
        disk_error=next(filter(None, disk_errors), None),
    )


async def receivers_in_use(database: Database, own: Sequence[Receiver]) -> list[str]:
    """Return the ids of those that are configured: in this process, or in the workers."""
    ids = [*(each.id for each in own), *await workers_parties(database)]
    return [row[0] for row in await database.read(_RECEIVERS, ids=ids)]


async def _webhooks(
    database: Database, configured: dict[str, Receiver], positions: dict[str, int]
) -> Webhooks:
    """An event is undelivered while it is queued, and also before a worker has queued it."""
    [(failed, retrying, waiting, queued_ms)] = await database.read(_QUEUED)
    unqueued: list[Sequence[int]] = []
    for id_, after in positions.items():
        types = configured[id_].types if id_ in configured else None
        if types is None:
            unqueued += await database.read(_UNQUEUED_OF_ANY_TYPE, after=after)
        for type_ in types or ():
            unqueued += await database.read(_UNQUEUED_OF_TYPE, after=after, type=type_)
    return Webhooks(failed, retrying, max([queued_ms or 0, *(row[0] for row in unqueued)]), waiting)


async def _nightly(database: Database, job: str, now: int) -> Nightly:
    for finished_at, ok in await database.read(_LAST_NIGHTLY, job=job):
        return Nightly(finished_at, bool(ok), now - finished_at)
    return Nightly(None, True, now - (await database.read(_INSTALLED_AT))[0][0])
