"""The source's clock, as a process can follow it without asking each time."""

import time
from collections import deque

from app.delay.base import Source

STALE_AFTER = 5.0


class Clock:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._offsets: deque[float] = deque(maxlen=4)
        self._read_at = 0.0

    @property
    def is_set(self) -> bool:
        return bool(self._offsets)

    async def read(self) -> int:
        """Ask the source, and remember how far it is from this process's own clock."""
        now = await self._source.now()
        self._read_at = time.monotonic()
        self._offsets.append(now - self._read_at * 1000)
        return now

    async def refresh(self) -> None:
        if not self.is_set or time.monotonic() > self._read_at + STALE_AFTER:
            await self.read()

    def now(self) -> float:
        """Each reading arrives late, so the greatest offset is the best."""
        return time.monotonic() * 1000 + max(self._offsets)
