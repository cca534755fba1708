"""What whoever is on call sees of the orders that are held. Reading changes nothing."""

from collections.abc import Sequence
from typing import NamedTuple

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
_IS_STUCK = f"""(
    told LIKE '%' || state || '%'
    OR greatest(queued_at, {PAUSE_ENDS}) + :grace + {UNASKED_AFTER} < now_ms()
)"""
_COUNTS = Sql(f"""
    SELECT state, orders, stuck, coalesce(now_ms() - oldest, 0), coalesce(now_ms() - soonest, 0),
        unusable, (
            SELECT coalesce({_of_closes("max(provider || ': ' || last_error)")}, t.last_error)
            FROM timeouts t WHERE order_id = example
        )
    FROM (
        SELECT state, count(*) AS orders, count(*) FILTER (WHERE {_IS_STUCK}) AS stuck,
            min(queued_at) AS oldest, min(next_at) AS soonest,
            max(last_error) FILTER (WHERE said IN ('unusable', 'paid')) AS unusable,
            coalesce(min(order_id) FILTER (WHERE told <> ''), min(order_id)) AS example
        FROM (SELECT * FROM timeouts ORDER BY order_id LIMIT {MOST_COUNTED}) AS waits GROUP BY state
    ) AS counts ORDER BY state
""")


class Hold(NamedTuple):
    since: int | None = None
    last_error: str | None = None
    next_try_at: int | None = None


class Held(NamedTuple):
    """The orders in one state. Counts stop at MOST_COUNTED in all."""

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
    return {row[0]: Held(*row[1:]) for row in await database.read(_COUNTS, grace=grace)}


async def held_ids(database: Database) -> list[str]:
    return [id_ for (id_,) in await database.read(_IDS)]
