"""Faults that other timeout systems have had, each named by its public report."""

import asyncio
import random
import time
from datetime import UTC, datetime, timedelta

import pytest
from structlog.testing import capture_logs

from app.delay.redis.buckets import BucketScanner
from app.delay.redis.guard import LONGEST_NAP
from app.delay.redis.queue import Queue
from app.delay.redis.timers import RedisTimers
from app.kit.times import parse_time
from app.orders.models import Deadline
from app.orders.rules import lifecycle
from app.orders.store import lookups
from tests.support.inprocess import create, ended, events, execute, listed, read, without_sweeper
from tests.support.proxy import Proxy
from tests.support.waiting import eventually


@pytest.fixture
def proxy(redis_server):
    with Proxy(redis_server.port) as proxy:
        yield proxy


@pytest.fixture
def on_redis(migrated, open_on, postgres_url, proxy):
    return lambda: open_on(postgres_url, redis_url=f"redis://127.0.0.1:{proxy.port}")


def calls(redis_server):
    return redis_server.client().info("commandstats")["cmdstat_evalsha"]["calls"]


async def cancels(service):
    return sorted(event.order.id for event in await events(service, types=["order.cancelled"]))


@pytest.mark.parametrize("timer", ["redis", "heap", "wheel", "poll"])
@pytest.mark.parametrize(
    "skew", [pytest.param(0, marks=pytest.mark.slow), 30, pytest.param(-30, marks=pytest.mark.slow)]
)
async def test_no_order_ends_before_its_microsecond_whatever_the_hosts_clock_says(
    migrated, open_on, postgres_url, redis_server, run, monkeypatch, skew, timer
):
    """asynq 1071."""
    service = await open_on(postgres_url, redis_url=redis_server.url, timer=timer)
    start, chance = datetime.now(UTC) + timedelta(seconds=1), random.Random(1071)
    deadlines = {
        f"o{n}": start + timedelta(microseconds=chance.randrange(300_000)) for n in range(30)
    }
    real, real_ns = time.time, time.time_ns
    monkeypatch.setattr(time, "time", lambda: real() + skew)
    monkeypatch.setattr(time, "time_ns", lambda: real_ns() + skew * 10**9)
    await run(*without_sweeper(service))
    await asyncio.gather(
        *(create(service, i, expires_at=parse_time(d.isoformat())) for i, d in deadlines.items())
    )
    for order in await ended(service, *deadlines):
        assert datetime.fromtimestamp(order.cancelled_at / 1000, UTC) >= deadlines[order.id]


async def test_a_redis_whose_clock_is_fast_ends_nothing_early_and_does_not_spin(
    on_redis, redis_server, run
):
    """asynq 1071. To a Redis that is 30 s fast, each timer looks 30 s older."""
    service = await on_redis()
    [order] = await create(service, "a", expires_in=1000)
    # The scanner counts the buckets in many calls as it starts, and that is no spin.
    await run(*(loop for loop in without_sweeper(service) if not isinstance(loop, BucketScanner)))
    await eventually(lambda: redis_server.client().keys("*:filled"))
    service.timers.add({"a": order.expires_at - 30_000})
    [order] = await ended(service, "a")
    assert order.cancelled_at >= order.expires_at
    assert calls(redis_server) < 50


async def test_a_redis_whose_clock_is_slow_leaves_orders_to_the_sweeper(on_redis, run):
    """asynq 1071."""
    service = await on_redis()
    with capture_logs() as logs:
        await run(*service.worker_loops())
        await eventually(lambda: any(line["event"] == "timers rebuilt" for line in logs))
        [order] = await create(service, "a", expires_in=200)
        service.timers.add({"a": order.expires_at + 30_000})
        await ended(service, "a")
        assert await eventually(lambda: [line["by"] for line in logs if "by" in line]) == [
            "sweeper"
        ]


async def test_an_extension_holds_against_a_worker_that_had_already_claimed(on_redis, run):
    """arq 482."""
    service = await on_redis()
    await run(*service.timers.producer_loops(), *service.timers.worker_loops())
    await create(service, "a", expires_in=60_000)

    async def claim_early():
        service.timers.add({"a": 1})
        return await service.timers.claim(10)

    claim = await eventually(claim_early)
    holds, queue = service.ledger.holds, service.timers._queue
    later = await service.ledger.apply("a", lambda c: lifecycle.extend(c, Deadline(120_000), holds))

    async def score():
        return await queue.client.zscore(queue.keys.shards[0].delayed, "a")

    async def has_new_timer():
        return await score() == later.order.expires_at

    await eventually(has_new_timer)
    checked = await service.expiry.check(claim.ids, by="timer")
    await service.timers.ack(claim, checked.again)
    assert (await read(service, "a")).status == "pending"
    assert await score() == later.order.expires_at


async def test_a_delay_of_ten_leases_ends_once(on_redis, redis_server, run, stack):
    """kombu 337."""
    services = [await on_redis() for _ in range(3)]
    for service in services:
        timers = RedisTimers(Queue(redis_server.url, "short"), service.schedule, lease_ms=100)
        stack.push_async_callback(timers.close)
        service.timers = service.ledger.timers = service._loops_ledger.timers = timers
        await run(*without_sweeper(service))
    await create(services[0], "a", expires_in=1000)
    [order] = await ended(services[0], "a")
    assert (order.version, await cancels(services[0])) == (2, ["a"])


async def test_one_bad_order_backs_off_alone_and_is_listed(
    open_on, database_url, redis_server, run
):
    """Sylius 11768."""
    service = await open_on(database_url, redis_url=redis_server.url)
    when = "CREATE TRIGGER broken BEFORE UPDATE ON orders FOR EACH ROW WHEN (OLD.id = 'o0')"
    if database_url.startswith("sqlite"):
        await execute(service, f"{when} BEGIN SELECT RAISE(ABORT, 'bad row'); END")
        mend = "DROP TRIGGER broken"
    else:
        fail = "RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'bad row'; END $$"
        await execute(service, f"CREATE FUNCTION fail() {fail}")
        await execute(service, f"{when} EXECUTE FUNCTION fail()")
        mend = "DROP TRIGGER broken ON orders"
    ids = [f"o{n}" for n in range(100)]
    await create(service, *ids, expires_in=100)
    await run(*without_sweeper(service))

    await ended(service, *ids[1:])
    [failure] = await eventually(lambda: service.schedule.failures(0, 10))
    assert (failure.order_id, "bad row" in failure.error) == ("o0", True)
    assert failure.failures <= 2
    assert await service.schedule.overdue_by(0, 10) == []  # in backoff, it crowds out no other

    await execute(service, mend)
    await ended(service, "o0")
    assert await service.schedule.failures(0, 10) == []
    assert await cancels(service) == sorted(ids)


async def test_with_no_wake_ups_and_no_connections_the_guard_still_finds_the_order(
    on_redis, proxy, run
):
    """redisson 5575."""
    producer, worker = await on_redis(), await on_redis()
    loops = {loop.name: loop for loop in without_sweeper(worker)}
    await run(*producer.api_loops())
    await create(producer, "far", expires_in=3_600_000)
    await run(*(loop for name, loop in loops.items() if name not in ("wake-ups", "rebuilder")))
    assert await loops["guard-0"].run_once() == LONGEST_NAP
    proxy.cut()
    await create(producer, "near", expires_in=50)
    assert (await ended(producer, "near"))[0].status == "cancelled"


@pytest.mark.parametrize("script", ["add", "promote", "claim", "ack"])
async def test_a_lost_reply_loses_no_timer_and_repeats_no_event(on_redis, proxy, run, script):
    """redis-py 3554."""
    service = await on_redis()
    await run(*(loop for loop in without_sweeper(service) if loop.name != "rebuilder"))
    await create(service, "loads-the-scripts", expires_in=10)
    await ended(service, "loads-the-scripts")
    proxy.drop_reply_to(service.timers._queue._scripts[script].sha.encode())
    await create(service, "a", "b", expires_in=50)
    await ended(service, "a", "b")
    await eventually(lambda: proxy.dropped)
    assert await cancels(service) == ["a", "b", "loads-the-scripts"]


async def test_an_eviction_policy_is_named_in_a_warning_and_orders_still_end(
    on_redis, redis_server, run
):
    """asynq 799."""
    client = redis_server.client()
    client.config_set("maxmemory-policy", "allkeys-lru")
    service = await on_redis()
    with capture_logs() as logs:
        await run(*service.worker_loops())
        await eventually(lambda: any("allkeys-lru" in line["event"] for line in logs))
    await create(service, "a", "b", expires_in=500)
    await eventually(lambda: client.keys("*:delayed"))
    client.config_set("maxmemory", 1)
    await ended(service, "a", "b")
    assert client.info("stats")["evicted_keys"] > 0
    assert len(await listed(service, lookups.orders, status="cancelled")) == 2
