"""SQLite through aiosqlite: write-ahead log, full sync, one writer and one reader."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Self, cast

import aiosqlite

from app.db.base import Collision, Database, DatabaseDown, Row, Session
from app.db.sql import Sql

BUSY_SECONDS = 5.0

_PRAGMAS = "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA cache_size = -16000"
_OUTAGES = ("BUSY", "LOCKED", "FULL", "IOERR", "CANTOPEN", "READONLY", "NOMEM", "PROTOCOL")


class _Session(Session):
    chains_writes = False

    def __init__(self, connection: aiosqlite.Connection) -> None:
        self.connection = connection

    async def run(self, sql: Sql, /, **values: object) -> Sequence[Row]:
        rows = await self.connection.execute_fetchall(sql.sqlite, sql.sqlite_arguments(values))
        return cast(list[Row], rows)


class Sqlite(Database):
    has_one_writer = True

    def __init__(self, writer: aiosqlite.Connection, reader: aiosqlite.Connection) -> None:
        self._writer = _Session(writer)
        self._reader = _Session(reader)
        self._turn = asyncio.Lock()
        self._durable: bool | None = True  # None while it is being changed

    @classmethod
    async def open(cls, path: Path) -> Self:
        return cls(await _connect(path), await _connect(path))

    @asynccontextmanager
    async def reading(self) -> AsyncIterator[Session]:
        with _outages():
            yield self._reader

    def transaction(self) -> AbstractAsyncContextManager[Session]:
        return self.single_write()

    @asynccontextmanager
    async def single_write(self, durable: bool = True) -> AsyncIterator[Session]:
        connection = self._writer.connection
        with _outages():
            async with asyncio.timeout(BUSY_SECONDS):
                await self._turn.acquire()
            try:
                if durable != self._durable:
                    self._durable, level = None, "FULL" if durable else "NORMAL"
                    await connection.execute_fetchall(f"PRAGMA synchronous = {level}")
                    self._durable = durable
                # A deferred transaction that turns into a write would not wait for its turn.
                await connection.execute_fetchall("BEGIN IMMEDIATE")
                yield self._writer
                await connection.commit()
            except BaseException:
                await connection.rollback()
                raise
            finally:
                self._turn.release()

    async def give_way(self) -> None:
        """A write runs on a thread, which a busy event loop would starve of Python's lock."""
        await super().give_way()
        async with self._turn:
            pass

    async def close(self) -> None:
        await self._reader.connection.close()
        await self._writer.connection.close()


async def _connect(path: Path) -> aiosqlite.Connection:
    connection = await aiosqlite.connect(path, timeout=BUSY_SECONDS, isolation_level=None)
    try:
        await connection.executescript(_PRAGMAS)
    except BaseException:
        await connection.close()
        raise
    return connection


@contextmanager
def _outages() -> Iterator[None]:
    try:
        yield
    except TimeoutError as error:
        raise DatabaseDown("SQLite: too many writers are waiting") from error
    except sqlite3.DatabaseError as error:
        name = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
        if name in ("CONSTRAINT_UNIQUE", "CONSTRAINT_PRIMARYKEY"):
            raise Collision(f"SQLite: {error}") from error
        if name.startswith(_OUTAGES):
            raise DatabaseDown(f"SQLite: {error} ({name})") from error
        raise
