"""The dispatcher keeps one receiver's couriers supplied, and writes down what they achieved.

Every worker runs one for each receiver, so a slow receiver delays no other.
"""

import asyncio
import time
from urllib.parse import urlsplit

import structlog

from app import meters
from app.db.base import Database
from app.events.sequencer import Sequencer
from app.events.webhooks.courier import Carrier, Courier
from app.events.webhooks.receivers import Receiver
from app.events.webhooks.store import LEASE, Outbox, Parcel, Setback
from app.loops import Every, Loop
from app.times import SECOND

log = structlog.get_logger()

REST = 0.5
REST_WHILE_BUSY = 0.05
BUSY_AFTER_SETBACK = 5.0  # so that the first retries, which are close together, come on time
FINISH_SECONDS = 5.0


class Dispatcher(Loop):
    def __init__(
        self, database: Database, sequencer: Sequencer, receiver: Receiver, carrier: Carrier
    ) -> None:
        super().__init__(f"dispatcher-{receiver.id}")
        self._sequencer = sequencer
        self._carrier = carrier
        self._outbox = Outbox(database, receiver)
        # Not the whole URL: some receivers take a token in the path.
        self._log = log.bind(receiver=receiver.id, host=urlsplit(receiver.url).hostname)
        # Two couriers, so that events that keep failing slowly never hold up new ones.
        self._new = Courier(carrier, 64, self._note, self.bell)
        self._again = Courier(carrier, 32, self._note, self.bell)
        self._held: set[int] = set()
        self._accepted: list[int] = []
        self._setbacks: list[Setback] = []
        self._busy_until = 0.0
        self._time_to_record = Every(REST_WHILE_BUSY / 2)
        self._time_to_renew = Every(LEASE / SECOND / 3)
        self._time_to_report = Every(60)
        self._time_to_warn = Every(10)
        sequencer.subscribe(self.bell)

    async def run_once(self) -> float:
        head = self._sequencer.head  # behind the outbox, if the database has been restored
        if self._outbox.position != head and (room := self._new.room):
            self._hand(self._new, await self._outbox.lease_new(head, room))
        if self._time_to_record():
            await self._record()
            if room := self._again.room:
                self._hand(self._again, await self._outbox.lease_due(room))
        if self._time_to_renew():
            await self._outbox.put_off(list(self._held), LEASE)
        if self._time_to_report():
            await self._outbox.register((await self._sequencer.catch_up()).head)
        busy = self._held or self._outbox.position < head or time.monotonic() < self._busy_until
        return REST_WHILE_BUSY if busy else REST

    async def finish(self) -> None:
        await asyncio.gather(self._new.finish(FINISH_SECONDS), self._again.finish(FINISH_SECONDS))
        await self._carrier.close()
        await self._record()
        await self._outbox.put_off(list(self._held), 0)  # another worker can have them now

    def _hand(self, courier: Courier, parcels: list[Parcel]) -> None:
        # A lease can lapse in an outage, and then this worker may get its own parcel again.
        parcels = [parcel for parcel in parcels if parcel.event.position not in self._held]
        self._held.update(parcel.event.position for parcel in parcels)
        courier.send(parcels)

    def _note(self, position: int, setback: Setback | None) -> None:
        if setback is None:
            self._accepted.append(position)
        else:
            self._setbacks.append(setback)

    async def _record(self) -> None:
        """Write results. More arrive meanwhile, and all are kept if the write fails."""
        accepted, setbacks = self._accepted[:], self._setbacks[:]
        await self._outbox.record(accepted, setbacks)
        del self._accepted[: len(accepted)], self._setbacks[: len(setbacks)]
        self._held.difference_update(accepted, (setback.position for setback in setbacks))
        failed = sum(setback.pause is None for setback in setbacks)
        tries = {"accepted": len(accepted), "retrying": len(setbacks) - failed, "failed": failed}
        for outcome, count in tries.items():
            meters.webhook_tries.labels(outcome).inc(count)
        if not setbacks:
            return
        self._busy_until = time.monotonic() + BUSY_AFTER_SETBACK
        if failed:
            self._log.error("webhooks failed for good: replay them", count=failed)
        if self._time_to_warn():
            self._log.warning("webhooks will be retried", cause=setbacks[0].error)
