"""Sums for reports. A caller asks for a day at a time, so that no statement runs long."""

from collections.abc import Sequence
from typing import NamedTuple

from app.db.base import Database, Row
from app.db.sql import Sql
from app.kit.times import SECOND

_CREATED = "created_at >= :since AND created_at < :until AND seq + 0 > 0"
_NEXT = Sql(f"SELECT created_at FROM orders WHERE {_CREATED} ORDER BY created_at LIMIT 1")
_TOTALS = Sql(f"""
    SELECT currency, count(*),
        count(*) FILTER (WHERE status = 'paid'),
        count(*) FILTER (WHERE cancel_reason = 'timeout'),
        count(*) FILTER (WHERE cancel_reason = 'requested'),
        sum(amount_kept), sum(amount_refund_due), sum(amount_refunded)
    FROM orders WHERE {_CREATED} GROUP BY currency ORDER BY currency
""")


def _seconds_until(moment: str) -> str:
    return f"(greatest({moment} - created_at, 0) + {SECOND - 1}) / {SECOND}"


_FIRST_LATE_PAYMENT = """(
    SELECT min(paid_at) FROM payments WHERE order_id = orders.id AND outcome || '' = 'late'
)"""
_TIMES_TO_PAY = Sql(f"""
    SELECT seconds, late, count(*) FROM (
        SELECT status <> 'paid' AS late,
            {_seconds_until(f"coalesce(paid_at, {_FIRST_LATE_PAYMENT})")} AS seconds
        FROM orders WHERE {_CREATED} AND (
            status || '' = 'paid'
            OR cancel_reason = 'timeout' AND amount_received > 0 AND {_FIRST_LATE_PAYMENT} > 0
        )
    ) AS buyers GROUP BY 1, 2
""")
_HOLDS = Sql(f"""
    SELECT (expires_at - created_at + {SECOND // 2}) / {SECOND}, count(*) FROM orders
    WHERE {_CREATED} AND expires_at > created_at GROUP BY 1 ORDER BY 2 DESC LIMIT 100
""")
_OF_REFUNDS = (
    "(SELECT coalesce(sum(amount), 0) FROM refunds WHERE payment_id = p.id AND status || '' = '{}')"
)
_WRONG_CURRENCY = Sql(f"""
    SELECT currency, sum(amount - due - settled), sum(due), sum(settled) FROM (
        SELECT p.currency, p.amount,
            {_OF_REFUNDS.format("due")} AS due, {_OF_REFUNDS.format("settled")} AS settled
        FROM orders o CROSS JOIN payments p
        WHERE o.created_at >= :since AND o.created_at < :until AND o.version > 1
            AND p.order_id = o.id AND p.currency <> o.currency
    ) AS foreign_money GROUP BY currency ORDER BY currency
""")
_REFUNDS_DUE = Sql("""
    SELECT currency, count(*), sum(amount) FROM refunds WHERE status = 'due'
    GROUP BY currency ORDER BY currency
""")


class Totals(NamedTuple):
    currency: str
    created: int
    paid: int
    timed_out: int
    cancelled: int  # on request
    amount_kept: int
    amount_refund_due: int
    amount_refunded: int


class WrongCurrency(NamedTuple):
    currency: str
    amount_kept: int
    amount_refund_due: int
    amount_refunded: int


class Owed(NamedTuple):
    currency: str
    refunds: int
    amount: int


async def next_created(database: Database, since: int, until: int) -> int | None:
    rows = await database.read(_NEXT, since=since, until=until)
    return rows[0][0] if rows else None


async def totals(database: Database, since: int, until: int) -> list[Totals]:
    rows = await database.read(_TOTALS, since=since, until=until)
    return [Totals(currency, *map(int, numbers)) for currency, *numbers in rows]


async def wrong_currency(database: Database, since: int, until: int) -> list[WrongCurrency]:
    """Add up what was paid in another currency than its order's, and so is in no order's sums."""
    rows = await database.read(_WRONG_CURRENCY, since=since, until=until)
    return [WrongCurrency(currency, *map(int, sums)) for currency, *sums in rows]


async def times_to_pay(database: Database, since: int, until: int) -> Sequence[Row]:
    """Return seconds from creation to payment, whether that was too late, and how many took it."""
    return await database.read(_TIMES_TO_PAY, since=since, until=until)


async def commonest_holds(database: Database, since: int, until: int) -> Sequence[Row]:
    """Return holds in seconds, each with how many orders had it."""
    return await database.read(_HOLDS, since=since, until=until)


async def refunds_due(database: Database) -> list[Owed]:
    return [Owed(row[0], row[1], int(row[2])) for row in await database.read(_REFUNDS_DUE)]
