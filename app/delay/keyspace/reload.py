"""The reload sets keys again from the source, after a time in which nobody may have listened."""

import time

from app.delay.base import Bookmark, Source
from app.delay.keyspace.keys import ExpiringKeys
from app.loops import Loop
from app.times import END_OF_TIME

WINDOW_MS = 60_000
LEAST_GAP = 30.0


class Reload(Loop):
    def __init__(self, keys: ExpiringKeys, source: Source) -> None:
        super().__init__("reload")
        self._keys = keys
        self._source = source
        self._wants_everything = self._suspect = False
        self._quiet_until = 0.0
        self._until: int | None = None  # set while a reload is under way
        self._bookmark: Bookmark | None = None

    def everything(self) -> None:
        """Start over: a Redis that was away may have come back empty."""
        self._wants_everything = True
        self.bell.ring()

    def suspect(self) -> None:
        """Load the next minute, and seldom: a timer that seems lost is most often just late."""
        self._suspect = True
        self.bell.ring()

    async def run_once(self) -> float:
        """Load one page, if a reload is needed."""
        if self._wants_everything:
            self._wants_everything = self._suspect = False
            self._until, self._bookmark = END_OF_TIME, None
        if self._until is None:
            if not self._suspect or time.monotonic() < self._quiet_until:
                return 1.0
            self._until = await self._source.now() + WINDOW_MS
            self._suspect, self._quiet_until = False, time.monotonic() + LEAST_GAP
        page = await self._source.page(self._bookmark, self._until)
        await self._keys.add(page.timers)
        self._bookmark = page.next
        if page.next is None:
            self._until = None
        return 0
