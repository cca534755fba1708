"""Which rows are taken: those that --where asks for."""

from collections.abc import Sequence
from typing import get_args

from app.orders.models import Status
from app.schemas.csv_quoting import unguard_id
from app.tools.transfer.columns import DEADLINES
from app.tools.transfer.layout import Layout
from app.tools.transfer.skipped import Skipped
from app.tools.transfer.values import Row, trim


def unwanted_value(layout: Layout, cells: Sequence[object]) -> str | None:
    """Return the value for which --where leaves the row out, if it does."""
    for index, wanted in layout.wanted.items():
        if (value := _text(cells, index)).casefold() not in wanted:
            return value
    return None


def select_row(
    number: int, layout: Layout, cells: Sequence[object], skipped: Skipped
) -> Row | None:
    if (value := unwanted_value(layout, cells)) is not None:
        skipped.add_filtered(value)
        if "id" in layout.fields:
            id_ = unguard_id(_text(cells, layout.fields.index("id")))
            skipped.note_left_out(number, id_.removeprefix("#"))
        return None
    values: dict[str, object] = {}
    for field, cell in zip(layout.fields, cells, strict=False):
        if field and cell is not None:  # a date and its time may be in two columns
            values[field] = f"{values[field]} {cell}" if field in values else cell
    was_chosen = "status" in values and layout.fields.index("status") in layout.wanted
    if was_chosen and trim(str(values["status"])).lower() not in get_args(Status):
        values["status"] = "pending"  # the shop's own word for it
    deadline = next((f for f in layout.fields if f in DEADLINES and layout.is_foreign), None)
    return Row(number, values, layout.in_utc, layout.is_foreign, deadline)


def _text(cells: Sequence[object], index: int | None) -> str:
    cell = cells[index] if index is not None and index < len(cells) else None
    return "" if cell is None else trim(str(cell))
