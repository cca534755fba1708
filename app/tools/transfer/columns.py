"""Which field a column's name means. The fields are the API's."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from app.schemas import answers
from app.schemas.csv_lines import with_decimals
from app.schemas.requests import BatchOrder

WRITABLE = tuple(name for name in BatchOrder.model_fields if name != "allow_overdue")  # a flag here
REQUIRED = tuple(name for name, field in BatchOrder.model_fields.items() if field.is_required())
EXPORTED = (*with_decimals(answers.OrderState.model_fields), "reminders")
TIMES = frozenset({"created_at", "expires_at"})  # each may be a date and a time in two columns
DEADLINES = frozenset({"expires_at", "expires_in"})
# The name of a column that may show a payment. It never lets a row in.
LIKE_A_STATUS = re.compile(r"(?i)^(?!.*fulfil).*(stat|estad|état|paid|状态)")

# Other signs stay, so that `Amount ($)` is not taken for minor units.
_SPACING = re.compile(r"[\s_\-\ufeff\u200b]+")
_FIELDS = {
    name.replace("_", ""): name for name in (*WRITABLE, *EXPORTED, *answers.Order.model_fields)
}
_FIELDS["canceledat"] = "cancelled_at"
_IN_UTC = re.compile(r"(?:[\s_]+(?:utc|gmt)|\s*\((?:utc|gmt)\))\s*$", re.IGNORECASE)
_BRACKETS = re.compile(r"\(.*?\)|\[.*?\]")

# What other systems call a field, the likeliest first. These are only ever suggested.
_USUAL_NAMES = {
    "id": ("ordernumber", "orderid", "orderno", "order", "number", "reference", "name"),
    "amount": (
        "amount",
        "amountdecimal",
        "ordertotalamount",
        "ordertotal",
        "grandtotal",
        "total",
        "totalamount",
        "amountdue",
    ),
    "expires_at": ("expireat", "expires", "deadline", "duedate", "validuntil"),
    "currency": ("ordercurrency", "currencycode"),
    "created_at": ("orderdate", "createddate", "datecreated", "created", "date"),
}


@lru_cache(maxsize=256)
def plain_name(name: str) -> str:
    return _SPACING.sub("", unicodedata.normalize("NFKC", name)).casefold()


@lru_cache(maxsize=256)
def field_named(name: str) -> str | None:
    """Take `Expires At`, `expiresAt` and `Expires At (UTC)` to be `expires_at`."""
    return _FIELDS.get(plain_name(_IN_UTC.sub("", name[:100])))


def is_in_utc(name: str) -> bool:
    return _IN_UTC.search(name[-100:]) is not None


def likely_column(field: str, names: Iterable[str]) -> str | None:
    by_bare_name = {bare_name(name): name for name in names if name.isprintable()}
    return next((by_bare_name[n] for n in _USUAL_NAMES.get(field, ()) if n in by_bare_name), None)


@lru_cache(maxsize=256)
def bare_name(name: str) -> str:
    return plain_name(_BRACKETS.sub("", name[:100]))
