"""Money that was reported for no known order. It is kept on record, and is no refund."""

from app.db.base import Database
from app.db.sql import Sql, columns, records
from app.orders.money import Payment
from app.orders.store import journal

_KEEP = Sql(f"""
    INSERT INTO payments ({columns(Payment)})
    SELECT {columns(Payment)} FROM {records(Payment)} WHERE true
    ON CONFLICT (provider, reference) DO NOTHING RETURNING 1
""")
_DISMISS = Sql("""
    UPDATE payments SET outcome = 'dismissed', note = :note
    WHERE id = :id AND outcome || '' <> 'dismissed' AND order_id IS NULL RETURNING 1
""")


async def keep_if_new(database: Database, payment: Payment) -> bool:
    return bool(await database.write(_KEEP, rows=[payment]))


async def dismiss_if_unmatched(database: Database, payment_id: str, note: str | None) -> bool:
    async with database.transaction() as session:
        if dismissed := bool(await session.run(_DISMISS, id=payment_id, note=note)):
            await journal.append_without_order(session, "payment.dismissed", payment_id)
    return dismissed
