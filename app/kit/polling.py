"""Polling less often while it is dear.

While a long transaction such as a dump is open, PostgreSQL can't forget the rows that have left a
queue, and each look at that queue walks past all of them.
"""

import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

REST_FOR_EACH_SECOND = 200  # so that a poll takes half a percent of the time
MOST_TIMES_SLOWER = 10


class PollCost:
    """How much longer a poll now takes than at its best. One slow answer counts for nothing."""

    def __init__(self) -> None:
        self._best = math.inf
        self._recent: deque[float] = deque([0], maxlen=5)

    @contextmanager
    def timing(self) -> Iterator[None]:
        began = time.monotonic()
        yield
        self.note(time.monotonic() - began)

    def note(self, seconds: float) -> None:
        self._recent.append(seconds)
        self._best = min(self._best, seconds)

    def stretch(self, rest: float) -> float:
        needed = (min(self._recent) - self._best) * REST_FOR_EACH_SECOND
        return min(max(rest, needed), rest * MOST_TIMES_SLOWER)
