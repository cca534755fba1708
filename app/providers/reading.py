"""Turning what a provider says into values that can be stored."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from fractions import Fraction
from typing import TypeVar

import msgspec
from iso4217 import Currency
from msgspec.structs import replace

from app.kit.times import DAY, SECOND, parse_time
from app.orders.models import MAX_AMOUNT, ORDER_ID, Answer, Hint, Notice
from app.orders.money import Money, Reversal
from app.providers.base import (
    Malformed,
    MalformedPayment,
    NoAnswer,
    NoHint,
    NotAuthentic,
    UnreadablePayment,
)

T = TypeVar("T")

TOLERANCE_SECONDS = 300
NEWS_FOR = 7 * DAY  # the shortest retention
NO_SUCH_REFERENCE = "orderclock_doctor"  # asking for it tries a key, and reads nobody's data

_DECIMALS = {each.code: each.exponent for each in Currency if each.exponent is not None}
_REFERENCE = re.compile("[^\0\ud800-\udfff]{1,255}")


def decode(body: bytes | msgspec.Raw, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Malformed(f"is not the JSON that was expected: {error}") from None


@contextmanager
def reading_reply() -> Iterator[None]:
    """What would refuse a callback makes a reply no answer."""
    try:
        yield
    except Malformed as error:
        kind = UnreadablePayment if isinstance(error, MalformedPayment) else NoAnswer
        raise kind(f"the reply {error}") from None
    except NotAuthentic as error:
        raise NoAnswer(f"the reply is not authentic: {error}") from None


def check_age(timestamp: str) -> None:
    is_time = re.fullmatch("[0-9]{1,12}", timestamp)
    if not is_time or abs(time.time() - int(timestamp)) > TOLERANCE_SECONDS:
        raise NotAuthentic(f"its timestamp is over {TOLERANCE_SECONDS} s from this host's clock")


def minor_units(major: Fraction, currency: str) -> Fraction:
    """A code that ISO 4217 has retired is taken to have had two decimals, as nearly all did."""
    return major * Fraction(10) ** _DECIMALS.get(currency.upper(), 2)


def decimal_sum(value: str, currency: str) -> Fraction:
    """Read a decimal string as minor units. With too many decimals, they are not whole."""
    if not re.fullmatch(r"-?(?=\.?[0-9])[0-9]{0,32}(\.[0-9]{1,32})?", value):
        raise MalformedPayment("has an amount that is not a decimal number")
    return minor_units(Fraction(value), currency)


def transaction_id(text: str) -> str:
    if not _REFERENCE.fullmatch(text):
        raise MalformedPayment("has no transaction id of 1 to 255 characters without a NUL")
    return text


def money(
    provider: str,
    reference: str,
    amount: int | Fraction,
    currency: str,
    paid_at: int | None,
    price: int | Fraction | None = None,
) -> Money:
    """Only a checkout that states its `price` can have taken nothing, as with a 100% coupon."""
    transaction_id(reference)
    if not re.fullmatch("[A-Za-z]{3}", currency):
        raise MalformedPayment("has no currency code")
    if not _is_sum(amount) or (amount == 0 and price is None):
        raise MalformedPayment("has no amount in whole minor units, above 0 and below 2^53")
    price = price if price is not None and _is_sum(price) else amount
    return Money(provider, reference, int(amount), currency.upper(), paid_at, int(price))


def checked(reversal: Reversal) -> Reversal:
    """Return it as it can be stored."""
    sums = (reversal.amount, reversal.total, reversal.captured)
    if not all(map(_REFERENCE.fullmatch, (reversal.reference, reversal.payment_reference))):
        raise Malformed("has a refund without its own and its payment's id")
    if not re.fullmatch("[A-Za-z]{3}", reversal.currency):
        raise Malformed("has a refund with no currency code")
    if not all(0 <= each <= MAX_AMOUNT for each in sums if each is not None):
        raise Malformed("has a refund whose amount is below 0 or past 2^53")
    key = reversal.send_key if re.fullmatch("oc[0-9a-f]{30}", reversal.send_key or "") else None
    return replace(reversal, currency=reversal.currency.upper(), send_key=key)


def whole(amount: Fraction) -> int:
    if amount.denominator != 1:
        raise Malformed("has a refund that is not in whole minor units")
    return int(amount)


def major_units(amount: int, currency: str) -> Decimal:
    return Decimal(amount).scaleb(-_DECIMALS.get(currency.upper(), 2))


def _is_sum(amount: int | Fraction) -> bool:
    return amount.denominator == 1 and 0 <= amount <= MAX_AMOUNT


def time_if_any(text: str) -> int | None:
    """Money is worth recording even if its time can't be read."""
    with suppress(ValueError):
        return parse_time(text)
    return None


def notice(
    provider: str, answer: Answer, attempt: str | None, order: str | None, secondary: bool = False
) -> Notice | None:
    """Leave out a name that no attempt or order could have: it is another product's."""
    attempt = attempt if attempt and _REFERENCE.fullmatch(attempt) else None
    order = order if order and re.fullmatch(ORDER_ID, order) else None
    if isinstance(answer, Money) or (answer not in ("open", "not_begun") and attempt):
        return Notice(provider, answer, attempt, order, secondary)
    return None


def looked_up(
    provider: str, answer: Answer, attempt: str, order: str | None, more: Sequence[Reversal]
) -> Notice | None:
    """A payment is also looked up for its refunds, when its order may long have been deleted."""
    paid_at = answer.paid_at if isinstance(answer, Money) else None
    is_news = paid_at is None or time.time() * SECOND - paid_at < NEWS_FOR
    found = notice(provider, answer, attempt, order)
    return found and replace(found, reversals=tuple(more), is_news=is_news)


def hint(provider: str, reference: str, topic: str = "", payment: str | None = None) -> Hint:
    """Anyone can have sent it, so it is taken only if it looks like a provider's id."""
    if not all(re.fullmatch("[A-Za-z0-9_-]{1,64}", each) for each in (reference, payment or "_")):
        raise NoHint
    return Hint(provider, reference, topic, payment)
