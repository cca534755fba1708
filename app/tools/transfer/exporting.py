"""Writing orders out, oldest first, a page at a time."""

from collections.abc import Callable, Sequence
from typing import BinaryIO, Literal

import msgspec

from app.db.base import Database
from app.kit.times import SECOND, format_time
from app.orders.models import Order, Reminder, Status
from app.orders.reminder_service import current_reminders
from app.orders.store import listing
from app.schemas import answers
from app.schemas.base import View
from app.schemas.csv_lines import cells, csv_lines
from app.tools.transfer.columns import EXPORTED

Format = Literal["csv", "jsonl"]

PAGE = 1000

_json_lines = msgspec.json.Encoder().encode_lines


async def export_orders(
    database: Database,
    target: BinaryIO,
    format_: Format,
    status: Status | None,
    advance: Callable[[int], None],
) -> int:
    """Return how many were written. No transaction stays open, however slow the reader is."""
    if format_ == "csv":
        target.write(csv_lines([EXPORTED]))
    written, filters = 0, listing.Filters({"status": status})
    after: int | None = 0
    while after is not None:
        async with database.reading() as session:
            orders, after = await listing.orders.page(session, filters, after, PAGE)
            with_reminders = [order for order in orders if order.has_reminders]
            reminders = await current_reminders(session, with_reminders, await session.now())
        views = [_view(order, reminders.get(order.id, ())) for order in orders]
        if format_ == "csv":
            target.write(csv_lines(cells(view, EXPORTED) for view in views))
        else:
            target.write(_json_lines(views))
        written += len(orders)
        advance(len(orders))
    return written


def _view(order: Order, reminders: Sequence[Reminder]) -> View:
    view = answers.OrderState.of(order)
    if waiting := [_as_a_create_takes(each) for each in reminders if each.state == "waiting"]:
        view["reminders"] = waiting
    return view


def _as_a_create_takes(reminder: Reminder) -> dict[str, str]:
    when = format_time(reminder.ms) if reminder.kind == "at" else f"{reminder.ms / SECOND:.15g}s"
    return {"name": reminder.name, reminder.kind: when}
