"""orderclock on Sentinel, on a Cluster, behind PgBouncer, and across a standby's promotion."""

import asyncio
from contextlib import AsyncExitStack

import asyncpg
import pytest
from alembic import command

from app.db.connect import SCHEMA, read_installation
from app.db.migrate import alembic_config, migrate, with_schema_locked
from app.db.online_indexes import LARGE_TABLE
from app.kit.errors import StartupError
from app.orders.store import lookups
from tests.support.audit import summary
from tests.support.inprocess import create, ended, listed, without_sweeper
from tests.support.load import FeedReader, Shop
from tests.support.processes import API_KEY, Deployment
from tests.support.receiver import SECRET
from tests.support.topologies import PgBouncer, RedisCluster, ReplicatedPostgres, SentinelGroup
from tests.support.waiting import eventually, wait_for

pytestmark = pytest.mark.slow

HOUR = 3_600_000
POOL = 3


@pytest.fixture
def cluster(tmp_path):
    with RedisCluster(tmp_path) as cluster:
        yield cluster


@pytest.fixture
def sentinels(tmp_path):
    with SentinelGroup(tmp_path) as group:
        yield group


@pytest.fixture
def start(open_on, run, postgres):
    """Start a new installation. With no sweeper, only a timer can end an order."""

    async def start_(redis_url, sweeper=False):
        service = await open_on(postgres.create_database(), redis_url=redis_url)
        await run(*(service.worker_loops() if sweeper else without_sweeper(service)))
        return service

    return start_


def named(prefix, count=100):
    return [f"{prefix}-{n}" for n in range(count)]


def timers_on(*nodes):
    return {
        id_
        for node in nodes
        for key in node.ask("KEYS", "orderclock:*:delayed")
        for id_ in node.ask("ZRANGE", key, 0, -1)
    }


def in_time(order):
    return 0 <= order.cancelled_at - order.expires_at <= 4000


async def orders_end_on_time(service, prefix):
    await create(service, *named(prefix), expires_in=300)
    assert all(in_time(order) for order in await ended(service, *named(prefix)))


async def under_load(service, fault):
    """Cause a fault while orders come and go, and see that each of them ends."""
    ids = []
    happening = asyncio.create_task(asyncio.to_thread(fault))
    while not happening.done():
        batch = named(f"during-{len(ids)}", 20)
        await create(service, *batch, expires_in=200)
        ids += batch
        await asyncio.wait([happening], timeout=0.05)
    await ended(service, *ids, seconds=20)
    return happening.result()


async def test_timers_spread_over_every_node_of_a_cluster(cluster, start):
    service, ids = await start(cluster.url), named("order", 900)
    await create(service, *ids, expires_in=HOUR)
    await eventually(lambda: timers_on(*cluster.masters()) == set(ids))
    shares = [len(timers_on(master)) for master in cluster.masters()]
    assert len(shares) == 3
    assert min(shares) > 200


async def test_timers_end_orders_across_a_sentinel_failover(sentinels, start):
    service = await start(sentinels.url)
    await orders_end_on_time(service, "before")
    await under_load(service, sentinels.fail_over)
    await orders_end_on_time(service, "after")


async def test_orders_end_in_time_across_a_planned_sentinel_failover(sentinels, start):
    """The old master takes writes until it is demoted 10 s later, and then loses them."""
    service, old = await start(sentinels.url, sweeper=True), sentinels.master()
    await under_load(service, sentinels.hand_over)
    assert all(in_time(order) for order in await listed(service, lookups.orders))
    await create(service, "waiting", expires_in=HOUR)
    assert sentinels.master() is not old
    await eventually(lambda: "waiting" in timers_on(sentinels.master()))


async def test_timers_end_orders_across_a_cluster_failover(cluster, start):
    service = await start(cluster.url)
    await orders_end_on_time(service, "before")
    await under_load(service, cluster.fail_over)
    await orders_end_on_time(service, "after")


async def test_a_cluster_that_is_down_floods_no_log(cluster, start, caplog):
    service = await start(cluster.url, sweeper=True)
    await orders_end_on_time(service, "before")
    for node in cluster.nodes:
        node.kill()
    await create(service, "meanwhile", expires_in=3000)
    assert in_time(*await ended(service, "meanwhile"))
    assert [record.message for record in caplog.records if record.name.startswith("redis")] == []


async def test_timers_end_orders_while_their_slots_move(cluster, start):
    service, ids = await start(cluster.url), named("waiting", 300)
    await create(service, *ids, expires_in=HOUR)
    await eventually(lambda: timers_on(*cluster.masters()) == set(ids))
    assert await under_load(service, cluster.move_slots) >= 16
    await orders_end_on_time(service, "after")
    await eventually(lambda: timers_on(*cluster.masters()) == set(ids))


async def test_two_installations_on_one_redis_keep_their_own_timers(redis_server, start):
    staging, production = await start(redis_server.url), await start(redis_server.url)
    ids = named("same-id")
    await create(staging, *ids, expires_in=500)
    await create(production, *ids, expires_in=HOUR)
    await ended(staging, *ids)

    redis = redis_server.client(decode_responses=True)
    [left] = redis.keys("orderclock:*:delayed")
    assert (await read_installation(production.database)).id in left
    assert set(redis.zrange(left, 0, -1)) == set(ids)


@pytest.fixture
def pgbouncer(tmp_path, postgres_url):
    with PgBouncer(tmp_path, postgres_url, pool_size=POOL) as pooler:
        yield pooler


@pytest.fixture
def deploy(tmp_path, redis_server, receiver, stack):
    def deploy_(database_url):
        hooks = {"webhook_urls": receiver.url, "webhook_secrets": SECRET}
        return stack.enter_context(Deployment(tmp_path, database_url, redis_server.url, **hooks))

    return deploy_


async def trade(shop, prefix):
    """Take orders down every path: timed out, paid, and cancelled with a late payment."""

    async def one(n, id_):
        answers = [await shop.create_one(id_, 60 if n % 4 < 2 else 0.5)]
        if n % 4 == 0:
            answers.append(await shop.pay(id_, id_))
        elif n % 4 == 1:
            answers += [await shop.cancel(id_), await shop.report(id_, id_)]
        return answers

    trades = await asyncio.gather(*(one(n, id_) for n, id_ in enumerate(named(prefix, 60))))
    assert [answer for answers in trades for answer in answers if not answer.ok] == []


async def all_is_well(shop, reader, receiver, deployment):
    listing, breaches = await shop.audit(reader)
    assert not breaches, summary(breaches)
    told = {event.id for event in listing.events}
    await eventually(lambda: {hook.body["id"] for hook in receiver.received[:]} == told, 30)
    assert all(process.running for process in deployment.processes)
    return listing


async def test_nothing_stays_behind_on_a_poolers_connections(pgbouncer, open_on):
    """The next client would inherit a setting or a lock, and collide with a statement's name."""
    await asyncio.gather(migrate(pgbouncer.url), migrate(pgbouncer.url))
    await create(await open_on(pgbouncer.url), "order", expires_in=HOUR)

    left = """
        SELECT name FROM pg_prepared_statements
        UNION ALL SELECT name FROM pg_settings WHERE source = 'session' AND name = ANY($1)
        UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory'
    """
    async with AsyncExitStack() as stack:
        for _ in range(POOL):  # each transaction holds one of the pooler's connections
            connection = await asyncpg.connect(pgbouncer.url, statement_cache_size=0)
            stack.push_async_callback(connection.close)
            await connection.execute("BEGIN")
            assert await connection.fetch(left, ["statement_timeout", "lock_timeout"]) == []


async def test_an_upgrade_through_a_busy_pooler_works_unless_it_must_build_indexes(
    pgbouncer, postgres_url
):
    async def keep_busy():
        connection = await asyncpg.connect(pgbouncer.url, statement_cache_size=0)
        try:
            while True:
                await connection.execute("SELECT pg_sleep(0.002)")
        finally:
            connection.terminate()

    await with_schema_locked(postgres_url, lambda c: command.upgrade(alembic_config(c), "0004"))
    direct = await asyncpg.connect(postgres_url)
    await direct.execute(f"""
        INSERT INTO payments (id, provider, reference, amount, currency, paid_at, recorded_at,
            outcome)
        SELECT n, 'bank', n, 1, 'USD', 0, 0, 'unmatched' FROM generate_series(0, {LARGE_TABLE}) AS n
    """)
    others = [asyncio.create_task(keep_busy()) for _ in range(2 * POOL)]
    with pytest.raises(StartupError, match=r"not safe through a pooler.*Nothing was changed"):
        await migrate(pgbouncer.url)
    assert await direct.fetchval("SELECT * FROM orderclock_schema") == "0004"

    await direct.execute("DELETE FROM payments")
    await asyncio.gather(*(migrate(pgbouncer.url) for _ in range(3)))
    assert await direct.fetchval("SELECT * FROM orderclock_schema") == SCHEMA
    assert [each.cancel() for each in others] == [True] * len(others)  # none has failed
    await direct.close()


async def test_everything_works_behind_pgbouncer(pgbouncer, deploy, receiver):
    deployment = deploy(pgbouncer.url)
    deployment.migrate()
    deployment.workers(2)
    api = deployment.api()
    async with Shop([api.url], API_KEY) as shop, FeedReader.following(shop) as reader:
        await trade(shop, "order")
        listing = await all_is_well(shop, reader, receiver, deployment)
    assert len(listing.orders) == 60
    assert not any("outage" in process.output for process in deployment.processes)


@pytest.fixture
def replicated(tmp_path):
    with ReplicatedPostgres(tmp_path) as servers:
        yield servers


async def test_everything_goes_on_after_each_promotion(replicated, deploy, receiver):
    deployment = deploy(replicated.create_database())
    deployment.migrate()
    deployment.worker()
    api = deployment.api()
    async with Shop([api.url], API_KEY) as shop, FeedReader.following(shop) as reader:
        for promotion in range(2):  # the second leads back to the URL's first host
            await trade(shop, f"before-{promotion}")
            await asyncio.to_thread(replicated.promote)
            wait_for(lambda: api.client.get("/readyz").status_code == 200)
        await trade(shop, "after")
        listing = await all_is_well(shop, reader, receiver, deployment)
    assert len(listing.orders) == 180
