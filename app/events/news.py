"""Asking whether the feed holds anything for a long poll, without reading the events.

Each question is one statement, so its answer and the state of the feed come from one snapshot.
Events that have no position yet count too: a poll that hears of one has it placed.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from app.db.base import Database, Row
from app.db.sql import Sql
from app.events.cursors import Cursor, Stretch, stretch_columns
from app.orders.models import EventType

MOST_LISTED = 1000  # past this, it is cheaper to look up the orders that polls wait for

_FEED_END = 2**62
_END = "CASE WHEN head < :end THEN head ELSE :end END"


class Interest(NamedTuple):
    """The events that a poll waits for. At least one of the two is given."""

    order_id: str | None
    types: Sequence[EventType] | None


class News(NamedTuple):
    stretch: Stretch
    end: int
    unplaced: int
    types: set[str]
    types_by_order: dict[str, set[str]]

    def concerns(self, interest: Interest) -> bool:
        order_id, wanted = interest
        found = self.types if order_id is None else self.types_by_order.get(order_id)
        return bool(found and (not wanted or found.intersection(wanted)))

    def follows(self, cursor: Cursor) -> bool:
        """Say whether the feed goes on from a cursor, with nothing pruned or lost in a restore."""
        stretch = self.stretch
        return stretch.pruned <= cursor.position <= self.end and stretch.starts_at(cursor)

    @property
    def cursor(self) -> Cursor:
        return self.stretch.cursor_at_end(self.end)


def _asking(found: str) -> Sql:
    """`found` selects a `type` and an `order_id`. Neither can hold a space or a comma."""

    def text(join: str) -> str:
        return f"""
            SELECT {_END},
                (SELECT coalesce(sum(size), 0) FROM event_batches WHERE last_position IS NULL),
                (SELECT {join}(type || ' ' || order_id, ',') FROM ({found}) AS found),
                {stretch_columns(":start", _END)}
            FROM feed WHERE id = 1
        """

    return Sql(text("string_agg"), for_sqlite=text("group_concat"))


_ALL_NEW = _asking(f"""
    SELECT b.type, coalesce((SELECT id FROM orders WHERE seq = e.order_seq), '') AS order_id
    FROM (
        SELECT id, type FROM event_batches WHERE last_position > :start
        UNION ALL SELECT id, type FROM event_batches WHERE last_position IS NULL
        LIMIT {MOST_LISTED}
    ) AS b CROSS JOIN events e
    WHERE e.batch_id = b.id LIMIT {MOST_LISTED}
""")
_OF_INTEREST = _asking("""
    SELECT b.type, o.id AS order_id FROM orders o CROSS JOIN events e CROSS JOIN event_batches b
    WHERE o.id = ANY(:order_ids) AND e.order_seq = o.seq + 0 AND b.id = e.batch_id
        AND coalesce(b.last_position - b.size + e.n > :start, true)
    UNION SELECT type, '' FROM event_batches WHERE last_position IS NULL
    UNION SELECT t.type, '' FROM json_to_recordset(:types) AS t(type text) WHERE (
        SELECT last_position FROM event_batches WHERE type = t.type AND last_position > :start
        ORDER BY last_position LIMIT 1
    ) IS NOT NULL
""")


async def find_recent(
    database: Database, start: int, interests: Collection[Interest], end: int | None = None
) -> News:
    """For a `start` near the head. The cost is that of the new events, however many polls wait."""
    [row] = await database.read(_ALL_NEW, start=start, end=_FEED_END if end is None else end)
    if row[2] is None or row[2].count(" ") < MOST_LISTED:
        return _news(row)
    return await find(database, start, interests, end)


async def find(
    database: Database, start: int, interests: Collection[Interest], end: int | None = None
) -> News:
    """For any `start`. The cost is that of the interests, however many events are new."""
    types = {type_ for each in interests if each.order_id is None for type_ in each.types or ()}
    [row] = await database.read(
        _OF_INTEREST,
        start=start,
        end=_FEED_END if end is None else end,
        order_ids=list({each.order_id for each in interests} - {None}),
        types=[{"type": type_} for type_ in types],
    )
    return _news(row)


def _news(row: Row) -> News:
    end, unplaced, found, *stretch = row
    news = News(Stretch(*stretch), end, unplaced, set(), {})
    for each in found.split(",") if found else ():
        type_, order_id = each.split(" ")
        news.types.add(type_)
        news.types_by_order.setdefault(order_id, set()).add(type_)
    return news
