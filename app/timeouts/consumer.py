"""A consumer claims due timers, checks their orders in SQL, and acks."""

from contextlib import suppress

from app.delay.base import LARGEST_CLAIM, Timers, TimersDown
from app.kit.errors import Outage
from app.kit.loops import Clock, Loop
from app.kit.times import SECOND
from app.timeouts.expiry import Expiry

OUTAGE_RETRY_MS = 250
BACKLOG = 500  # a claim of more ids than this means that there is a backlog
DRAINING_SECONDS = 2  # and for this long after it


class Consumer(Loop):
    def __init__(self, number: int, timers: Timers, expiry: Expiry, clock: Clock) -> None:
        super().__init__(f"consumer-{number}", timers.due)
        self._timers = timers
        self._expiry = expiry
        self._clock = clock
        self._behind_since: float | None = None
        self._behind_until = 0.0
        self._last_late_ms = 0

    @property
    def draining(self) -> bool:
        """Whether a backlog was being worked off just now."""
        return self._clock() < self._behind_until

    @property
    def behind_ms(self) -> int:
        """How long the head of the backlog has waited, and 0 if there is none."""
        if self._behind_since is None or not self.draining:
            return 0
        # No longer than the backlog has lasted, however late an order was when it was imported.
        return min(self._last_late_ms, int((self._clock() - self._behind_since) * SECOND))

    async def run_once(self) -> float:
        """Take whatever is due, without waiting for a batch to fill."""
        claim = await self._timers.claim(LARGEST_CLAIM)
        self._note_backlog(len(claim.ids) if claim else 0)
        if claim is None:
            return 1.0
        try:
            checked = await self._expiry.check(claim.ids, by="timer")
        except Outage:
            with suppress(TimersDown):  # then the lease runs out, to the same end
                await self._timers.ack(claim, dict.fromkeys(claim.ids, OUTAGE_RETRY_MS))
            raise
        self._last_late_ms = min(checked.cancelled.values(), default=0)
        await self._timers.ack(claim, checked.again)
        return 0

    def _note_backlog(self, claimed: int) -> None:
        if claimed > BACKLOG:
            self._behind_since = self._behind_since or self._clock()
            self._behind_until = self._clock() + DRAINING_SECONDS
        else:
            self._behind_since = None
