"""What each column of a header is read as, once the flags have had their say."""

import shlex
from collections import Counter
from collections.abc import Sequence

from app.tools.transfer.columns import (
    DEADLINES,
    REQUIRED,
    field_named,
    is_in_utc,
    likely_column,
    plain_name,
)
from app.tools.transfer.faults import Faults, listed, quoted
from app.tools.transfer.options import Options


def fields_of(names: Sequence[str], options: Options) -> list[str | None]:
    """A column gives way if a flag fills its field, as Shopify's `Id` does to `Name=id`."""
    mapped = {plain_name(column): field for column, field in options.mapped}
    filled = {*mapped.values(), *(DEADLINES if options.hold else ())}
    fields = []
    for name in names:
        own = field_named(name)
        field = mapped.get(plain_name(name), None if own in filled else own)
        fields.append(None if options.hold and field in DEADLINES else field)
    return fields


def needed_fields(options: Options) -> list[str]:
    needed = [field for field in REQUIRED if field != "currency" or not options.currency]
    return [*needed, "created_at"] if options.hold else needed


class Layout:
    def __init__(self, names: Sequence[str], options: Options) -> None:
        self.names = names
        self.fields = fields_of(names, options)
        self._options = options
        columns = list(zip(names, self.fields, strict=True))
        self.in_utc = frozenset(field for name, field in columns if field and is_in_utc(name))
        self.ignored = [name for name, field in columns if name and not field]
        # The values that --where takes in each column. Under None are those of absent columns.
        self.wanted: dict[int | None, set[str]] = {}
        for column, value in options.where:
            values = self.wanted.setdefault(self.index_of(column), set())
            values |= {value.casefold(), ""} if value == "NULL" else {value.casefold()}
        own = [field_named(name) for name in names if name]
        # Such as `ID, Amount, Created At`, which only happens to have our words.
        is_lookalike = (
            "created_at" in own and "created_at" not in names and DEADLINES.isdisjoint(own)
        )
        self.is_foreign = bool(options.mapped) or None in own or is_lookalike

    def index_of(self, column: str) -> int | None:
        """Find a column by its name in the file, or else by the field that it is read as."""
        for index, name in enumerate(self.names):
            if plain_name(name) == plain_name(column):
                return index
        field = field_named(column)
        return self.fields.index(field) if field and field in self.fields else None

    def check_names(self, row: int, faults: Faults) -> bool:
        """Say whether no field is given twice, other than by --map."""
        counts = Counter(field for field in self.fields if field)
        most = Counter(field for _, field in self._options.mapped)
        twice = [field for field, count in counts.items() if count > max(most[field], 1)]
        for field in twice:
            faults.add(row, field, "is given twice: remove one")
        return not twice

    def check_complete(self, row: int, faults: Faults) -> bool:
        """Say whether every column is there that an order needs, or that a flag names."""
        before = faults.count
        for column, _ in (*self._options.mapped, *self._options.where):
            if self.index_of(column) is None:
                faults.add(row, quoted(column), absent_column(self.names))
        return faults.count == before and self.check_needed(row, "the header", faults)

    def check_needed(self, row: int, place: str, faults: Faults) -> bool:
        before = faults.count
        for field in needed_fields(self._options):
            if field not in self.fields:
                faults.add(row, field, f"is missing from {place}: {self._remedy(field)}")
        return faults.count == before

    def _remedy(self, field: str) -> str:
        likely = likely_column(field, self.ignored)
        remedy = f"add it, or name its column, as in {flag('--map', likely or 'COLUMN', field)}"
        if field == "currency":
            return f"{remedy}, or give one for all rows, as in --currency EUR"
        if field == "created_at":
            remedy += ", since --hold counts from it"
        if self.ignored and not likely:
            remedy += f". The unused columns are {listed(self.ignored)}"
        return remedy


def absent_column(names: Sequence[str]) -> str:
    return f"is named by --map or --where, but is not in the file, which has {listed(names)}"


def flag(name: str, column: str, value: str) -> str:
    """Return a flag that is safe to paste into a shell, whatever the file calls its column."""
    text = f"{column if column.isprintable() and len(column) < 100 else 'COLUMN'}={value}"
    return f"{name} " + (shlex.quote(text) if set(text) & set('"$`\\!') else f'"{text}"')
