"""Reading CSV as spreadsheets, shops and database clients save it."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from app.schemas.csv_quoting import looks_like_a_float, unguard_id, unguard_text
from app.tools.transfer.columns import DEADLINES, EXPORTED, plain_name
from app.tools.transfer.csv_header import HEADER_WITHIN, find_header
from app.tools.transfer.csv_records import records
from app.tools.transfer.declarations import Declarations
from app.tools.transfer.faults import MOST_SHOWN, Faults, quoted
from app.tools.transfer.layout import Layout
from app.tools.transfer.options import NO_OPTIONS, Options
from app.tools.transfer.row_kinds import Cells, is_footer, is_further_item
from app.tools.transfer.selection import select_row, unwanted_value
from app.tools.transfer.skipped import Skipped
from app.tools.transfer.values import FLOAT_ID, Row, trim

_NULLS = frozenset({"", "NULL", "\\N", "0000-00-00 00:00:00"})
_EVERY_EXPORT = {name for name in EXPORTED[: EXPORTED.index("version")] if "_decimal" not in name}
_POINT_OR_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_AFTER_A_COMMA = re.compile(r"\d{2,3}(\.\d+)?")


def csv_rows(
    lines: Iterator[str],
    faults: Faults,
    options: Options = NO_OPTIONS,
    skipped: Skipped | None = None,
) -> Iterator[Row]:
    skipped = skipped or Skipped()
    top = list(islice(lines, HEADER_WITHIN))
    start, separator = find_header(top, options, faults)
    rows = records(chain(top[start:], lines), separator, start + 1, faults)
    number, names = next(rows, (0, []))
    layout = Layout([trim(name) for name in names], options)
    if not names:
        return
    (declarations := Declarations(options)).see(number, layout)
    if all([layout.check_names(number, faults), layout.check_complete(number, faults)]):
        skipped.titles = [text for line in top[:start] if (text := line.strip().strip(separator))]
        skipped.add_columns(layout.ignored)
        for number, cells in _orders(rows, layout, faults, skipped):
            declarations.see(number, layout, cells)
            before = faults.count
            _check_shape(layout, cells, number, faults)
            if faults.count == before and (row := select_row(number, layout, cells, skipped)):
                values = _values(row, faults)
                if faults.count == before:
                    yield row._replace(values=values)
    else:  # so that one refusal names every flag that is needed
        for number, texts in islice(rows, 1000):
            declarations.see(number, layout, [text or None for text in texts])
    declarations.check(faults)


def _orders(
    rows: Iterator[tuple[int, list[str]]], layout: Layout, faults: Faults, skipped: Skipped
) -> Iterator[tuple[int, Cells]]:
    """Yield the rows that stand for an order each."""
    # In our own exports, NULL is somebody's text.
    nulls = {""} if _EVERY_EXPORT.issubset(layout.names) else _NULLS
    header = list(map(plain_name, layout.names))
    above: Cells = ()
    footers: list[tuple[int, Cells]] = []
    for number, texts in rows:
        if trim(texts[0]) == layout.names[0] and list(map(plain_name, texts)) == header:
            continue  # the header again, where two files were joined
        cells = [None if text in nulls else text for text in texts]
        if len(footers) < MOST_SHOWN and is_footer(layout, cells):
            footers.append((number, cells))
            continue
        for row, stray in footers:
            if (value := unwanted_value(layout, stray)) is None:
                message = "is not an order, and only a footer is skipped: complete or remove it"
                faults.add(row, None, f"{quoted(_joined(stray))} {message}")
            else:
                skipped.add_filtered(value)
        footers.clear()
        if is_further_item(layout, cells, above):
            if (value := unwanted_value(layout, above)) is None:
                skipped.further_items += 1
            else:
                skipped.add_filtered(value)
            continue
        above = [*cells, *[None] * (len(header) - len(cells))]
        yield number, cells
    skipped.footers += [(row, _joined(cells)) for row, cells in footers]


def _joined(cells: Cells) -> str:
    return ", ".join(filter(None, cells))


def _check_shape(layout: Layout, cells: Cells, number: int, faults: Faults) -> None:
    names, fields = layout.names, layout.fields
    remedy = "quote the cell that holds a separator"
    for index, cell in enumerate(cells):
        if cell and not (index < len(names) and names[index]):
            message = f"has no header: name its column, or {remedy}"
            faults.add(number, str(index + 1), f"{quoted(cell)} {message}")
            return
    if len(cells) > len(names):
        # Half of an amount such as 1,999 would otherwise vanish in an ignored column.
        index = fields.index("amount") + 1
        is_unread = index < len(fields) and fields[index] in (None, "description")
        if is_unread and _AFTER_A_COMMA.fullmatch(cells[index] or ""):
            faults.add(number, "amount", f"the row has more cells than the header: {remedy}")
    # Some programs leave out empty cells at the end, but a deadline must not be lost that way.
    lost = DEADLINES.intersection(fields[len(cells) :])
    if lost and not _has_deadline(fields, cells):
        message = f"the row ends after {len(cells)} of {len(names)} cells: complete or remove it"
        faults.add(number, min(lost), message)


def _has_deadline(fields: Sequence[str | None], cells: Cells) -> bool:
    return any(cell and field in DEADLINES for field, cell in zip(fields, cells, strict=False))


def _values(row: Row, faults: Faults) -> dict[str, object]:
    values: dict[str, object] = {}
    for field, cell in row.values.items():
        try:
            values[field] = _read_cell(field, str(cell))
        except ValueError as error:
            faults.add(row.number, field, f"{quoted(cell)} {error}")
    return values


def _read_cell(field: str, cell: str) -> str:
    """Undo what only CSV does to a value, and refuse what only CSV leaves in doubt."""
    if field == "description":
        return unguard_text(cell)
    if field == "id":
        if looks_like_a_float(trim(cell)):
            raise ValueError(f"{FLOAT_ID}; if this is the real id, put ' before it")
        return unguard_id(trim(cell))
    if field == "expires_in" and _POINT_OR_THOUSANDS.fullmatch(cell):
        raise ValueError(f"is ambiguous: write {cell.replace('.', '')} or {cell}s")
    return cell
