"""Amounts as people write them."""

from decimal import Decimal

from babel.numbers import format_currency, get_currency_symbol

from app.kit.currencies import EXPONENTS


def format_amount(minor_units: int, currency: str, language: str = "en") -> str:
    """Return "$19.99" for 1999 USD, exact at any size.

    The decimals are ISO 4217's, which define the minor unit. CLDR's follow custom, and would show
    1500 fils (IQD 1.500) as 1,500 dinars.
    """
    exponent = EXPONENTS.get(currency)
    if exponent is None:  # withdrawn from the standard since the order was made
        return f"{minor_units:,} \N{MULTIPLICATION SIGN} {currency} minor unit"
    gap = "\N{NO-BREAK SPACE}" if get_currency_symbol(currency, language)[-1].isalpha() else ""
    pattern = f"¤{gap}#,##0.{'0' * exponent}".removesuffix(".")
    amount = Decimal(minor_units).scaleb(-exponent)
    return format_currency(amount, currency, pattern, language, currency_digits=False)
