"""The decimals of each currency's minor unit, by ISO 4217. CLDR's follow custom, and differ."""

from iso4217 import Currency

EXPONENTS = {currency.code: currency.exponent or 0 for currency in Currency}
