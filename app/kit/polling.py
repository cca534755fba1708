"""Polling less often while it is dear.

While a long transaction such as a dump is open, PostgreSQL can't forget the rows that have left a
queue, and each look at that queue walks past all of them.
"""

import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import TypeVar

from app.kit.loops import Every

T = TypeVar("T")

REST_FOR_EACH_SECOND = 200  # so that a poll takes half a percent of the time
MOST_TIMES_SLOWER = 10
COMPARE_EVERY = 2.0


class PollCost:
    """How much longer a poll takes than a trivial query. One slow answer counts for nothing."""

    def __init__(self, trivial: Callable[[], Awaitable[object]]) -> None:
        self.polls: deque[float] = deque([0], maxlen=5)  # seconds
        self.trivials: deque[float] = deque(maxlen=3)
        self._trivial = trivial
        self._time_to_compare = Every(COMPARE_EVERY)

    async def timing(self, poll: Awaitable[T]) -> T:
        began = time.monotonic()
        result = await poll
        self.polls.append((ended := time.monotonic()) - began)
        if min(self.polls) > 0.001 and self._time_to_compare():
            await self._trivial()
            self.trivials.append(time.monotonic() - ended)
        return result

    def stretch(self, rest: float) -> float:
        extra = min(self.polls) - min(self.trivials) if self.trivials else 0
        return min(max(rest, extra * REST_FOR_EACH_SECOND), rest * MOST_TIMES_SLOWER)
