"""The one meaning of "held" and of "overdue", for the API, the metrics and the audit."""

from typing import NamedTuple

from app.db.base import Database
from app.db.sql import Sql, columns
from app.orders.models import HELD, Order
from app.orders.store.gates import PAUSE_ENDS

MOST_COUNTED = 100_000

HELD_BY = f"""CASE WHEN status = 'pending' AND expires_at <= now_ms() THEN CASE
    WHEN now_ms() < {PAUSE_ENDS} THEN 'pause'
    ELSE coalesce((SELECT state FROM timeouts WHERE order_id = orders.id), 'worker')
END END"""
STORED_COLUMNS = columns(Order).removesuffix(", held_by")
ORDER_COLUMNS = f"{STORED_COLUMNS}, {HELD_BY} AS held_by"

# Orders that no worker has taken up, though they have been due for over `slack`.
OVERDUE = f"{PAUSE_ENDS} < now_ms() - :slack AND check_at < now_ms() - :slack"
# For orders that are chosen by id. Any plainer test of `check_at` lets the planner walk its index,
# which looks empty between two sales.
CHECK_AT = f"coalesce(check_at, {HELD})"
# An order `o` whose check is put off, though it waits for no call and no person.
IS_LEFT_WAITING = """
    coalesce(check_at, 0) > greatest(expires_at, created_at) AND (
        SELECT 1 FROM timeouts t WHERE t.order_id = o.id AND (
            t.next_at IS NOT NULL OR t.state = 'payment_mismatch' AND o.mismatches IS NOT NULL
            OR (SELECT count(*) FROM closes WHERE order_id = o.id) > 0
        )
    ) IS NULL
"""

_COUNT = Sql(f"""
    SELECT count(*), coalesce(now_ms() - min(due_at), 0) FROM (
        SELECT greatest(check_at, {PAUSE_ENDS}) AS due_at FROM orders
        WHERE {OVERDUE} AND seq % :shards = :shard ORDER BY check_at LIMIT {MOST_COUNTED}
    ) AS overdue
""")


class Overdue(NamedTuple):
    orders: int  # up to MOST_COUNTED
    oldest_ms: int


async def count_overdue(database: Database, slack: int, shard: tuple[int, int] = (0, 1)) -> Overdue:
    return Overdue(*(await database.read(_COUNT, slack=slack, shard=shard[0], shards=shard[1]))[0])
