"""Amounts as people write them, in minor units. What could mean two sums is refused."""

import re
import unicodedata
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache

from babel import Locale, UnknownLocaleError
from babel.numbers import get_currency_symbol, get_group_symbol, parse_decimal

from app.kit.currencies import EXPONENTS
from app.tools.transfer.options import Options

# Between them: a decimal point, a decimal comma, and groups of two as in 1,25,000.
_CONVENTIONS = [Locale.parse(name) for name in ("en_US", "de_DE", "en_IN")]
_PARTS = re.compile(
    r"(?P<before>[^\d.,]*|\D+\.\ )"
    r"(?P<number>[.,]?\d(?:[\d.,'\u2019\ ]{0,38}\d)?(?:[eE][+-]?\d\d?)?)"
    r"(?P<after>\D*)"
)
_INTEGER = re.compile(r"\d{1,30}")
_GAPS = re.compile("[ '\u2019]")
_WORDS = {"CNY": ("元", "RMB"), "JPY": ("円",), "KRW": ("원",)}
_FLOAT_NOISE = Decimal("1e-9")  # of a minor unit, as in 19.990000000000002
_MINOR = "write digits only, as in 1999 for 19.99"


def minor_units(value: object, currency: str, options: Options) -> int:
    decimals = EXPONENTS.get(currency, 2)
    scale = decimals if options.units == "major" else 0
    if _INTEGER.fullmatch(str(value)):
        return int(str(value)) * int(10**scale)
    text = unicodedata.normalize("NFKC", str(value))
    parts = _PARTS.fullmatch(text) if len(text) < 100 else None
    if parts is None:
        raise ValueError(f"is not an amount: {_MINOR}")
    symbol = (parts["before"] + parts["after"]).strip()
    if set(symbol) & set("-\u2212("):
        raise ValueError("is below 0: write the amount without a sign")
    if symbol and symbol.upper().rstrip(".") not in _symbols(currency, options.locale):
        raise ValueError(f"is not plainly an amount of {currency}: write only the number")
    number = value if isinstance(value, Decimal) else _number(parts["number"], options)
    if decimals < 3 and number < 1000 and re.fullmatch(r"[1-9]\d{0,2},\d{3}", parts["number"]):
        raise ValueError(f"has three decimals as {options.locale} reads it: check --locale")
    if not number:
        return 0
    units = number.scaleb(scale)
    if "e" in parts["number"].lower():
        if int(units.as_tuple().exponent) > 0:
            raise ValueError("may have lost digits to its exponent: save it with all its digits")
        number = number.normalize()
    if decimals and not scale and (symbol or _looks_major(number, decimals, options)):
        raise ValueError(
            f"is not plainly minor units: {_MINOR}. If 19.99 means {currency} 19.99, "
            "pass --units major. If 1999.0 does, pass --units minor"
        )
    if abs(units - units.to_integral_value()) > _FLOAT_NOISE:
        raise ValueError(f"has more decimals than {currency}, which has {decimals}: round it")
    return int(units.to_integral_value())


def _looks_major(number: Decimal, decimals: int, options: Options) -> bool:
    written = -int(number.as_tuple().exponent)
    if options.units == "minor":  # 1999.0 is how a data frame saves a whole number
        return written == decimals or number != number.to_integral_value()
    return written > 0


def _number(text: str, options: Options) -> Decimal:
    """A locale settles only what could be two numbers."""
    readings = {number for each in _CONVENTIONS if (number := _read_as(text, each)) is not None}
    if len(readings) == 1:
        return readings.pop()
    if options.locale and (number := _read_as(text, options.locale)) is not None:
        return number
    if readings:
        units = "" if options.units else f", with --units major unless it is in cents; or {_MINOR}"
        raise ValueError(
            f"could be {' or '.join(map(str, sorted(readings)))}: pass --locale en_US for a "
            f"decimal point, or --locale de_DE for a decimal comma{units}"
        )
    raise ValueError("has separators in odd places: write it as 1234.50 or 1,234.50")


def _read_as(text: str, locale: Locale) -> Decimal | None:
    group = get_group_symbol(locale)
    if group in ".," and group in text and _GAPS.search(text):
        return None  # two kinds of separator between groups
    try:
        return parse_decimal(_GAPS.sub(group, text), locale, strict=True)
    except (ValueError, ArithmeticError):
        return None


@lru_cache(maxsize=256)
def _symbols(currency: str, locale: Locale | None) -> frozenset[str]:
    """Return how the currency is marked in English, in the given locale, and at home."""
    locales = [_CONVENTIONS[0], *([locale] if locale else [])]
    with suppress(ValueError, UnknownLocaleError):  # EUR and XOF belong to no one country
        locales.append(Locale.parse(f"und_{currency[:2]}"))
    symbols = {currency, *_WORDS.get(currency, ())}
    symbols |= {get_currency_symbol(currency, each) for each in locales}
    return frozenset(unicodedata.normalize("NFKC", each).upper().rstrip(".") for each in symbols)
