"""Reports on some days of a time zone: their orders, and the money that moved on them."""

from bisect import bisect_left
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import accumulate
from typing import NamedTuple

from app.db.base import Database
from app.kit.times import SECOND
from app.orders.store import movements, totals
from app.orders.store.movements import Moved
from app.orders.store.totals import Totals, WrongCurrency

# The ends of the plot's steps, in seconds: finer where holds usually are.
_MINUTES = (*range(1, 31), *range(35, 61, 5), *range(70, 121, 10))
_HOURS = (3, 4, 6, 8, 12, 18, 24, 36, 48, 72, 120, 168, 336, 720)
STEPS = (1, 2, 5, 10, 15, 20, 30, 45, *(m * 60 for m in _MINUTES), *(h * 3600 for h in _HOURS))


class Days(NamedTuple):
    first: date
    last: date  # included
    zone: tzinfo

    def start_of(self, day: date) -> int:
        """A day with a clock change is shorter or longer. One may even have no midnight."""
        return int(datetime.combine(day, time(), self.zone).timestamp()) * SECOND


class Step(NamedTuple):
    up_to_seconds: int
    paid: int
    late: int


class TimeToPay(NamedTuple):
    data: list[Step]
    paid: int
    late: int
    hold_seconds: int | None
    p50_seconds: int | None
    p90_seconds: int | None
    p99_seconds: int | None


async def daily(database: Database, days: Days) -> list[tuple[date, Totals]]:
    return [
        (day, each)
        async for day, since, until in _days_with(totals.next_created, database, days)
        for each in await totals.totals(database, since, until)
    ]


async def wrong_currency(database: Database, days: Days) -> list[tuple[date, WrongCurrency]]:
    return [
        (day, each)
        async for day, since, until in _days_with(totals.next_created, database, days)
        for each in await totals.wrong_currency(database, since, until)
    ]


async def money(database: Database, days: Days, provider: str | None) -> list[tuple[date, Moved]]:
    return [
        (day, each)
        async for day, since, until in _days_with(movements.next_movement, database, days)
        for each in await movements.moved(database, since, until, provider)
    ]


async def time_to_pay(database: Database, days: Days) -> TimeToPay:
    paid, late, holds = Counter[int](), Counter[int](), Counter[int]()
    async for _, since, until in _days_with(totals.next_created, database, days):
        for seconds, is_late, buyers in await totals.times_to_pay(database, since, until):
            (late if is_late else paid)[seconds] += buyers
        holds.update(
            {row[0]: row[1] for row in await totals.commonest_holds(database, since, until)}
        )
    hold = holds.most_common(1)[0][0] if holds else None
    everyone = paid + late
    percentiles = (_percentile(everyone, percent) for percent in (50, 90, 99))
    return TimeToPay(_steps(paid, late, hold), paid.total(), late.total(), hold, *percentiles)


async def _days_with(
    find_next: Callable[[Database, int, int], Awaitable[int | None]], database: Database, days: Days
) -> AsyncIterator[tuple[date, int, int]]:
    since, end = days.start_of(days.first), days.start_of(days.last + timedelta(days=1))
    while (at := await find_next(database, since, end)) is not None:
        day = datetime.fromtimestamp(at // SECOND, days.zone).date()
        # Where clocks go back over midnight, a date comes again. That hour goes with the next day.
        while (until := days.start_of(day + timedelta(days=1))) <= at:
            day += timedelta(days=1)
        yield day, since, until
        since = until


def _steps(paid: Counter[int], late: Counter[int], hold: int | None) -> list[Step]:
    """One step ends at the hold, so that a plot shows exactly who paid within it."""
    if not (paid or late):
        return []
    slowest = max([*paid, *late])
    ends = sorted({*STEPS, hold or STEPS[0], max(slowest, STEPS[-1])})
    counts = [[0, 0] for _ in ends]
    for side, buyers in enumerate((paid, late)):
        for seconds, count in buyers.items():
            counts[bisect_left(ends, seconds)][side] += count
    shown = bisect_left(ends, max(slowest, hold or 0)) + 1
    return [Step(end, *pair) for end, pair in zip(ends[:shown], counts, strict=False)]


def _percentile(buyers: Counter[int], percent: int) -> int | None:
    times = sorted(buyers)
    so_far = list(accumulate(buyers[seconds] for seconds in times))
    return times[bisect_left(so_far, buyers.total() * percent / 100)] if times else None
