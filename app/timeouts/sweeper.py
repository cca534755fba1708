"""The sweeper finds overdue orders and reminders in SQL, whatever the timers hold.

It takes no Redis lock: the guarded write makes it safe beside consumers and other sweepers.
"""

from collections.abc import Sequence

from app.delay.base import Timers
from app.kit import metrics
from app.kit.loops import Clock, Every, Loop
from app.kit.polling import PollCost
from app.timeouts.consumer import Consumer
from app.timeouts.expiry import BATCH, Expiry

SLACK_MS = 1500  # the timers' head start, while they work
REST = 0.5
REST_WITHOUT_TIMERS = 0.1


class Sweeper(Loop):
    def __init__(
        self, timers: Timers, expiry: Expiry, consumers: Sequence[Consumer], clock: Clock
    ) -> None:
        super().__init__("sweeper")
        self._timers = timers
        self._expiry = expiry
        self._consumers = consumers
        self._clock = clock
        self._cost = PollCost(expiry.schedule.now)
        self._look_at = 0.0
        self._time_to_tidy = Every(0.9, clock)

    async def run_once(self) -> float:
        """End one batch of the longest overdue."""
        working = self._timers.working
        rest = REST if working else REST_WITHOUT_TIMERS
        if self._time_to_tidy():
            await self._expiry.schedule.tidy()
        if working and self._clock() < self._look_at:
            return rest
        # Orders that are no later than the consumers' backlog are only waiting their turn in it.
        slack = SLACK_MS + max((consumer.behind_ms for consumer in self._consumers), default=0)
        overdue = self._expiry.schedule.overdue_by(slack if working else 0, BATCH)
        if not (ids := await self._cost.timing(overdue)):
            self._look_at = self._clock() + self._cost.stretch(REST) - REST
            return rest

        had_no_timers = await self._expiry.schedule.came_due_in_pause(ids[0])
        checked = await self._expiry.check(ids, by="sweeper")
        self._timers.remove([*checked.cancelled, *checked.held, *checked.fired])
        if working and any(consumer.draining for consumer in self._consumers):
            return rest  # perhaps another shard's backlog: leave the database to the consumers
        moved = len(checked.cancelled) + len(checked.held) + len(checked.fired)
        if working and moved and not had_no_timers:
            metrics.rescued.inc(moved)
            self._timers.report_lost()
        return 0 if len(ids) == BATCH and moved else min(rest, REST_WITHOUT_TIMERS)
