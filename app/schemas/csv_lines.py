"""Answers as CSV, in which a spreadsheet runs nothing and takes no id for a number."""

import csv
import io
from collections.abc import Iterable, Sequence
from decimal import Decimal

import msgspec

from app.kit.currencies import EXPONENTS
from app.schemas.base import View
from app.schemas.csv_quoting import guard_id, guard_text

_IDS = ("id", "order_id")
_AMOUNTS = {"amount", "amount_received", "amount_kept", "amount_refund_due", "amount_refunded"}
_AMOUNTS |= {"received", "refunded", "net"}


def with_decimals(names: Iterable[str]) -> list[str]:
    """Put a column of decimals before each column of minor units."""
    return [each for n in names for each in ((f"{n}_decimal", n) if n in _AMOUNTS else (n,))]


def cells(view: View, columns: Sequence[str]) -> list[object]:
    """Most cells are numbers or empty, and a call for each would slow an export by a third."""
    exponent = EXPONENTS.get(view["currency"])
    if exponent is not None:
        view = view | {
            f"{n}_decimal": Decimal(view[n]).scaleb(-exponent) for n in _AMOUNTS & {*view}
        }
    return [
        value if (value := view.get(name)) is None or type(value) is int else _cell(name, value)
        for name in columns
    ]


def csv_lines(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


def _cell(name: str, value: object) -> object:
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, str):
        return guard_id(value) if name in _IDS else guard_text(value)
    return msgspec.json.encode(value).decode()
