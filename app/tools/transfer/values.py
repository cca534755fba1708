"""From a row's values to an order. Spellings are mended here; the API's rules then judge them."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple, get_args
from zoneinfo import ZoneInfo

from msgspec import Struct
from pydantic import ValidationError

from app.kit.times import END_OF_TIME, format_time, parse_time
from app.orders.errors import Invalid
from app.orders.models import Draft, Status
from app.schemas.field_errors import plainly
from app.schemas.json_body import parse_json
from app.schemas.requests import BatchOrder
from app.tools.transfer.amounts import minor_units
from app.tools.transfer.columns import DEADLINES, WRITABLE
from app.tools.transfer.faults import Faults, quoted
from app.tools.transfer.intervals import as_duration
from app.tools.transfer.local_times import with_offset
from app.tools.transfer.options import NO_OPTIONS, Options

FLOAT_ID = (
    "is an id that was turned into a number, which can lose digits: "
    "export it again from its source, with the column as text"
)

_SUMS = ("amount_received", "amount_kept", "amount_refund_due", "amount_refunded")
_ENDINGS: dict[str, Status] = {
    "paid_at": "paid",
    "cancelled_at": "cancelled",
    "cancel_reason": "cancelled",
}
_JSON_EXAMPLES = {
    "metadata": 'an object such as {"seat": "F7"}',
    "reminders": 'a list such as [{"name": "nudge", "before_expiry": "5m"}]',
}
_INVISIBLE = "\ufeff\u200b\u200e\u200f\x1a"  # left by joined files, pasting, and DOS
_UTC = ZoneInfo("UTC")


class Row(NamedTuple):
    number: int
    values: Mapping[str, object]
    in_utc: frozenset[str] = frozenset()  # fields whose header says so
    is_foreign: bool = False
    deadline_field: str | None = None  # in a foreign file, whose rows get no default hold


class Entry(Struct, frozen=True, array_like=True):
    """An order in a file, and what the file says has become of it."""

    row: int
    draft: Draft
    status: Status = "pending"
    status_column: str = "status"
    received: int = 0


def trim(text: str) -> str:
    return text.strip().strip(_INVISIBLE).strip()


def read_entry(
    row: Row, zone: ZoneInfo | None, faults: Faults, options: Options = NO_OPTIONS
) -> Entry | None:
    """Return the row's order, or add all of its faults."""
    values, unread = {}, set()
    if row.is_foreign and options.units is None:
        options = replace(
            options, units="major"
        )  # it is refused once for that, and not in each row

    def refuse(field: str, message: str) -> None:
        given = row.values.get(field)
        faults.add(row.number, field, message if given is None else f"{quoted(given)} {message}")
        unread.add(field)

    currency = trim(str(row.values.get("currency", ""))).upper() or options.currency or ""
    for field, given in row.values.items():
        try:
            its_zone = _UTC if field in row.in_utc else zone
            if (value := _respell(field, given, its_zone, currency, options)) is not None:
                values[field] = value
        except ValueError as error:
            refuse(field, str(error))
    if _contradicts(values.get("amount_decimal"), values.get("amount"), currency):
        refuse("amount_decimal", "is not the same sum as amount: change both, or empty this one")
    if options.currency:
        values["currency"] = options.currency
        if currency != options.currency:
            refuse("currency", f"is not {options.currency}: leave out --currency")
    if options.hold and isinstance(created := values.get("created_at"), int):
        values["expires_at"] = format_time(min(created + options.hold, END_OF_TIME))
    elif options.hold and "created_at" not in unread:
        refuse("created_at", "is empty: fill it in, since --hold counts from it")
    if row.deadline_field and DEADLINES.isdisjoint({*values, *unread}):
        refuse(row.deadline_field, "is empty: give the order its deadline")
    try:
        order = BatchOrder.model_validate({f: values[f] for f in WRITABLE if f in values})
    except ValidationError as failure:
        for detail in failure.errors():
            field = str(detail["loc"][0])
            if len(detail["loc"]) > 1:  # inside one of the reminders
                fault = plainly({**detail, "loc": ("body", *detail["loc"])})
                faults.add(row.number, field, f"{quoted(fault.field)} {fault.message}")
            elif detail["type"] == "list_type":
                refuse(field, f"must be {_JSON_EXAMPLES[field]}")
            elif detail["type"] != "missing":
                refuse(field, detail["msg"].removeprefix("Value error, "))
            elif field not in unread:
                faults.add(row.number, field, "is empty: fill it in, since every order needs it")
        return None
    if unread:
        return None
    received = max((each for f in _SUMS if isinstance(each := values.get(f), int)), default=0)
    return Entry(row.number, order.draft(order.id), *_status(values), received)


def _contradicts(decimal: object, amount: object, currency: str) -> bool:
    """Someone may have changed only one of an export's two columns."""
    with suppress(ValueError):
        if decimal is not None and amount is not None:
            return minor_units(decimal, currency, Options(units="major")) != amount
    return False


def _status(values: Mapping[str, object]) -> tuple[Status, str]:
    """Return the row's status, and the column that shows it."""
    for status in _ENDINGS.values():
        if values.get("status") == status:
            return status, "status"
    for column, status in _ENDINGS.items():
        if column in values:
            return status, column
    return "pending", "status"


def _respell(
    field: str, value: object, zone: ZoneInfo | None, currency: str, options: Options
) -> object:
    """Return a value as the API would be sent it, or None if there is none."""
    if isinstance(value, str) and field != "description":
        value = trim(value) or None
    if value is None:
        return None
    if field == "amount" or field in _SUMS:
        return minor_units(value, currency, options)
    match field, value:
        case "id", Decimal():
            raise ValueError(FLOAT_ID)
        case "id", str(text):
            return text.removeprefix("#")
        case "expires_at", str() | int():
            return with_offset(str(value), zone, options.locale)
        case "created_at", _ if options.hold:
            return parse_time(with_offset(str(value), zone, options.locale))
        case "expires_in", str(text):
            return as_duration(text)
        case "metadata" | "reminders", str(text):
            return _json(text, _JSON_EXAMPLES[field])
        case "status", _:
            return _known_status(value)
    return value


def _json(text: str, example: str) -> object:
    try:
        return parse_json(text.encode(errors="surrogatepass"))
    except Invalid as error:
        cause = error.message if error.field in ("body", "metadata") else "has a key twice"
        raise ValueError(f"{cause}: write {example}") from None


def _known_status(value: object) -> str:
    if (status := str(value).lower()) not in get_args(Status):
        raise ValueError(
            "is not a status: write pending if the order is still to be paid, or name the "
            'word for that, as in --where "status=open"'
        )
    return status
