"""What an import leaves out of a file, so that the summary can name it."""

from collections.abc import Callable, Iterable

from app.tools.transfer.faults import MOST_SHOWN, counted, listed, quoted

MOST_COLUMNS = 200


class Skipped:
    """Keeps only the first few of each kind, so that memory stays flat."""

    def __init__(self, note_left_out: Callable[[int, str], None] = lambda row, id_: None) -> None:
        self.note_left_out = note_left_out  # is told of each row that --where leaves out
        self.titles: list[str] = []
        self.columns: dict[str, None] = {}
        self.filtered = 0
        self.filtered_values: dict[str, None] = {}
        self.further_items = 0
        self.footers: list[tuple[int, str]] = []

    def add_columns(self, names: Iterable[str]) -> None:
        for name in names:
            if len(self.columns) <= MOST_COLUMNS:
                self.columns[name] = None

    def add_filtered(self, value: str) -> None:
        self.filtered += 1
        if len(self.filtered_values) <= MOST_SHOWN:
            self.filtered_values[value] = None

    def lines(self) -> list[str]:
        lines = [f"Skipped above the header: {listed(self.titles)}."] if self.titles else []
        if self.filtered:
            values = listed(list(self.filtered_values))
            lines.append(f"--where left out {counted(self.filtered, 'row')}, with {values}.")
        if self.further_items:
            rows = counted(self.further_items, "row")
            lines.append(f"Skipped {rows} with a further item of the order above, adding nothing.")
        lines += [f"Skipped the footer in row {row}: {quoted(text)}." for row, text in self.footers]
        if self.columns:
            lines.append(f"Ignored columns: {listed(list(self.columns), MOST_COLUMNS)}.")
        return lines
