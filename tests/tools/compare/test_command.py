"""Real runs of `orderclock compare`: they tell timers apart, and leave the user's things alone."""

import asyncio
import signal
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

from app.db.sql import Sql
from app.tools.doctor import examine
from tests.support.inprocess import create, events, read, settings_for
from tests.support.receiver import SECRET
from tests.support.servers import RedisServer, free_port
from tests.support.waiting import eventually

THROWAWAY = Sql("SELECT datname FROM pg_database WHERE datname LIKE 'orderclock_compare%'")


@pytest.mark.slow
async def test_timers_are_told_apart_and_nothing_of_the_users_is_touched(
    compare, open_on, postgres, postgres_url, receiver, tmp_path
):
    service = await open_on(postgres_url)
    [overdue] = await create(service, "order-1", expires_in=1)
    postgres.create_user("modest", "hunter2", "modest_orders")
    modest_url = f"postgresql://modest:hunter2@127.0.0.1:{postgres.port}/modest_orders"
    with RedisServer(tmp_path) as redis:
        redis.client().set("cart", 1)
        user = {"redis_url": redis.url, "webhook_urls": receiver.url, "webhook_secrets": SECRET}
        ours = {"database_url": postgres_url}
        runs = [
            compare("--timers", "redis,keyspace", "--patience", 30, "--json", **ours, **user),
            compare("--timers", "keyspace", "--patience", 1, "--json", **ours),
            compare("--timers", "heap,rabbitmq", "--patience", 1, database_url=modest_url, **user),
        ]
        on_users_redis, on_private_redis, on_sqlite = [run.finish() for run in runs]
        assert redis.client().keys() == [b"cart"]

    assert await service.database.read(THROWAWAY) == []
    assert await read(service, "order-1") == replace(overdue, held_by="worker")
    assert len(await events(service)) == 1
    assert receiver.received == []

    figures = on_users_redis.results["redis"]["figures"]
    assert (figures["crash_orders"], figures["crash_lost"]) == (60, 0)
    assert (figures["steady_orders"], figures["steady_unfired"]) == (20, 0)
    assert 0 <= figures["p50_ms"] <= figures["p99_ms"]
    assert figures["burst_per_second"] > 0
    assert figures["idle_queries_per_second"] == 0
    assert "notify-keyspace-events" in on_users_redis.results["keyspace"]["reason"]
    assert on_private_redis.results["keyspace"]["figures"]["crash_lost"] > 0

    [heap] = [line.split() for line in on_sqlite.out.splitlines() if line.startswith("heap ")]
    idle_queries, lost = heap[7:9]
    assert float(idle_queries) > 0
    assert int(lost) > 0
    assert "rabbitmq: not reached: ORDERCLOCK_RABBITMQ_URL is not set" in on_sqlite.out
    said = " ".join(on_sqlite.out.split())
    assert "SQLite file, since PostgreSQL gave no database (permission denied" in said
    assert "hunter2" not in on_sqlite.out + on_sqlite.err
    chart = ElementTree.parse(on_sqlite.folder / "orderclock-compare.svg")
    assert {"heap", lost} <= set(chart.getroot().itertext())


@pytest.mark.slow
async def test_ctrl_c_leaves_nothing_behind(compare, open_on, postgres_url, tmp_path):
    service = await open_on(postgres_url)
    with RedisServer(tmp_path, "--notify-keyspace-events", "Ex") as redis:
        client = redis.client()
        run = compare("--timers", "keyspace", database_url=postgres_url, redis_url=redis.url)
        await eventually(lambda: client.keys("*:timer:order-12[0-9][0-9]"), 60)
        assert len(await service.database.read(THROWAWAY)) == 1
        run.process.send_signal(signal.SIGINT)
        await asyncio.sleep(0.02)
        run.process.send_signal(signal.SIGINT)  # as the impatient do
        run.finish(code=130)
        assert client.keys() == []
    assert await service.database.read(THROWAWAY) == []


@pytest.mark.broker
async def test_brokers_are_compared_and_examined(compare, rabbitmq_4, rocketmq, open_on, tmp_path):
    urls = {"rabbitmq": rabbitmq_4.url, "rocketmq": rocketmq.url}
    away = {"rabbitmq": rabbitmq_4.url_at(free_port())}
    away["rocketmq"] = f"rocketmq://127.0.0.1:{free_port()}"
    queues = rabbitmq_4.control("list_queues", "name")

    def start(timers, urls):
        settings = {f"{name}_url": url for name, url in urls.items()}
        arguments = ("--timers", timers, "--patience", 20, "--json")
        return compare(*arguments, delay_server="rabbitmq", **settings)

    runs = {name: start(name, urls) for name in urls}
    unreached = start("rabbitmq,rocketmq", away).finish(code=3)
    assert unreached.err.count("not reached") == 2
    assert "word-of-the-shop" not in unreached.out + unreached.err
    for name, run in runs.items():
        figures = run.finish().results[name]["figures"]
        assert (figures["steady_unfired"], figures["crash_lost"]) == (0, 0)
    assert set(rabbitmq_4.control("list_queues", "name").split()) <= set(queues.split())

    await open_on(database := f"sqlite:///{tmp_path / 'orders.db'}")
    for name in urls:
        for url, status in ((urls[name], "ok"), (away[name], "failed")):
            *_, found = await examine(settings_for(database, timer=name, **{f"{name}_url": url}))
            assert (found.check, found.status) == (name, status)
            assert "word-of-the-shop" not in found.detail
