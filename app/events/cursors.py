"""A reader's place in the feed, and whether it still means what it meant when it was issued.

A database that is restored from a backup gives each lost position to another event. So a cursor
holds a stamp of the batch at its position, which is compared with the batch that is there now.
"""

from typing import NamedTuple

from app.db.base import Database
from app.db.sql import Sql
from app.kit.tokens import Tokens

# The purposes that the two forms are sealed for.
_UNSTAMPED = "events"
_STAMPED = "stamped events"

# A batch's time, then ten bits each of its id and its place. The place counts because a batch that
# had none yet in the backup can be given a different one after the restore.
_PER_MILLISECOND = 2**20
STAMP = f"written_at * {_PER_MILLISECOND} + id % 1024 * 1024 + last_position % 1024"


def _stamp_at(position: str) -> str:
    return f"""coalesce(
        (
            SELECT CASE WHEN last_position - size < {position} THEN {STAMP} END FROM event_batches
            WHERE last_position >= {position} ORDER BY last_position LIMIT 1
        ),
        CASE WHEN stamped_position = {position} THEN stamp END
    )"""


def stretch_columns(start: str, end: str) -> str:
    """List what a query of `feed` selects to make a Stretch."""
    return f"head, pruned, {_stamp_at(start)}, {_stamp_at(end)}, unstamped_until"


_LOOK = Sql(f"SELECT {stretch_columns(':start', ':end')} FROM feed WHERE id = 1")


class Cursor(NamedTuple):
    position: int
    stamp: int | None = None  # None in the form that 0.1.0 handed out

    def seal(self, tokens: Tokens) -> str:
        if self.stamp is None:
            return tokens.seal(_UNSTAMPED, self.position)
        return tokens.seal(_STAMPED, self.stamp << 64 | self.position)

    @classmethod
    def unseal(cls, tokens: Tokens, token: str) -> "Cursor | None":
        if (number := tokens.unseal(_STAMPED, token)) is not None:
            return cls(number % 2**64, number >> 64)
        position = tokens.unseal(_UNSTAMPED, token)
        return None if position is None else cls(position)


class Stretch(NamedTuple):
    """What the feed holds now at the start and at the end of a page.

    There is no stamp at position 0, or where 0.1.0 has pruned the batch.
    """

    head: int
    pruned: int
    start_stamp: int | None
    end_stamp: int | None
    unstamped_until: int | None

    def starts_at(self, cursor: Cursor) -> bool:
        """Say whether a cursor for the start can have been issued in this database's history."""
        if self.start_stamp is None:
            return True
        if cursor.stamp is not None:
            return cursor.stamp == self.start_stamp
        until = self.unstamped_until
        return until is None or self.start_stamp // _PER_MILLISECOND <= until

    def cursor_at_end(self, position: int) -> Cursor:
        return Cursor(position, self.end_stamp)


async def read_stretch(database: Database, start: int, end: int) -> Stretch:
    [row] = await database.read(_LOOK, start=start, end=end)
    return Stretch(*row)
