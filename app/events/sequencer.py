"""The sequencer gives events their places in the feed, after their transactions have committed.

A number drawn inside a transaction can become visible after a higher one, and a reader that had
passed it would skip it. So positions are handed out here, by whoever holds the `feed` row.
"""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from app.db.base import Database
from app.db.sql import Sql
from app.events.polls import FilteredPolls
from app.kit.group_commit import GroupCommit
from app.kit.loops import Loop, Wakeup
from app.kit.polling import PollCost
from app.kit.times import MINUTE

PLACED_AT_ONCE = 5000
REST = 1.0
GATHER = 0.25  # the least time between passes while nobody waits. A reader makes its own pass
MOST_GATHERED = 100  # while filtered polls wait, since each look reads these events again
REST_WHILE_WATCHED = 0.05  # how late an event from another process can be for a long poll
REST_WHILE_SUBSCRIBED = 0.2  # and for a webhook

_PEEK = Sql("""
    SELECT head, pruned, (SELECT min(id) FROM event_batches WHERE last_position IS NULL) FROM feed
    WHERE id = 1
""")
_LOCK = Sql("SELECT head FROM feed WHERE id = 1 FOR NO KEY UPDATE")
# In id order: a change to an order draws its id after the one before it has committed.
_PLACE = Sql("""
    UPDATE event_batches SET last_position = CAST(:head AS bigint) + placed.total
    FROM (
        SELECT id, sum(size) OVER (ORDER BY id) AS total
        FROM (
            SELECT id, size FROM event_batches WHERE last_position IS NULL ORDER BY id LIMIT :limit
        ) AS waiting
    ) AS placed
    WHERE event_batches.id = placed.id
    RETURNING last_position
""")
_COUNT = Sql(f"""
    INSERT INTO event_counts (minute, type, events)
    SELECT written_at / {MINUTE} * {MINUTE}, type, sum(size) FROM event_batches
    WHERE last_position > :before GROUP BY 1, 2
    ON CONFLICT (minute, type) DO UPDATE SET events = event_counts.events + excluded.events
""")
_ADVANCE = Sql("UPDATE feed SET head = :head WHERE id = 1")


class Span(NamedTuple):
    """The feed holds the positions after `pruned`, up to `head`."""

    head: int
    pruned: int


class Sequencer(Loop):
    def __init__(self, database: Database, events_written: Wakeup) -> None:
        super().__init__("sequencer", events_written)
        self._database = database
        # Detached, since it works for loops too, whichever request happens to start it.
        self._placing: GroupCommit[None, int] = GroupCommit(self._place, lanes=1, detached=True)
        self.head = 0
        self._moved = asyncio.Event()
        self._watchers = 0
        self.polls = FilteredPolls(database, self.wakeup)
        self._subscribers: list[Wakeup] = []
        self._gather_until = 0.0
        self._cost = PollCost(database.now)
        self.closing = False

    async def run_once(self) -> float:
        gathering = self._gather_until - time.monotonic()
        may_gather = gathering > 0 and not self._watchers and not self._subscribers
        if news := await self.polls.look():
            is_caught_up = not news.unplaced and news.stretch.head == self.head
            if is_caught_up or (may_gather and news.unplaced < MOST_GATHERED):
                return REST_WHILE_WATCHED
        elif may_gather:
            return gathering
        await self.catch_up()
        self._gather_until = time.monotonic() + self._cost.stretch(GATHER)
        if self._watchers or self.polls:
            return self._cost.stretch(REST_WHILE_WATCHED)
        return self._cost.stretch(REST_WHILE_SUBSCRIBED if self._subscribers else REST)

    def subscribe(self, wakeup: Wakeup) -> None:
        """Wake a loop whenever the feed grows."""
        self._subscribers.append(wakeup)

    async def catch_up(self) -> Span:
        """Place what was committed before this call, so that a shop can read its own writes."""
        [(head, pruned, waiting)] = await self._cost.timing(self._database.read(_PEEK))
        if waiting is not None:
            head = await self._placing.submit(None)
        if head != self.head:  # it goes back if the database is restored
            self.head = head
            self._wake_watchers()
            for wakeup in self._subscribers:
                wakeup.wake()
        return Span(head, pruned)

    async def wait_past(self, position: int, seconds: float) -> None:
        """Return when the feed has grown past a position, time is up, or the process stops."""
        if self.head > position or self.closing:
            return
        with self._watching(), suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._moved.wait()

    def release_watchers(self) -> None:
        self.closing = True
        self.polls.release()
        self._wake_watchers()

    @contextmanager
    def _watching(self) -> Iterator[None]:
        self._watchers += 1
        if self._watchers == 1:
            self.wakeup.wake()
        try:
            yield
        finally:
            self._watchers -= 1

    def _wake_watchers(self) -> None:
        self._moved.set()
        self._moved = asyncio.Event()

    async def _place(self, callers: Sequence[None]) -> list[int]:
        while True:
            async with self._database.transaction() as session:
                head: int = (await session.run(_LOCK))[0][0]
                placed = await session.run(_PLACE, head=head, limit=PLACED_AT_ONCE)
                if placed:
                    await session.run(_COUNT, before=head)
                    head = max(row[0] for row in placed)
                    await session.run(_ADVANCE, head=head)
            if len(placed) < PLACED_AT_ONCE:
                return [head] * len(callers)
