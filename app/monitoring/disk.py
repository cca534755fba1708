"""Noticing a full disk. That news may not fit in the database, so each process keeps its own."""

import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from app.db.base import Database, DatabaseDown, Session

FULL_FOR_SECONDS = 15.0  # a small write that still fits is no sign that there is room again

# SQLite reports a quota or a limit on a file's size as a failed write.
_SQLITE_ERRORS = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE")
_POSTGRES_STATE = "53100"


def is_disk_full(outage: DatabaseDown) -> bool:
    cause = outage.__cause__
    return (
        getattr(cause, "sqlite_errorname", None) in _SQLITE_ERRORS
        or getattr(cause, "sqlstate", None) == _POSTGRES_STATE
    )


class DiskWatch:
    """Remembers for a short while that one of this process's writes found no room."""

    def __init__(self) -> None:
        self._error: str | None = None
        self._until = 0.0

    @property
    def error(self) -> str | None:
        return self._error if time.monotonic() < self._until else None

    @asynccontextmanager
    async def watching(self, write: AbstractAsyncContextManager[Session]) -> AsyncIterator[Session]:
        try:
            async with write as session:
                yield session
        except DatabaseDown as outage:
            if is_disk_full(outage):
                self._error, self._until = str(outage), time.monotonic() + FULL_FOR_SECONDS
            raise


class WatchedDatabase(Database):
    """Shows every write to a DiskWatch: PostgreSQL takes heartbeats long after orders fail."""

    def __init__(self, database: Database, disk: DiskWatch) -> None:
        self._database = database
        self._disk = disk

    def reading(self) -> AbstractAsyncContextManager[Session]:
        return self._database.reading()

    def transaction(self) -> AbstractAsyncContextManager[Session]:
        return self._disk.watching(self._database.transaction())

    def single_write(self, durable: bool = True) -> AbstractAsyncContextManager[Session]:
        return self._disk.watching(self._database.single_write(durable))

    async def end_stalled_transactions(self) -> int:
        return await self._database.end_stalled_transactions()

    async def wait_for_writers(self, table: str) -> None:
        await self._database.wait_for_writers(table)

    async def close(self) -> None:
        await self._database.close()
