"""Reading events with their orders as each change left them. `journal` writes them."""

from app.db.sql import Sql
from app.orders.models import NO_ORDER, Order
from app.orders.store.journal import KEPT

# These are written once, as the order ends: an event from before then must not show them.
_SET_AT_THE_END = (
    "paid_at",
    "cancelled_at",
    "cancel_reason",
    "cancel_note",
    "attempts_unverified",
    "unconfirmed",
    "confirmed_unpaid",
)


def _as_left(field: str) -> str:
    if field in _SET_AT_THE_END:
        return f"CASE WHEN e.status <> 'pending' THEN o.{field} END"
    return f"e.{field}" if field in KEPT else f"o.{field}"


_POSITION = "b.last_position - b.size + e.n"
_SELECT = f"""
    SELECT {_POSITION}, b.id, e.n, b.type, b.written_at, e.payment_id, e.actor,
        {", ".join(_as_left(field) for field in Order.__struct_fields__)}
"""
# CROSS JOIN fixes the order of the joins in SQLite.
OF_ORDER = Sql(f"""
    {_SELECT} FROM orders o CROSS JOIN events e CROSS JOIN event_batches b
    WHERE o.id = :order_id AND e.order_seq = o.seq AND b.id = e.batch_id
        AND {_POSITION} > :after AND {_POSITION} <= :head AND b.type || '' = ANY(:types)
    ORDER BY 1 LIMIT :limit
""")
IN_RUNS = Sql(f"""
    {_SELECT} FROM json_to_recordset(:runs) AS t(batch_id bigint, first_n integer, last_n integer)
        CROSS JOIN event_batches b CROSS JOIN events e
        LEFT JOIN orders o ON o.seq = e.order_seq AND e.order_seq <> {NO_ORDER}
    WHERE b.id = t.batch_id AND e.batch_id = t.batch_id AND e.n BETWEEN t.first_n AND t.last_n
    ORDER BY 1
""")
COPIES = Sql("""
    SELECT e.batch_id, e.n, e.as_told
    FROM json_to_recordset(:events) AS t(batch_id bigint, n integer) CROSS JOIN events e
    WHERE e.batch_id = t.batch_id AND e.n = t.n AND e.as_told IS NOT NULL
""")
