"""What another system's file must say of itself: its units, its unpaid rows and its hold.

A wrong guess at any of them could cancel a paid order. So the refusal shows what the file holds.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

from app.tools.transfer.columns import DEADLINES, LIKE_A_STATUS, likely_column
from app.tools.transfer.faults import MOST_SHOWN, Faults, listed, quoted
from app.tools.transfer.layout import Layout, flag
from app.tools.transfer.options import Options

MOST_VALUES = 8
MOST_COLUMNS = 200


class Declarations:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._foreign: tuple[int, Layout] | None = None
        self._without_deadline: tuple[int, Layout] | None = None
        self._values: dict[str, dict[str, None]] = defaultdict(dict)  # the first few, by column

    def see(self, row: int, layout: Layout, cells: Sequence[object] = ()) -> None:
        # Also in a line with only our fields: any other line can show that the file is foreign.
        if DEADLINES.isdisjoint(layout.fields):
            self._without_deadline = self._without_deadline or (row, layout)
        if not layout.is_foreign:
            return
        self._foreign = self._foreign or (row, layout)
        if self._options.units and (self._options.where or self._options.all_rows):
            return
        for name, cell in zip(layout.names, cells, strict=False):
            has_room = name in self._values or len(self._values) < MOST_COLUMNS
            if has_room and cell is not None and len(self._values[name]) <= MOST_VALUES:
                self._values[name][str(cell)[:100]] = None

    def check(self, faults: Faults) -> None:
        if self._foreign is None:
            return
        (row, layout), options = self._foreign, self._options
        why = "another system's file, since its columns are not ours,"
        if options.units is None:
            faults.add(row, None, f"{why} must say its units. {self._about_units(layout)}")
            why = "it also"
        if not (options.where or options.all_rows):
            faults.add(
                row, None, f"{why} must say which rows are unpaid. {self._about_rows(layout)}"
            )
            why = "it also"
        if self._without_deadline and not options.hold:
            row, layout = self._without_deadline
            faults.add(row, None, f"{why} must say how long orders are held. {_about_hold(layout)}")

    def _about_units(self, layout: Layout) -> str:
        by_field = dict(zip(layout.fields, layout.names, strict=True))
        name = by_field.get("amount") or likely_column("amount", layout.ignored)
        seen = f"{quoted(name)} has {self._listed(name)}. " if name in self._values else ""
        return f"{seen}Pass --units major if 20 means 20.00, or --units minor if it means 0.20"

    def _about_rows(self, layout: Layout) -> str:
        unread = [
            n for n, f in zip(layout.names, layout.fields, strict=True) if f in (None, "status")
        ]

        def likelihood(name: str) -> tuple[bool, bool, bool]:
            values = self._values[name]
            are_words = len(values) <= MOST_VALUES and not re.search(r"[\d@]", "".join(values))
            return bool(LIKE_A_STATUS.search(name)), are_words, len(values) > 1

        names = sorted((n for n in unread if n in self._values), key=likelihood, reverse=True)
        example = flag("--where", names[0] if names else "COLUMN", "VALUE")
        seen = [f"\n    {quoted(n)} has {self._listed(n)}" for n in names[: MOST_SHOWN // 2]]
        return f"Pass {example} for each value that means unpaid, or --all-rows{''.join(seen)}"

    def _listed(self, name: str) -> str:
        return listed([*self._values[name]], MOST_VALUES)


def _about_hold(layout: Layout) -> str:
    deadline = flag("--map", likely_column("expires_at", layout.ignored) or "COLUMN", "expires_at")
    created = flag("--map", likely_column("created_at", layout.ignored) or "COLUMN", "created_at")
    start = "" if "created_at" in layout.fields else f" with {created}"
    return f"Pass {deadline} if a column has the deadline, or else --hold 30m{start}"
