"""A clock that a test can move on, so that a wait of a day takes no time."""

import re
import time
from contextlib import asynccontextmanager
from copy import copy

from app.db.base import DatabaseDown, Session, Wrapped
from app.db.sql import Sql

_NOW = Sql("now_ms()")


class MovableClock:
    """Pass it to the loops as their clock, and let `on` put the database by it."""

    def __init__(self):
        self.ahead_ms = 0
        self.stepped_ms = 0  # the database's clock alone
        self.stopped_at = None  # for the database, which then moves only by `skip`
        self.statements = []  # each that has been run on PostgreSQL, or would have been

    def __call__(self):
        return time.monotonic() + self.ahead_ms / 1000

    def skip(self, seconds):
        self.ahead_ms += round(seconds * 1000)

    def on(self, database, plug=None):
        """Once the event `plug` is set, the database is out of reach."""
        return _Database(database, self, plug)

    def shift(self, sql):
        self.statements.append(re.sub(r"\s+", " ", sql.postgres).strip())
        shifted = copy(sql)
        for dialect in ("postgres", "sqlite"):
            now = getattr(_NOW, dialect)
            base = f"CAST({self.stopped_at} AS bigint)" if self.stopped_at else now
            setattr(
                shifted,
                dialect,
                getattr(sql, dialect).replace(now, f"({base} + {self.ahead_ms + self.stepped_ms})"),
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
    def __init__(self, database, clock, plug):
        super().__init__(database)
        self._clock, self._plug = clock, plug

    @asynccontextmanager
    async def around(self, opener):
        async with opener() as session:
            if self._plug and self._plug.is_set():
                raise DatabaseDown("the plug has been pulled")
            yield _Session(session, self._clock)
