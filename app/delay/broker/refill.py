"""The refill sends the next minute's timers again, when a worker starts or a timer is lost.

A broker can't say which timers it has, and a second copy is a second message. So only the near
future is sent: if later timers are gone too, the sweeper finds the first and reports it.
"""

import time

from app.delay.base import Bookmark, Source
from app.delay.broker.relay import BATCH, Relay
from app.loops import Loop

WINDOW_MS = 60_000
LEAST_GAP = 30.0


class Refill(Loop):
    def __init__(self, relay: Relay, source: Source) -> None:
        super().__init__("refill")
        self._relay = relay
        self._source = source
        self._suspect = True
        self._quiet_until = 0.0
        self._until: int | None = None  # set while a refill is under way
        self._bookmark: Bookmark | None = None

    def suspect(self) -> None:
        self._suspect = True
        self.bell.ring()

    async def run_once(self) -> float:
        """Load one page, if a refill is needed and the relay has room."""
        if self._until is None:
            if not self._suspect or time.monotonic() < self._quiet_until:
                return 1.0
            self._until = await self._source.now() + WINDOW_MS
        if self._relay.backlog > BATCH:
            return 0.05
        page = await self._source.page(self._bookmark, self._until)
        self._relay.add(page.timers)
        self._bookmark = page.next
        if page.next is None:
            self._suspect, self._until = False, None
            self._quiet_until = time.monotonic() + LEAST_GAP
        return 0
