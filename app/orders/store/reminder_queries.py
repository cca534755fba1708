"""Reading reminders. `changes` saves them, `bulk` fires most of them, and `schedule` times them."""

from collections.abc import Sequence

from msgspec.structs import replace

from app.db.base import Session
from app.db.sql import Sql, columns
from app.orders.models import HELD, Change, Order, Reminder

_OF_ORDERS = Sql(f"""
    SELECT {columns(Reminder)} FROM reminders WHERE order_id = ANY(:ids) ORDER BY order_id, seq
""")
_ORDERS = Sql("SELECT order_id FROM reminders WHERE id = ANY(:ids)")
_BECAME_PAID = Sql("""
    SELECT e.order_seq, b.written_at FROM events e CROSS JOIN event_batches b
    WHERE e.order_seq = ANY(:seqs) AND b.id = e.batch_id AND b.type || '' = 'order.paid'
""")


async def of_orders(session: Session, orders: Sequence[Order]) -> dict[str, tuple[Reminder, ...]]:
    found: dict[str, tuple[Reminder, ...]] = {}
    if ids := [order.id for order in orders if order.has_reminders]:
        for reminder in (Reminder(*row) for row in await session.run(_OF_ORDERS, ids=ids)):
            found[reminder.order_id] = (*found.get(reminder.order_id, ()), reminder)
    return found


async def timers_of(session: Session, orders: Sequence[Order]) -> dict[str, int]:
    """Return the timers that some orders need, their reminders' among them."""
    reminders = (r for some in (await of_orders(session, orders)).values() for r in some)
    timed: list[Order | Reminder] = [*orders, *reminders]
    return {each.id: each.check_at for each in timed if each.check_at and each.check_at < HELD}


async def order_ids(session: Session, reminder_ids: Sequence[str]) -> list[str]:
    return list({row[0] for row in await session.run(_ORDERS, ids=reminder_ids)})


async def with_time_paid(
    session: Session, starts: list[Change], always: bool = False
) -> list[Change]:
    """Add when each order became paid, if a reminder that counts from then does not know it."""
    seqs = [
        start.order.seq
        for start in starts
        if start.order.status == "paid"
        and (always or any(r.state == "waiting" and r.due_at is None for r in start.reminders))
    ]
    if not seqs:
        return starts
    times = {row[0]: row[1] for row in await session.run(_BECAME_PAID, seqs=seqs)}
    return [replace(start, became_paid_at=times.get(start.order.seq)) for start in starts]
