"""Each process tells the database that it lives, and adds its latencies to every replica's."""

import os
import secrets
import socket
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Protocol

import msgspec
from msgspec import Struct

from app.db.base import Database
from app.db.connect import SCHEMA
from app.db.sql import Sql
from app.db.trust import Trust
from app.kit.histogram import Histogram
from app.kit.loops import Every, Loop
from app.kit.times import DAY, MINUTE, SECOND
from app.monitoring.database_watch import BEATS_KEPT_FOR, LOOK_SECONDS, DatabaseWatch

LIVE_FOR = 6 * SECOND
LONGEST_WINDOW = 60  # minutes

_BEAT = Sql(f"""
    INSERT INTO processes (id, role, host, pid, started_at, seen_at, running, schema_version,
        has_intake, intake_error, disk_error, parties)
    VALUES (:id, :role, :host, :pid, now_ms(), now_ms(), :running, '{SCHEMA}',
        :has_intake, :intake_error, :disk_error, :parties)
    ON CONFLICT (id) DO UPDATE SET seen_at = excluded.seen_at, running = excluded.running,
        intake_error = excluded.intake_error, disk_error = excluded.disk_error
    RETURNING seen_at
""")
_SAVE_HISTOGRAM = Sql("""
    INSERT INTO spreads (minute, name, process_id, times) VALUES (:minute, :name, :id, :times)
    ON CONFLICT (minute, name, process_id) DO UPDATE SET times = excluded.times
""")
_OLD = f"minute < now_ms() - {2 * LONGEST_WINDOW * MINUTE}"
_FORGET = (
    Sql(f"DELETE FROM processes WHERE seen_at < now_ms() - {BEATS_KEPT_FOR}"),
    Sql(f"DELETE FROM spreads WHERE {_OLD}"),
    Sql(f"DELETE FROM event_counts WHERE {_OLD}"),
    Sql(f"DELETE FROM incidents WHERE minute < now_ms() - {7 * DAY}"),
)
_LIVE = Sql(f"""
    SELECT role, host, pid, started_at, seen_at,
        schema_version, has_intake, intake_error, disk_error, coalesce(parties, '')
    FROM processes
    WHERE running AND seen_at > now_ms() - {LIVE_FOR} ORDER BY started_at
""")
_LAST_WORKER = Sql("""
    SELECT coalesce(parties, '') FROM processes WHERE role <> 'api' ORDER BY seen_at DESC LIMIT 1
""")
_HISTOGRAMS = Sql("SELECT name, times FROM spreads WHERE minute >= :since")


class LiveProcess(Struct, frozen=True):
    role: str
    host: str
    pid: int
    started_at: int
    seen_at: int
    schema_version: str | None = None
    has_intake: bool | None = None
    intake_error: str | None = None
    disk_error: str | None = None
    parties: str = ""  # the gates and receivers that it has the settings for, with spaces between

    @property
    def is_old_worker(self) -> bool:
        return self.role != "api" and (self.schema_version or "") < SCHEMA


class Fallible(Protocol):
    @property
    def error(self) -> str | None:
        """Why this part of the process is failing, while it is."""


class Heartbeat(Loop):
    def __init__(
        self,
        database: Database,
        role: str,
        unreported: Mapping[str, Histogram],
        intake: Fallible | None = None,
        disk: Fallible | None = None,
        parties: Sequence[str] = (),
        trust: Trust | None = None,
    ) -> None:
        self._trust = trust or Trust()
        super().__init__("heartbeat", self._trust.doubted)
        self._database = database
        self._id = secrets.token_hex(8)
        self._about = {
            "id": self._id,
            "role": role,
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "has_intake": intake is not None,
            "parties": " ".join(parties),
        }
        self._intake = intake
        self._disk = disk
        self._watch = DatabaseWatch(database, self._trust, self._id)
        self._unreported = unreported
        self._minute = 0
        self._this_minute: dict[str, Histogram] = defaultdict(Histogram)
        self._time_to_forget = Every(600)

    async def run_once(self) -> float:
        """The look comes first, since a beat would cover up the loss of the one before."""
        await self._watch.look()
        await self._beat(running=True)
        if self._time_to_forget():
            for statement in _FORGET:
                await self._database.write(statement)
        return LOOK_SECONDS

    async def finish(self) -> None:
        await self._beat(running=False)

    async def _beat(self, running: bool) -> None:
        """Write the whole of this minute's times, so that a write sent twice counts none twice."""
        covered = set(self._trust.written)
        [(now,)] = await self._database.write(
            _BEAT,
            running=running,
            intake_error=self._intake.error if self._intake else None,
            disk_error=self._disk.error if self._disk else None,
            **self._about,
        )
        self._watch.note_beat(now)
        self._trust.forget(covered)  # the beat stands for them now, and retention may delete them
        if (minute := now - now % MINUTE) != self._minute:
            self._minute = minute
            self._this_minute.clear()
        for name, fresh in self._unreported.items():
            if fresh.buckets:
                self._this_minute[name].absorb(fresh)
                times = msgspec.json.encode(self._this_minute[name]).decode()
                await self._database.write(
                    _SAVE_HISTOGRAM, minute=minute, name=name, id=self._id, times=times
                )


async def live_processes(database: Database) -> list[LiveProcess]:
    return [LiveProcess(*row) for row in await database.read(_LIVE)]


async def workers_parties(database: Database) -> set[str]:
    """Return whom the live workers can call or, with none, whom the last one could."""
    lists = [each.parties for each in await live_processes(database) if each.role != "api"]
    return set(" ".join(lists or [row[0] for row in await database.read(_LAST_WORKER)]).split())


async def histograms_since(database: Database, since: int) -> dict[str, Histogram]:
    histograms: dict[str, Histogram] = defaultdict(Histogram)
    for name, times in await database.read(_HISTOGRAMS, since=since):
        histograms[name].absorb(msgspec.json.decode(times, type=Histogram))
    return histograms
