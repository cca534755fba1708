"""Deliveries as a person sees them: listing, replaying, moving and discarding them.

A delivery's id holds its event's position in the feed, so one that has none yet is not shown.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from app.db.base import Database, Session
from app.db.sql import Sql
from app.events import reader
from app.events.models import Event
from app.events.webhooks.dispatcher import queue_from_feed
from app.events.webhooks.receivers import circuit_name
from app.kit.urls import origin_of
from app.orders.models import EventType
from app.outbound.circuit import allow_probe_now, close_circuit
from app.outbound.table import PAGE

DeliveryStatus = Literal["sending", "retrying", "failed"]


class Delivery(Struct, frozen=True):
    position: int
    receiver_id: str
    batch_id: int
    n: int
    queued_at: int
    next_at: int | None
    tries: int
    last_error: str | None
    url: str

    @property
    def key(self) -> str:
        return f"{self.position:016x}{self.receiver_id}"

    @property
    def id(self) -> str:
        return f"dlv_{self.key}"

    @property
    def status(self) -> DeliveryStatus:
        return "failed" if self.next_at is None else "retrying" if self.tries else "sending"


class Undelivered(NamedTuple):
    delivery: Delivery
    event: Event

    def without_path(self) -> "Undelivered":
        """Hide the path of the receiver's URL, where a token often sits."""
        return Undelivered(replace(self.delivery, url=origin_of(self.delivery.url)), self.event)


_POSITION = "(SELECT last_position - size FROM event_batches WHERE id = batch_id) + n"
_SELECT = f"""
    SELECT {_POSITION}, receiver_id, batch_id, n, queued_at, next_at, tries, last_error,
        (SELECT url FROM receivers WHERE id = receiver_id)
    FROM deliveries
"""
_OF_EVENTS = Sql(f"""
    {_SELECT} WHERE batch_id = ANY(:batch_ids) AND n = ANY(:ns) ORDER BY batch_id, n, receiver_id
""")
_AT_POSITION = Sql("""
    SELECT id, CAST(:position AS bigint) - last_position + size FROM event_batches
    WHERE last_position >= :position ORDER BY last_position LIMIT 1
""")
_IN_STATUS: dict[DeliveryStatus | None, str] = {
    None: "true",
    "sending": "next_at + 0 IS NOT NULL AND tries = 0",
    "retrying": "next_at + 0 IS NOT NULL AND tries > 0",
    "failed": "next_at IS NULL",
}
_LISTS = {
    status: Sql(f"""
        {_SELECT} WHERE (batch_id, n, receiver_id) > (CAST(:batch_id AS bigint), :n, :id)
            AND {test} AND {_POSITION} IS NOT NULL
        ORDER BY batch_id, n, receiver_id LIMIT :limit
    """)
    for status, test in _IN_STATUS.items()
}


def _page(test: str) -> str:
    """`|| ''` keeps the planner on the primary key, and off the index of the receiver's queue."""
    return f"""seq = ANY(ARRAY(
        SELECT seq FROM deliveries WHERE seq > :after AND receiver_id || '' = :id AND {test}
        ORDER BY seq LIMIT {PAGE}
    ))"""


_AFRESH = "next_at = now_ms(), queued_at = now_ms(), tries = 0, not_before = NULL, leased_by = NULL"
_THIS = "batch_id = :batch_id AND n = :n AND receiver_id = :id"
_EXISTS = Sql(f"SELECT 1 FROM deliveries WHERE {_THIS}")
_REPLAY_ONE = Sql(f"UPDATE deliveries SET {_AFRESH} WHERE {_THIS} RETURNING 1")
_REPLAYS = {
    status: Sql(
        f"UPDATE deliveries SET {_AFRESH}, receiver_id = :to WHERE {_page(test)} RETURNING seq"
    )
    for status, test in _IN_STATUS.items()
}
_IS_QUEUED_THERE = """(
    SELECT 1 FROM deliveries d
    WHERE d.batch_id = deliveries.batch_id AND d.n = deliveries.n AND d.receiver_id = :to
) = 1"""
_DROP_TWINS = Sql(f"DELETE FROM deliveries WHERE {_page(_IS_QUEUED_THERE)} RETURNING seq")
_DISCARD = Sql(f"DELETE FROM deliveries WHERE {_page('true')} RETURNING seq")
_FIRST_POSITION = Sql("SELECT coalesce(first_position, 0) FROM receivers WHERE id = :id")


async def list_deliveries(
    database: Database, status: DeliveryStatus | None, after: tuple[int, str], limit: int
) -> list[Undelivered]:
    """`after` is a position and a receiver's id."""
    async with database.reading() as session:
        start = await _event_at(session, after[0]) if after[0] else {"batch_id": 0, "n": 0}
        if start is None:
            return []
        rows = await session.run(_LISTS[status], id=after[1], limit=limit, **start)
        found = [Delivery(*row) for row in rows]
        runs = [reader.Run(each.batch_id, 0, each.n, each.n) for each in found]
        events = {event.position: event for event in await reader.read_runs(session, runs)}
    return [Undelivered(d, events[d.position]) for d in found if d.position in events]


async def deliveries_of(session: Session, events: Sequence[Event]) -> list[Undelivered]:
    at = {event.position: event for event in events}
    keys = {"batch_ids": list({e.batch_id for e in events}), "ns": list({e.n for e in events})}
    found = (Delivery(*row) for row in await session.run(_OF_EVENTS, **keys))
    return [Undelivered(each, at[each.position]) for each in found if each.position in at]


async def exists(database: Database, position: int, receiver_id: str) -> bool:
    async with database.reading() as session:
        event = await _event_at(session, position)
        return bool(event and await session.run(_EXISTS, id=receiver_id, **event))


async def replay(database: Database, position: int, receiver_id: str) -> int:
    """Send a delivery now, with three more days of retries. Return 0 if there is none."""
    async with database.transaction() as session:
        event = await _event_at(session, position)
        replayed = await session.run(_REPLAY_ONE, id=receiver_id, **event) if event else ()
    await allow_probe_now(database, circuit_name(receiver_id))
    return len(replayed)


async def replay_all(
    database: Database, status: DeliveryStatus | None, receiver_id: str, to: str | None = None
) -> int:
    """Replay a receiver's deliveries in a status, perhaps `to` another. Return how many."""
    ids = {"id": receiver_id, "to": to or receiver_id}
    if ids["to"] != receiver_id:
        await _in_pages(database, _DROP_TWINS, **ids)
    replayed = await _in_pages(database, _REPLAYS[status], **ids)
    await allow_probe_now(database, circuit_name(ids["to"]))
    return replayed


async def queue_gap(
    database: Database, receiver_id: str, to: str, types: Sequence[EventType] | None
) -> None:
    """Queue the events between a receiver's last and the first of the one that it moved to."""
    for (first,) in await database.read(_FIRST_POSITION, id=to):
        position: int | None = 0
        while position is not None and position < first:
            async with database.transaction() as session:
                position, _, _ = await queue_from_feed(session, receiver_id, types, first, PAGE)


async def discard(database: Database, receiver_id: str) -> int:
    """Give up on all that a receiver has not accepted."""
    discarded = await _in_pages(database, _DISCARD, id=receiver_id)
    await close_circuit(database, circuit_name(receiver_id))
    return discarded


async def _event_at(session: Session, position: int) -> dict[str, int] | None:
    rows = await session.run(_AT_POSITION, position=position)
    return {"batch_id": rows[0][0], "n": max(rows[0][1], 0)} if rows else None


async def _in_pages(database: Database, write: Sql, **values: object) -> int:
    written = after = 0
    while rows := await database.write(write, after=after, **values):
        written, after = written + len(rows), max(row[0] for row in rows)
    return written
