"""Watching for a clock that jumps and for writes that are lost, and pausing timeouts for them."""

from contextlib import suppress

import structlog

from app.db.base import Database
from app.db.sql import Sql
from app.db.trust import IS_NEW_SERVER, LARGEST_STEP, Reading, Trust, Written, note_server
from app.kit.loops import Loop
from app.kit.times import DAY
from app.monitoring.clock_steps import record_step, step_between
from app.orders.errors import Refused
from app.orders.store import gates
from app.orders.store.gates import CLOCK_JUMPED, DATA_LOST, PAUSE

log = structlog.get_logger()

PAUSE_AFTER_LOSS = 7 * DAY
BEATS_KEPT_FOR = DAY
LOOK_SECONDS = 2.0  # between looks, and so between heartbeats

_LOOK = Sql(f"SELECT now_ms(), server_id(), (SELECT {IS_NEW_SERVER} FROM installation)")
_LAST_BEAT = Sql("SELECT seen_at FROM processes WHERE id = :id AND seen_at >= :at")
_STORED = Sql("SELECT id, version, status, amount_received FROM orders WHERE id = ANY(:ids)")


class DatabaseWatch:
    def __init__(self, database: Database, trust: Trust, process_id: str) -> None:
        self._database = database
        self._trust = trust
        self._process_id = process_id
        self._last_beat: int | None = None

    def note_beat(self, at: int) -> None:
        self._last_beat = at

    async def look(self) -> None:
        """Trust is renewed last, so whatever could not be acted on is found again."""
        database, trust = self._database, self._trust
        await database.awaited_standby()
        sent = trust.steady_ms()
        [(now, server, is_new)] = await database.read(_LOOK)
        reading = Reading(sent, now, trust.steady_ms())
        if trust.server not in (None, server) and await self._has_lost_writes(now):
            log.error("the database has lost writes, so timeouts are paused")
            await gates.start(database, PAUSE, now + PAUSE_AFTER_LOSS, DATA_LOST)
        if trust.reading and (step := step_between(trust.reading, reading)):
            log.warning("the database's clock has jumped", ms=step)
            with suppress(Refused):  # another process has just done it
                await self._make_up_for(step, trust.reading.now)
            await record_step(database, step, now)
        if is_new:
            await note_server(database)
        trust.accept(reading, server)

    async def _has_lost_writes(self, now: int) -> bool:
        """A standby has a beginning of the primary's log, so only the latest writes need a look."""
        written, beat = list(self._trust.written), self._last_beat
        rows = await self._database.read(_STORED, ids=[each.order_id for each in written])
        stored = {row[0]: Written(*row) for row in rows}
        if any(each.is_lost_in(stored.get(each.order_id)) for each in written):
            return True
        if await self._database.read(_LAST_BEAT, id=self._process_id, at=beat or 0):
            return False
        return beat is not None and beat > now - BEATS_KEPT_FOR  # or another may have deleted it

    async def _make_up_for(self, step: int, before: int) -> None:
        """Pause for as long as the clock has jumped ahead, on top of what was left of any pause."""
        pause = await gates.read_period(self._database, PAUSE)
        is_ours = pause.note == CLOCK_JUMPED
        since_the_step = before + step <= pause.started_at <= pause.now
        if step > LARGEST_STEP and not (is_ours and pause.started_at > before + step // 2):
            ends_at = max(pause.ends_at, pause.now) + step
        elif step < 0 and is_ours and pause.is_on and not since_the_step:  # it has been put right
            ends_at = pause.ends_at + step
        else:
            return
        note = DATA_LOST if pause.is_on and pause.note == DATA_LOST else CLOCK_JUMPED
        await gates.start(self._database, PAUSE, ends_at, note, pause.number if pause.is_on else 0)


class WatchAlone(Loop):
    """For a process that only sweeps, and has no heartbeat to look for it."""

    def __init__(self, database: Database, trust: Trust) -> None:
        super().__init__("database-watch", trust.doubted)
        self._trust = trust
        self._watch = DatabaseWatch(database, trust, "")

    async def run_once(self) -> float:
        looked_for = set(self._trust.written)
        await self._watch.look()
        self._trust.forget(looked_for)  # or one that retention deletes would seem lost
        return LOOK_SECONDS
