"""The dispatcher queues events for their receivers, and hands them to the runner.

Most come from the feed. A timeout queues its own, in the statement that writes them, so that the
shop hears of it without a wait for the sequencer.
"""

from collections.abc import Mapping, Sequence

from app.db.base import Database, Row, Session
from app.db.sql import Sql
from app.events import reader
from app.events.models import Event
from app.events.sequencer import Sequencer
from app.events.webhooks.receivers import Receiver
from app.events.webhooks.registration import note_seen
from app.events.webhooks.sending import Deliveries, Transport
from app.kit.loops import Clock, Every, Loop
from app.orders.models import EventType
from app.outbound.calls import Job
from app.outbound.runner import Runner
from app.outbound.table import LEASE, PAGE

REST = 1.0
REST_WHILE_BEHIND = 0.02
LEAST_BATCH = 250  # a receiver with less room than this is busy, and its batch can grow meanwhile

_INTO = """INSERT INTO deliveries
    (receiver_id, batch_id, n, queued_at, next_at, not_before, leased_by, tries)"""
# A step for a Chain whose step `told` returns the `n` of each event that it writes.
QUEUE_TOLD = f"""
    {_INTO} SELECT r.id, (SELECT id FROM batch), told.n,
        now_ms(), now_ms() + {LEASE}, now_ms() + {LEASE}, CAST(:me AS bigint), 0
    FROM told CROSS JOIN json_to_recordset(:receivers) AS r(id text)
    RETURNING seq, receiver_id, batch_id, n, queued_at
"""
_QUEUE = Sql(f"""
    {_INTO} SELECT :id, batch_id, n,
        now_ms(), now_ms() + :lease, now_ms() + :lease, CAST(:me AS bigint), 0
    FROM json_to_recordset(:rows) AS t(batch_id bigint, n integer) WHERE true
    ON CONFLICT DO NOTHING RETURNING seq, receiver_id, batch_id, n, queued_at
""")
_LOCK = Sql("SELECT position FROM receivers WHERE id = :id FOR NO KEY UPDATE SKIP LOCKED")
_ADVANCE = Sql("UPDATE receivers SET position = :position WHERE id = :id")


async def queue_from_feed(
    session: Session,
    receiver_id: str,
    types: Sequence[EventType] | None,
    head: int,
    limit: int,
    worker: int | None = None,
) -> tuple[int | None, list[reader.Run], Sequence[Row]]:
    """Queue a receiver's next events, leased to any `worker`. Return its position, the events'
    runs and the new rows. The position is None if another transaction is doing this.
    """
    if not (locked := await session.run(_LOCK, id=receiver_id)):
        return None, [], ()
    if (position := locked[0][0]) >= head:
        return position, [], ()
    runs = await reader.find_runs(session, position, head, limit, types, receiver_id)
    rows = [{"batch_id": r.batch_id, "n": at - r.offset} for r in runs for at in r.positions]
    position = runs[-1].positions[-1] if len(rows) == limit else head
    lease = {"me": worker, "lease": LEASE if worker else 0}
    queued = await session.run(_QUEUE, id=receiver_id, rows=rows, **lease) if rows else ()
    await session.run(_ADVANCE, id=receiver_id, position=position)
    return position, runs, queued


class Dispatcher(Loop):
    def __init__(self, database: Database, sequencer: Sequencer, worker: int, clock: Clock) -> None:
        super().__init__("dispatcher")
        self._database = database
        self._sequencer = sequencer
        self._worker = worker
        self._deliveries = Deliveries(database, worker)
        self.runner = Runner(self._deliveries, clock)
        self._receivers: dict[str, Receiver] = {}
        self._positions: dict[str, int] = {}  # how far the feed had been queued, when last seen
        self._time_to_report = Every(60, clock)

    def send_to(self, receiver: Receiver, transport: Transport) -> None:
        """Call only in a process that runs this loop and its runner."""
        self._receivers[receiver.id] = receiver
        self._deliveries.add(receiver.id, transport)
        self._sequencer.subscribe(self.wakeup)

    def wanting(self, type_: EventType) -> list[str]:
        return [
            each.id
            for each in self._receivers.values()
            if each.types is None or type_ in each.types
        ]

    def has_room(self, receiver_id: str, events: int) -> bool:
        return self.runner.party(receiver_id).room("first") >= events

    def post(self, queued: Sequence[Row], events: Mapping[tuple[int, int], Event]) -> None:
        """Send deliveries that were leased as they were queued. Events are by batch and `n`."""
        for receiver_id in {row[1] for row in queued}:
            mine = (row for row in queued if row[1] == receiver_id)
            jobs = (Job(seq, 0, at, at, events[batch, n]) for seq, _, batch, n, at in mine)
            self.runner.take(receiver_id, jobs)

    async def run_once(self) -> float:
        head = self._sequencer.head  # behind a position, if the database has been restored
        for receiver in self._receivers.values():
            if self._positions.get(receiver.id) != head:
                await self._take_up(receiver, head)
        if self._time_to_report():
            for receiver in self._receivers.values():
                await note_seen(self._database, receiver, (await self._sequencer.catch_up()).head)
        is_behind = any(self._positions.get(each.id, 0) < head for each in self._receivers.values())
        return REST_WHILE_BEHIND if is_behind else REST

    async def _take_up(self, receiver: Receiver, head: int) -> None:
        """While a receiver is down its events wait in SQL, where they are listed."""
        party = self.runner.party(receiver.id)
        limit, worker = (
            (PAGE, None) if party.circuit.is_open else (party.room("first"), self._worker)
        )
        if limit < LEAST_BATCH:
            return
        async with self._database.transaction() as session:
            position, runs, queued = await queue_from_feed(
                session, receiver.id, receiver.types, head, limit, worker
            )
            events = await reader.read_runs(session, runs) if worker else []
        if position is not None:
            self._positions[receiver.id] = position
        if worker:
            self.post(queued, {(each.batch_id, each.n): each for each in events})
