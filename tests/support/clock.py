"""A clock that a test can move on, so that a wait of a day takes no time."""

import re
import time
from contextlib import asynccontextmanager
from copy import copy

from app.db.base import Session, Wrapped
from app.db.sql import Sql

_NOW = Sql("now_ms()")


class MovableClock:
    """Pass it to the loops as their clock, and let `on` put the database by it."""

    def __init__(self):
        self.ahead_ms = 0
        self.statements = []  # each that has been run on PostgreSQL, or would have been

    def __call__(self):
        return time.monotonic() + self.ahead_ms / 1000

    def skip(self, seconds):
        self.ahead_ms += round(seconds * 1000)

    def on(self, database):
        return _Database(database, self)

    def shift(self, sql):
        self.statements.append(re.sub(r"\s+", " ", sql.postgres).strip())
        shifted = copy(sql)
        for dialect in ("postgres", "sqlite"):
            now = getattr(_NOW, dialect)
            setattr(
                shifted, dialect, getattr(sql, dialect).replace(now, f"({now} + {self.ahead_ms})")
            )
        return shifted


class _Session(Session):
    def __init__(self, session, clock):
        self._session, self._clock = session, clock
        self.chains_writes = session.chains_writes

    async def run(self, sql, /, **values):
        return await self._session.run(self._clock.shift(sql), **values)

    async def run_together(self, writes):
        return await self._session.run_together(
            [(self._clock.shift(s), rows) for s, rows in writes]
        )


class _Database(Wrapped):
    def __init__(self, database, clock):
        super().__init__(database)
        self._clock = clock

    @asynccontextmanager
    async def around(self, opener):
        async with opener() as session:
            yield _Session(session, self._clock)
