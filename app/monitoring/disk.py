"""Noticing a full disk. That news may not fit in the database, so each process keeps its own."""

import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from app.db.base import Database, DatabaseDown, Opener, Session, Wrapped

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
    async def watching(self, opener: Opener) -> AsyncIterator[Session]:
        try:
            async with opener() as session:
                yield session
        except DatabaseDown as outage:
            if is_disk_full(outage):
                self._error, self._until = str(outage), time.monotonic() + FULL_FOR_SECONDS
            raise


class WatchedDatabase(Wrapped):
    """Shows a DiskWatch every session: PostgreSQL takes heartbeats long after orders fail."""

    def __init__(self, database: Database, disk: DiskWatch) -> None:
        super().__init__(database)
        self._disk = disk

    def around(self, opener: Opener) -> AbstractAsyncContextManager[Session]:
        return self._disk.watching(opener)
