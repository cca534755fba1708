"""Background work. A loop is one pass plus a pause, and one supervisor repeats them all."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager, suppress

import structlog

from app.kit.backoff import backoff
from app.kit.errors import Outage

log = structlog.get_logger()

FIRST_RETRY = 0.05
LONGEST_RETRY = 1.0
STALLED_AFTER = 30.0
TIME_TO_FINISH = 8.0
WARN_EVERY = 30.0  # at most: in one outage a loop can fail, find nothing to do, and fail again

Clock = Callable[[], float]  # seconds, as time.monotonic counts them


class Wakeup:
    """Cuts a pause short. A wake-up that nobody waits for ends the next pause at once."""

    def __init__(self) -> None:
        self._rung = asyncio.Event()

    def wake(self) -> None:
        self._rung.set()

    async def wait(self, seconds: float) -> None:
        if seconds <= 0 or self._rung.is_set():
            await asyncio.sleep(0)
        else:
            # Rounded up: the event loop counts in milliseconds, and would spin on less.
            alarm = asyncio.get_running_loop().call_later(max(seconds, 0.001), self.wake)
            try:
                await self._rung.wait()
            finally:
                alarm.cancel()
        self._rung.clear()


class Every:
    """Says yes when first called, and then at most once in each period."""

    def __init__(self, seconds: float, clock: Clock = time.monotonic) -> None:
        self._seconds = seconds
        self._clock = clock
        self._next = 0.0

    def __call__(self) -> bool:
        if (now := self._clock()) < self._next:
            return False
        self._next = now + self._seconds
        return True


class TaskSet:
    """Tasks that a loop starts and does not wait for, such as slow calls."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()
        self._bug: BaseException | None = None

    def __len__(self) -> int:
        return sum(not task.done() for task in self._tasks)

    def start(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)

    def raise_bug(self) -> None:
        """Raise what a task raised, so that it ends the process as a loop's own bug would."""
        if self._bug:
            raise self._bug

    async def finish(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*self._tasks, return_exceptions=True), seconds)

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            self._bug = self._bug or task.exception()


class Loop(ABC):
    """One background job. It raises Outage to be retried; any other error is a bug."""

    def __init__(self, name: str, wakeup: Wakeup | None = None) -> None:
        self.name = name
        self.wakeup = wakeup or Wakeup()

    @abstractmethod
    async def run_once(self) -> float:
        """Do a bounded amount of work, and say how many seconds to rest."""

    async def finish(self) -> None:  # noqa: B027 - most loops hold nothing between passes
        """Complete what is in hand, after the last pass."""


class Supervisor:
    """Repeats loops, retries outages with backoff, and lets a bug end the process."""

    def __init__(self, loops: Iterable[Loop]) -> None:
        self._last_pass = dict.fromkeys(loops, time.monotonic())
        self._stopping = False
        self._time_limit = asyncio.timeout(None)

    async def run(self) -> None:
        """Return once stopped. Raise if a loop does."""
        with suppress(TimeoutError):
            async with self._time_limit, asyncio.TaskGroup() as tasks:
                for loop in self._last_pass:
                    tasks.create_task(self._repeat(loop), name=loop.name)

    def stop(self) -> None:
        """Let every loop end its pass, within a time limit."""
        self._stopping = True
        with suppress(RuntimeError):  # not running
            self._time_limit.reschedule(asyncio.get_running_loop().time() + TIME_TO_FINISH)
        for loop in self._last_pass:
            loop.wakeup.wake()

    def silences(self) -> dict[str, float]:
        """Return the seconds since each loop last ended a pass. One that met an outage counts."""
        now = time.monotonic()
        return {loop.name: now - at for loop, at in self._last_pass.items()}

    def stalled(self) -> list[str]:
        return [name for name, silence in self.silences().items() if silence > STALLED_AFTER]

    async def _repeat(self, loop: Loop) -> None:
        failures, warned, time_to_warn = 0, False, Every(WARN_EVERY)
        while not self._stopping:
            try:
                rest = await loop.run_once()
            except Outage as outage:
                if not warned and time_to_warn():  # once per outage, however long it lasts
                    warned = True
                    log.warning("waiting out an outage", loop=loop.name, cause=str(outage))
                failures += 1
                await asyncio.sleep(backoff(failures, FIRST_RETRY, LONGEST_RETRY))
            else:
                if warned:
                    log.info("working again", loop=loop.name)
                failures, warned = 0, False
                if not self._stopping:
                    await loop.wakeup.wait(rest)
            self._last_pass[loop] = time.monotonic()
        with suppress(Outage):
            await loop.finish()


@asynccontextmanager
async def running(loops: Iterable[Loop]) -> AsyncIterator[Supervisor]:
    """Run loops beside a block. At its end they complete what is in hand."""
    supervisor = Supervisor(loops)
    task = asyncio.create_task(supervisor.run())
    await asyncio.sleep(0)
    try:
        yield supervisor
    finally:
        supervisor.stop()
        await task
