"""The shop's side of a run: it places orders in good time, and sees when they were cancelled."""

import asyncio
import time
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import asdict

from app.db.sql import Sql
from app.kit.errors import Outage
from app.kit.loops import Loop
from app.kit.times import SECOND
from app.orders.creation import OrderCreator
from app.orders.errors import Invalid
from app.orders.models import Deadline, Draft
from app.timeouts.expiry import BATCH
from app.tools.compare.parts import Parts

NOTICE_MS = 300  # that a timer gets at least: enough for one that reads ahead
LOOK_EVERY = 0.01
STUCK_AFTER = 10.0

_ANY_LEFT = Sql("SELECT 1 FROM orders WHERE check_at <= :until ORDER BY check_at LIMIT 1")
_LATENESS = Sql("""
    SELECT cancelled_at - expires_at FROM orders
    WHERE seq BETWEEN :first AND :last AND cancelled_at IS NOT NULL ORDER BY 1
""")


class Placed(NamedTuple):
    seqs: list[int]
    first: int  # the soonest deadline
    last: int


class Ended(NamedTuple):
    lateness: list[int]  # of the orders that their timer ended, least first
    unfired: int
    took_ms: int  # from the first deadline until the wait was over


class Shop:
    def __init__(self, parts: Parts, head_start_ms: int = 0) -> None:
        self._parts = parts
        self._head_start_ms = head_start_ms
        self._database = parts.ledger.database
        self._creator = OrderCreator(parts.ledger)
        self._ms_for_one = 0.0
        self.placed = 0
        self.ended_until = 0  # every order that was due by then should be cancelled

    async def place(self, count: int, hold_ms: int) -> Placed:
        """Place orders that are each held for so long, whenever that makes them due."""
        return await self._place([Deadline(expires_in=hold_ms)] * count)

    async def place_ahead(self, offsets: Sequence[int]) -> Placed:
        """Place orders that fall due at these offsets from a moment by which all are placed."""
        for caution in (1.5, 4, 10):
            lead_ms = int(caution * (NOTICE_MS + self._ms_for_one * len(offsets)))
            start = await self._database.now() + lead_ms + self._head_start_ms
            try:
                placed = await self._place([Deadline(expires_at=start + ms) for ms in offsets])
                if await self._database.now() <= start - NOTICE_MS - self._head_start_ms:
                    return placed
            except Invalid:  # a deadline had passed already
                pass
            await self._sweep(start + max(offsets))
        raise Outage("the orders could not be placed before they were due: the machine is busy")

    async def sleep_until(self, moment: float) -> None:
        while (wait_ms := moment - await self._database.now()) > 0:  # noqa: ASYNC110 - a clock
            await asyncio.sleep(wait_ms / SECOND)

    async def wait_for(self, placed: Placed, patience: float) -> Ended:
        """Give the timer so many seconds past the last deadline, then end what it has left."""
        await self.sleep_until(placed.last)
        give_up = time.monotonic() + patience
        while await self._database.read(_ANY_LEFT, until=placed.last):
            if time.monotonic() > give_up:
                break
            await asyncio.sleep(LOOK_EVERY)
        took_ms = await self._database.now() - placed.first
        rows = await self._database.read(_LATENESS, first=min(placed.seqs), last=max(placed.seqs))
        await self._sweep(placed.last)
        return Ended([late for (late,) in rows], len(placed.seqs) - len(rows), took_ms)

    async def _place(self, deadlines: Sequence[Deadline]) -> Placed:
        """Return once the timer's server has every timer."""
        began, seqs, due = time.monotonic(), [], []
        for start in range(0, len(deadlines), BATCH):
            drafts = [
                Draft(f"order-{n}", 1000, "USD", **asdict(deadline))
                for n, deadline in enumerate(deadlines[start : start + BATCH], self.placed)
            ]
            orders = [each.order for each in await self._creator.register_all(drafts)]
            self.placed += len(orders)
            seqs += [order.seq for order in orders]
            due += [order.expires_at for order in orders]
            for loop in self._parts.timers.producer_loops():
                await _send_all(loop)
        if len(seqs) >= BATCH:
            self._ms_for_one = (time.monotonic() - began) * SECOND / len(seqs)
        return Placed(seqs, min(due, default=0), max(due, default=0))

    async def _sweep(self, until: int) -> None:
        await self.sleep_until(until)
        self.ended_until, expiry = until, self._parts.expiry
        stuck_at = time.monotonic() + STUCK_AFTER
        while (ids := await expiry.schedule.overdue_by(0, BATCH)) and time.monotonic() < stuck_at:
            if (await expiry.check(ids, by="sweeper")).cancelled:
                stuck_at = time.monotonic() + STUCK_AFTER
            else:
                await asyncio.sleep(LOOK_EVERY)  # the worker has them locked


async def _send_all(producer: Loop) -> None:
    """Try again as a service would, since a broker that is busy can refuse for a moment."""
    stuck_at = time.monotonic() + STUCK_AFTER
    while True:
        try:
            await producer.run_once()
            return await producer.finish()
        except Outage:
            if time.monotonic() > stuck_at:
                raise
            await asyncio.sleep(0.2)
