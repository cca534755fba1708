"""How each receiver is doing, for the console."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from app.db.base import Database
from app.db.sql import Sql
from app.events.webhooks.receivers import circuit_name
from app.kit.times import SECOND
from app.outbound.circuit import Failing, failing_parties

ReceiverStatus = Literal["ok", "refusing", "down"]

MOST_COUNTED = 100_000
DOWN_AFTER = 3 * SECOND

_RECEIVERS = Sql("SELECT id, url, seen_at FROM receivers ORDER BY url, id")
_QUEUES = Sql(f"""
    SELECT receiver_id, waiting, failed,
        (SELECT last_error FROM deliveries WHERE seq = last_refused)
    FROM (
        SELECT receiver_id, count(next_at) AS waiting, count(*) - count(next_at) AS failed,
            max(seq) FILTER (WHERE last_error IS NOT NULL) AS last_refused
        FROM (SELECT * FROM deliveries ORDER BY seq LIMIT {MOST_COUNTED}) AS queued
        GROUP BY receiver_id
    ) AS queues
""")


class ReceiverState(NamedTuple):
    id: str
    url: str
    seen_at: int
    status: ReceiverStatus
    down_since: int | None
    waiting: int
    failed: int
    last_error: str | None


def outage_of(receiver_id: str, circuits: Mapping[str, Failing]) -> Failing | None:
    """A failure that an answer follows within moments is none."""
    row = circuits.get(circuit_name(receiver_id))
    return row if row and (row.is_open or row.now - row.opened_at >= DOWN_AFTER) else None


async def receiver_states(database: Database) -> list[ReceiverState]:
    circuits = await failing_parties(database)
    queues = {row[0]: row[1:] for row in await database.read(_QUEUES)}
    states = []
    for id_, url, seen_at in await database.read(_RECEIVERS):
        waiting, failed, error = queues.get(id_, (0, 0, None))
        state = ReceiverState(
            id_, url, seen_at, "refusing" if error else "ok", None, waiting, failed, error
        )
        if down := outage_of(id_, circuits):
            state = state._replace(status="down", down_since=down.opened_at, last_error=down.cause)
        states.append(state)
    return states
