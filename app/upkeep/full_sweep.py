"""A full sweep looks at every pending order's deadline. It trusts no timer, check or backoff."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import NamedTuple

from msgspec import Struct

from app.db.trust import wait_until_settled
from app.kit.times import SECOND
from app.orders.ledger import Ledger
from app.orders.store.overdue import count_overdue
from app.orders.store.schedule import Schedule
from app.timeouts.claim import Callers
from app.timeouts.expiry import BATCH, LOCKED_RETRY_MS, Checked, Expiry

WAIT_FOR_LOCKS = 3.0  # a frozen process loses its locks in about 2 s


class Shard(NamedTuple):
    """One of `of` equal parts of the orders."""

    number: int = 0
    of: int = 1


_ALL = Shard()


class Swept(Struct):
    cancelled: int = 0
    ended_by_calls: int = 0  # paid or cancelled, once their providers or the shop had been asked
    still_pending: int = 0  # past their deadline, held or not
    overdue: int = 0
    paused: bool = False

    @property
    def ok(self) -> bool:
        return not self.overdue

    @property
    def summary(self) -> str:
        return (
            f"cancelled: {self.cancelled:,}, ended by calls to providers: {self.ended_by_calls:,}, "
            f"held: {max(self.still_pending - self.overdue, 0):,}, "
            f"still overdue: {self.overdue:,}"
        )


async def full_sweep(
    ledger: Ledger,
    expiry: Expiry,
    slack: int = 0,
    patience: float = 0,
    shard: Shard = _ALL,
    callers: Callers | None = None,
) -> Swept:
    """End what was `slack` or more past its deadline when this began.

    Given `callers` that are not running, also make the calls that are due. `patience` is the
    seconds that the workers get to take up what this could not.
    """
    database, swept = ledger.database, Swept()
    await wait_until_settled(database)
    now, gates = await ledger.read_gates()
    until, swept.paused = now - slack, gates.is_paused(now)
    left: list[list[str]] = []
    async for ids in _past_deadline(expiry.schedule, until, shard):
        await expiry.schedule.mend_checks(ids)
        checked = await _check_despite_locks(expiry, ids)
        ledger.timers.remove(checked.cancelled)
        swept.cancelled += len(checked.cancelled)
        left.append([id_ for id_ in ids if id_ not in checked.cancelled])

    if shard.number == 0:
        await _fire_reminders(expiry, slack)

    swept.still_pending = before_calls = await _count_pending(expiry.schedule, left)
    if callers:
        try:
            for runner in callers:
                await runner.drain()
        finally:
            for runner in callers:
                await runner.finish()
        swept.still_pending = await _count_pending(expiry.schedule, left)
        swept.ended_by_calls = before_calls - swept.still_pending
    give_up = time.monotonic() + patience
    while True:
        since = await database.now() - until
        swept.overdue = (await count_overdue(database, since, shard)).orders
        if not swept.overdue or time.monotonic() >= give_up:
            return swept
        await asyncio.sleep(0.25)


async def _past_deadline(schedule: Schedule, until: int, shard: Shard) -> AsyncIterator[list[str]]:
    after = 0
    while rows := await schedule.pending(after):
        after = rows[-1][0]
        mine = (row for row in rows if row[0] % shard.of == shard.number)
        if ids := [id_ for _, id_, expires_at in mine if expires_at <= until]:
            yield ids


async def _fire_reminders(expiry: Expiry, slack: int) -> None:
    """Stop at a batch in which nothing moves: the rest are locked, and so are being seen to."""
    while ids := await expiry.schedule.overdue_reminders(slack, BATCH):
        waits = (await _check_despite_locks(expiry, ids)).again.values()
        if sum(wait <= LOCKED_RETRY_MS for wait in waits) == len(ids):
            return


async def _check_despite_locks(expiry: Expiry, ids: list[str]) -> Checked:
    checked = await expiry.check(ids, by="sweeper")
    give_up = time.monotonic() + WAIT_FOR_LOCKS
    while time.monotonic() < give_up and (
        locked := [id_ for id_, wait in checked.again.items() if wait <= LOCKED_RETRY_MS]
    ):
        await asyncio.sleep(LOCKED_RETRY_MS / SECOND)
        retried = await expiry.check(locked, by="sweeper")
        for id_ in locked:
            del checked.again[id_]
        checked.cancelled |= retried.cancelled
        checked.again |= retried.again
    return checked


async def _count_pending(schedule: Schedule, pages: list[list[str]]) -> int:
    return sum([await schedule.count_pending(ids) for ids in pages if ids])
