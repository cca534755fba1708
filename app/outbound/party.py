"""One worker's calls to one party. They run beside the loops, and outside any transaction."""

import asyncio
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Generic

import structlog

from app.kit.errors import Outage
from app.kit.loops import Clock, Every, TaskSet, Wakeup
from app.outbound.calls import A, CallFailed, Failure, Job, Key, Result, T
from app.outbound.circuit import Circuit
from app.outbound.pace import NoTurn
from app.outbound.queue import Queue
from app.outbound.table import Line

log = structlog.get_logger()

SILENT_SECONDS = 10.0  # a call with no answer by then counts against the party, though it goes on
MOST_UNRECORDED = 2500
RECORDERS = 2  # so that a write that waits for a lock does not stop the others
RECORD_AGAIN_SECONDS = 0.05
STOOD_FOR_AT_ONCE = 500


class Party(Generic[T, A]):
    def __init__(self, queue: Queue[T, A], name: str, has_room: Wakeup, clock: Clock) -> None:
        self.name = name
        self.circuit = Circuit(queue.database, queue.circuit_prefix + name, clock)
        self.pace = queue.pace(name)
        self.in_hand: set[Key] = set()  # leased, until their results are stored
        self.untried: list[Key] = []  # to be handed back
        self.backlog: set[Line] = set()  # the lines that have more waiting in SQL
        self._queue = queue
        self._has_room = has_room
        self._clock = clock
        self._batch = queue.largest_batch
        self._waiting: dict[Line, deque[Job[T]]] = {line: deque() for line in queue.at_once}
        self._senders = {line: TaskSet() for line in queue.at_once}
        self._busy = dict.fromkeys(queue.at_once, 0)
        self._probes, self._recorders = TaskSet(), TaskSet()
        self._first_tries: dict[Key, float] = {}  # under way, and since when
        self._results: list[Result[T, A]] = []
        self._time_to_warn = Every(10, clock)

    @property
    def is_busy(self) -> bool:
        return bool(self.in_hand or self._probes)

    def room(self, line: Line) -> int:
        if self._queue.is_closing or self.circuit.is_open or len(self._results) > MOST_UNRECORDED:
            return 0
        places = (self._queue.at_once[line] - self._busy[line]) * self._batch + self._queue.ahead
        room = min(places, self.pace.room if self.pace else places) - len(self._waiting[line])
        return max(int(room), 0)

    def take(self, line: Line, jobs: Iterable[Job[T]]) -> None:
        """Start the calls that there is room for. The rest go back to wait in SQL."""
        room, new = self.room(line), self._hold(jobs)
        self._waiting[line].extend(new[:room])
        self._hand_back(new[room:])
        batches = -(-len(self._waiting[line]) // self._batch)
        for _ in range(min(batches, self._queue.at_once[line] - self._busy[line])):
            self._busy[line] += 1
            self._senders[line].start(self._send_all(line, self._next_batch(line)))

    def probe(self, jobs: Sequence[Job[T]]) -> None:
        if (new := self._hold(jobs)) or not jobs:  # or else its row is being called already
            self._probes.start(self._probe(new))

    def check(self) -> None:
        """Raise what a call's task has raised, and count calls that have long had no answer."""
        for tasks in (*self._senders.values(), self._probes, self._recorders):
            tasks.raise_bug()
        for key, began in list(self._first_tries.items()):
            if self.circuit.answered_at < began < self._clock() - SILENT_SECONDS:
                del self._first_tries[key]
                self.circuit.note_failure(key, True, "failing", "no answer in time")

    async def finish(self, seconds: float) -> None:
        """Start no more calls, and give those under way a while to end and be stored."""
        for waiting in self._waiting.values():
            waiting.clear()
        await asyncio.gather(*(t.finish(seconds) for t in (*self._senders.values(), self._probes)))
        await self._recorders.finish(1)

    def _hold(self, jobs: Iterable[Job[T]]) -> list[Job[T]]:
        # A lease can lapse in an outage, and then this worker may get its own row again.
        new = [job for job in jobs if job.key not in self.in_hand]
        self.in_hand.update(job.key for job in new)
        return new

    def _hand_back(self, jobs: Sequence[Job[T]]) -> None:
        if jobs:
            self.untried += (job.key for job in jobs)
            self._has_room.wake()

    def _next_batch(self, line: Line) -> list[Job[T]]:
        waiting = self._waiting[line]
        return [waiting.popleft() for _ in range(min(self._batch, len(waiting)))]

    async def _send_all(self, line: Line, jobs: list[Job[T]]) -> None:
        try:
            while jobs:
                if self.circuit.is_open:
                    self._hand_back(jobs)
                else:
                    await self._call(jobs)
                if line in self.backlog and len(self._waiting[line]) == self._queue.ahead // 2:
                    self._has_room.wake()
                jobs = self._next_batch(line)
        finally:
            self._busy[line] -= 1

    async def _call(self, jobs: Sequence[Job[T]]) -> Failure | None:
        key, is_first_try = (jobs[0].key, not all(job.tries for job in jobs)) if jobs else (0, True)
        if is_first_try:
            self._first_tries[key] = self._clock()
        try:
            answers = await self._queue.call(self.name, [job.item for job in jobs])
        except (NoTurn, Outage):
            self._hand_back(jobs)
        except CallFailed as error:
            cause, kind = str(error), error.kind
            is_its_own = self.circuit.note_failure(key, is_first_try, kind, cause)
            self._has_room.wake()  # to save the circuit
            if self._time_to_warn():
                log.warning("a call failed", to=self.circuit.name, cause=cause)
            if len(jobs) > 1 and kind != "unreachable":  # too many for it, or one of them is bad
                self._batch = len(jobs) // 2
                self._hand_back(jobs)
                return None
            failure = Failure(cause, kind, error.retry_after, is_its_own)
            self._keep(jobs, [failure] * len(jobs))
            return failure
        else:
            self.circuit.note_answer()
            self._batch = min(self._batch * 5 // 4 + 1, self._queue.largest_batch)
            self._keep(jobs, answers)
        finally:
            self._first_tries.pop(key, None)
        return None

    async def _probe(self, jobs: Sequence[Job[T]]) -> None:
        """A probe that fails stands for the rows that wait behind an open circuit."""
        failure, queue = await self._call(jobs), self._queue
        self._has_room.wake()
        if not (failure and jobs and self.circuit.is_open):
            return
        in_its_place = Failure(failure.cause, is_its_own=False, was_tried=False)
        which = {"party": self.name, "probed_at": jobs[0].leased_at, "limit": STOOD_FOR_AT_ONCE}
        with suppress(Outage):  # the next probe does the rest
            while self.circuit.is_open and (
                behind := self._hold(await queue.lease(queue.table.lease_stood_for, **which))
            ):
                await self._record([Result(job, in_its_place, True) for job in behind])

    def _keep(self, jobs: Sequence[Job[T]], outcomes: Sequence[A | Failure]) -> None:
        open_until = self.circuit.open_until
        for job, outcome in zip(jobs, outcomes, strict=True):
            self._results.append(Result(job, outcome, job.queued_at <= open_until))
        if len(self._results) == len(jobs):  # or else a recorder is about to take them
            self._start_recorder()

    def _start_recorder(self) -> None:
        if self._results and len(self._recorders) < RECORDERS:
            self._recorders.start(self._record_all())

    async def _record_all(self) -> None:
        while self._results:
            await asyncio.sleep(self._queue.gather_seconds)
            results, self._results = self._results, []
            if not await self._record(results):
                await asyncio.sleep(RECORD_AGAIN_SECONDS)

    async def _record(self, results: Sequence[Result[T, A]]) -> bool:
        """Say whether all were stored. The others are kept, since one may tell of money."""
        try:
            left = await self._queue.record(results) if results else ()
        except Outage:
            left = results
        self.in_hand -= {each.job.key for each in results} - {each.job.key for each in left}
        self._results += left
        self._start_recorder()
        return not left
