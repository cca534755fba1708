import asyncio

import asyncpg
import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import inspect
from sqlmodel import SQLModel

from app.db import online_indexes, tables
from app.db.connect import SCHEMA, NotMigrated, open_database
from app.db.migrate import VERSION_TABLE, alembic_config, migrate, with_schema_locked
from app.db.sql import Sql
from app.kit.errors import StartupError
from app.orders import models
from tests.support.waiting import eventually

AN_ORDER = """
    INSERT INTO orders (
        id, amount, currency, metadata_json, created_at, expires_at, check_at, status, version,
        open_attempts, attempts_unverified,
        amount_received, amount_kept, amount_refund_due, amount_refunded
    ) VALUES ('a', 5, 'USD', '{}', 1, 2, 2, 'pending', 1, 0, false, 0, 0, 0, 0)
"""


def differences(connection):
    context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
    return compare_metadata(context, SQLModel.metadata)


def what_alembic_overlooks(connection):
    """Storage options, partial indexes' conditions, checks, collations and primary keys."""
    schema = inspect(connection)
    return storage_options(connection), {
        table: (
            sorted(
                (index["name"], [str(value) for value in index.get("dialect_options", {}).values()])
                for index in schema.get_indexes(table)
            ),
            sorted(check["sqltext"] for check in schema.get_check_constraints(table)),
            {c["name"]: getattr(c["type"], "collation", None) for c in schema.get_columns(table)},
            schema.get_pk_constraint(table)["constrained_columns"],
        )
        for table in SQLModel.metadata.tables
    }


def storage_options(connection):
    if connection.dialect.name == "sqlite":
        return []
    options = "SELECT relname, reloptions FROM pg_class WHERE reloptions IS NOT NULL ORDER BY 1"
    return connection.exec_driver_sql(options).all()


async def migrate_to(url, revision):
    await with_schema_locked(url, lambda each: command.upgrade(alembic_config(each), revision))


async def test_the_migrations_build_what_the_tables_say(database_url):
    def built_from_tables(connection):
        SQLModel.metadata.drop_all(connection)
        SQLModel.metadata.create_all(connection)
        return what_alembic_overlooks(connection)

    await migrate(database_url)
    assert await with_schema_locked(database_url, differences) == []
    migrated = await with_schema_locked(database_url, what_alembic_overlooks)
    assert migrated == await with_schema_locked(database_url, built_from_tables)


def test_the_code_asks_for_the_newest_migration():
    assert ScriptDirectory.from_config(alembic_config()).get_heads() == [SCHEMA]


@pytest.mark.parametrize("name", ["Order", "Payment", "Refund", "Attempt", "Reminder"])
def test_each_record_has_its_tables_columns(name):
    columns = set(getattr(tables, f"{name}Row").model_fields)
    only_in_one = {
        "Order": {"rules", "held_by"},
        "Attempt": {"call_at", "called_at", "waiting_since"},
    }
    fields = {"seq", *getattr(models, name).__struct_fields__}
    assert fields ^ columns == only_in_one.get(name, set())


async def test_older_code_runs_on_a_newer_schema_during_an_upgrade(database_url):
    await migrate(database_url)
    async with open_database(database_url) as database:
        await database.write(Sql(f"UPDATE {VERSION_TABLE} SET version_num = '9999'"))
    await migrate(database_url)
    async with open_database(database_url) as database:
        assert (await database.read(Sql(f"SELECT * FROM {VERSION_TABLE}")))[0][0] == "9999"


async def test_what_the_first_schema_stored_is_unchanged_by_every_migration(database_url):
    """tests/releases does this with each release's own code."""
    await migrate_to(database_url, "0001")

    def store(connection):
        connection.exec_driver_sql(AN_ORDER)
        return dict(connection.exec_driver_sql("SELECT * FROM orders").mappings().one())

    stored = await with_schema_locked(database_url, store)
    with pytest.raises(NotMigrated):
        async with open_database(database_url):
            pass
    await migrate(database_url)
    async with open_database(database_url) as database:
        [row] = await database.read(Sql(f"SELECT {', '.join(stored)} FROM orders"))
        await database.write(Sql(AN_ORDER.replace("'a'", "'b'")))  # as an older API still does
    assert tuple(row) == tuple(stored.values())


async def test_an_upgrade_that_waits_for_a_long_transaction_holds_up_no_request(postgres_url):
    await migrate_to(postgres_url, "0002")
    backup, request = [await asyncpg.connect(postgres_url) for _ in range(2)]
    try:
        await backup.execute("BEGIN; SELECT * FROM orders")
        migrating = asyncio.create_task(migrate(postgres_url))
        await eventually(
            lambda: request.fetchval("SELECT count(*) FROM pg_locks WHERE NOT granted")
        )
        await request.execute(AN_ORDER, timeout=20)
        assert not migrating.done()
        await backup.execute("COMMIT")
        await migrating
        assert await request.fetchval(f"SELECT * FROM {VERSION_TABLE}") == SCHEMA
    finally:
        await backup.close()
        await request.close()


async def test_a_large_table_is_indexed_beside_its_writers_also_after_a_build_was_cut_short(
    postgres_url, monkeypatch
):
    monkeypatch.setattr(online_indexes, "LARGE_TABLE", 0)
    await migrate_to(postgres_url, "0003")
    slow, quick = [await asyncpg.connect(postgres_url) for _ in range(2)]
    building = (
        "SELECT pid FROM pg_stat_activity"
        " WHERE query LIKE 'CREATE INDEX%' AND wait_event_type = 'Lock'"
    )
    try:
        await quick.execute(AN_ORDER)
        await slow.execute("BEGIN; UPDATE orders SET version = 2")
        cut_short = asyncio.create_task(migrate(postgres_url))
        builder = await eventually(lambda: quick.fetchval(building))
        await quick.execute(AN_ORDER.replace("'a'", "'b'"), timeout=20)
        await quick.execute("SELECT pg_cancel_backend($1)", builder)
        with pytest.raises(StartupError):
            await cut_short
        await slow.execute("COMMIT")

        await asyncio.gather(migrate(postgres_url), migrate(postgres_url))
        assert await quick.fetchval("SELECT bool_and(indisvalid) FROM pg_index")
        assert await with_schema_locked(postgres_url, differences) == []
    finally:
        await slow.close()
        await quick.close()


async def test_a_small_table_that_waits_for_its_index_holds_up_no_request(postgres_url):
    await migrate_to(postgres_url, "0003")
    slow, request = [await asyncpg.connect(postgres_url) for _ in range(2)]
    try:
        await slow.execute("BEGIN; UPDATE refunds SET note = NULL")
        migrating = asyncio.create_task(migrate(postgres_url))
        await eventually(
            lambda: request.fetchval("SELECT count(*) FROM pg_locks WHERE NOT granted")
        )
        await request.execute(AN_ORDER, timeout=20)
        assert not migrating.done()
        await slow.execute("COMMIT")
        await migrating
        assert await with_schema_locked(postgres_url, differences) == []
    finally:
        await slow.close()
        await request.close()
