"""The same work with ten times as many orders stored, as many pending as ended."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from statistics import median

import asyncpg

from app.monitoring.monitor import FRESH_SECONDS
from app.orders.models import Draft
from app.orders.store import bulk
from app.service import Service, open_service
from app.times import HOUR
from app.upkeep.audit import audit_at
from bench.contenders import Orderclock, orderclock
from bench.loads import Loader
from bench.report import Targets, table
from bench.rig import Rig, WrongRun, megabytes, order_ids
from tests.support.inprocess import settings_for
from tests.support.records import Event, Order

HOLD = HOUR * 5 // 6  # within the dashboard's view of deadlines ahead
MEMORY, REDIS, REBUILD = "Worker memory, MB", "Redis bytes a timer", "Rebuilding Redis, s"
SCRAPE, STATS = "A scrape, uncached, ms", "The dashboard's figures, uncached, ms"


async def run(rig: Rig, targets: Targets) -> None:
    columns = []
    async with (
        orderclock(rig, audited=False) as running,
        open_service(
            settings_for(running.deployment.database_url, redis_url=rig.redis.url)
        ) as service,
    ):
        loader, stored = Loader(running), 0
        await loader.warm_up(rig.sizes.burst // 4)
        for size in rig.sizes.stored:
            running.workers[0].freeze()  # or its sweeper would race the filling
            await _fill(service, size - stored)
            running.workers[0].thaw()
            stored = size
            columns.append(await _measure(rig, running, service, loader, size))
        audit_seconds = await _audit(running)

    small, large = columns
    header = ("Pending, and as many ended", *(f"{size:,}" for size in rig.sizes.stored))
    table("With more stored", header, [(name, small[name], large[name]) for name in small])
    print(f"\nThe audit of it all took {audit_seconds:.0f} s.")
    for name in (name for name in small if name not in (REDIS, REBUILD, SCRAPE, STATS)):
        targets.at_most(
            f"{name.rpartition(',')[0]}: tenfold stored", large[name] / small[name], 1.5
        )
    targets.at_most(MEMORY, large[MEMORY], 150)
    if leanest := targets.leanest_peer_bytes:
        targets.at_most(f"{REDIS} / leanest peer's", large[REDIS] / leanest, 0.5)


async def _fill(service: Service, orders: int) -> None:
    """Store orders with the product's own statements, in turns of pending and cancelled."""
    turns = iter(range(0, orders, 500))

    async def lane() -> None:
        for _ in turns:
            pending = [Draft(id_, 1000, "USD", expires_in=HOLD) for id_ in order_ids(500)]
            overdue = [Draft(id_, 1000, "USD", expires_in=0) for id_ in order_ids(500)]
            async with service.database.single_write() as session:
                await bulk.insert_if_new(session, pending + overdue, service.ledger.holds, True)
                await bulk.cancel_if_overdue_and_plain(session, [draft.id for draft in overdue])

    await asyncio.gather(lane(), lane())
    await service.sequencer.catch_up()


async def _measure(
    rig: Rig, running: Orderclock, service: Service, loader: Loader, size: int
) -> dict[str, float]:
    await _settle(running)
    rig.redis.flush()
    empty, began = rig.redis_bytes(), time.perf_counter()
    async with asyncio.timeout(300):
        while (await service.timers.depths())["delayed"] < size:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    rebuild = time.perf_counter() - began
    redis_bytes = (rig.redis_bytes() - empty) / size
    lateness = await loader.measure(await loader.steady(rig.sizes.seconds))

    shop, seal = running.shop, service.tokens.seal
    middle = {"orders": seal("orders", size), "events": seal("events", size)}
    return {
        "Lateness p50, ms": lateness.at(50),
        "Lateness p99, ms": lateness.at(99),
        "A page of cancelled orders, ms": await _time(
            lambda: shop.page("/v1/orders", Order, status="cancelled", after=middle["orders"])
        ),
        "A page of the feed, ms": await _time(
            lambda: shop.page("/v1/events", Event, after=middle["events"])
        ),
        "The sweeper's probe, ms": await _time(lambda: service.schedule.overdue_by(0, 1000)),
        SCRAPE: await _time_uncached(running, "/metrics"),
        STATS: await _time_uncached(running, "/v1/stats?minutes=60"),
        MEMORY: megabytes(running.workers[0].pid),
        REDIS: redis_bytes,
        REBUILD: rebuild,
    }


async def _settle(running: Orderclock) -> None:
    """Do now what autovacuum and the checkpointer would have done over the days of filling."""
    connection = await asyncpg.connect(running.deployment.database_url)
    await connection.execute("VACUUM ANALYZE")
    await connection.execute("CHECKPOINT")
    await connection.close()


async def _time(call: Callable[[], Awaitable[object]]) -> float:
    times = []
    for _ in range(101):
        began = time.perf_counter()
        await call()
        times.append((time.perf_counter() - began) * 1000)
    return median(times)


async def _time_uncached(running: Orderclock, path: str) -> float:
    times = []
    for _ in range(3):
        await asyncio.sleep(FRESH_SECONDS)
        times.append(running.api.client.get(path).raise_for_status().elapsed.total_seconds())
    return median(times) * 1000


async def _audit(running: Orderclock) -> float:
    """Too many to read through the API, so the stored data is audited in place."""
    began = time.perf_counter()
    found = await audit_at(running.deployment.database_url, grace=0)
    if not found.ok:
        raise WrongRun(str(found))
    return time.perf_counter() - began
