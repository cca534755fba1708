"""What whoever is on call sees of the orders that are held. Reading changes nothing."""

from collections.abc import Sequence
from typing import NamedTuple, get_args

from app.db.base import Database, Session
from app.db.sql import Sql
from app.kit.times import SECOND
from app.orders.models import Order
from app.orders.store.gates import PAUSE_ENDS
from app.orders.store.overdue import MOST_COUNTED
from app.timeouts.states import State

# An order that is still held this long after its grace is stuck, even if no call has failed.
UNASKED_AFTER = 5 * SECOND


def _of_closes(what: str) -> str:
    return f"(SELECT {what} FROM closes WHERE order_id = t.order_id)"


_LAST_ERROR = f"coalesce(t.last_error, {_of_closes('max(last_error)')})"
_HOLDS = Sql(f"""
    SELECT order_id, queued_at, {_LAST_ERROR}, coalesce(next_at, {_of_closes("min(next_at)")})
    FROM timeouts t WHERE order_id = ANY(:ids)
""")
_IDS = Sql("SELECT order_id FROM timeouts ORDER BY taken_at")
_STUCK_IF_BEFORE = f"""(
    SELECT CASE WHEN {PAUSE_ENDS} < at THEN at ELSE 0 END
    FROM (SELECT now_ms() - :grace - {UNASKED_AFTER} AS at) AS cutoff
)"""


def _counting(state: State) -> str:
    its_rows = f"timeouts t WHERE state = '{state}' AND taken_at > 0 ORDER BY order_seq"
    is_stuck = f"queued_at < {_STUCK_IF_BEFORE} OR told LIKE '%{state}%'"
    last_error = f"""
        SELECT coalesce({_of_closes("max(provider || ': ' || last_error)")}, t.last_error)
        FROM (
            SELECT * FROM (SELECT * FROM {its_rows} LIMIT 1000) AS oldest
            ORDER BY told = '', order_seq LIMIT 1
        ) AS t
    """
    return f"""
        SELECT '{state}', count(*), count(*) FILTER (WHERE {is_stuck}),
            coalesce(now_ms() - min(queued_at), 0), coalesce(now_ms() - min(next_at), 0),
            max(last_error) FILTER (WHERE said IN ('unusable', 'paid')), ({last_error})
        FROM (
            SELECT queued_at, next_at, told, said, last_error FROM {its_rows} LIMIT {MOST_COUNTED}
        ) AS waits
    """


_COUNTS = Sql(" UNION ALL ".join(map(_counting, sorted(get_args(State)))))


class Hold(NamedTuple):
    since: int | None = None
    last_error: str | None = None
    next_try_at: int | None = None


class Held(NamedTuple):
    """The orders in one state. Counts stop at MOST_COUNTED."""

    orders: int = 0
    stuck: int = 0  # they have had no answer for longer than the grace
    oldest_ms: int = 0
    unasked_ms: int = 0  # how long the next call to the shop has been due
    unusable: str | None = None  # why the shop's answer about one of them could not be used
    last_error: str | None = None


async def holds_of(session: Session, orders: Sequence[Order]) -> dict[str, Hold]:
    """An order that no worker has taken up has been held since its deadline."""
    holds = {o.id: Hold(max(o.expires_at, o.created_at)) for o in orders if o.held_by}
    rows = await session.run(_HOLDS, ids=list(holds)) if holds else ()
    return holds | {row[0]: Hold(*row[1:]) for row in rows}


async def count_held(database: Database, grace: int) -> dict[State, Held]:
    return {row[0]: Held(*row[1:]) for row in await database.read(_COUNTS, grace=grace) if row[1]}


async def held_ids(database: Database) -> list[str]:
    return [id_ for (id_,) in await database.read(_IDS)]
