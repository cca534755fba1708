"""RocketMQ's 18 fixed delay levels. A timer hops through them until it is nearly due."""

from bisect import bisect_right

# Workers hold a timer from 3 s, so clocks may differ by about a second.
SPARE_MS = 1000
SHORTEST_MS = 3000

_MINUTES = (*range(1, 11), 20, 30, 60, 120)
LEVELS_MS = (1000, 5000, 10_000, 30_000, *(minutes * 60_000 for minutes in _MINUTES))


def level_for(wait_ms: int, longest_ms: int) -> int:
    """Return the longest level that fits, counting from 1, or 0 for no delay."""
    if wait_ms < SHORTEST_MS:
        return 0
    return bisect_right(LEVELS_MS, min(wait_ms - SPARE_MS, longest_ms))
