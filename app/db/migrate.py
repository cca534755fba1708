"""Bringing the schema up to date with Alembic. Migrations that run at once take turns."""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from sqlalchemy import Connection, NullPool, create_engine
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import create_async_engine

from app.db.address import schema_of, sqlite_path
from app.db.connect import SCHEMA, explaining_failure
from app.db.fence import move_fence
from app.db.namespace import (
    USE_A_FILE,
    USE_A_SCHEMA,
    VERSION_TABLE,
    check_names_are_free,
    enter_schema,
    visible_names,
)
from app.db.online_indexes import (
    BEFORE_INDEXES,
    INDEXED_TABLES,
    WITH_INDEXES,
    build_on_large_tables,
    is_large,
)
from app.db.postgres import CONNECT_SECONDS, is_behind_pooler
from app.db.primary import Primary
from app.kit.errors import StartupError

T = TypeVar("T")

_LOCK = int.from_bytes(b"orderclk")
_WAIT_SECONDS = 60.0
LOCK_MS = 250  # how long one try for a table's lock may hold requests up


async def migrate(url: str) -> None:
    if sqlite_path(url) is None:
        await _refuse_index_builds_through_a_pooler(url)
    if await with_schema_locked(url, _upgrade_until_indexes):
        async with _connected(url) as connection:
            await build_on_large_tables(connection, schema_of(url))
        await with_schema_locked(url, _upgrade)


async def _refuse_index_builds_through_a_pooler(url: str) -> None:
    """All else is one transaction. The builds need a lock that outlasts theirs."""
    with explaining_failure(url):
        if not await is_behind_pooler(Primary(url)):
            return
    if await with_schema_locked(url, _must_build_indexes):
        raise StartupError(
            "this upgrade builds indexes on large tables, which is not safe through a pooler such "
            "as PgBouncer. Nothing was changed: run `orderclock migrate` once with "
            "ORDERCLOCK_DATABASE_URL leading to PostgreSQL itself"
        )


def _must_build_indexes(connection: Connection) -> bool:
    if not "" < _revision(connection) < WITH_INDEXES:
        return False
    return any(connection.exec_driver_sql(is_large(table)).first() for table in INDEXED_TABLES)


async def with_schema_locked(url: str, work: Callable[[Connection], T]) -> T:
    """Run `work` in one transaction, while no other migration can."""
    with explaining_failure(url):
        try:
            if (path := sqlite_path(url)) is not None:
                return _on_sqlite(path, work)
            return await _on_postgres(url, work)
        except DBAPIError as error:
            cause = str(error.orig).splitlines()[0]
            if _name_is_taken(error):
                cause += (
                    ". Nothing was changed: rename that, or keep orderclock's tables in a schema "
                    "of their own (see ORDERCLOCK_DATABASE_SCHEMA in docs/deployment.md)"
                )
            raise StartupError(f"the database refused the migration: {cause}") from None


def _name_is_taken(error: DBAPIError) -> bool:
    """A table that an upgrade adds can have the name of someone else's table, index or type."""
    state = getattr(error.orig, "sqlstate", None)  # SQLite has none
    return state in ("42P07", "42710") if state else "already" in str(error.orig)


def lock_briefly(connection: Connection, *tables: str) -> None:
    """Take the locks that adding a column needs, in one go and after any slow work.

    Requests queue behind a lock that waits. So each try gives up quickly, and lets them through.
    """
    if connection.dialect.name != "postgresql":
        return
    names, give_up = ", ".join(tables), time.monotonic() + _WAIT_SECONDS
    # This one holds no request up, and may wait the second that makes an autovacuum yield.
    connection.exec_driver_sql(f"LOCK TABLE {names} IN SHARE UPDATE EXCLUSIVE MODE")
    while True:
        try:
            with connection.begin_nested():
                connection.exec_driver_sql(f"SET LOCAL statement_timeout = {LOCK_MS}")
                connection.exec_driver_sql(f"LOCK TABLE {names} IN ACCESS EXCLUSIVE MODE")
                connection.exec_driver_sql("SET LOCAL statement_timeout = DEFAULT")
                return
        except DBAPIError:
            if time.monotonic() > give_up:
                raise StartupError(
                    f"a long transaction, such as a backup, has used {names} for "
                    f"{_WAIT_SECONDS:g} s: nothing was changed, so migrate again when it has ended"
                ) from None
            connection.exec_driver_sql("SELECT pg_sleep(0.5)")


def alembic_config(connection: Connection | None = None) -> Config:
    package = Path(__file__).parents[1]
    in_wheel, in_checkout = package / "migrations", package.parent / "migrations"
    config = Config(attributes={"connection": connection})
    folder = in_wheel if in_wheel.is_dir() else in_checkout
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    return config


def _upgrade_until_indexes(connection: Connection) -> bool:
    """Say whether it has stopped short: a PostgreSQL in use gets its indexes beside the traffic."""
    is_in_use = "" < _revision(connection) < WITH_INDEXES
    stops_short = is_in_use and connection.dialect.name == "postgresql"
    _upgrade(connection, BEFORE_INDEXES if stops_short else SCHEMA)
    return stops_short


def _upgrade(connection: Connection, revision: str = SCHEMA) -> None:
    if _revision(connection) < revision:
        command.upgrade(alembic_config(connection), revision)
        if revision == SCHEMA:
            lock_briefly(connection, "orders")
            move_fence(connection)


def _revision(connection: Connection) -> str:
    context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
    return context.get_current_revision() or ""


async def _connect(url: str) -> Any:
    async with asyncio.timeout(CONNECT_SECONDS):
        return await Primary(url).connect(statement_cache_size=0)


@asynccontextmanager
async def _connected(url: str) -> AsyncIterator[Any]:
    with explaining_failure(url):
        connection = await _connect(url)
        try:
            yield connection
        finally:
            await connection.close()


async def _on_postgres(url: str, work: Callable[[Connection], T]) -> T:
    engine = create_async_engine(
        "postgresql+asyncpg://",
        async_creator=lambda: _connect(url),
        isolation_level="READ COMMITTED",
        poolclass=NullPool,
    )
    async with engine.begin() as connection:
        await connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_LOCK})")
        if schema := schema_of(url):
            await connection.run_sync(enter_schema, schema)
        check_names_are_free(await connection.run_sync(visible_names), USE_A_SCHEMA)
        return await connection.run_sync(work)


def _on_sqlite(path: Path, work: Callable[[Connection], T]) -> T:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():
        path.touch(mode=0o600)
    engine = create_engine("sqlite://", creator=lambda: _connect_in_wal(path), poolclass=NullPool)
    with engine.begin() as connection:
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        return work(connection)


def _connect_in_wal(path: Path) -> sqlite3.Connection:
    give_up = time.monotonic() + _WAIT_SECONDS
    while True:
        connection = sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None)
        try:
            # Before the switch to WAL, which would be a lasting change to someone else's file.
            names = connection.execute("SELECT lower(name) FROM sqlite_master").fetchall()
            check_names_are_free([name for (name,) in names], USE_A_FILE)
            connection.execute("PRAGMA journal_mode = WAL")
        except StartupError:
            connection.close()
            raise
        except sqlite3.Error as error:
            connection.close()
            # Two processes that switch to WAL at once can fail without waiting for each other.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > give_up:
                raise
            time.sleep(0.02)
        else:
            return connection
