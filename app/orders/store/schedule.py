"""When each order and reminder must next be looked at, and the backoff of those that fail."""

from collections.abc import Sequence

import structlog
from msgspec import Struct

from app.db.base import Database, Row, Session
from app.db.sql import Sql
from app.delay.base import Bookmark, Page
from app.kit import metrics
from app.kit.backoff import backoff
from app.kit.times import SECOND
from app.orders.models import HELD, Order, is_reminder
from app.orders.store.gates import PAUSE_ENDS
from app.orders.store.overdue import CHECK_AT, IS_LEFT_WAITING

log = structlog.get_logger()

PAGE = 1000
LONGEST_BACKOFF = 60 * SECOND
_START = (-1, -1)

# In a bookmark, this is added to a reminder's seq, so that one ordering covers both tables.
_PAST_EVERY_ORDER = 2**62

_ORDER_TIMERS = """
    SELECT id, check_at, seq, (SELECT retry_at FROM order_failures WHERE order_id = orders.id)
    FROM orders WHERE {} AND check_at <= :until ORDER BY check_at, seq LIMIT :limit
"""
_REMINDER_TIMERS = f"""
    SELECT id, check_at, seq + {_PAST_EVERY_ORDER}, CAST(NULL AS bigint)
    FROM reminders WHERE {{}} AND check_at <= :until ORDER BY check_at, seq LIMIT :limit
"""


def _page(**sources: str) -> Sql:
    """Merge each source's timers that follow its own bookmark, `:NAME_at` and `:NAME_seq`."""

    def merged(*conditions: str) -> str:
        parts = (
            f"SELECT * FROM ({select.format(condition.format(name))}) AS {name}"
            for name, select in sources.items()
            for condition in conditions
        )
        return f"{' UNION ALL '.join(parts)} ORDER BY 2, 3 LIMIT :limit"

    # SQLite seeks on the first of a pair alone, which is slow when many deadlines are equal.
    return Sql(
        merged("(check_at, seq) > (:{0}_at, :{0}_seq)"),
        for_sqlite=merged("check_at = :{0}_at AND seq > :{0}_seq", "check_at > :{0}_at"),
    )


_ORDERS_PAGE = _page(orders=_ORDER_TIMERS)
_TIMERS_PAGE = _page(orders=_ORDER_TIMERS, reminders=_REMINDER_TIMERS)
_NOW_IF_PAUSED = Sql(f"SELECT now_ms() WHERE now_ms() < {PAUSE_ENDS}")
_LATE_REMINDERS = """
    SELECT id, check_at FROM reminders WHERE check_at <= now_ms() - :slack
    ORDER BY check_at, seq LIMIT :limit
"""
_OVERDUE_REMINDERS = Sql(_LATE_REMINDERS)
_OVERDUE = Sql(f"""
    SELECT * FROM (
        SELECT id, check_at FROM orders
        WHERE {PAUSE_ENDS} <= now_ms() AND check_at <= now_ms() - :slack AND NOT EXISTS (
            SELECT 1 FROM order_failures WHERE order_id = orders.id AND retry_at > now_ms() - :slack
        )
        ORDER BY check_at, seq LIMIT :limit
    ) AS o
    UNION ALL SELECT * FROM ({_LATE_REMINDERS}) AS r
    ORDER BY 2 LIMIT :limit
""")
_DUE_IN_PAUSE = Sql(f"SELECT 1 FROM orders WHERE id = :id AND expires_at <= {PAUSE_ENDS}")
_WAITS = Sql(f"""
    SELECT id, check_at - now_ms() FROM orders WHERE id = ANY(:ids) AND {CHECK_AT} < {HELD}
    UNION ALL SELECT id, check_at - now_ms() FROM reminders WHERE id = ANY(:reminder_ids)
""")
_PUT_OFF_REMINDER = Sql("""
    UPDATE reminders SET check_at = now_ms() + :wait WHERE id = :id AND check_at IS NOT NULL
""")

_COUNT_FAILURE = Sql("""
    INSERT INTO order_failures (order_id, failures, retry_at, error)
    VALUES (:id, 1, now_ms(), :error)
    ON CONFLICT (order_id) DO UPDATE
    SET failures = order_failures.failures + 1, error = excluded.error
    RETURNING failures
""")
_BACK_OFF = Sql("UPDATE order_failures SET retry_at = now_ms() + :wait WHERE order_id = :id")
_ENDED = "(SELECT check_at FROM orders WHERE id = order_id) IS NULL"
_FORGET_FAILURES = Sql(f"DELETE FROM order_failures WHERE {_ENDED}")
_ANY_FAILURE_OVER = Sql(f"SELECT 1 FROM order_failures WHERE {_ENDED} LIMIT 1")
_FAILURES = Sql("""
    SELECT seq, order_id, failures, retry_at, error
    FROM order_failures CROSS JOIN orders
    WHERE id = order_id AND coalesce(check_at, 0) > 0 AND seq + 0 > :after
    ORDER BY seq + 0 LIMIT :limit
""")
_FAILURE = Sql("SELECT failures, retry_at, error FROM order_failures WHERE order_id = :id")

_PENDING = "SELECT seq, id, expires_at FROM orders WHERE {} ORDER BY status, seq LIMIT :limit"
_PENDING_PAGE = Sql(
    _PENDING.format("(status, seq) > ('pending', :after) AND status <= 'pending'"),
    for_sqlite=_PENDING.format("status = 'pending' AND seq > :after"),
)
_COUNT_PENDING = Sql("SELECT count(check_at) FROM orders WHERE id = ANY(:ids)")
_MEND_CHECKS = Sql(f"""
    UPDATE orders SET check_at = greatest(expires_at, created_at) WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM orders AS o WHERE id = ANY(:ids) AND {IS_LEFT_WAITING}
        FOR NO KEY UPDATE SKIP LOCKED
    ))
""")


class Failure(Struct, frozen=True):
    seq: int
    order_id: str
    failures: int
    retry_at: int
    error: str


async def find_failure(session: Session, order: Order) -> Failure | None:
    rows = await session.run(_FAILURE, id=order.id) if order.status == "pending" else ()
    return Failure(order.seq, order.id, *rows[0]) if rows else None


class Schedule:
    """The truth that timers are a copy of."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def now(self) -> int:
        return await self._database.now()

    async def page(self, after: Bookmark | None, until: int) -> Page:
        """Return timers. Orders that are due in a pause are left to the sweeper, for its end."""
        start = after or _START
        paused = await self._database.read(_NOW_IF_PAUSED)
        orders_start = max(start, (paused[0][0], -1)) if paused else start
        reminders = {"reminders_at": start[0], "reminders_seq": start[1] - _PAST_EVERY_ORDER}
        return await self._read_page(_TIMERS_PAGE, orders_start, until, **reminders)

    async def checks(self, after: Bookmark | None, until: int) -> Page:
        """Return when each pending order is to be looked at, soonest first."""
        return await self._read_page(_ORDERS_PAGE, after or _START, until)

    async def _read_page(self, sql: Sql, after: Bookmark, until: int, **more: int) -> Page:
        rows = await self._database.read(
            sql, orders_at=after[0], orders_seq=after[1], until=until, limit=PAGE, **more
        )
        timers = {id_: max(check_at, retry_at or 0) for id_, check_at, _, retry_at in rows}
        return Page(timers, (rows[-1][1], rows[-1][2]) if len(rows) == PAGE else None)

    async def overdue_by(self, slack: int, limit: int) -> list[str]:
        """Return ids that are `slack` or more past their check, leaving out those in backoff."""
        return [row[0] for row in await self._database.read(_OVERDUE, slack=slack, limit=limit)]

    async def overdue_reminders(self, slack: int, limit: int) -> list[str]:
        rows = await self._database.read(_OVERDUE_REMINDERS, slack=slack, limit=limit)
        return [row[0] for row in rows]

    async def came_due_in_pause(self, order_id: str) -> bool:
        """Such an order's timer was not lost, but dropped on purpose."""
        return bool(await self._database.read(_DUE_IN_PAUSE, id=order_id))

    async def waits(self, ids: Sequence[str]) -> dict[str, int]:
        """Return the milliseconds until the check of each order or reminder that needs one."""
        rows = await self._database.read(
            _WAITS, ids=ids, reminder_ids=[id_ for id_ in ids if is_reminder(id_)]
        )
        return {id_: wait for id_, wait in rows if wait is not None}

    async def pending(self, after: int) -> Sequence[Row]:
        """Return the seq, id and deadline of a page of pending orders, whatever their checks."""
        return await self._database.read(_PENDING_PAGE, after=after, limit=PAGE)

    async def count_pending(self, ids: Sequence[str]) -> int:
        return int((await self._database.read(_COUNT_PENDING, ids=ids))[0][0])

    async def mend_checks(self, ids: Sequence[str]) -> None:
        """Bring back to the deadline any check that lies past it for no reason."""
        await self._database.write(_MEND_CHECKS, ids=ids)

    async def back_off(self, order_id: str, cause: Exception) -> int:
        """List an order as failing, and return the milliseconds until its next try."""
        error = f"{type(cause).__name__}: {cause}".splitlines()[0][:300]
        metrics.order_failures.inc()
        log.error("order could not be ended", order_id=order_id, cause=error)
        if is_reminder(order_id):  # which the audit reports, if it goes on failing
            await self._database.write(_PUT_OFF_REMINDER, id=order_id, wait=LONGEST_BACKOFF)
            return LONGEST_BACKOFF
        async with self._database.transaction() as session:
            [(failures,)] = await session.run(_COUNT_FAILURE, id=order_id, error=error)
            wait = backoff(failures, SECOND, LONGEST_BACKOFF)
            await session.run(_BACK_OFF, id=order_id, wait=wait)
        return wait

    async def failures(self, after: int, limit: int) -> list[Failure]:
        rows = await self._database.read(_FAILURES, after=after, limit=limit)
        return [Failure(*row) for row in rows]

    async def tidy(self) -> None:
        """Free orders that a frozen process has locked, and forget failures that are over."""
        if ended := await self._database.end_stalled_transactions():
            log.warning("ended the transactions of a process that has stalled", count=ended)
        if await self._database.read(_ANY_FAILURE_OVER):
            await self._database.write(_FORGET_FAILURES)
