"""The flags that say how to read another system's file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from babel import Locale, UnknownLocaleError

from app.kit.times import parse_duration
from app.schemas import fields
from app.tools.transfer.columns import DEADLINES, TIMES, WRITABLE, field_named, plain_name
from app.tools.transfer.faults import TransferError, quoted

Units = Literal["minor", "major"]


@dataclass(frozen=True)
class Options:
    mapped: tuple[tuple[str, str | None], ...] = ()  # a column, and its field or None to ignore it
    where: tuple[tuple[str, str], ...] = ()  # a column, and a value to take
    units: Units | None = None  # minor too, but nobody has said so
    locale: Locale | None = None
    currency: str | None = None
    hold: int | None = None
    all_rows: bool = False


NO_OPTIONS = Options()


def parse_options(
    mapped: Sequence[str] = (),
    where: Sequence[str] = (),
    units: Units | None = None,
    locale: str | None = None,
    currency: str | None = None,
    hold: str | None = None,
    all_rows: bool = False,
) -> Options:
    if all_rows and where:
        raise TransferError("--all-rows takes every row, and --where only some: pass one of them")
    mappings = _mappings(mapped)
    if hold is not None and any(field in DEADLINES for _, field in mappings):
        raise TransferError("--hold would replace the deadlines that --map names: pass one of them")
    return Options(
        mappings,
        tuple(map(_condition, where)),
        units,
        None if locale is None else _locale(locale),
        None if currency is None else _currency(currency),
        None if hold is None else _hold(hold),
        all_rows,
    )


def _mappings(texts: Sequence[str]) -> tuple[tuple[str, str | None], ...]:
    pairs: list[tuple[str, str | None]] = []
    for text in dict.fromkeys(texts):
        column, _, name = (part.strip() for part in text.rpartition("="))
        field = field_named(name)
        if not column or (name and field is None):
            raise TransferError(
                f"--map {quoted(text)} must be a column of the file, =, and a field, as in "
                f'--map "Order Number=id". The fields are {", ".join(WRITABLE)}, created_at, '
                "status and paid_at"
            )
        most = 2 if field in TIMES else 1
        is_repeat = field and sum(f == field for _, f in pairs) >= most
        if is_repeat or any(plain_name(c) == plain_name(column) for c, _ in pairs):
            raise TransferError(f"--map {quoted(text)} repeats a column or a field: give each once")
        pairs.append((column, field))
    return tuple(pairs)


def _condition(text: str) -> tuple[str, str]:
    column, sign, value = (part.strip() for part in text.partition("="))
    if not column or not sign or column.endswith(("!", "<", ">")):
        raise TransferError(
            f'--where {quoted(text)} must be a column, =, and a value: --where "Status=pending"'
        )
    return column, value


def _locale(name: str) -> Locale:
    try:
        return Locale.parse(name.replace("-", "_"))
    except (ValueError, UnknownLocaleError):
        raise TransferError(
            f"--locale {quoted(name)} is unknown: use a name such as en_US, en_GB or de_DE"
        ) from None


def _currency(code: str) -> str:
    try:
        return fields.currency(code)
    except ValueError as error:
        raise TransferError(f"--currency {quoted(code)} {error}") from None


def _hold(text: str) -> int:
    try:
        hold = parse_duration(text)
    except ValueError:
        hold = 0
    if hold <= 0:
        raise TransferError(f"--hold {quoted(text)} must be a duration above 0, such as 30m or 2d")
    return hold
