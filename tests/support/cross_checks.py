"""Holds what the service lists against records that the plain audit does not have.

They are a receiver's post, a provider's or a shop's ledger, and the plan of a chaos run.
"""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

import msgspec

from tests.support.audit import TICK, Breach, History, Promise, Span, grouped, timeouts
from tests.support.records import Event, HeldOrder, Listing, Order, Payment

Charge = tuple[str, str, str | None, int, str]  # a payment's name, order, amount and currency


def digest(event: object) -> bytes:
    """Stand for the whole of an event's JSON, in few bytes."""
    return hashlib.blake2b(msgspec.json.encode(event, order="sorted"), digest_size=12).digest()


def audit_webhooks(
    feed: Mapping[str, bytes], sent: Iterable[tuple[str, bytes]], accepted: Collection[str]
) -> list[Breach]:
    """Hold a receiver's post against the feed. Events are given by id, and bodies by digest."""
    details = [f"the receiver never accepted {id_}" for id_ in feed if id_ not in accepted]
    for id_, body in sent:
        if id_ not in feed:
            details.append(f"a webhook came as {id_}, which is no id in the feed")
        elif body != feed[id_]:
            details.append(f"a webhook's body differs from the feed's {id_}")
    return [Breach(Promise.ALWAYS_TOLD, None, detail) for detail in details]


def audit_ledger(
    ledger: Iterable[Charge], payments: Iterable[Payment], providers: Collection[str]
) -> list[Breach]:
    """Hold the money that some providers took against the payments listed under their names."""
    taken = set(ledger)
    listed = {
        (p.provider, p.reference, p.order_id, p.amount, p.currency)
        for p in payments
        if p.provider in providers
    }
    findings = [(c[2], f"the provider took {c}, which is not listed") for c in taken - listed]
    findings += [(c[2], f"{c} is listed, but the provider never took it") for c in listed - taken]
    return [Breach(Promise.NO_MONEY_LOST, *finding) for finding in findings]


def audit_confirmations(
    orders: Iterable[Order], said_unpaid: Mapping[str, Sequence[datetime]]
) -> list[Breach]:
    """Hold timeouts against the times at which the shop's confirm hook answered `unpaid`.

    An answer from before the deadline is stale: the order was extended, and could be paid again.
    """
    return [
        Breach(Promise.NEVER_BLIND, order.id, "timed out before the shop had answered for it")
        for order, ended in timeouts(orders)
        if not order.unconfirmed
        and not any(order.expires_at <= at < ended + TICK for at in said_unpaid.get(order.id, ()))
    ]


def audit_checkouts(
    history: History, orders: Iterable[Order], stopped: Mapping[str, datetime]
) -> list[Breach]:
    """Hold timeouts against the times at which checkouts stopped, with no money taken."""
    checkouts = grouped((order_id, name) for name, order_id in history.attempts.items())
    return [
        Breach(Promise.NEVER_BLIND, order.id, f"timed out while {name} was open or paid")
        for order, ended in timeouts(orders)
        if not order.attempts_unverified
        for name in checkouts.get(order.id, ())
        if name not in stopped or stopped[name] >= ended + TICK
    ]


def audit_lateness(orders: Iterable[Order], held: Iterable[Span], most: float) -> list[Breach]:
    """Find timeouts over `most` seconds late. Time in which a gate `held` them does not count."""
    breaches, spans = [], sorted(held)
    for order, ended in timeouts(orders):
        late, counted_to = order.lateness, order.expires_at
        if late <= most:
            continue
        for start, end in spans:
            start, end = max(start, counted_to), min(end, ended)
            if start < end:
                late, counted_to = late - (end - start).total_seconds(), end
        if late > most:
            detail = f"timed out {late:.3f} s late, apart from its wait at the gates"
            breaches.append(Breach(Promise.NEVER_FORGOTTEN, order.id, detail))
    return breaches


def audit_paid_orders(ledger: Iterable[Charge], orders: Iterable[Order], flag: str) -> list[Breach]:
    """Find orders that timed out without `flag`, although a ledger has their whole price.

    Its keeper must take no money for an order after answering that none will come.
    """
    unflagged = {order.id: order for order, _ in timeouts(orders) if not getattr(order, flag)}
    return [
        Breach(Promise.NEVER_BLIND, order.id, f"timed out with no flag, but {provider} was paid")
        for provider, _, order_id, amount, currency in ledger
        if (order := unflagged.get(order_id or ""))
        and currency == order.currency
        and amount >= order.amount
    ]


def audit_flags(history: History, orders: Iterable[Order]) -> list[Breach]:
    """Find timeouts that went on with no answer, although no person had released them.

    No limit may be set on the wait, and every provider must be one that can close a checkout.
    """
    return [
        Breach(Promise.NEVER_BLIND, order.id, f"gave up on {whom}, though nobody released it")
        for order, _ in timeouts(orders)
        for whom, is_flagged in (
            ("its provider", order.attempts_unverified),
            ("the confirm hook", order.unconfirmed),
        )
        if is_flagged and order.id not in history.released
    ]


def audit_holds(
    reasons: Mapping[str, str], held: Iterable[HeldOrder], feed: Iterable[Event]
) -> list[Breach]:
    """Hold the list of held orders against why each of some has waited beyond the grace.

    One that has ended is left to the other checks.
    """
    listed = {each.order.id: each.order.held_by for each in held}
    stories = grouped((event.data.order.id, event.type) for event in feed if event.data.order)
    breaches = []
    for order_id, reason in reasons.items():
        story = stories.get(order_id, [])
        if "order.paid" in story or "order.cancelled" in story:
            continue
        if (given := listed.get(order_id)) != reason:
            detail = f"waits for {reason}, but is listed as held by {given or 'nothing'}"
            breaches.append(Breach(Promise.NEVER_FORGOTTEN, order_id, detail))
        if (count := story.count("order.held")) != 1:
            detail = f"waits for {reason}, and has {count} order.held events"
            breaches.append(Breach(Promise.ALWAYS_TOLD, order_id, detail))
    return breaches


def audit_stock(
    orders: Iterable[Order],
    reserved: Collection[str],
    shipped: Mapping[str, int],
    released: Mapping[str, int],
) -> list[Breach]:
    """Hold a shop's stock, which it ships or releases on webhooks alone, against the orders."""
    status = {order.id: order.status for order in orders}
    breaches = [
        Breach(Promise.NEVER_FORGOTTEN, order_id, "holds stock, but is not listed")
        for order_id in reserved
        if order_id not in status
    ]
    for order_id in {*status, *shipped, *released}:
        state = status.get(order_id, "not listed")
        moves = shipped.get(order_id, 0), released.get(order_id, 0)
        if moves != (state == "paid", state == "cancelled"):
            promise = Promise.ONCE if any(moves) else Promise.ALWAYS_TOLD
            detail = f"is {state}, but was shipped {moves[0]} and released {moves[1]} times"
            breaches.append(Breach(promise, order_id, detail))
    return breaches


def audit_reminders(history: History, listing: Listing, most: float) -> list[Breach]:
    """Hold fired reminders against those that were set. Each may be `most` seconds late.

    Spans must have been given in seconds.
    """
    orders = {order.id: order for order in listing.orders}
    paid_at, fired = {}, {}
    for event in listing.events:
        if event.data.order and event.type == "order.paid":
            paid_at[event.data.order.id] = event.timestamp
        elif event.data.order and event.data.reminder:
            fired[event.data.order.id, event.data.reminder.name] = event
    breaches = []
    for (order_id, name), asked in history.reminders.items():
        event = fired.get((order_id, name))
        # The deadline counts as it stood when the reminder fired.
        if not (order := event.data.order if event else orders.get(order_id)):
            continue
        due_at = _reminder_due_at(asked, order, paid_at.get(order_id))
        # A request that was held up can set a reminder whose time has long passed.
        set_at = history.reminder_set_at[order_id, name]
        if event is None:
            if due_at and _had_to_fire(asked, order, max(due_at, set_at) + timedelta(seconds=most)):
                breaches.append((Promise.NEVER_FORGOTTEN, order_id, f"{name} never fired"))
        elif due_at is None or event.timestamp is None or event.timestamp < due_at - TICK:
            detail = f"{name} fired at {event.timestamp}, but was set for {due_at}"
            breaches.append((Promise.NEVER_EARLY, order_id, detail))
        elif (late := (event.timestamp - max(due_at, set_at)).total_seconds()) > most:
            breaches.append((Promise.NEVER_FORGOTTEN, order_id, f"{name} fired {late} s late"))
    return [Breach(*breach) for breach in breaches]


def _reminder_due_at(
    asked: Mapping[str, Any], order: Order, paid_at: datetime | None
) -> datetime | None:
    if "before_expiry" in asked:
        return order.expires_at - timedelta(seconds=asked["before_expiry"])
    if "after_paid" in asked:
        return paid_at and paid_at + timedelta(seconds=asked["after_paid"])
    at: datetime = asked["at"]
    return at


def _had_to_fire(asked: Mapping[str, Any], order: Order, latest: datetime) -> bool:
    """A reminder is dropped when its order is cancelled, and `before_expiry` when it is paid."""
    if "before_expiry" in asked:
        return latest < min(order.expires_at, order.paid_at or order.cancelled_at or latest)
    return order.cancelled_at is None or latest < order.cancelled_at


def audit_refunds(paid_back: Iterable[tuple[str, int]], listing: Listing) -> list[Breach]:
    """Hold what a provider paid back of each payment, by its reference, against what is settled."""
    payments = {payment.id: payment for payment in listing.payments}
    theirs = grouped(paid_back)
    ours = grouped(
        (payments[r.payment_id].reference, r.amount)
        for r in listing.refunds
        if r.status == "settled"
    )
    return [
        Breach(
            Promise.NO_MONEY_LOST, None, f"the provider paid back {paid} of {name}, not {listed}"
        )
        for name in {*theirs, *ours}
        if (paid := sorted(theirs[name])) != (listed := sorted(ours[name]))
    ]


def audit_near_misses(
    history: History, ids: Collection[str], orders: Iterable[Order]
) -> list[Breach]:
    """Find orders that were paid all but a little, and timed out with no person's word."""
    return [
        Breach(
            Promise.NEVER_BLIND, order.id, "timed out with a near miss, though nobody released it"
        )
        for order, _ in timeouts(orders)
        if order.id in ids and order.id not in history.released
    ]
