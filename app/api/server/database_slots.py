"""Requests take turns at the database, so that they can't keep it from the loops or each other."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from contextvars import ContextVar

from app.db.base import Database, DatabaseDown, Opener, Session, Wrapped
from app.kit.errors import Overloaded
from app.kit.loops import Loop

TURN_SECONDS = 10.0
SUSPECT_AFTER = 0.5
SILENT_AFTER = 2.0

# What the current task must hold to open a session. Loops and commands need nothing.
required_slots: ContextVar[Sequence[asyncio.Semaphore]] = ContextVar("required_slots", default=())


class LimitedDatabase(Wrapped):
    """Holds each task to its `required_slots`, and keeps none waiting on a silent server."""

    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._under_way: dict[asyncio.Timeout, float] = {}  # and since when, oldest first
        self._answered = 0
        self._silent = False

    async def check_for_silence(self) -> None:
        """If a request has waited a while, ask the server the time: a row lock is no outage."""
        oldest = next(iter(self._under_way.values()), None)
        if not self._silent and (oldest is None or time.monotonic() - oldest < SUSPECT_AFTER):
            return
        answered, began = self._answered, time.monotonic()
        try:
            with suppress(DatabaseDown):  # a refusal is prompt, and each request can have its own
                async with asyncio.timeout(SILENT_AFTER):
                    await self._database.now()
        except TimeoutError:
            # If others were answered, or the time limit itself came late, this process is slow.
            on_time = time.monotonic() - began < SILENT_AFTER + SUSPECT_AFTER
            self._silent = answered == self._answered and (on_time or self._silent)
        else:
            self._silent = False
        if self._silent:
            for limit in self._under_way:
                if not limit.expired():
                    limit.reschedule(0)

    async def check_writable(self) -> None:
        """A process is not ready for as long as it refuses requests."""
        self._refuse_if_silent()
        await super().check_writable()

    def around(self, opener: Opener) -> AbstractAsyncContextManager[Session]:
        turns = required_slots.get()
        return self._in_turn(turns, opener) if turns else opener()

    @asynccontextmanager
    async def _in_turn(
        self, turns: Sequence[asyncio.Semaphore], opener: Opener
    ) -> AsyncIterator[Session]:
        self._refuse_if_silent()
        limit = asyncio.timeout(TURN_SECONDS)
        self._under_way[limit] = time.monotonic()
        try:
            async with limit, AsyncExitStack() as held:
                for turn in turns:
                    await held.enter_async_context(turn)
                self._refuse_if_silent()
                limit.reschedule(None)  # a session has time limits of its own
                async with opener() as session:
                    yield session
            self._answered += 1
        except TimeoutError:
            if not limit.expired():
                raise
            self._refuse_if_silent()
            raise Overloaded(f"no turn at the database within {TURN_SECONDS:g} s") from None
        finally:
            del self._under_way[limit]

    def _refuse_if_silent(self) -> None:
        if self._silent:
            raise DatabaseDown(f"the database has not answered for {SILENT_AFTER:g} s or more")


class SilenceWatch(Loop):
    def __init__(self, database: LimitedDatabase) -> None:
        super().__init__("silence-watch")
        self._database = database

    async def run_once(self) -> float:
        await self._database.check_for_silence()
        return SUSPECT_AFTER
