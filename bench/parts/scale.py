"""The same work with ten times as many orders stored, as many pending as ended.

Two installations run side by side and take turns, so that a slow spell falls on both.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from statistics import median

import asyncpg

from app.kit.times import HOUR
from app.monitoring.monitor import FRESH_SECONDS
from app.orders.models import Draft
from app.orders.store import bulk
from app.service import Service, open_service
from app.timeouts.finish import BARE
from bench.contenders import Orderclock, audit_in_place, orderclock
from bench.loads import Lateness, Loader
from bench.report import Targets, table
from bench.rig import Rig, megabytes, order_ids
from tests.support.inprocess import settings_for
from tests.support.records import Event, Order

HOLD = HOUR * 5 // 6  # within the dashboard's view of deadlines ahead
MEMORY, REDIS, REBUILD = "Worker memory, MB", "Redis bytes a timer", "Rebuilding Redis, s"
SCRAPE, STATS = "A scrape, uncached, ms", "The dashboard's figures, uncached, ms"


@dataclass(frozen=True)
class Stocked:
    """A running installation with `size` orders pending, and as many ended."""

    size: int
    rig: Rig
    running: Orderclock
    service: Service
    loader: Loader


async def run(rig: Rig, targets: Targets) -> None:
    fewer, more = rig.sizes.stored
    async with _stock(rig, fewer) as small, _stock(rig, more) as large:
        rows = await _measure(rig, (small, large))
        await _audit(small.running)
        audit_seconds = await _audit(large.running)

    header = ("Pending, and as many ended", f"{fewer:,}", f"{more:,}")
    table("With more stored", header, [(name, *row) for name, row in rows.items()])
    print(f"\nThe audit of the larger took {audit_seconds:.0f} s.")
    for name, (with_fewer, with_more) in rows.items():
        if name not in (REDIS, REBUILD, SCRAPE, STATS):
            what = f"{name.rpartition(',')[0]}: tenfold stored"
            targets.at_most(what, with_more / with_fewer, 1.5)
    targets.at_most(MEMORY, rows[MEMORY][1], 150)
    if leanest := targets.leanest_peer_bytes:
        targets.at_most(f"{REDIS} / leanest peer's", rows[REDIS][1] / leanest, 0.5)


@asynccontextmanager
async def _stock(shared: Rig, size: int) -> AsyncIterator[Stocked]:
    with shared.with_own_redis() as rig:
        async with (
            orderclock(rig, audited=False) as running,
            open_service(
                settings_for(running.deployment.database_url, redis_url=rig.redis.url)
            ) as service,
        ):
            loader = Loader(running)
            await loader.warm_up(rig.sizes.burst // 4)
            running.workers[0].freeze()  # or its sweeper would race the filling
            await _fill(service, size)
            running.workers[0].thaw()
            await _settle(running)
            yield Stocked(size, rig, running, service, loader)


async def _fill(service: Service, orders: int) -> None:
    """Store orders with the product's own statements, in turns of pending and cancelled."""
    turns = iter(range(0, orders, 500))

    async def lane() -> None:
        for _ in turns:
            pending = [Draft(id_, 1000, "USD", expires_in=HOLD) for id_ in order_ids(500)]
            overdue = [Draft(id_, 1000, "USD", expires_in=0) for id_ in order_ids(500)]
            async with service.database.single_write() as session:
                await bulk.insert_if_new(session, pending + overdue, service.ledger.holds, True)
            keys = [draft.id for draft in overdue]
            await service.database.write_chain(BARE.quiet, keys=keys, **service.trust.parameters())

    await asyncio.gather(lane(), lane())
    await service.sequencer.catch_up()


async def _settle(running: Orderclock) -> None:
    """Do now what autovacuum and the checkpointer would have done over the days of filling."""
    connection = await asyncpg.connect(running.deployment.database_url)
    await connection.execute("VACUUM ANALYZE")
    await connection.execute("CHECKPOINT")
    await connection.close()


async def _measure(rig: Rig, both: Sequence[Stocked]) -> dict[str, list[float]]:
    rebuilds = [await _rebuild(each) for each in both]
    lateness = [Lateness([]) for _ in both]
    for _ in range(rig.sizes.repeats):
        for each, seen in zip(both, lateness, strict=True):
            deadlines = await each.loader.steady(rig.sizes.seconds)
            seen.values.extend((await each.loader.measure(deadlines)).values)
    return {
        "Lateness p50, ms": [each.at(50) for each in lateness],
        "Lateness p99, ms": [each.at(99) for each in lateness],
        "A page of cancelled orders, ms": await _time(both, _page_of_cancelled),
        "A page of the feed, ms": await _time(both, _page_of_feed),
        "The sweeper's probe, ms": await _time(
            both, lambda each: each.service.schedule.overdue_by(0, 1000)
        ),
        SCRAPE: await _time_uncached(both, "/metrics"),
        STATS: await _time_uncached(both, "/v1/stats?minutes=60"),
        MEMORY: [megabytes(each.running.workers[0].pid) for each in both],
        REDIS: [timer_bytes for _, timer_bytes in rebuilds],
        REBUILD: [seconds for seconds, _ in rebuilds],
    }


async def _rebuild(stocked: Stocked) -> tuple[float, float]:
    """Flush Redis. Return the seconds until every timer is back, and the bytes that one takes."""
    rig, timers = stocked.rig, stocked.service.timers
    rig.redis.flush()
    empty, began = rig.redis_bytes(), time.perf_counter()
    async with asyncio.timeout(300):
        while (await timers.depths())["delayed"] < stocked.size:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    return time.perf_counter() - began, (rig.redis_bytes() - empty) / stocked.size


async def _page_of_cancelled(stocked: Stocked) -> None:
    middle = stocked.service.tokens.seal("orders", stocked.size)
    await stocked.running.shop.page("/v1/orders", Order, status="cancelled", after=middle)


async def _page_of_feed(stocked: Stocked) -> None:
    middle = stocked.service.tokens.seal("events", stocked.size)
    await stocked.running.shop.page("/v1/events", Event, after=middle)


async def _time(
    both: Sequence[Stocked], call: Callable[[Stocked], Awaitable[object]]
) -> list[float]:
    times: list[list[float]] = [[] for _ in both]
    for _ in range(both[0].rig.sizes.turns * 15):
        for each, taken in zip(both, times, strict=True):
            began = time.perf_counter()
            await call(each)
            taken.append((time.perf_counter() - began) * 1000)
    return [median(taken) for taken in times]


async def _time_uncached(both: Sequence[Stocked], path: str) -> list[float]:
    times: list[list[float]] = [[] for _ in both]
    for _ in range(both[0].rig.sizes.repeats):
        await asyncio.sleep(FRESH_SECONDS)
        for each, taken in zip(both, times, strict=True):
            response = each.running.api.client.get(path).raise_for_status()
            taken.append(response.elapsed.total_seconds() * 1000)
    return [median(taken) for taken in times]


async def _audit(running: Orderclock) -> float:
    began = time.perf_counter()
    await audit_in_place(running.deployment.database_url)
    return time.perf_counter() - began
