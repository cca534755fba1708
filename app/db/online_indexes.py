"""Building indexes on large PostgreSQL tables without holding up a write.

That can't be done inside a transaction, and so not inside a migration.
"""

import asyncio
from typing import Any

# They belong to a migration: once it is released, never edit them.
INDEXES_OF_0004 = {
    "orders_by_time": ("orders", "(created_at, seq)"),
    "orders_flagged": ("orders", "(created_at, seq) WHERE attempts_unverified OR unconfirmed"),
    "orders_cancelled_on_request": (
        "orders",
        "(created_at, seq) WHERE cancel_reason = 'requested'",
    ),
    "payments_by_time": ("payments", "(recorded_at, seq)"),
    "payments_unusual": ("payments", "(outcome, recorded_at, seq) WHERE outcome <> 'paid'"),
    "refunds_by_time": ("refunds", "(created_at, seq)"),
    "refunds_by_reference": ("refunds", "(reference) WHERE reference IS NOT NULL"),
}
INDEXES_OF_0006 = {
    "payments_by_paid_at": ("payments", "(paid_at)"),
    "refunds_by_payment": ("refunds", "(payment_id)"),
    "refunds_by_settled_at": ("refunds", "(settled_at) WHERE settled_at IS NOT NULL"),
}
INDEXES_OF_0007 = {
    "orders_pending": ("orders", "(created_at, seq) WHERE status = 'pending'"),
    "refunds_unsettled": ("refunds", "(status, created_at, seq) WHERE status <> 'settled'"),
}
INDEXES_OF_0009 = {
    "orders_by_paid_at": ("orders", "(paid_at) WHERE paid_at IS NOT NULL"),
    "orders_by_cancelled_at": ("orders", "(cancelled_at) WHERE cancelled_at IS NOT NULL"),
    "refunds_by_kept_at": ("refunds", "(kept_at) WHERE kept_at IS NOT NULL"),
}
BEFORE_INDEXES = "0003"  # the first schema with all their columns
WITH_INDEXES = "0009"
LARGE_TABLE = 10_000  # rows. A smaller one is indexed in a few milliseconds

_INDEXES = INDEXES_OF_0004 | INDEXES_OF_0006 | INDEXES_OF_0007 | INDEXES_OF_0009
INDEXED_TABLES = {table for table, _ in _INDEXES.values()}
_LOCK = int.from_bytes(b"orderidx")


def is_large(table: str) -> str:
    return f"SELECT 1 FROM {table} OFFSET {LARGE_TABLE} LIMIT 1"


async def build_on_large_tables(connection: Any, schema: str | None) -> None:
    """Safe to run again after it was cut short, and twice at once."""
    inside = f'"{schema}".' if schema else ""
    large = [
        (name, inside + table, definition)
        for name, (table, definition) in _INDEXES.items()
        if await connection.fetchval(is_large(inside + table))
    ]
    if not large:
        return
    # Polled, since a build waits for every older statement, and so would for one that waits here.
    while not await connection.fetchval(f"SELECT pg_try_advisory_lock({_LOCK})"):  # noqa: ASYNC110
        await asyncio.sleep(0.5)
    try:
        for name, table, definition in large:
            is_whole = "SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass($1)"
            if not await connection.fetchval(is_whole, inside + name):
                await connection.execute(f"DROP INDEX CONCURRENTLY IF EXISTS {inside}{name}")
                await connection.execute(
                    f"CREATE INDEX CONCURRENTLY {name} ON {table} {definition}"
                )
    finally:
        await connection.execute(f"SELECT pg_advisory_unlock({_LOCK})")
