"""The feed: every event, in one order, for readers that keep a position."""

import time
from collections.abc import Sequence

from app.db.base import Database
from app.events import reader
from app.events.cursors import Cursor, read_stretch
from app.events.models import Event
from app.events.news import Interest
from app.events.sequencer import Sequencer
from app.orders.models import EVENT_TYPES, EventType


class CursorExpired(Exception):
    """Events after this cursor have been pruned, or a restore has lost events before it."""


class Feed:
    def __init__(self, database: Database, sequencer: Sequencer) -> None:
        self._database = database
        self._sequencer = sequencer

    async def read_page(
        self,
        after: Cursor | None,
        limit: int,
        types: Sequence[EventType] | None = None,
        order_id: str | None = None,
        wait: float = 0,
    ) -> tuple[list[Event], Cursor]:
        """Return events and the cursor to go on from, waiting a while if there are none."""
        give_up = time.monotonic() + wait
        is_filtered = bool(types) or order_id is not None
        while True:
            if wait and is_filtered:
                interest = Interest(order_id, types)
                after, is_empty = await self._sequencer.polls.wait(after, interest, give_up)
                if after and is_empty:
                    return [], after
            events, after = await self._read(after, limit, types, order_id)
            left = give_up - time.monotonic()
            if events or left <= 0 or self._sequencer.closing:
                return events, after
            if not is_filtered:
                await self._sequencer.wait_past(after.position, left)

    async def _read(
        self,
        after: Cursor | None,
        limit: int,
        types: Sequence[EventType] | None,
        order_id: str | None,
    ) -> tuple[list[Event], Cursor]:
        while True:
            head, pruned = await self._sequencer.catch_up()
            start = pruned if after is None else after.position
            if not pruned <= start <= head:
                raise CursorExpired
            # The pruner deletes only what the feed has already left behind. So if the feed still
            # holds `start` after the reading, nothing was missed. If not, the next turn says so.
            try:
                events = await self._between(start, head, limit, types, order_id)
            except reader.Vanished:
                if (await read_stretch(self._database, start, start)).pruned <= start:
                    raise
                continue
            end = events[-1].position if len(events) == limit else head
            stretch = await read_stretch(self._database, start, end)
            if stretch.pruned <= start and end <= stretch.head:
                if after is not None and not stretch.starts_at(after):
                    raise CursorExpired
                return events, stretch.cursor_at_end(end)

    async def _between(
        self,
        after: int,
        head: int,
        limit: int,
        types: Sequence[EventType] | None,
        order_id: str | None,
    ) -> list[Event]:
        if after == head:
            return []
        async with self._database.reading() as session:
            if order_id is None:
                runs = await reader.find_runs(session, after, head, limit, types)
                return await reader.read_runs(session, runs)
            wanted = types or EVENT_TYPES
            return await reader.read_order(session, order_id, after, head, limit, wanted)
