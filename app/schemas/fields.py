"""The types of request fields. Each message goes on from the field's name, and says what to do."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Annotated, Any

import msgspec
from iso4217 import Currency as IsoCurrency
from pydantic import PlainValidator, WithJsonSchema

from app.kit.times import DAY, parse_duration, parse_time
from app.kit.urls import check_http_url
from app.orders.models import MAX_AMOUNT, ORDER_ID
from app.providers.registry import ANY_CASE

METADATA_BYTES = 8192
METADATA_LEVELS = 16
LONGEST_REMINDER_SPAN = 3650 * DAY
CURRENCIES = frozenset(currency.code for currency in IsoCurrency)

_ORDER_ID = re.compile(ORDER_ID)
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_encode = msgspec.json.Encoder(decimal_format="number").encode


def is_order_id(text: str) -> bool:
    return _ORDER_ID.fullmatch(text) is not None


def order_id(value: object) -> str:
    if type(value) is int:
        value = str(value)
    if not isinstance(value, str) or not is_order_id(value):
        raise ValueError(
            "must be 1 to 64 letters, digits and _ . : -, starting with a letter or digit"
        )
    return value


def amount(value: object) -> int:
    if type(value) is not int:
        raise ValueError("must be an integer of minor units: write 1999 for 19.99")
    if not 0 < value <= MAX_AMOUNT:
        raise ValueError("must be above 0 and below 2^53")
    return value


def price(value: object) -> int:
    """An order's amount, which is 0 if it is free."""
    if type(value) is int and not 0 <= value <= MAX_AMOUNT:
        raise ValueError("must be 0 or more, and below 2^53")
    return 0 if type(value) is int and value == 0 else amount(value)


def currency(value: object) -> str:
    if not isinstance(value, str) or not value.isascii() or value.upper() not in CURRENCIES:
        raise ValueError("must be an ISO 4217 code, such as USD or CNY")
    return value.upper()


def time(value: object) -> int:
    if not isinstance(value, str):
        raise ValueError("must be a string such as 2026-03-01T12:00:00+08:00")
    return parse_time(value)


def text(shortest: int, longest: int) -> Callable[[object], str]:
    def check(value: object) -> str:
        if not isinstance(value, str):
            raise ValueError("must be a string")
        if not shortest <= len(value) <= longest:
            raise ValueError(f"must be {shortest} to {longest} characters long")
        _check_storable(value)
        return value

    return check


def provider(value: object) -> str:
    """`Stripe` is `stripe`, or the shop's report and the callback would be two payments."""
    name = text(1, 64)(value)
    return name.lower() if name.lower() in ANY_CASE else name


def web_address(value: object) -> str:
    return check_http_url(text(1, 2000)(value))


def empty_array_as_object(value: object) -> object:
    """PHP can't tell the two apart, and sends `[]`."""
    return {} if value == [] else value


def reminder_span(value: object) -> int:
    if not 0 <= (ms := parse_duration(value)) <= LONGEST_REMINDER_SPAN:
        raise ValueError("must be 0 or more, and 3,650 days at most")
    return ms


def metadata(value: object) -> str:
    """Return the object as compact JSON, with every number as it was sent."""
    if not isinstance(value := empty_array_as_object(value), dict):
        raise ValueError("must be a JSON object")
    _check_values(value, level=1)
    encoded = _encode(value)
    if len(encoded) > METADATA_BYTES:
        raise ValueError(f"is {len(encoded)} bytes as compact JSON; the limit is {METADATA_BYTES}")
    return encoded.decode()


def _check_values(value: object, level: int) -> None:
    if isinstance(value, str):
        _check_storable(value)
    elif isinstance(value, Decimal) and not value.is_finite():
        raise ValueError("holds NaN or Infinity, which JSON does not have")
    elif isinstance(value, dict | list):
        if level > METADATA_LEVELS:
            raise ValueError(f"is nested more than {METADATA_LEVELS} levels deep")
        for member in (*value, *value.values()) if isinstance(value, dict) else value:
            _check_values(member, level + 1)


def _check_storable(value: str) -> None:
    if _UNSTORABLE.search(value):
        raise ValueError("holds a NUL or half of a surrogate pair, which is not text")


def _shown_as(type_: str | list[str], **schema: Any) -> WithJsonSchema:
    return WithJsonSchema({"type": type_, **schema})


# Without the `allOf`, openapi-generator makes an empty class for it, and its clients send {}.
_SPAN = _shown_as(["string", "number"], allOf=[{"description": "Seconds, or a string."}])

OrderId = Annotated[str, PlainValidator(order_id), _shown_as("string", pattern=ORDER_ID)]
Amount = Annotated[
    int, PlainValidator(amount), _shown_as("integer", format="int64", minimum=1, maximum=MAX_AMOUNT)
]
Price = Annotated[
    int, PlainValidator(price), _shown_as("integer", format="int64", minimum=0, maximum=MAX_AMOUNT)
]
ReminderSpan = Annotated[int, PlainValidator(reminder_span), _SPAN]
ReminderName = OrderId
Currency = Annotated[str, PlainValidator(currency), _shown_as("string", pattern="^[A-Za-z]{3}$")]
Time = Annotated[int, PlainValidator(time), _shown_as("string", format="date-time")]
Duration = Annotated[int, PlainValidator(parse_duration), _SPAN]
Metadata = Annotated[str, PlainValidator(metadata), _shown_as("object", additionalProperties=True)]
Note = Annotated[str, PlainValidator(text(0, 500)), _shown_as("string", maxLength=500)]
Provider = Annotated[str, PlainValidator(provider), _shown_as("string", minLength=1, maxLength=64)]
Reference = Annotated[
    str, PlainValidator(text(1, 255)), _shown_as("string", minLength=1, maxLength=255)
]
WebAddress = Annotated[
    str, PlainValidator(web_address), _shown_as("string", pattern="^https?://", maxLength=2000)
]
