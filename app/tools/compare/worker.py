"""The process that is measured and killed: a timer and its consumers.

It starts on a line of stdin, which keeps passwords off its command line, and stops when stdin
closes, however its parent ends. It prints a line for each query that the timer makes.
"""

import asyncio
import gc
import json
import sys
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress

import uvloop

from app.delay.base import Bookmark, Page, Source
from app.kit.logs import configure_logs
from app.kit.loops import Supervisor
from app.service import CONSUMERS
from app.timeouts.consumer import Consumer
from app.tools.compare.parts import Chosen, open_parts


class Watched:
    """A source that tells how far ahead it is read, and withholds timers up to a time."""

    def __init__(self, source: Source, withheld_until: int) -> None:
        self._source = source
        self._withheld_until = withheld_until

    async def now(self) -> int:
        _tell(0)
        return await self._source.now()

    async def page(self, after: Bookmark | None, until: int) -> Page:
        page = await self._source.page(after, until)
        _tell(max(page.timers.values(), default=0))
        shown = {id_: at for id_, at in page.timers.items() if at > self._withheld_until}
        return Page(shown, page.next)

    async def waits(self, ids: Sequence[str]) -> dict[str, int]:
        _tell(0)
        return await self._source.waits(ids)


def _tell(latest_deadline_read: int) -> None:
    with suppress(BrokenPipeError):
        print(latest_deadline_read, flush=True)


async def work(chosen: Chosen, withheld_until: int) -> None:
    async with AsyncExitStack() as stack:
        parts = await open_parts(chosen, stack, lambda source: Watched(source, withheld_until))
        timers = parts.timers
        consumers = [
            Consumer(number, timers, parts.expiry, time.monotonic) for number in range(CONSUMERS)
        ]
        supervisor = Supervisor([*timers.producer_loops(), *timers.worker_loops(), *consumers])
        loop = asyncio.get_running_loop()

        def stop() -> None:
            loop.remove_reader(sys.stdin)
            supervisor.stop()

        loop.add_reader(sys.stdin, stop)
        await supervisor.run()


if __name__ == "__main__":
    configure_logs("warning")
    gc.freeze()  # as a real worker does
    gc.set_threshold(20_000)
    _tell(0)  # the imports are done
    if line := sys.stdin.readline():
        uvloop.run(work(*json.loads(line)))
