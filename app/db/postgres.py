"""PostgreSQL through asyncpg, directly or behind a transaction pooler such as PgBouncer."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import cache
from typing import Any, Self

import asyncpg

from app.db.address import schema_of
from app.db.base import Collision, Database, DatabaseDown, Row, Session, TooSlow, Write
from app.db.primary import Primary
from app.db.sql import Sql

CONNECT_SECONDS = 3.0
SESSION_SECONDS = 6.0  # on our side, for a server that has gone silent
WRITERS_SECONDS = 10.0
# A table can outgrow its plans long before autovacuum notices, which shows as a slow statement.
PLAN_SECONDS, SLOW_PLAN_SECONDS = 60.0, 10.0
SLOW_SECONDS = 0.02

_SETTINGS = {
    # A frozen process gives up its row locks before those who wait for them give up.
    "idle_in_transaction_session_timeout": "2s",
    "lock_timeout": "3s",
    "statement_timeout": "5s",
    "default_transaction_isolation": "read committed",
    # Every statement here walks an index. Without these, a plan made while a table was small,
    # or before ANALYZE has seen a flash sale, scans the table for each batch.
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "plan_cache_mode": "force_generic_plan",
    "jit": "off",
}

# None of the server's timeouts covers a client that stops between preparing a statement and
# running it, or that stops reading a result.
_END_STALLED = Sql("""
    SELECT pg_terminate_backend(pid) FROM pg_stat_get_activity(NULL)
    WHERE application_name = current_setting('application_name') AND wait_event_type = 'Client'
        AND backend_xid IS NOT NULL AND state_change < statement_timestamp() - interval '2 seconds'
        AND datid = (SELECT oid FROM pg_database WHERE datname = current_database())
        AND usesysid = (SELECT oid FROM pg_roles WHERE rolname = current_user)
""")

# A statement takes its table locks before its snapshot, and keeps them until its commit is visible.
_WRITERS = Sql("""
    SELECT virtualtransaction FROM pg_locks
    WHERE relation = to_regclass(:table) AND mode IN ('RowShareLock', 'RowExclusiveLock')
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
""")

# Such a commit is on the primary's disk, and nobody can see it yet.
_AWAITED_STANDBY = Sql("""
    SELECT current_setting('synchronous_standby_names') FROM pg_stat_get_activity(NULL)
    WHERE wait_event = 'SyncRep' AND query_start < statement_timestamp() - interval '3 seconds'
        AND application_name = current_setting('application_name')
    LIMIT 1
""")
_IS_READ_ONLY = Sql("SELECT current_setting('transaction_read_only') = 'on'")

# SQLSTATE prefixes: connection, transaction state (a standby, an idle timeout), login,
# no such database, resources, lock timeout, shutdown, I/O.
_OUTAGES = ("08", "25", "28", "3D", "53", "55P03", "57", "58")
_COLLISIONS = ("23505", "40")


def search_path(schema: str) -> str:
    """No `public`, where a shop's tables are. Left out, temporary tables would come first."""
    return f'search_path = "{schema}", pg_temp'


def _set_all(command: str, schema: str | None) -> str:
    settings = [f"{name} = '{value}'" for name, value in _SETTINGS.items()]
    if schema:
        settings.append(search_path(schema))
    return "; ".join(f"{command} {setting}" for setting in settings)


@cache
def _chained(first: Sql, *others: Sql) -> str:
    """Join writes of one parameter each into one statement. The nth write's parameter is `$n`."""
    clauses = (
        f"w{n} AS ({sql.postgres.replace('$1', f'${n}')})" for n, sql in enumerate(others, 2)
    )
    return f"WITH {', '.join(clauses)} {first.postgres}" if others else first.postgres


class _Connection(asyncpg.Connection):
    _planned_at = 0.0
    _plans_are_stale = False

    async def fetch_timed(self, statement: str, arguments: Sequence[object]) -> list[Row]:
        began = time.monotonic()
        if self._plans_are_stale:
            self._plans_are_stale, self._planned_at = False, began
            await self.execute("DISCARD PLANS")
        self._planned_at = self._planned_at or began
        try:
            return await self.fetch(statement, *arguments)  # type: ignore[return-value]
        finally:
            is_slow = time.monotonic() - began > SLOW_SECONDS
            lifetime = SLOW_PLAN_SECONDS if is_slow else PLAN_SECONDS
            self._plans_are_stale = began - self._planned_at > lifetime


class _Session(Session):
    chains_writes = True

    def __init__(self, connection: Any) -> None:
        self._connection = connection

    async def run(self, sql: Sql, /, **values: object) -> Sequence[Row]:
        return await self._fetch(sql.postgres, sql.postgres_arguments(values))

    async def run_together(self, writes: Sequence[Write]) -> None:
        arguments = [sql.postgres_arguments({"rows": rows})[0] for sql, rows in writes]
        await self._fetch(_chained(*(sql for sql, _ in writes)), arguments)

    async def _fetch(self, statement: str, arguments: Sequence[object]) -> Sequence[Row]:
        try:
            rows: list[Row] = await self._connection.fetch_timed(statement, arguments)
        except AttributeError as error:
            # asyncpg trips over its own cleanup when we hang up between two steps of one call.
            if self._connection.is_closed():
                raise asyncpg.InterfaceError("connection is closed") from error
            raise
        return rows


class Postgres(Database):
    def __init__(
        self, pool: "asyncpg.Pool[Any]", primary: Primary, behind_pooler: bool, schema: str | None
    ) -> None:
        self._pool = pool
        self._primary = primary
        self._awaited_standby: str | None = None
        self._behind_pooler = behind_pooler
        self._begin_pooled = (
            f"BEGIN ISOLATION LEVEL READ COMMITTED; {_set_all('SET LOCAL', schema)}"
        )

    @classmethod
    async def open(cls, dsn: str, connections: int) -> Self:
        async def prepare(connection: Any) -> None:
            try:
                if not behind_pooler:
                    await connection.execute(_set_all("SET", schema))
            except BaseException:
                connection.terminate()  # or the pool would wait for a silent server's goodbye
                raise

        async def leave_as_is(connection: Any) -> None:
            """Sessions change no state that needs a reset, which would cost a round trip."""

        primary, schema = Primary(dsn), schema_of(dsn)
        # By this name an installation tells its own stalled transactions from another's.
        name = "orderclock" if schema in (None, "public") else f"orderclock {schema}"
        behind_pooler = await is_behind_pooler(primary)
        pool = await asyncpg.create_pool(
            connect=primary.connect,
            min_size=0,
            max_size=connections,
            timeout=CONNECT_SECONDS,
            init=prepare,
            reset=leave_as_is,
            statement_cache_size=0 if behind_pooler else 200,
            max_cached_statement_lifetime=0,
            connection_class=_Connection,
            server_settings={"application_name": name},
        )
        return cls(pool, primary, behind_pooler, schema)

    def reading(self) -> AbstractAsyncContextManager[Session]:
        return self._session(begin=False)

    def single_write(self, durable: bool = True) -> AbstractAsyncContextManager[Session]:
        self._refuse_while_commits_hang()
        return self._session(begin=False)  # a chain says in its statement that it needs no fsync

    def transaction(self) -> AbstractAsyncContextManager[Session]:
        self._refuse_while_commits_hang()
        return self._session(begin=True)

    async def awaited_standby(self) -> str | None:
        rows = await self.read(_AWAITED_STANDBY)
        self._awaited_standby = rows[0][0] if rows else None
        return self._awaited_standby

    async def check_writable(self) -> None:
        if (await self.read(_IS_READ_ONLY))[0][0]:
            raise DatabaseDown("PostgreSQL: this server is a standby, or is read-only")
        self._refuse_while_commits_hang()

    def _refuse_while_commits_hang(self) -> None:
        """A commit that hangs keeps its server process even if we hang up, until none is left."""
        if self._awaited_standby:
            raise DatabaseDown("PostgreSQL: commits wait for its synchronous standby")

    async def end_stalled_transactions(self) -> int:
        return len(await self.read(_END_STALLED))

    async def wait_for_writers(self, table: str) -> None:
        async def writers() -> set[str]:
            return {row[0] for row in await self.read(_WRITERS, table=table)}

        waiting_for, began = await writers(), time.monotonic()
        while waiting_for:
            if (waited := time.monotonic() - began) > WRITERS_SECONDS:
                raise DatabaseDown(f"PostgreSQL: a transaction on {table} does not end")
            if waited > 2:
                await self.end_stalled_transactions()
            await asyncio.sleep(0.01)
            waiting_for &= await writers()

    async def close(self) -> None:
        with suppress(TimeoutError, OSError):
            await asyncio.wait_for(self._pool.close(), 1)

    @asynccontextmanager
    async def _session(self, begin: bool) -> AsyncIterator[Session]:
        # A pooler lends a server for one transaction, so there the settings go with each.
        opening = self._begin_pooled if self._behind_pooler else "BEGIN" if begin else None
        try:
            async with self._connection() as connection:
                if opening:
                    await connection.execute(opening)
                try:
                    yield _Session(connection)
                except Exception:
                    if opening:
                        with suppress(asyncpg.InterfaceError):  # the connection has gone
                            await connection.execute("ROLLBACK")
                    raise
                if opening:
                    await connection.execute("COMMIT")
        except Exception as error:
            if (outage := _as_outage(error)) is None:
                raise
            raise outage from error

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[Any]:
        async with asyncio.timeout(CONNECT_SECONDS):
            connection = await self._pool.acquire()

        def hang_up() -> None:
            with suppress(asyncpg.InterfaceError):  # closed already
                connection.terminate()

        # Hang up, where a timeout would ask the silent server to cancel and wait for that.
        watchdog = asyncio.get_running_loop().call_later(SESSION_SECONDS, hang_up)
        try:
            yield connection
        except asyncio.CancelledError:
            hang_up()
            raise
        except (asyncpg.ConnectionDoesNotExistError, asyncpg.ReadOnlySQLTransactionError):
            await self._doubt_server()
            raise
        finally:
            if asyncio.get_running_loop().time() >= watchdog.when():
                await self._doubt_server()
            watchdog.cancel()
            await self._pool.release(connection)

    async def _doubt_server(self) -> None:
        self._primary.doubt()
        await self._pool.expire_connections()  # the others lead to the same server


async def is_behind_pooler(primary: Primary) -> bool:
    """A pooler greets a client with a process id of its own making."""
    async with asyncio.timeout(CONNECT_SECONDS):
        connection = await primary.connect(statement_cache_size=0)
        try:
            async with connection.transaction():
                backend: int = await connection.fetchval("SELECT pg_backend_pid()")
            return bool(backend != connection.get_server_pid())
        finally:
            connection.terminate()


def _as_outage(error: Exception) -> DatabaseDown | Collision | None:
    """Return what an error means to callers, or None if the server is not to blame."""
    message = f"PostgreSQL: {str(error) or 'no answer in time'}".splitlines()[0]
    if isinstance(error, asyncpg.QueryCanceledError):
        return TooSlow(message)
    if isinstance(error, asyncpg.PostgresError):
        state = error.sqlstate or ""
        if state.startswith(_COLLISIONS):
            return Collision(message)
        return DatabaseDown(message) if state.startswith(_OUTAGES) else None
    lost = isinstance(error, asyncpg.InterfaceError | asyncpg.InternalClientError)
    # A ValueError is a wrong argument, unless it is a certificate that was refused.
    if isinstance(error, OSError) or (lost and not isinstance(error, ValueError)):
        return DatabaseDown(message)
    return None
