"""Money by the moment that it moved, to compare with a provider's own statement.

What a provider has told of counts as it told it, even past what was left of the payment. A refund
that fails later counts back on the day that it failed, so the day that it left stays as it was.
"""

from typing import NamedTuple

from app.db.base import Database
from app.db.sql import Sql

_NEVER_LEFT = "coalesce(m.failed_at = m.moved_at, false)"
# Each source is a table `m`, its time, the id of its payment, and what it received and refunded.
_SOURCES = (
    ("payments", "paid_at", "m.id", "m.amount", "0"),
    ("refunds", "settled_at", "m.payment_id", "0", "m.amount - m.confirmed"),
    (
        "reversals",
        "moved_at",
        "m.payment_id",
        "0",
        f"CASE WHEN {_NEVER_LEFT} THEN 0 ELSE m.counted END",
    ),
    (
        "reversals",
        "failed_at",
        "m.payment_id",
        "0",
        f"CASE WHEN {_NEVER_LEFT} THEN 0 ELSE -m.counted END",
    ),
)
_WITHIN = "m.{0} >= :since AND m.{0} < :until"
_MOVED = " UNION ALL ".join(
    f"""
    SELECT p.provider, p.currency, {received} AS received, {refunded} AS refunded
    FROM {table} m CROSS JOIN payments p
    WHERE {_WITHIN.format(time)} AND p.id = {payment} || '' AND p.outcome || '' <> 'dismissed'
    """
    for table, time, payment, received, refunded in _SOURCES
)
_SUMS = Sql(f"""
    SELECT provider, currency, sum(received), sum(refunded) FROM ({_MOVED}) AS moved
    WHERE (received <> 0 OR refunded <> 0) AND provider = coalesce(:provider, provider)
    GROUP BY provider, currency ORDER BY provider, currency
""")
_FIRSTS = " UNION ALL ".join(
    f"SELECT min(m.{time}) AS at FROM {table} m WHERE {_WITHIN.format(time)}"
    for table, time, *_ in _SOURCES
)
_NEXT = Sql(f"SELECT min(at) FROM ({_FIRSTS}) AS firsts")


class Moved(NamedTuple):
    provider: str
    currency: str
    received: int
    refunded: int

    @property
    def net(self) -> int:
        return self.received - self.refunded


async def next_movement(database: Database, since: int, until: int) -> int | None:
    at: int | None = (await database.read(_NEXT, since=since, until=until))[0][0]
    return at


async def moved(database: Database, since: int, until: int, provider: str | None) -> list[Moved]:
    rows = await database.read(_SUMS, since=since, until=until, provider=provider)
    return [Moved(row[0], row[1], int(row[2]), int(row[3])) for row in rows]
