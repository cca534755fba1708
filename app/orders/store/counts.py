"""Counts for whoever is on call. Each walks an index, and stops at MOST_COUNTED."""

from collections import Counter
from typing import NamedTuple

from app.db.base import Database
from app.db.sql import Sql
from app.kit.times import MINUTE
from app.orders.store.overdue import MOST_COUNTED

_COUNTS = Sql(f"""
    SELECT now_ms(),
        (SELECT count(*) FROM order_failures), (SELECT max(error) FROM order_failures),
        (SELECT count(*) FROM (
            SELECT 1 FROM refunds WHERE status = 'due' LIMIT {MOST_COUNTED}) AS due),
        (SELECT count(*) FROM (
            SELECT 1 FROM payments WHERE outcome = 'unmatched' LIMIT {MOST_COUNTED}) AS unmatched),
        (SELECT now_ms() - created_at FROM refunds
            WHERE status >= 'due' AND status <= 'due' ORDER BY status, seq LIMIT 1)
""")
_FAILED_REFUNDS = Sql(f"""
    SELECT count(failed_at), max(failure)
    FROM (SELECT failed_at, failure FROM refunds WHERE status = 'due' LIMIT {MOST_COUNTED}) AS due
""")
_SENT_REFUNDS = Sql(f"""
    SELECT count(*), count(*) FILTER (WHERE is_stuck),
        max(provider || ': ' || coalesce(last_error, 'no worker is calling it'))
            FILTER (WHERE is_stuck)
    FROM (
        SELECT provider, last_error, queued_at < now_ms() - :patience
            AND (last_error IS NOT NULL OR next_at < now_ms() - :patience) AS is_stuck
        FROM refund_calls ORDER BY refund_id LIMIT {MOST_COUNTED}
    ) AS calls
""")
_AHEAD = Sql(f"""
    SELECT check_at / {MINUTE} * {MINUTE}, count(*) FROM (
        SELECT check_at FROM orders WHERE check_at >= :now AND check_at < :until
        ORDER BY check_at LIMIT {MOST_COUNTED}
    ) AS soonest GROUP BY 1
""")
_PENDING = Sql(f"""
    SELECT count(*) FROM (
        SELECT 1 FROM orders WHERE check_at IS NOT NULL ORDER BY check_at LIMIT {MOST_COUNTED}
    ) AS pending
""")
_PAST_DEADLINE = Sql(f"""
    SELECT count(*) FROM (
        SELECT 1 AS one FROM orders WHERE check_at <= now_ms() AND expires_at + 0 <= now_ms()
        UNION ALL SELECT 1 FROM timeouts LIMIT {MOST_COUNTED}
    ) AS past
""")


class Counts(NamedTuple):
    now: int
    failing_orders: int
    write_error: str | None  # of one of them
    refunds_due: int
    unmatched_payments: int
    oldest_refund_ms: int | None


async def read_counts(database: Database) -> Counts:
    return Counts(*(await database.read(_COUNTS))[0])


class Sends(NamedTuple):
    """How the refunds that were sent stand."""

    failed: int = 0  # and are still due
    failure: str | None = None
    on_their_way: int = 0
    stuck: int = 0
    error: str | None = None


async def count_sends(database: Database, patience: int) -> Sends:
    [failed], [sent] = (
        await database.read(_FAILED_REFUNDS),
        await database.read(_SENT_REFUNDS, patience=patience),
    )
    return Sends(*failed, *sent)


async def count_pending(database: Database) -> int:
    return int((await database.read(_PENDING))[0][0])


async def count_past_deadline(database: Database) -> int:
    return int((await database.read(_PAST_DEADLINE))[0][0])


async def deadlines_by_minute(database: Database, now: int, until: int) -> Counter[int]:
    rows = await database.read(_AHEAD, now=now, until=until)
    return Counter({row[0]: row[1] for row in rows})
