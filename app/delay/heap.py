"""A binary heap: exact to the millisecond, at O(log n) for each timer.

Timers with one due time leave in the order that they came. RabbitMQ searches for each message that
is acknowledged out of turn, which in a burst takes it seconds.
"""

import heapq
import math
from itertools import count


class Heap:
    def __init__(self) -> None:
        self._due_at: dict[str, int] = {}
        self._heap: list[tuple[int, int, str]] = []  # stale entries are dropped as they surface
        self._turns = count()

    def __len__(self) -> int:
        return len(self._due_at)

    def __contains__(self, id_: str) -> bool:
        return id_ in self._due_at

    def put(self, id_: str, due_at: int) -> None:
        if self._due_at.get(id_) != due_at:
            self._due_at[id_] = due_at
            heapq.heappush(self._heap, (due_at, next(self._turns), id_))

    def remove(self, id_: str) -> None:
        self._due_at.pop(id_, None)

    def advance(self, now: float) -> float:
        while self._heap:
            due_at, _, id_ = self._heap[0]
            if self._due_at.get(id_) == due_at:
                return due_at - now
            heapq.heappop(self._heap)
        return math.inf

    def pop(self) -> str:
        _, _, id_ = heapq.heappop(self._heap)
        del self._due_at[id_]
        return id_
