"""Amounts as people write them."""

from decimal import Decimal

from babel import Locale
from babel.numbers import format_currency, get_currency_symbol

from app.kit.currencies import EXPONENTS


def format_amount(minor_units: int, currency: str, locale: Locale | str = "en") -> str:
    """Return "$19.99" for 1999 USD, exact at any size.

    The decimals are ISO 4217's, which define the minor unit. CLDR's follow custom, and would show
    1500 fils (IQD 1.500) as 1,500 dinars.
    """
    exponent = EXPONENTS.get(currency)
    if exponent is None:  # withdrawn from the standard since the order was made
        return f"{minor_units:,} \N{MULTIPLICATION SIGN} {currency} minor unit"
    pattern = Locale.parse(locale).currency_formats["standard"].pattern
    pattern = pattern.replace("0.00", f"0.{'0' * exponent}".removesuffix("."))
    if get_currency_symbol(currency, locale)[-1].isalpha():
        pattern = pattern.replace("¤#", "¤\N{NO-BREAK SPACE}#")
    amount = Decimal(minor_units).scaleb(-exponent)
    return format_currency(amount, currency, pattern, locale, currency_digits=False)
