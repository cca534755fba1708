"""How far this process believes the database: its clock, and that it has lost nothing.

A watch looks before each heartbeat, and pauses timeouts if either has gone wrong. That is too
late for a timeout in between. So each one is written only if the clock and the server are still
those that the watch last saw.
"""

import asyncio
import time
from collections import deque
from collections.abc import Container
from typing import NamedTuple

from app.db.base import Database, Session
from app.db.sql import Sql
from app.kit.errors import Outage
from app.kit.loops import Clock, Wakeup
from app.kit.times import END_OF_TIME, MINUTE, SECOND

LARGEST_STEP = MINUTE  # a clock that jumps further ahead is not believed
# After a restart or a failover, so that every process can look for what it had written. One may
# wait 6 s for a frozen primary first. It is kept in SQL, where a process that starts now sees it.
SETTLING = 7 * SECOND
REMEMBERED = 20

_IS_SETTLING = f"now_ms() - server_since BETWEEN 0 AND {SETTLING}"
IS_NEW_SERVER = "(server IS NULL OR server <> server_id())"
IS_TRUSTED = f"""(
    SELECT now_ms() <= :latest AND server_id() = coalesce(:server, server_id()) AND NOT EXISTS (
        SELECT 1 FROM installation WHERE server <> server_id() OR {_IS_SETTLING}
    )
)"""
_NOTE_SERVER = Sql(f"""
    UPDATE installation
    SET server = server_id(), server_since = CASE WHEN server IS NOT NULL THEN now_ms() END
    WHERE {IS_NEW_SERVER}
""")
_UNSETTLED = Sql(
    f"SELECT {IS_NEW_SERVER} FROM installation WHERE {IS_NEW_SERVER} OR {_IS_SETTLING}"
)
_IS_TRUSTED = Sql(f"SELECT {IS_TRUSTED}")

# It must go on while the machine sleeps. On Linux the monotonic clock stops; on macOS it does not.
_STEADY = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


class Reading(NamedTuple):
    """The database said `now` at some moment between two readings of the steady clock."""

    sent: float
    now: int
    received: float


class Written(NamedTuple):
    order_id: str
    version: int
    status: str
    received: int

    def is_lost_in(self, stored: "Written | None") -> bool:
        """Another write may have taken its version since."""
        if stored is None or stored.version <= self.version:
            return stored != self
        return self.status not in ("pending", stored.status)


async def note_server(database: Database) -> None:
    """Start the settling, if the server is not the one that was last seen."""
    await database.write(_NOTE_SERVER)


async def wait_until_settled(database: Database) -> None:
    """For work that has no next try, and may run with no watch beside it."""
    while unsettled := await database.read(_UNSETTLED):
        [(is_new,)] = unsettled
        if is_new:
            await note_server(database)
        else:
            await asyncio.sleep(0.25)


class Trust:
    """Until it is given a reading, as in a command that has just started, it believes anything."""

    def __init__(self, steady: Clock = lambda: time.clock_gettime(_STEADY)) -> None:
        self.steady = steady
        self.reading: Reading | None = None
        self.server: int | None = None
        self.written: deque[Written] = deque(maxlen=REMEMBERED)  # lately, and acknowledged
        self.doubted = Wakeup()

    def steady_ms(self) -> float:
        return self.steady() * SECOND

    def accept(self, reading: Reading, server: int) -> None:
        self.reading, self.server = reading, server

    def forget(self, covered: Container[Written]) -> None:
        self.written = deque((each for each in self.written if each not in covered), REMEMBERED)

    def parameters(self) -> dict[str, int | None]:
        """Return those of IS_TRUSTED."""
        return {"latest": self._latest(), "server": self.server}

    def check_clock(self, now: int) -> None:
        """For any change to an order: by a clock that has jumped, a payment would look late."""
        if now > self._latest():
            self.doubted.wake()
            raise Outage("the database's clock has jumped ahead")

    async def check_before_timeout(self, session: Session) -> None:
        if not (await session.run(_IS_TRUSTED, **self.parameters()))[0][0]:
            self.doubted.wake()
            raise Outage("the database has restarted or its clock has jumped, and is being checked")

    def _latest(self) -> int:
        if self.reading is None:
            return END_OF_TIME
        return self.reading.now + round(self.steady_ms() - self.reading.sent) + LARGEST_STEP
