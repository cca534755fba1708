"""Reading JSON Lines: one object a line, parsed as the API parses a body."""

from collections.abc import Iterator
from functools import lru_cache, partial

from app.orders.errors import Invalid
from app.schemas.json_body import parse_json
from app.tools.transfer.declarations import Declarations
from app.tools.transfer.faults import Faults, quoted
from app.tools.transfer.layout import Layout, absent_column
from app.tools.transfer.options import NO_OPTIONS, Options
from app.tools.transfer.selection import select_row
from app.tools.transfer.skipped import Skipped
from app.tools.transfer.values import Row, trim

ONE_A_LINE = "write one whole JSON object on each line"


def jsonl_rows(
    lines: Iterator[str],
    faults: Faults,
    options: Options = NO_OPTIONS,
    skipped: Skipped | None = None,
) -> Iterator[Row]:
    skipped = skipped or Skipped()
    layout_of = lru_cache(maxsize=16)(partial(Layout, options=options))
    layout, declarations = None, Declarations(options)
    # A line may leave a key out, but a key that no line has is a slip in a flag.
    unseen = [column for column, _ in (*options.mapped, *options.where)]
    for number, members in _objects(lines, faults):
        layout = layout_of(tuple(members))
        unseen = [column for column in unseen if layout.index_of(column) is None]
        skipped.add_columns(layout.ignored)
        declarations.see(number, layout, cells := list(members.values()))
        row = select_row(number, layout, cells, skipped)
        if (
            row
            and layout.check_names(number, faults)
            and layout.check_needed(number, "the line", faults)
        ):
            yield row
    declarations.check(faults)
    if layout:
        for column in unseen:
            faults.add(1, quoted(column), absent_column(layout.names))


def _objects(lines: Iterator[str], faults: Faults) -> Iterator[tuple[int, dict[str, object]]]:
    for number, line in enumerate(map(trim, lines), 1):
        if not line:
            continue
        try:
            members = parse_json(line.encode())
        except Invalid as error:
            if error.field == "body":
                faults.add(number, None, f"{error.message}: {ONE_A_LINE}")
            else:
                faults.add(number, quoted(error.field), error.message)
            continue
        if not isinstance(members, dict):
            faults.add(number, None, f"is not an object: {ONE_A_LINE}")
        else:
            yield number, members
