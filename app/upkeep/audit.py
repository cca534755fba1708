"""The audit checks the six promises over all stored data, a page at a time. It writes nothing."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct

from app.db.base import Database, TooSlow
from app.db.connect import open_database
from app.db.sql import Sql
from app.kit.times import SECOND
from app.orders.store import audit_checks
from app.orders.store.audit_checks import OVERDUE_AFTER, Promise
from app.orders.store.overdue import count_overdue

PAGE = 2000
EXAMPLES = 10


class Breach(Struct):
    promise: Promise
    problem: str
    count: int
    examples: list[str]  # ids of orders, unless they say otherwise


class Findings(Struct):
    orders: int = 0
    events: int = 0
    breaches: list[Breach] = []

    @property
    def ok(self) -> bool:
        return not self.breaches

    @property
    def summary(self) -> str:
        found = "; ".join(f"{b.problem} ({b.count:,}: {b.examples[0]})" for b in self.breaches)
        return f"orders: {self.orders:,}, events: {self.events:,}, breaches: {found or 'none'}"

    def note(self, promise: Promise, problem: str, examples: Sequence[str], count: int = 0) -> None:
        if not examples:
            return
        breach = next((each for each in self.breaches if each.problem == problem), None)
        if breach is None:
            self.breaches.append(breach := Breach(promise, problem, 0, []))
        breach.count += count or len(examples)
        breach.examples += examples[: EXAMPLES - len(breach.examples)]


async def audit(database: Database, gently: bool = False) -> Findings:
    """Check what was stored when this began. `gently`: rest for as long as each page took."""
    return await _Audit(database, gently).run()


async def audit_at(database_url: str, gently: bool = False) -> Findings:
    """Audit on connections of its own: SQLite has one reader, and cancels must not queue for it."""
    async with open_database(database_url, 2) as database:
        return await audit(database, gently)


class _Audit:
    def __init__(self, database: Database, gently: bool) -> None:
        self._database = database
        self._gently = gently
        self._found = Findings()

    async def run(self) -> Findings:
        await self._check_overdue()
        await self._check_feed_bounds()
        [(newest_order, pruned, head, newest_delivery)] = await self._database.read(
            audit_checks.EXTENT
        )
        await self._in_pages(self._check_orders, audit_checks.ORDERS_END, 0, newest_order)
        await self._in_pages(self._check_feed, audit_checks.FEED_END, pruned, head)
        await self._in_pages(
            self._check_deliveries, audit_checks.DELIVERIES_END, 0, newest_delivery
        )
        return self._found

    async def _in_pages(
        self, check: Callable[[int, int], Awaitable[None]], page_end: Sql, after: int, end: int
    ) -> None:
        size = PAGE
        while after < end:
            started = time.monotonic()
            try:
                [(last,)] = await self._database.read(page_end, after=after, size=size)
                last = min(last or end, end)
                await check(after, last)
            except TooSlow:  # as on a cold disk
                if not (size := size // 4):
                    raise
                continue
            after = last
            if self._gently:
                await asyncio.sleep(time.monotonic() - started)

    async def _check_overdue(self) -> None:
        limits = {"slack": OVERDUE_AFTER}
        if rows := await self._database.read(audit_checks.OVERDUE_ORDERS, limit=EXAMPLES, **limits):
            count = (await count_overdue(self._database, OVERDUE_AFTER)).orders
            problem = f"overdue by more than {OVERDUE_AFTER // SECOND} s"
            ids = [id_ for (id_,) in rows]
            self._found.note("never_forgotten", problem, ids, max(count, len(ids)))

    async def _check_feed_bounds(self) -> None:
        rows = await self._database.read(audit_checks.BATCH_PAST_THE_HEAD)
        past = [f"position {position}" for (position,) in rows]
        self._found.note("always_told", "events lie past the end of the feed", past)
        rows = await self._database.read(audit_checks.RECEIVERS_OFF_THE_FEED)
        receivers = [f"receiver {id_}" for (id_,) in rows]
        self._found.note("always_told", "a receiver's position is not in the feed", receivers)

    async def _check_orders(self, after: int, last: int) -> None:
        page = {"after": after, "last": last}
        [(count,)] = await self._database.read(audit_checks.COUNT_ORDERS, **page)
        unsound = await self._database.read(audit_checks.UNSOUND_ORDERS, **page)
        self._found.orders += count
        for column, check in enumerate(audit_checks.ORDER_CHECKS, start=1):
            ids = [row[0] for row in unsound if row[column]]
            self._found.note(check.promise, check.problem, ids)

    async def _check_feed(self, after: int, last: int) -> None:
        rows = await self._database.read(audit_checks.READABLE_EVENTS, after=after, last=last)
        [(pruned, events, filled)] = rows
        self._found.events += events
        first = max(after, pruned) + 1
        stretch = [f"positions {first} to {last}"]
        if (missing := last - first + 1 - filled) > 0:
            self._found.note("always_told", "the feed skips an event", stretch, missing)
        if (misplaced := events - filled) > 0:
            self._found.note("always_told", "an event is misplaced in the feed", stretch, misplaced)

    async def _check_deliveries(self, after: int, last: int) -> None:
        rows = await self._database.read(audit_checks.DELIVERIES_OF_NOTHING, after=after, last=last)
        receivers = [f"receiver {id_}" for (id_,) in rows]
        self._found.note("always_told", "the event of an undelivered webhook is gone", receivers)
