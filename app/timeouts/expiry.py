"""Taking up orders and firing reminders when due. Consumers and sweeps all call this."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from app.db.base import despite_collisions
from app.kit import metrics
from app.kit.actor import TIMER, acting_as
from app.orders.ledger import Ledger
from app.orders.models import Cause, is_reminder
from app.orders.reminder_service import ReminderService
from app.orders.store.gates import read_gates
from app.orders.store.schedule import Schedule
from app.timeouts.bad_orders import is_outage, leaving_out_bad
from app.timeouts.claim import Callers, claim
from app.timeouts.finish import BARE, Finisher
from app.timeouts.metrics import lateness_of

BATCH = 1000
CLAIMED_AT_ONCE = 500  # so that the first calls of a burst go out while the rest is claimed
LOCKED_RETRY_MS = 20

_BATCH_SIZE = metrics.batch_size.labels("expiry")


@dataclass
class Checked:
    cancelled: dict[str, int] = field(default_factory=dict)  # id -> milliseconds late
    held: list[str] = field(default_factory=list)  # they now wait for an answer
    again: dict[str, int] = field(default_factory=dict)  # id -> milliseconds until its next check
    fired: list[str] = field(default_factory=list)  # the ids of reminders


class Expiry:
    def __init__(self, ledger: Ledger, schedule: Schedule, finisher: Finisher) -> None:
        self.schedule = schedule
        self.callers: Callers | None = None  # in a worker
        self._ledger = ledger
        self._finisher = finisher
        self._reminders = ReminderService(ledger)
        self._expects_bare = True

    async def check(self, ids: Sequence[str], by: Cause) -> Checked:
        """End or hold those that are overdue. Any id is safe to pass, at any time, and again.

        One that is due during a pause gets no new timer. The sweeper finds it when the pause ends.
        """
        checked = Checked()
        _BATCH_SIZE.observe(len(ids))
        reminders = [id_ for id_ in ids if is_reminder(id_)]
        orders = [id_ for id_ in ids if not is_reminder(id_)] if reminders else ids
        with acting_as(TIMER):  # also in a sweep that someone has asked for
            if orders and (rest := await self._take_plainest(orders, by, checked)):
                await self._take_others(rest, by, checked)
            if reminders:
                await self._fire(reminders, checked)
        return checked

    async def _take_plainest(
        self, ids: Sequence[str], by: Cause, checked: Checked
    ) -> Sequence[str]:
        """A shop's orders are mostly alike, so the statement that last fitted is tried first."""
        cancel_bare = partial(self._finisher.cancel, BARE, by=by)
        may_be_bare = not self._ledger.holds.confirms
        if bare_first := may_be_bare and self._expects_bare:
            checked.cancelled |= await leaving_out_bad(cancel_bare, ids)
            ids = [id_ for id_ in ids if id_ not in checked.cancelled]
        claimed: dict[str, None] = {}
        for start in range(0, len(ids), CLAIMED_AT_ONCE):
            some = ids[start : start + CLAIMED_AT_ONCE]
            claimed |= await leaving_out_bad(partial(claim, self._ledger, self.callers), some)
        checked.held += claimed
        ids = [id_ for id_ in ids if id_ not in claimed]
        if may_be_bare and not bare_first:
            checked.cancelled |= await leaving_out_bad(cancel_bare, ids)
            ids = [id_ for id_ in ids if id_ not in checked.cancelled]
        if checked.cancelled or claimed:
            self._expects_bare = bool(checked.cancelled)
        return ids

    async def _take_others(self, ids: Sequence[str], by: Cause, checked: Checked) -> None:
        """These have ended, are early, are locked, have money to see to, or can't be written."""

        async def look_at(order_id: str) -> None:
            try:
                change = await self._ledger.apply_if_free(order_id, lambda c: replace(c, cause=by))
            except Exception as error:
                await self._back_off(order_id, error, checked)
                return
            if change is None:
                checked.again[order_id] = LOCKED_RETRY_MS
            elif (late_ms := lateness_of(change)) is not None:
                checked.cancelled[order_id] = late_ms
            elif change.order.is_held:
                checked.held.append(order_id)
            elif change.order.status == "pending" and change.order.expires_at > change.now:
                checked.again[order_id] = change.order.expires_at - change.now

        waits = await self.schedule.waits(ids)
        checked.again |= {id_: wait for id_, wait in waits.items() if wait > 0}
        if due := [id_ for id_, wait in waits.items() if wait <= 0]:
            async with self._ledger.database.reading() as session:
                await self._ledger.trust.check_before_timeout(session)  # once, and not for each
                now, gates = await read_gates(session)
            await asyncio.gather(*map(look_at, () if gates.is_paused(now) else due))

    async def _fire(self, ids: Sequence[str], checked: Checked) -> None:
        async def fire(some: Sequence[str]) -> dict[str, None]:
            try:
                return dict.fromkeys(
                    await despite_collisions(lambda: self._reminders.fire_due(some))
                )
            except Exception as error:
                if len(some) > 1:
                    raise
                await self._back_off(some[0], error, checked)
                return {}

        checked.fired += await leaving_out_bad(fire, ids)
        if rest := list(set(ids).difference(checked.fired)):
            waits = await self.schedule.waits(rest)
            checked.again |= {i: ms if ms > 0 else LOCKED_RETRY_MS for i, ms in waits.items()}

    async def _back_off(self, id_: str, error: Exception, checked: Checked) -> None:
        if is_outage(error):
            raise error
        checked.again[id_] = await self.schedule.back_off(id_, error)
