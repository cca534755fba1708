"""Noticing that the database's clock has jumped, by timing it against a clock that never does."""

from app.db.base import Database
from app.db.incidents import count_incidents
from app.db.sql import Sql
from app.db.trust import Reading
from app.kit.times import SECOND, format_time

CLOCK_STEPPED = "clock_stepped"  # a kind of incident
SMALLEST_STEP = SECOND
DRIFT = 0.001  # the most that two sound clocks part by, as a fraction of the time that passes

# A step that was noted while the clock was far ahead would stay recent until that time came.
_FORGET_FUTURE = Sql("DELETE FROM incidents WHERE kind = :kind AND minute > now_ms()")


def step_between(earlier: Reading, later: Reading) -> int:
    """Return the least that the clock can have jumped, negative if backwards, or 0.

    A slow answer, or a process that was frozen while it waited, only widens what is allowed.
    """
    passed = later.now - earlier.now
    shortest, longest = later.sent - earlier.received, later.received - earlier.sent
    step = passed - min(max(passed, shortest), longest)
    return round(step) if abs(step) > SMALLEST_STEP + DRIFT * longest else 0


async def record_step(database: Database, step: int, now: int) -> None:
    way = "forward" if step > 0 else "back"
    detail = f"{way} by {abs(step) / SECOND:,.1f} s at {format_time(now)}"
    async with database.transaction() as session:
        await session.run(_FORGET_FUTURE, kind=CLOCK_STEPPED)
        await count_incidents(session, CLOCK_STEPPED, detail)
