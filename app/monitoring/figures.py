"""The last minutes and the next, across all replicas."""

from collections import Counter
from dataclasses import dataclass

from app.db.base import Database
from app.db.sql import Sql
from app.kit.histogram import Histogram
from app.kit.times import MINUTE
from app.monitoring.heartbeat import histograms_since
from app.orders.store.counts import count_past_deadline, count_pending, deadlines_by_minute

_EVENTS = Sql("SELECT minute, type, events FROM event_counts WHERE minute >= :since")


@dataclass(frozen=True)
class Figures:
    past: range  # the start of each minute, up to the present one
    future: range  # and from it
    histograms: dict[str, Histogram]
    events: Counter[tuple[int, str]]
    deadlines: Counter[int]
    pending: int = 0
    past_deadline: int = 0


async def read_figures(database: Database, minutes: int) -> Figures:
    now = await database.now()
    present = now - now % MINUTE
    past = range(present - (minutes - 1) * MINUTE, present + MINUTE, MINUTE)
    future = range(present, present + minutes * MINUTE, MINUTE)
    events = await database.read(_EVENTS, since=past.start)
    return Figures(
        past,
        future,
        await histograms_since(database, past.start),
        Counter({(minute, type_): count for minute, type_, count in events}),
        await deadlines_by_minute(database, now, future.stop),
        await count_pending(database),
        await count_past_deadline(database),
    )
