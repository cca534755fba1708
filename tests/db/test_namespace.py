"""orderclock in a database that a shop uses too."""

import asyncio
import sqlite3
from contextlib import closing

import asyncpg
import pytest
from alembic import command

from app.db.connect import SCHEMA, NotMigrated, open_database, read_installation
from app.db.migrate import VERSION_TABLE, alembic_config, migrate, with_schema_locked
from app.db.online_indexes import INDEXES_OF_0004, LARGE_TABLE
from app.db.sql import Sql
from app.db.tables import OrderRow
from app.kit.errors import StartupError
from app.upkeep.audit import audit_at
from tests.support.inprocess import create, ended, settings_for
from tests.support.processes import Deployment
from tests.support.topologies.postgres import PgBouncer
from tests.support.waiting import eventually, wait_for

SHOP = """
    CREATE TABLE orders (seq serial PRIMARY KEY, id text UNIQUE);
    INSERT INTO orders (id) VALUES ('theirs')
"""
EVERYTHING = "SELECT array_agg(oid::regclass::text ORDER BY oid) FROM pg_class"


def in_schema(url, name):
    return settings_for(url, database_schema=name).database


@pytest.fixture
async def shop(postgres_url):
    connection = await asyncpg.connect(postgres_url)
    yield connection
    await connection.close()


@pytest.mark.parametrize("pooled", [False, pytest.param(True, marks=pytest.mark.slow)])
async def test_two_installations_and_a_shop_share_a_database(
    postgres_url, shop, open_on, run, stack, tmp_path, pooled
):
    await shop.execute(SHOP)
    url = stack.enter_context(PgBouncer(tmp_path, postgres_url)).url if pooled else postgres_url
    urls = [in_schema(url, "order"), in_schema(url, "RESET-2")]
    first, second = [await open_on(each) for each in urls]
    assert await read_installation(first.database) != await read_installation(second.database)

    await create(second, "A-1", expires_in=60_000)
    await create(first, "A-1", "A-2", expires_in=1)
    await run(*first.worker_loops())
    await ended(first, "A-1", "A-2", seconds=30)

    assert (await audit_at(urls[0])).ok
    statuses = 'SELECT array_agg(status) FROM "{}".orders'
    assert await shop.fetchval(statuses.format("order")) == ["cancelled", "cancelled"]
    assert await shop.fetchval(statuses.format("RESET-2")) == ["pending"]
    assert await shop.fetchval("SELECT array_agg(id) FROM orders") == ["theirs"]
    assert await shop.fetchval("SELECT last_value FROM orders_seq_seq") == 1
    assert await shop.fetchval("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'") == 1


async def test_nothing_falls_through_to_public(migrated, postgres_url, shop):
    with pytest.raises(NotMigrated, match=r"\(schema other\)"):
        async with open_database(in_schema(postgres_url, "other")):
            pass
    await migrate(url := in_schema(f"{postgres_url}?schema=public&search_path=public", "other"))
    await shop.execute("DROP TABLE other.paces")
    async with open_database(url) as database:
        with pytest.raises(asyncpg.UndefinedTableError):
            await database.read(Sql("SELECT * FROM paces"))


async def test_an_installation_moves_to_a_schema_as_the_manual_says(
    migrated, postgres_url, shop, open_on
):
    async with open_database(postgres_url) as database:
        before = await read_installation(database)
    await shop.execute("CREATE SCHEMA ours")
    for table in (VERSION_TABLE, *OrderRow.metadata.tables):
        await shop.execute(f"ALTER TABLE {table} SET SCHEMA ours")
    moved = await open_on(in_schema(postgres_url, "ours"))
    assert await read_installation(moved.database) == before
    await create(moved, "A-1", expires_in=60_000)
    assert await shop.fetchval("SELECT id FROM ours.orders") == "A-1"


async def test_an_installation_waits_for_its_own_writers_only(migrated, postgres_url, shop):
    await migrate(url := in_schema(postgres_url, "other"))
    async with open_database(url) as database:
        await shop.execute("BEGIN; LOCK public.orders IN ROW EXCLUSIVE MODE")
        await database.wait_for_writers("orders")
        await shop.execute("LOCK other.orders IN ROW EXCLUSIVE MODE")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(database.wait_for_writers("orders"), 0.2)


@pytest.mark.slow
async def test_an_installation_ends_its_own_stalled_transactions_only(
    migrated, postgres_url, stack
):
    await migrate(url := in_schema(postgres_url, "other"))
    public, other = [await stack.enter_async_context(open_database(u)) for u in (postgres_url, url)]
    for name in ("orderclock", "orderclock other"):
        stalled = await asyncpg.connect(postgres_url, server_settings={"application_name": name})
        stack.callback(stalled.terminate)
        await stalled.execute("BEGIN; SELECT txid_current()")
    assert await eventually(other.end_stalled_transactions) == 1
    assert await public.end_stalled_transactions() == 1


@pytest.mark.parametrize(
    "theirs",
    [
        SHOP,
        f"{SHOP}; ALTER TABLE orders RENAME TO old_orders",  # its index and sequence keep ours
        f"{SHOP}; CREATE SCHEMA postgres",  # which is ahead of public on the search path
        "CREATE VIEW reminders AS SELECT 1",
        "CREATE TYPE gates AS ENUM ('a')",
    ],
    ids=["table", "renamed table", "later schema", "view", "type"],
)
async def test_a_name_that_is_taken_stops_the_migration(postgres_url, shop, theirs):
    await shop.execute(theirs)
    before = await shop.fetchval(EVERYTHING)
    with pytest.raises(StartupError, match="ORDERCLOCK_DATABASE_SCHEMA"):
        await migrate(postgres_url)
    assert await shop.fetchval(EVERYTHING) == before


async def test_a_name_that_is_taken_stops_an_upgrade(database_url):
    def as_released(connection):
        command.upgrade(alembic_config(connection), "0002")
        connection.exec_driver_sql("CREATE TABLE reminders (id integer)")

    await with_schema_locked(database_url, as_released)
    with pytest.raises(StartupError, match=r"reminders.*Nothing was changed.*DATABASE_SCHEMA"):
        await migrate(database_url)


async def test_someone_elses_sqlite_file_is_left_byte_for_byte(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "shop.db")) as connection:
        connection.execute("CREATE TABLE Orders (id)")
    before = path.read_bytes()
    with pytest.raises(StartupError, match=r"already has orders.*DATABASE_SCHEMA"):
        await migrate(f"sqlite:///{path}")
    assert path.read_bytes() == before


async def test_a_user_needs_rights_in_the_schema_only(postgres_url, shop):
    user = f"guest_{postgres_url.rpartition('/')[2]}"
    await shop.execute(f"CREATE USER {user}; CREATE SCHEMA ours")
    url = in_schema(postgres_url.replace("postgres@", f"{user}@"), "ours")
    with pytest.raises(StartupError, match="may not use the schema ours"):
        await migrate(url)
    await shop.execute(f"GRANT USAGE, CREATE ON SCHEMA ours TO {user}")
    await migrate(url)
    assert await shop.fetchval("SELECT count(*) FROM ours.installation") == 1


@pytest.mark.parametrize(
    "name", ['a"; DROP TABLE orders; --', "a,public", "$user", "a\n", "x" * 64, "pg_temp", "a&b=c"]
)
def test_a_hostile_name_is_refused(name):
    with pytest.raises(ValueError, match="schema's name"):
        settings_for("postgresql://host/shop", database_schema=name)


@pytest.mark.parametrize("url", [None, "sqlite:///orders.db"])
def test_a_schema_is_refused_on_sqlite(url):
    with pytest.raises(ValueError, match="DATABASE_SCHEMA is for PostgreSQL"):
        settings_for(url, database_schema="orderclock")


@pytest.mark.slow
async def test_every_command_works_beside_a_shops_tables(
    postgres_url, shop, redis_server, tmp_path
):
    await shop.execute(SHOP)
    (tmp_path / "in.csv").write_text("id,amount,currency,expires_in\nA-1,1999,USD,600\n")
    with Deployment(tmp_path, postgres_url, redis_server.url, database_schema="clock") as ours:
        for refused in (["migrate"], ["serve", "--port", "0"]):
            done = ours.run(*refused, database_schema=None)
            assert done.returncode == 1
            assert "ORDERCLOCK_DATABASE_SCHEMA" in done.stderr.splitlines()[-1]
        api = ours.serve().client
        for line in (
            *("migrate", "import in.csv", "show A-1", "export orders", "pause --for 1m"),
            *("resume", "sweep", "audit"),
        ):
            done = ours.run(*line.split())
            assert done.returncode == 0, line + done.stderr
        assert "(schema clock)" in ours.run("doctor").stdout
        api.patch("/v1/orders/A-1", json={"expires_in": 0}).raise_for_status()
        wait_for(lambda: api.get("/v1/orders/A-1").json()["status"] == "cancelled")
    assert await shop.fetchval("SELECT array_agg(id) FROM orders") == ["theirs"]


async def test_a_large_table_is_indexed_in_its_schema_beside_a_shops_index_of_that_name(
    postgres_url, shop
):
    await shop.execute(f"{SHOP}; CREATE INDEX orders_by_time ON orders (id)")
    url = in_schema(postgres_url, "RESET-2")
    await with_schema_locked(url, lambda c: command.upgrade(alembic_config(c), "0003"))
    await shop.execute(f"""
        INSERT INTO "RESET-2".orders (
            id, amount, currency, metadata_json, created_at, expires_at, status, version,
            open_attempts, attempts_unverified,
            amount_received, amount_kept, amount_refund_due, amount_refunded
        ) SELECT n, 5, 'USD', '{{}}', 1, 2, 'cancelled', 2, 0, false, 0, 0, 0, 0
        FROM generate_series(0, {LARGE_TABLE}) AS n
    """)
    # A build inside the migration would wait for this reader.
    async with shop.transaction():
        await shop.execute('LOCK "RESET-2".orders IN ACCESS SHARE MODE')
        migrating = asyncio.create_task(migrate(url))
        built = (
            "SELECT count(*) FROM pg_indexes WHERE indexname = ANY($1) AND schemaname <> 'public'"
        )
        watcher = await asyncpg.connect(postgres_url)
        await eventually(lambda: watcher.fetchval(f"SELECT ({built}) >= 3", [*INDEXES_OF_0004]))
        await watcher.close()
    await migrating

    indexes = "SELECT schemaname, indexname FROM pg_indexes WHERE indexname = ANY($1)"
    assert {tuple(row) for row in await shop.fetch(indexes, [*INDEXES_OF_0004])} == {
        ("public", "orders_by_time"),
        *(("RESET-2", name) for name in INDEXES_OF_0004),
    }
    assert await shop.fetchval(f'SELECT * FROM "RESET-2".{VERSION_TABLE}') == SCHEMA
