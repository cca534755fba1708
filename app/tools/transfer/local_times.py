"""Times as people write them, respelled for the API. What could mean two moments is refused."""

import re
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from babel import Locale
from dateutil.parser import parser, parserinfo

from app.kit.times import SECOND, format_time

_AS = "write it as 2027-03-04 12:00:00+08:00"
_FLAGS = "pass --locale en_GB or de_DE if the day is first, or --locale en_US if the month is"
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d")
_UNIX_TIME = re.compile(r"(1\d{9})(\d{3})?", re.ASCII)  # until 2033; 2027030412 could be a date
_NUMBERS = re.compile(r"(?<![\d:])(\d+)[-/.] ?\d\d?[-/.] ?(\d+)")
_ORDERS = ("dMy", "Mdy", "yMd")
# The parser fills in what a text leaves out. With two different fillings, that shows.
_FILLINGS = (datetime(2000, 1, 1, 0), datetime(2004, 3, 3, 1))  # noqa: DTZ001


def with_offset(text: str, zone: ZoneInfo | None, locale: Locale | None = None) -> str:
    """Return RFC 3339. `zone` is for a time that has no offset of its own."""
    if unix := _UNIX_TIME.fullmatch(text):
        return format_time(int(unix[1]) * SECOND + int(unix[2] or 0))
    if re.fullmatch(r"[\d.,]+", text) and not _NUMBERS.match(text):
        raise ValueError(f"is a number, such as a spreadsheet's count of days: {_AS}")
    moment = None
    with suppress(ValueError):
        moment = datetime.fromisoformat(text) if _ISO.match(text) else None  # 50 times as fast
    moment = moment or _parse(text[:100], locale)
    return (moment if moment.tzinfo else _in_zone(moment, zone)).isoformat()


def _parse(text: str, locale: Locale | None) -> datetime:
    # The parser would take GMT+8 for eight hours west, as POSIX does.
    text = re.sub(r"(?i)(?:GMT|UTC) ?(?=[+-])|日|(?<=\d)\.(?= [^\W\d])", " ", text)
    text = re.sub("[年月]", "-", text)
    order = _order_of(text, locale)
    try:
        first, second = (
            _parser(locale).parse(
                text,
                filling,
                tzinfos=_known_offset,
                dayfirst=order == "dMy",
                yearfirst=order == "yMd",
            )
            for filling in _FILLINGS
        )
    except (ValueError, ArithmeticError):
        raise ValueError(
            f"is not a real time: {_AS}, or pass --locale if it names the month in another language"
        ) from None
    if first != second:
        lack = "has no time of day" if first.date() == second.date() else "is not a whole date"
        raise ValueError(f"{lack}: {_AS}")
    if (numbers := _NUMBERS.search(text)) and int(numbers[1]) % 100 != _first_part(first, order):
        raise ValueError(f"is not a date as {locale} writes it: {_FLAGS}")
    return first


def _order_of(text: str, locale: Locale | None) -> str:
    """A locale that a date contradicts is refused: the file's other dates would be misread."""
    if not (numbers := _NUMBERS.search(text)):
        if not re.search(r"(?<![\d+-])\d{4}(?!\d)|\d{8}|[^\W\d]-\d{4}", text):
            raise ValueError(f"has no year of four digits: {_AS}")
        return "Mdy"  # with the month's name, any order will do
    if len(numbers[1]) == 4:
        return "yMd"
    pattern = re.sub("'.*?'", "", locale.date_formats["short"].pattern) if locale else ""
    usual = "".join(sorted("dMy", key=pattern.find)) if pattern else None
    if len(numbers[2]) < 4:
        if usual not in _ORDERS:
            raise ValueError(f"has a year of two digits, which could be first or last: {_FLAGS}")
        return str(usual)
    first, second, _ = map(int, re.findall(r"\d+", numbers[0]))
    if usual in ("dMy", "Mdy"):
        return usual
    if first != second and max(first, second) <= 12:
        raise ValueError(f"is in an ambiguous form, day or month first: {_FLAGS}")
    return "dMy" if first > 12 else "Mdy"


def _first_part(moment: datetime, order: str) -> int:
    return {"d": moment.day, "M": moment.month, "y": moment.year % 100}[order[0]]


def _known_offset(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        raise ValueError  # such as CST, which is in China and in Chicago
    return offset


@lru_cache(maxsize=8)
def _parser(locale: Locale | None) -> parser:
    forms = [names for kind in (locale.months.values() if locale else ()) for names in kind.items()]
    own = [names for width, names in forms if width != "narrow"]
    months = [
        (*english, *(name for names in own if (name := names[number].rstrip(".")).isalpha()))
        for number, english in enumerate(parserinfo.MONTHS, 1)
    ]
    words = {"MONTHS": months, "JUMP": [*parserinfo.JUMP, "de"]}
    return parser(type("Words", (parserinfo,), words)())


def _in_zone(clock: datetime, zone: ZoneInfo | None) -> datetime:
    if zone is None:
        raise ValueError(
            "has no UTC offset: add one, such as +08:00 or Z, "
            "or name the zone, as in --timezone Asia/Shanghai"
        )
    first, second = (clock.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
    if first.utcoffset() == second.utcoffset():
        return first
    # PEP 495: in a gap, the fold that takes the offset from before the change is the later one.
    if first.timestamp() > second.timestamp():
        raise ValueError(f"does not exist in {zone}, whose clocks skip it: add a UTC offset")
    raise ValueError(
        f"happens twice in {zone}, whose clocks go back: add {first:%z} or {second:%z}"
    )
