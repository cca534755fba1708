"""The pace of calls to one party, which all workers share through a row in SQL.

A worker books evenly spaced turns a moment ahead. A provider's allowance is the shop's too, so
a 429 stops every worker for a second and halves the rate, which then recovers slowly.
"""

import asyncio
import math
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from aiohttp import ClientHandlerType, ClientRequest, ClientResponse

from app.db.base import Database
from app.db.chain import Chain
from app.db.sql import Sql
from app.kit.group_commit import GroupCommit
from app.kit.loops import Clock, Every
from app.kit.times import MINUTE, SECOND
from app.outbound.calls import CallFailed

MICROSECONDS = 1_000_000  # in a second. The row counts in them, and this module in seconds
BOOK_AHEAD = 0.1
TURN_MISSED_AFTER = 0.06
LONGEST_WAIT_IN_A_CALL = 4.0
STOP_AFTER_429 = 1.0
LONGEST_STOP = 60.0  # whatever Retry-After asks for
DOUBLES_IN = 2 * MINUTE  # the rate, after a 429
LONGEST_GAP = 2.0
FIRST_GAP_WITH_NO_RATE = 0.05
NO_GAP = 0.001  # a pace that has recovered this far is none

_NOW = "now_ms() * 1000"
_STATE = f"next_us - {_NOW} AS wait_us, now_ms() - slowed_at AS slowed_ms, slowed_gap_us"
_READ = Sql(f"SELECT {_STATE} FROM paces WHERE name = :name")
# A row that lies further ahead than any stop can reach is from before the clock was set back.
_NEXT = f"""CASE WHEN paces.next_us - {_NOW} BETWEEN 0 AND {2 * int(LONGEST_STOP) * MICROSECONDS}
    THEN paces.next_us ELSE {_NOW} END"""
_BOOK = Chain(
    {
        "booked": f"""
            INSERT INTO paces (name, next_us, slowed_at, slowed_gap_us)
            VALUES (:name, {_NOW} + :span_us, 0, 0)
            ON CONFLICT (name) DO UPDATE SET next_us = {_NEXT} + :span_us
            WHERE {_NEXT} <= {_NOW} + :within_us RETURNING {_STATE}
        """
    },
    ["SELECT wait_us, slowed_ms, slowed_gap_us FROM booked"],
    durable=False,
)
# Calls that were already on their way when the pace was last slowed count as one 429.
_SLOW_DOWN = Sql(f"""
    INSERT INTO paces (name, next_us, slowed_at, slowed_gap_us)
    VALUES (:name, {_NOW} + :stop_us, now_ms(), :gap_us)
    ON CONFLICT (name) DO UPDATE SET next_us = greatest({_NEXT}, excluded.next_us),
        slowed_gap_us = CASE WHEN paces.slowed_at < now_ms() - :sent_ago
            THEN excluded.slowed_gap_us ELSE paces.slowed_gap_us END,
        slowed_at = now_ms()
    RETURNING {_STATE}
""")


class NoTurn(Exception):
    """The call has to wait, and has found out nothing."""


@dataclass
class _Call:
    time_limit: asyncio.Timeout
    sent_at: float = 0  # of its latest request


_call: ContextVar[_Call] = ContextVar("call")


class Pace:
    def __init__(self, database: Database, name: str, rate: float | None, clock: Clock) -> None:
        self.rests_until = 0.0
        self._database = database
        self._name = name
        self._clock = clock
        self._set_gap = self._gap = 1 / rate if rate else 0  # with no rate, only after a 429
        self._bookings: GroupCommit[float, float | None] = GroupCommit(self._book, lanes=1)
        self._unbooked = 0
        self._was_served = False  # since the last 429
        self._time_to_read = Every(0.5, clock)

    @property
    def room(self) -> float:
        """Return how many more calls can hope for a turn now."""
        if not self._gap:
            return math.inf
        resting = self._unbooked or self._clock() < self.rests_until
        return 0 if resting else self._turns_at_once

    async def read(self) -> None:
        """Learn of another worker's 429. With a pace on, each booking does that."""
        if not self._gap and self._time_to_read():
            for row in await self._database.read(_READ, name=self._name):
                self._follow(*row)

    @asynccontextmanager
    async def calling(self, seconds: float) -> AsyncIterator[None]:
        """Limit a call's time. Its requests must go through `wait_for_turn`."""
        call = _Call(asyncio.timeout(seconds))
        _call.set(call)
        try:
            async with call.time_limit:
                yield
        except CallFailed as failure:
            if failure.kind == "throttled":
                await self._slow_down(call.sent_at, failure.retry_after / SECOND)
            raise
        self._was_served = True

    async def wait_for_turn(
        self, request: ClientRequest, send: ClientHandlerType
    ) -> ClientResponse:
        """A middleware. A call's first request waits only a moment: the order may have changed."""
        call, loop = _call.get(), asyncio.get_running_loop()
        if self._gap:
            time_left = (call.time_limit.when() or 0) - loop.time()
            call.time_limit.reschedule(None)  # the wait is ours, not the party's
            within = LONGEST_WAIT_IN_A_CALL if call.sent_at else BOOK_AHEAD
            # After a stall, requests that missed their turns would arrive in a bunch.
            if await self._take_turn(within) > TURN_MISSED_AFTER:
                await self._take_turn(within)
            call.time_limit.reschedule(loop.time() + time_left)
        call.sent_at = self._clock()
        return await send(request)

    async def take_turn(self) -> None:
        """For a pace that counts whole calls, and not their requests."""
        await self._take_turn(BOOK_AHEAD)

    @property
    def _turns_at_once(self) -> int:
        return math.ceil(BOOK_AHEAD / self._gap)

    async def _take_turn(self, within: float) -> float:
        """Return by how long the turn was missed."""
        self._unbooked += 1
        try:
            turn = await self._bookings.submit(within)
        finally:
            self._unbooked -= 1
        if turn is None:
            raise NoTurn
        await asyncio.sleep(turn - self._clock())
        return self._clock() - turn

    async def _book(self, limits: Sequence[float]) -> list[float | None]:
        """Book a turn for each request, or for none if the first would be past their limit."""
        gap = self._gap
        span_us, within_us = (round(s * MICROSECONDS) for s in (gap * len(limits), max(limits)))
        asked = {"name": self._name, "span_us": span_us, "within_us": within_us}
        [booked] = await self._database.write_chain(_BOOK, **asked)
        [row] = booked or await self._database.read(_READ, name=self._name)
        end = self._follow(*row)
        return [end - gap * n if booked else None for n in range(len(limits), 0, -1)]

    def _follow(self, wait_us: int, slowed_ms: int, slowed_gap_us: int) -> float:
        """Take the row's state, and return when the next turn is free."""
        slowed = slowed_gap_us / MICROSECONDS * 0.5 ** (max(slowed_ms, 0) / DOUBLES_IN)
        self._gap = max(self._set_gap, slowed if slowed > NO_GAP else 0)
        free_at = self._clock() + min(wait_us / MICROSECONDS, 2 * LONGEST_STOP)
        self.rests_until = free_at - BOOK_AHEAD / 2
        return free_at

    async def _slow_down(self, sent_at: float, retry_after: float) -> None:
        # A party that serves no call is not saying that a lower rate would do.
        gap = min(2 * self._gap, max(LONGEST_GAP, self._gap)) if self._was_served else self._gap
        [row] = await self._database.write(
            _SLOW_DOWN,
            name=self._name,
            stop_us=round(min(max(retry_after, STOP_AFTER_429), LONGEST_STOP) * MICROSECONDS),
            gap_us=round((gap or FIRST_GAP_WITH_NO_RATE) * MICROSECONDS),
            sent_ago=round((self._clock() - sent_at + BOOK_AHEAD) * SECOND),
        )
        self._was_served = False  # only now: of 429s that come together, any may be written first
        self._follow(*row)
