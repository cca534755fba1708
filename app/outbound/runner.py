"""The runner leases a queue's due rows as its parties have room, and looks after their circuits.

Whoever queues a row may lease it in the same statement and `take` it here, which spares a read.
"""

import asyncio
import math
from collections.abc import Iterable
from typing import Generic, NamedTuple

import structlog

from app.kit.loops import Clock, Every, Loop
from app.kit.polling import PollCost
from app.kit.times import SECOND
from app.outbound.calls import A, Job, T
from app.outbound.circuit import failing_parties
from app.outbound.party import Party
from app.outbound.queue import Queue
from app.outbound.table import LEASE, PAGE, Line

log = structlog.get_logger()

REST = 0.5
REST_WITHOUT_ROOM = 0.1
READ_CIRCUITS_EVERY = 1.0
WATCH_CIRCUITS_EVERY = 0.2  # while a party is failing
BRIEF_FAILURE = 3 * SECOND  # has put no retry off for long
FINISH_SECONDS = 5.0


class Lease(NamedTuple):
    by: int | None
    ms: int


NO_LEASE = Lease(None, 0)


class Runner(Loop, Generic[T, A]):
    def __init__(self, queue: Queue[T, A], clock: Clock) -> None:
        super().__init__(queue.name)
        self.queue = queue
        self._clock = clock
        self._parties: dict[str, Party[T, A]] = {}
        self._due: dict[tuple[str, Line], float] = {}  # when each line's next row is
        self._with_rows: dict[str, bool] = {}  # and whether this worker can call them
        self._soonest = math.inf  # by the database's clock
        self._look_at = self._read_circuits_at = 0.0
        self._cost = PollCost(queue.database.now)
        self._time_to_renew = Every(LEASE / SECOND / 3, clock)

    def look_now(self) -> None:
        """Hear that this process has queued a row. Those of others are found within REST."""
        self._look_at = 0
        self.wakeup.wake()

    def party(self, name: str) -> Party[T, A]:
        if name not in self._parties:
            self._parties[name] = Party(self.queue, name, self.wakeup, self._clock)
        return self._parties[name]

    def lease_for(self, rows: int) -> Lease:
        """Offer a lease on new rows, unless some party has no room, whichever they are for."""
        most = self.queue.at_once["first"] * self.queue.largest_batch
        has_room = rows <= most and all(party.room("first") for party in self._parties.values())
        return Lease(self.queue.worker, LEASE) if has_room else NO_LEASE

    def take(self, party: str, jobs: Iterable[Job[T]]) -> None:
        self.party(party).take("first", jobs)

    async def run_once(self) -> float:
        for party in list(self._parties.values()):
            party.check()
            await party.circuit.save()
            await self._hand_back(party)
        if self._clock() >= self._look_at:
            await self._look()
        if self._clock() >= self._read_circuits_at:
            await self._tend_circuits()
        if self._time_to_renew():
            await self._renew()
        rests = [await self._lease(*where) for where in sorted(self._due, key=lambda w: w[1])]
        return min(min(self._look_at, self._read_circuits_at) - self._clock(), *rests, REST)

    async def drain(self) -> None:
        """With no supervisor: make each call that is due now, or one probe if its party is down."""
        began = await self.queue.database.now()
        while True:
            is_busy, self._look_at = any(p.is_busy for p in self._parties.values()), 0
            rest = await self.run_once()
            is_busy = is_busy or any(party.is_busy for party in self._parties.values())
            rows = [self.party(name).circuit.row for name, _ in self._due]
            all_down = all(row and row.is_open and row.failed_at >= began for row in rows)
            if not is_busy and (self._soonest > began or all_down):
                return
            await self.wakeup.wait(min(rest, REST_WITHOUT_ROOM))

    async def finish(self) -> None:
        self.queue.is_closing = True
        parties = list(self._parties.values())
        await asyncio.gather(*(party.finish(FINISH_SECONDS) for party in parties))
        await self.queue.close()
        if keys := [key for party in parties for key in party.in_hand]:
            await self.queue.write(self.queue.table.hand_back, keys=keys)

    async def _look(self) -> None:
        queue, self._look_at = self.queue, self._clock() + self._cost.stretch(REST)
        rows = await self._cost.timing(
            queue.database.read(queue.table.next_due, **queue.parameters)
        )
        self._with_rows = {row[0]: bool(row[1]) for row in rows}
        self._due, self._soonest = {}, math.inf
        for name, may_call, now, *times in rows:
            for line, next_at in zip(queue.table.lines, times, strict=True):
                if may_call and next_at is not None:
                    self._due[name, line] = self._clock() + (next_at - now) / SECOND
                    self._soonest = min(self._soonest, next_at)

    async def _lease(self, name: str, line: Line) -> float:
        """Return how long this line can rest."""
        party = self.party(name)
        party.backlog.discard(line)
        if (wait := self._due[name, line] - self._clock()) > 0:
            return wait
        if party.pace:
            await party.pace.read()
        party.backlog.add(line)
        # A turn goes to the first line if that wants it.
        must_yield = line == "second" and party.pace and "first" in party.backlog
        if must_yield or not (room := party.room(line)):
            until_turn = party.pace.rests_until - self._clock() if party.pace else 0
            return until_turn if until_turn > 0 else REST_WITHOUT_ROOM
        jobs = await self.queue.lease(self.queue.table.lease_due[line], party=name, limit=room)
        party.take(line, jobs)
        if len(jobs) < room:
            party.backlog.discard(line)
            del self._due[name, line]
        return REST if len(jobs) < room else 0.005

    async def _hand_back(self, party: Party[T, A]) -> None:
        if keys := party.untried[:]:
            await self.queue.write(self.queue.table.hand_back, keys=keys)
            del party.untried[: len(keys)]
            party.in_hand.difference_update(keys)
            self._look_at = 0

    async def _renew(self) -> None:
        if keys := [key for party in self._parties.values() for key in party.in_hand]:
            await self.queue.write(self.queue.table.renew, keys=keys)
        for party in list(self._parties.values()):
            if party.pace:
                await party.pace.read()

    async def _tend_circuits(self) -> None:
        prefix, rows = self.queue.circuit_prefix, await failing_parties(self.queue.database)
        failing = [name.removeprefix(prefix) for name in rows if name.startswith(prefix)]
        every = WATCH_CIRCUITS_EVERY if failing else READ_CIRCUITS_EVERY
        self._read_circuits_at = self._clock() + every
        if not self._with_rows.keys() >= set(failing):
            await self._look()
        for party in [self.party(name) for name in {*self._parties, *failing}]:
            party.circuit.see(row := rows.get(party.circuit.name))
            if row is None:
                continue
            if party.name not in self._with_rows:  # with nothing to probe with, it would stay
                party.circuit.note_answer()
                await party.circuit.close()
            elif party.circuit.is_back:
                # In this order: if the worker dies halfway, the next answer does the rest.
                if row.is_open or row.now - row.opened_at > BRIEF_FAILURE:
                    await self._make_due(party)
                await party.circuit.close()
            elif self._with_rows[party.name] and await party.circuit.take_probe():
                await self._probe(party)

    async def _make_due(self, party: Party[T, A]) -> None:
        log.info("calls work again", to=party.circuit.name)
        changed = PAGE
        while changed == PAGE:
            [rows] = await self.queue.write(self.queue.table.make_due, party=party.name)
            changed = rows[0][0] if rows else 0
        self._look_at = 0

    async def _probe(self, party: Party[T, A]) -> None:
        for statement in self.queue.table.lease_probe:
            if jobs := await self.queue.lease(statement, party=party.name, limit=1):
                party.probe(jobs)
                return
        if self.queue.takes_empty_probe:
            party.probe([])
