"""A full sweep looks at every pending order's deadline. It trusts no timer, check or backoff."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import NamedTuple

from msgspec import Struct

from app.db.base import Database
from app.db.sql import Sql
from app.orders.expiry import BATCH, LOCKED_RETRY_MS, Checked, Expiry
from app.orders.ledger import Ledger
from app.orders.store.overdue import count_overdue
from app.providers.closing import Closing
from app.times import SECOND

MOST_SHARDS = 1024
WAIT_FOR_LOCKS = 3.0  # a frozen process loses its locks in about 2 s

_PENDING = "SELECT seq, id, expires_at FROM orders WHERE {} ORDER BY status, seq LIMIT :limit"
_PENDING_PAGE = Sql(
    _PENDING.format("(status, seq) > ('pending', :after) AND status <= 'pending'"),
    for_sqlite=_PENDING.format("status = 'pending' AND seq > :after"),
)
_MEND_CHECKS = Sql("""
    UPDATE orders SET check_at = expires_at WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM orders WHERE id = ANY(:ids) AND open_attempts = 0 AND check_at > expires_at
        FOR NO KEY UPDATE SKIP LOCKED
    ))
""")
_CALL_DUE = Sql("SELECT 1 FROM attempts WHERE call_at <= :by ORDER BY call_at LIMIT 1")


class Shard(NamedTuple):
    """One of `of` equal parts of the orders."""

    number: int = 0
    of: int = 1


_ALL = Shard()


class Swept(Struct):
    cancelled: int = 0
    ended_by_calls: int = 0  # paid or cancelled, once their providers had been asked
    still_pending: int = 0  # past their deadline, whether within their grace or not
    overdue: int = 0

    @property
    def ok(self) -> bool:
        return not self.overdue

    @property
    def summary(self) -> str:
        return (
            f"cancelled: {self.cancelled:,}, ended by calls to providers: {self.ended_by_calls:,}, "
            f"in their grace: {max(self.still_pending - self.overdue, 0):,}, "
            f"still overdue: {self.overdue:,}"
        )


async def sweep(
    ledger: Ledger,
    expiry: Expiry,
    slack: int = 0,
    closing: Closing | None = None,
    patience: float = 0,
    shard: Shard = _ALL,
) -> Swept:
    """End what was `slack` or more past its deadline when this began.

    Given a closing loop that is not running, also make the calls to providers that are due.
    Otherwise `patience` is the seconds that the workers get to make them.
    """
    database, swept = ledger.database, Swept()
    until = await database.now() - slack
    left: list[list[str]] = []
    async for ids in _past_deadline(database, until, shard):
        await database.write(_MEND_CHECKS, ids=ids)
        checked = await _check_despite_locks(expiry, ids)
        ledger.timers.remove(checked.cancelled)
        swept.cancelled += len(checked.cancelled)
        left.append(list(checked.again))

    swept.still_pending = before_calls = sum(map(len, left))
    if closing:
        await _make_due_calls(database, closing)
        swept.still_pending = sum([len(await expiry.schedule.waits(ids)) for ids in left if ids])
        swept.ended_by_calls = before_calls - swept.still_pending
    give_up = time.monotonic() + patience
    while True:
        since = await database.now() - until
        swept.overdue = (await count_overdue(database, ledger.holds.grace, since, shard)).orders
        if not swept.overdue or time.monotonic() >= give_up:
            return swept
        await asyncio.sleep(0.25)


async def _past_deadline(database: Database, until: int, shard: Shard) -> AsyncIterator[list[str]]:
    after = 0
    while rows := await database.read(_PENDING_PAGE, after=after, limit=BATCH):
        after = rows[-1][0]
        mine = (row for row in rows if row[0] % shard.of == shard.number)
        if ids := [id_ for _, id_, expires_at in mine if expires_at <= until]:
            yield ids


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


async def _make_due_calls(database: Database, closing: Closing) -> None:
    """Make each call once: those that come due meanwhile are the workers'."""
    began = await database.now()
    try:
        while await database.read(_CALL_DUE, by=began):
            rest = await closing.run_once()
            await closing.bell.wait(rest)
    finally:
        await closing.finish()
