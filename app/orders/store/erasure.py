"""Emptying the free text of an order, wherever it is stored. Events read it from these rows."""

from collections.abc import Sequence

from app.db.base import Session
from app.db.sql import Sql
from app.orders.models import Order

_NO_TERMS = "description = NULL, metadata_json = '{}', payment_url = NULL"
_HAS_TERMS = "description IS NOT NULL OR metadata_json <> '{}' OR payment_url IS NOT NULL"
_ERASE = [
    Sql(f"UPDATE {table} SET {empty} WHERE {key} = :id AND ({has_text}) RETURNING 1")
    for table, key, empty, has_text in (
        (
            "orders",
            "id",
            f"{_NO_TERMS}, cancel_note = NULL",
            f"{_HAS_TERMS} OR cancel_note IS NOT NULL",
        ),
        ("past_terms", "order_id", _NO_TERMS, _HAS_TERMS),
        ("payments", "order_id", "note = NULL", "note IS NOT NULL"),
        ("refunds", "order_id", "note = NULL", "note IS NOT NULL"),
    )
]
# An order's events last as long as it does.
_ERASED = Sql("""
    SELECT o.id FROM orders o CROSS JOIN events e CROSS JOIN event_batches b
    WHERE o.id = ANY(:ids) AND e.order_seq = o.seq + 0 AND b.id = e.batch_id
        AND b.type || '' = 'order.erased'
""")


async def erased_among(session: Session, orders: Sequence[Order]) -> set[str]:
    """Return the ids of those whose text was erased. One that is pending costs no query."""
    ids = [
        order.id
        for order in orders
        if order.status != "pending" and order.description is None and order.metadata_json == "{}"
    ]
    return {row[0] for row in await session.run(_ERASED, ids=ids)} if ids else set()


async def erase_text(session: Session, order_id: str) -> bool:
    """Say whether there was any. The caller holds the order's lock."""
    return any([await session.run(statement, id=order_id) for statement in _ERASE])
