"""Whether a party is down, which all workers share through a row in SQL.

The row is there from a failure until the next answer, and brings a warning and probes. Only once
many calls in a row have failed is the circuit *open*, and then nothing but probes is sent. So one
bad item holds no other back.
"""

import math

from msgspec import Struct

from app.db.base import Database
from app.db.sql import Sql
from app.kit.loops import Clock
from app.kit.times import SECOND
from app.outbound.calls import FailureKind, Key

OPENS_AFTER = 10  # failed first tries in a row
OPENS_AFTER_RETRIES = 100  # items that have failed before may well fail again
PROBE_PAUSES = tuple(seconds * SECOND for seconds in (1, 1, 1, 1, 2, 2, 2, 2, 4, 4, 4, 4, 10))


class Failing(Struct, frozen=True):
    """A circuit's row, as it stood at `now`."""

    name: str
    opened_at: int  # the first failure
    failed_at: int  # the latest
    probe_at: int
    probes: int
    cause: str
    is_open: bool | None
    now: int


_COLUMNS = "name, opened_at, failed_at, probe_at, probes, cause, is_open"
_ALL = Sql(f"SELECT {_COLUMNS}, now_ms() FROM circuits ORDER BY name")
_NOTE_FAILURE = Sql(f"""
    INSERT INTO circuits ({_COLUMNS})
    VALUES (:name, now_ms(), now_ms(), now_ms() + {PROBE_PAUSES[0]}, 0, :cause, :is_open)
    ON CONFLICT (name) DO UPDATE SET failed_at = excluded.failed_at, cause = excluded.cause,
        is_open = excluded.is_open OR circuits.is_open IS TRUE
    RETURNING {_COLUMNS}, now_ms()
""")
_TAKE_PROBE = Sql("""
    UPDATE circuits SET probe_at = now_ms() + :pause, probes = probes + 1
    WHERE name = :name AND probe_at <= now_ms() RETURNING 1
""")
_PROBE_NOW = Sql("UPDATE circuits SET probe_at = now_ms() WHERE name = :name")
_CLOSE = Sql("DELETE FROM circuits WHERE name = :name")


async def failing_parties(database: Database) -> dict[str, Failing]:
    return {row[0]: Failing(*row) for row in await database.read(_ALL)}


async def allow_probe_now(database: Database, name: str) -> None:
    await database.write(_PROBE_NOW, name=name)


async def close_circuit(database: Database, name: str) -> None:
    await database.write(_CLOSE, name=name)


class Circuit:
    """One worker's side of it: what its own calls have shown since the last answer."""

    def __init__(self, database: Database, name: str, clock: Clock) -> None:
        self.name = name
        self.row: Failing | None = None
        self.open_until = 0  # when it was last seen open, by the database's clock
        self.answered_at = -math.inf
        self._database = database
        self._clock = clock
        self._read_at = 0.0
        self._suspects: set[Key] = set()
        self._failures = 0
        self._unsaved: str | None = None

    @property
    def is_open(self) -> bool:
        return self._has_seen_enough or bool(self.row and self.row.is_open)

    @property
    def is_back(self) -> bool:
        """Whether this worker has had an answer since anyone's last failure."""
        if self.row is None or self._unsaved:
            return False
        return self.answered_at >= self._read_at - (self.row.now - self.row.failed_at) / SECOND

    def note_answer(self) -> None:
        self.answered_at = self._clock()
        self._forget()

    def note_failure(self, key: Key, is_first_try: bool, kind: FailureKind, cause: str) -> bool:
        """Say whether the failure is the item's own."""
        if kind in ("refused", "gone") or (kind == "declined" and self.is_open):
            self.note_answer()
            return True
        is_evidence = is_first_try or kind != "failing" or bool(self.row or self._suspects)
        if kind != "declined":
            self._failures += 1
            if is_first_try or kind == "unreachable":
                self._suspects.add(key)
        if is_evidence or self._has_seen_enough:
            self._unsaved, self.answered_at = cause, -math.inf
        return kind == "declined" or not is_evidence

    def see(self, row: Failing | None) -> None:
        if self.row and not row:  # another worker has had an answer
            self._forget()
        if row and row.is_open:
            self.open_until = row.now
        self.row, self._read_at = row, self._clock()

    async def save(self) -> None:
        if (cause := self._unsaved) is None:
            return
        news = {"name": self.name, "cause": cause, "is_open": self._has_seen_enough}
        self._unsaved = None
        self.see(Failing(*(await self._database.write(_NOTE_FAILURE, **news))[0]))

    async def take_probe(self) -> bool:
        """Say whether it is this worker's turn to probe."""
        if self.row is None or self.row.probe_at > self.row.now:
            return False
        pause = PROBE_PAUSES[min(self.row.probes, len(PROBE_PAUSES) - 1)]
        return bool(await self._database.write(_TAKE_PROBE, name=self.name, pause=pause))

    async def close(self) -> None:
        await close_circuit(self._database, self.name)
        self.row = None

    @property
    def _has_seen_enough(self) -> bool:
        return len(self._suspects) >= OPENS_AFTER or self._failures >= OPENS_AFTER_RETRIES

    def _forget(self) -> None:
        self._suspects.clear()
        self._failures, self._unsaved = 0, None
