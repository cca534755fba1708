"""One timer's turn: a burst, a crash, a quiet spell and a steady run."""

import asyncio
import random
import time
from contextlib import AsyncExitStack

from app.kit.errors import Outage
from app.kit.times import END_OF_TIME, HOUR, SECOND
from app.timeouts.expiry import BATCH
from app.tools.compare.check import check_run
from app.tools.compare.child import Child
from app.tools.compare.parts import Chosen, Parts
from app.tools.compare.reach import BROKERS
from app.tools.compare.results import CRASH_LASTS, DOWN_FOR, KILL_AT, REDELIVERY, Figures, Load
from app.tools.compare.shop import Ended, Shop

WARM_UP_SECONDS = 30
IDLE_SECONDS = 3.0
THROUGH_A_BROKER_MS = 4000  # a nearer timer would skip its delays, and wait in the worker
SLOWEST_BURST = 1000  # orders a second: a burst is waited for that much longer than other runs


class Trial:
    def __init__(self, chosen: Chosen, parts: Parts, load: Load) -> None:
        self._chosen = chosen
        self._parts = parts
        self._load = load
        self._shop = Shop(parts, THROUGH_A_BROKER_MS if chosen["timer"] in BROKERS else 0)

    async def run(self, stack: AsyncExitStack) -> Figures:
        load, shop = self._load, self._shop
        first, second = await Child.spawn(stack), await Child.spawn(stack)
        await first.loaded()
        await second.loaded()
        first.start(self._chosen)
        await self._warm_up(first)

        placed = await shop.place_ahead([0] * load.burst)
        burst = await shop.wait_for(placed, load.patience + load.burst / SLOWEST_BURST)
        crash = await self._crash(first, second)

        # Only now: they would make some timers late, and so keep them safe from the crash.
        await shop.place(load.far, HOUR)
        idle = await _queries_a_second(second, min(IDLE_SECONDS, load.seconds))
        placed = await shop.place_ahead(_arrivals(load.rate, load.seconds))
        steady = await shop.wait_for(placed, load.patience)
        second.check_alive()

        await check_run(self._parts.ledger.database, shop.placed, shop.ended_until)
        return Figures(
            p50_ms=percentile(steady, 50, load.patience),
            p99_ms=percentile(steady, 99, load.patience),
            steady_orders=len(placed.seqs),
            steady_unfired=steady.unfired,
            burst_per_second=len(burst.lateness) * SECOND // max(burst.took_ms, 1),
            burst_unfired=burst.unfired,
            idle_queries_per_second=round(idle, 1),
            crash_orders=len(crash.lateness) + crash.unfired,
            crash_lost=crash.unfired,
            crash_worst_ms=max(crash.lateness, default=None),
        )

    async def _warm_up(self, worker: Child) -> None:
        """See that the timer fires at all, and learn how long placing takes once it is warm."""
        for count in (100, BATCH):
            ended = await self._shop.wait_for(await self._shop.place(count, 1), WARM_UP_SECONDS)
            worker.check_alive()
            if not ended.lateness:
                raise Outage(f"no timer fired within {WARM_UP_SECONDS} s: see the log on stderr")

    async def _crash(self, victim: Child, successor: Child) -> Ended:
        """Kill a worker, and keep from the next what the timer had been given once already."""
        placed = await self._shop.place_ahead(_arrivals(self._load.rate, CRASH_LASTS))
        await self._shop.sleep_until(placed.first + KILL_AT * SECOND)
        victim.check_alive()
        await victim.kill()
        await asyncio.sleep(DOWN_FOR)
        # A timer with a server was sent them all. One without has only what it read from SQL.
        has_server = bool(self._parts.timers.producer_loops())
        successor.start(self._chosen, END_OF_TIME if has_server else victim.read_until)
        extra = REDELIVERY if self._chosen["timer"] in BROKERS else 0
        return await self._shop.wait_for(placed, self._load.patience + extra)


def percentile(ended: Ended, rank: int, patience: float) -> int | None:
    """Count the unfired as the latest. Past the patience, some of them could have come sooner."""
    index = (len(ended.lateness) + ended.unfired) * rank // 100
    known = [ms for ms in ended.lateness if not ended.unfired or ms <= patience * SECOND]
    return known[index] if index < len(known) else None


def _arrivals(rate: int, seconds: float) -> list[int]:
    """The same for every timer, and random, so that no tick can fall in step with them."""
    chance, count = random.Random(1), max(int(rate * seconds), 1)
    return sorted(chance.randrange(int(seconds * SECOND)) for _ in range(count))


async def _queries_a_second(worker: Child, seconds: float) -> float:
    before, began = worker.queries, time.monotonic()
    await asyncio.sleep(seconds)
    return (worker.queries - before) / (time.monotonic() - began)
