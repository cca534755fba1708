"""The checker lets a run come to rest, then holds what everyone was told against what is stored."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from random import Random
from typing import Any

import msgspec
from redis import RedisError

from app.db.fence import REFUSAL
from app.kit.times import SECOND
from app.outbound.pace import DOUBLES_IN
from chaos import confirm_hook
from chaos.inbox import as_released
from chaos.last_holds import hold_last_orders
from chaos.patient_shop import PatientShop
from chaos.provider import PROVIDERS, STRIPE
from chaos.rig import Rig
from chaos.stream import see_to_money
from tests.support.audit import Breach, Promise, audit, timeouts
from tests.support.cross_checks import (
    audit_checkouts,
    audit_confirmations,
    audit_flags,
    audit_lateness,
    audit_ledger,
    audit_near_misses,
    audit_paid_orders,
    audit_refunds,
    audit_reminders,
    audit_stock,
    audit_webhooks,
    digest,
)
from tests.support.load import PAGE, FeedReader, sleep_until
from tests.support.records import Event, Listing, Order, Payment, Refund

# Faults last seconds. An order that waits this long was forgotten, and a later fault found it.
FORGOTTEN_SECONDS = 45

Digests = dict[str, bytes]  # by event id


@dataclass
class Findings:
    listing: Listing
    breaches: list[Breach]
    troubles: dict[str, list[str]]  # what else must hold, and each case in which it did not


class Checker:
    """`patience` is how many seconds each kind of backlog gets to clear."""

    def __init__(self, rig: Rig, shop: PatientShop, reader: FeedReader, patience: float) -> None:
        self._rig = rig
        self._shop = shop
        self._reader = reader
        self._patience = patience
        self._left_in_redis: list[str] = []

    async def check(self) -> Findings:
        rig, shop = self._rig, self._shop
        await self._finish_with_money()
        breaches = await self._end_without_redis()
        breaches += await hold_last_orders(rig, shop, self._reader, self._patience)
        await shop.wait_until_ended(self._patience)
        await self._wait_for(self._money_has_arrived)
        await self._finish_with_money()
        await self._wait_for(self._reminders_have_fired)
        await self._wait_for(self._redis_is_clear)  # let stale timers do their worst
        listing, feed, old_feed = await self._read_everything()
        await self._wait_for(lambda: feed.keys() <= rig.inbox.accepted.copy())

        breaches += audit(shop.history, listing, await self._reader.finish())
        breaches += audit_webhooks(feed, rig.inbox.sent.copy(), rig.inbox.accepted)
        breaches += audit_webhooks(old_feed, rig.inbox.sent_by_release.copy(), old_feed)
        breaches += audit_ledger(rig.provider.ledger, listing.payments, PROVIDERS)
        paid_back = ((r.checkout.payment_reference, r.amount) for r in rig.provider.refunds)
        breaches += audit_refunds(paid_back, listing)
        breaches += audit_near_misses(shop.history, rig.near_misses, listing.orders)
        breaches += audit_stock(
            listing.orders, shop.reserved, rig.inbox.shipped.copy(), rig.inbox.released.copy()
        )
        breaches += audit_reminders(shop.history, listing, FORGOTTEN_SECONDS)
        breaches += self._check_gates(listing)
        await self._wait_for(self._redis_is_clear)  # a distant timer may be firing just now
        rig.check_pulses()
        troubles = {
            "no process died": rig.deaths,
            "every request answered": shop.unanswered,
            "no internal error": self._internal_errors(),
            "nothing left in Redis": self._left_in_redis,
        }
        return Findings(listing, breaches, troubles)

    async def _finish_with_money(self) -> None:
        """Finance goes on until no near miss waits, and Stripe owes nobody."""
        shop, give_up = self._shop, time.monotonic() + self._patience
        while time.monotonic() < give_up:
            await see_to_money(shop, Random(0))
            pending = await shop.page("/v1/orders", Order, status="pending", limit=PAGE)
            due = await shop.page("/v1/refunds", Refund, status="due", provider=STRIPE, limit=1)
            if not due.data and self._rig.near_misses.isdisjoint(o.id for o in pending.data):
                return
            await asyncio.sleep(0.2)

    async def _end_without_redis(self) -> list[Breach]:
        """Freeze all of Redis until the last orders have ended, so that no rebuild can help."""
        with self._rig.redis.frozen():
            await self._shop.create({f"last-{number}": 0.5 for number in range(10)})
            await sleep_until(datetime.now(UTC) + timedelta(seconds=0.5))
            await self._shop.wait_until_ended(self._patience)
            pending = await self._shop.page("/v1/orders", Order, status="pending", limit=PAGE)
        return [
            Breach(Promise.NEVER_FORGOTTEN, order.id, "stayed pending while Redis was down")
            for order in pending.data
        ]

    def _check_gates(self, listing: Listing) -> list[Breach]:
        rig, history, orders = self._rig, self._shop.history, listing.orders
        hook, provider = rig.hook, rig.provider
        stopped = {
            checkout.reference: datetime.fromtimestamp(checkout.stopped_at, UTC)
            for checkout in provider.checkouts.values()
            if checkout.stopped_at
        }
        return [
            *audit_checkouts(history, (o for o in orders if o.id not in rig.near_misses), stopped),
            *audit_confirmations(orders if rig.has_hook else [], hook.said_unpaid),
            *audit_paid_orders(provider.ledger, orders, "attempts_unverified"),
            *audit_paid_orders(hook.ledger.values(), orders, "unconfirmed"),
            *audit_flags(history, (o for o, at in timeouts(orders) if at >= rig.migrated_at)),
            *audit_ledger(hook.ledger.values(), listing.payments, [confirm_hook.PROVIDER]),
            *self._check_lateness(orders),
        ]

    def _check_lateness(self, orders: list[Order]) -> list[Breach]:
        """A near miss waits for finance. After a 429, Stripe's checkouts queue at a slower pace."""
        rig, gates = self._rig, [*self._shop.history.pauses, *self._rig.silences]
        paced = {c.order_id for c in rig.provider.checkouts.values() if c.provider == STRIPE}
        orders = [order for order in orders if order.id not in rig.near_misses]
        return [
            *audit_lateness((o for o in orders if o.id not in paced), gates, FORGOTTEN_SECONDS),
            *audit_lateness(
                (o for o in orders if o.id in paced), gates, FORGOTTEN_SECONDS + DOUBLES_IN / SECOND
            ),
        ]

    def _money_has_arrived(self) -> bool:
        payments = (event.data.payment for event in self._reader.events[:])
        recorded = {payment.reference for payment in payments if payment}
        provider = self._rig.provider
        return all(each.reference in recorded for each in provider.ledger) and provider.is_quiet()

    def _reminders_have_fired(self) -> bool:
        """Only those of paid orders can still fire, and none that counts from the deadline."""
        paid, fired = set(), set()
        for event in self._reader.events[:]:
            if (order := event.data.order) and order.status == "paid":
                paid.add(order.id)
            if order and event.data.reminder:
                fired.add((order.id, event.data.reminder.name))
        return all(
            key in fired
            for key, asked in self._shop.history.reminders.items()
            if key[0] in paid and "before_expiry" not in asked
        )

    async def _read_everything(self) -> tuple[Listing, Digests, Digests]:
        """Return the lists, and a digest of each event as today's code and the release send it."""
        shop = self._shop
        orders, payments, refunds, (events, digests, old_digests) = await asyncio.gather(
            shop.read_all("/v1/orders", Order),
            shop.read_all("/v1/payments", Payment),
            shop.read_all("/v1/refunds", Refund),
            self._read_feed(),
        )
        return Listing(orders, payments, refunds, events), digests, old_digests

    async def _read_feed(self) -> tuple[list[Event], Digests, Digests]:
        events: list[Event] = []
        digests: Digests = {}
        old_digests: Digests = {}
        cursor = None
        while True:
            page = await self._shop.page("/v1/events", dict[str, Any], after=cursor, limit=PAGE)
            if not page.data:
                return events, digests, old_digests
            events += msgspec.convert(page.data, list[Event])
            digests |= {event["id"]: digest(event) for event in page.data}
            old_digests |= {event["id"]: digest(as_released(event)) for event in page.data}
            cursor = page.next_cursor

    def _redis_is_clear(self) -> bool:
        self._left_in_redis = self._leftovers()
        return not self._left_in_redis

    def _leftovers(self) -> list[str]:
        try:
            contents = self._rig.redis.contents()
        except RedisError as error:
            return [f"Redis cannot be read: {error}"]
        return [
            f"{key} holds {n}" for key, n in contents.items() if n and not key.endswith(":filled")
        ]

    def _internal_errors(self) -> list[str]:
        members = self._rig.all_members
        counts = {
            "answers were a 500": self._shop.statuses[500],
            "webhooks had a bad signature": self._rig.inbox.receiver.forged,
            "asks of the confirm hook had a bad signature": self._rig.hook.receiver.forged,
            **{
                f"tracebacks in {member.log.name}": sum(
                    "Traceback" in line and not (member.is_release and REFUSAL in line)
                    for line in member.process.output.splitlines()
                )
                for member in members
            },
        }
        return [f"{count} {what}" for what, count in counts.items() if count > 0]

    async def _wait_for(self, condition: Callable[[], bool]) -> None:
        """Give up quietly: the audit says what is missing."""
        give_up = time.monotonic() + self._patience
        while time.monotonic() < give_up:
            if await asyncio.to_thread(condition):
                return
            await asyncio.sleep(0.2)
