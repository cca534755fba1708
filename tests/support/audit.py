"""Holds what clients were told against what the service lists, promise by promise.

Only answers count as told. A request that met a 5xx or lost its reply may have gone either way,
so it binds the service to nothing but being consistent with itself.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

from tests.support.records import Event, Listing, Order, Payment, Refund

T = TypeVar("T")
PaymentName = tuple[str, str]  # provider and reference
Finding = tuple[str | None, str]  # the order, if there is one, and what is wrong
Span = tuple[datetime, datetime]

TICK = timedelta(milliseconds=1)  # the service stores no finer time


class Promise(StrEnum):
    ONCE = "once"
    NEVER_EARLY = "never early"
    NEVER_FORGOTTEN = "never forgotten"
    ALWAYS_TOLD = "always told"
    NO_MONEY_LOST = "no money lost"
    NEVER_BLIND = "never blind"


class Breach(NamedTuple):
    promise: Promise
    order_id: str | None
    detail: str


@dataclass
class History:
    """What clients were told."""

    deadlines: dict[str, datetime] = field(default_factory=dict)
    earliest_asked: dict[str, datetime] = field(default_factory=dict)  # in any change, by order
    changes: set[Order] = field(default_factory=set)
    endings: set[Order] = field(default_factory=set)
    payments: set[Payment] = field(default_factory=set)
    refused: set[PaymentName] = field(default_factory=set)
    unknown: set[PaymentName] = field(default_factory=set)
    attempts: dict[str, str] = field(default_factory=dict)  # order ids, by checkout
    released: set[str] = field(default_factory=set)  # the orders that any release has named
    accepted: set[str] = field(default_factory=set)  # payments, which changes their outcome
    pauses: list[Span] = field(default_factory=list)  # each from its answer to its earliest end
    reminders: dict[tuple[str, str], Mapping[str, Any]] = field(default_factory=dict)  # as sent
    reminder_set_at: dict[tuple[str, str], datetime] = field(default_factory=dict)  # as answered

    def told(self, order: Order, payment: Payment | None = None) -> None:
        """Note an answer to a create, an extension, a cancel or a payment."""
        self.promised(order.id, order.expires_at)
        if order.status != "pending":
            self.endings.add(order)
        if payment is not None:
            self.payments.add(payment)

    def promised(self, order_id: str, deadline: datetime) -> None:
        self.deadlines[order_id] = max(deadline, self.deadlines.get(order_id, deadline))

    def will_remind(self, order_id: str, reminders: Iterable[Mapping[str, Any]]) -> None:
        for reminder in reminders:
            self.reminders[order_id, reminder["name"]] = reminder
            self.reminder_set_at[order_id, reminder["name"]] = datetime.now(UTC)

    def may_shorten(self, order_id: str, deadline: datetime) -> None:
        """Note that a change with this deadline is about to be sent."""
        self.earliest_asked[order_id] = min(deadline, self.earliest_asked.get(order_id, deadline))

    def pause_may_end(self, moment: datetime) -> None:
        """Note that a resume, or another pause, is about to be sent."""
        self.pauses = [(start, min(end, moment)) for start, end in self.pauses]


def audit(history: History, listing: Listing, live: Sequence[Event] | None = None) -> list[Breach]:
    """Return every breach. `live` is what a reader saw who followed the feed from its start."""
    orders = {order.id: order for order in listing.orders}
    stories = grouped((e.data.order.id, e) for e in listing.events if e.data.order)
    checks = [
        (Promise.ONCE, _ended_once(history, orders, stories)),
        (Promise.NEVER_EARLY, _not_early(history, orders)),
        (Promise.NEVER_EARLY, _shortened_only_by_changes(stories)),
        (Promise.ONCE, _reminded_once(listing.events)),
        (Promise.NEVER_EARLY, _not_reminded_early(listing.events)),
        (Promise.NEVER_FORGOTTEN, _all_ended(history, orders)),
        (Promise.ALWAYS_TOLD, _changes_told(orders, stories)),
        (Promise.ALWAYS_TOLD, _answers_told(history, stories)),
        (Promise.ALWAYS_TOLD, _money_told(listing)),
        (Promise.ALWAYS_TOLD, _feed_whole(listing.events, live)),
        (Promise.NO_MONEY_LOST, _payments_recorded(history, listing.payments)),
        (Promise.NO_MONEY_LOST, _sums_agree(listing)),
        (Promise.NO_MONEY_LOST, _refunds_fit(listing)),
        (Promise.NEVER_BLIND, _none_in_a_pause(history, listing.orders)),
    ]
    return [Breach(promise, *finding) for promise, findings in checks for finding in findings]


def summary(breaches: Sequence[Breach], examples: int = 10) -> str:
    counts = Counter(breach.promise.value for breach in breaches)
    lines = [f"{b.promise}: {b.order_id}: {b.detail}" for b in breaches[:examples]]
    return "\n".join([f"{len(breaches)} breaches {dict(counts)}", *lines])


def grouped(pairs: Iterable[tuple[str | None, T]]) -> dict[str | None, list[T]]:
    groups: dict[str | None, list[T]] = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups


def timeouts(orders: Iterable[Order]) -> Iterator[tuple[Order, datetime]]:
    return ((o, o.cancelled_at) for o in orders if o.cancel_reason == "timeout" and o.cancelled_at)


def _none_in_a_pause(history: History, orders: Iterable[Order]) -> Iterator[Finding]:
    pauses = [(start, end - TICK) for start, end in history.pauses]
    for order, ended in timeouts(orders):
        for start, end in pauses:
            if start < ended <= end:
                yield order.id, f"timed out at {ended}, in the pause from {start} to {end}"


def _states(story: Iterable[Event]) -> list[Order]:
    return [event.data.order for event in story if event.data.order]


def _ended_once(
    history: History, orders: dict[str, Order], stories: dict[str | None, list[Event]]
) -> Iterator[Finding]:
    for told in history.endings:
        if (stored := orders.get(told.id)) and stored.ending != told.ending:
            yield told.id, f"a client was told {told.ending}, but it is {stored.ending}"
    for order in orders.values():
        stamps = order.paid_at is not None, order.cancelled_at is not None
        if stamps != (order.status == "paid", order.status == "cancelled"):
            yield order.id, f"its times contradict its status: {order.ending}"
        story = stories.get(order.id, [])
        ends = [event.type for event in story if event.type in ("order.paid", "order.cancelled")]
        if len(ends) > 1:
            yield order.id, f"ended more than once: {ends}"
        ended = False
        for state in _states(story):
            ended = ended or state.status != "pending"
            if ended and state.ending != order.ending:
                yield order.id, f"the feed shows {state.ending}, but it is {order.ending}"


def _not_early(history: History, orders: dict[str, Order]) -> Iterator[Finding]:
    for order in orders.values():
        if order.cancel_reason == "timeout" and order.cancelled_at and order.lateness < 0:
            yield order.id, f"timed out {-order.lateness} s before its deadline"
        promised = history.deadlines.get(order.id)
        if promised and order.id in history.earliest_asked:
            promised = min(promised, history.earliest_asked[order.id] - TICK)
        if promised and order.expires_at < promised:
            yield order.id, f"was promised until {promised}, but holds until {order.expires_at}"


def _shortened_only_by_changes(stories: dict[str | None, list[Event]]) -> Iterator[Finding]:
    for order_id, story in stories.items():
        for (before, after), event in zip(pairwise(_states(story)), story[1:], strict=True):
            if after.expires_at < before.expires_at and event.type != "order.updated":
                yield order_id, f"its deadline came forward in an {event.type}"


def _reminded_once(feed: Sequence[Event]) -> Iterator[Finding]:
    fired = set()
    for event in feed:
        if (reminder := event.data.reminder) and (order := event.data.order):
            if (order.id, reminder) in fired:
                yield order.id, f"{reminder} fired twice"
            if order.status == "cancelled":
                yield order.id, f"{reminder} fired after the order was cancelled"
            fired.add((order.id, reminder))


def _not_reminded_early(feed: Sequence[Event]) -> Iterator[Finding]:
    for event in feed:
        reminder, order, at = event.data.reminder, event.data.order, event.timestamp
        if reminder and order and (at is None or at < reminder.due_at):
            yield order.id, f"{reminder} fired at {at}"


def _answers_told(history: History, stories: dict[str | None, list[Event]]) -> Iterator[Finding]:
    for told in history.changes:
        if told not in _states(stories.get(told.id, [])):
            yield told.id, f"a change was answered {told}, which no event shows"


def _all_ended(history: History, orders: dict[str, Order]) -> Iterator[Finding]:
    for order_id in history.deadlines.keys() - orders.keys():
        yield order_id, "acknowledged, but not listed"
    for order in orders.values():
        if order.status == "pending":
            yield order.id, f"still pending; its deadline is {order.expires_at}"


def _changes_told(
    orders: dict[str, Order], stories: dict[str | None, list[Event]]
) -> Iterator[Finding]:
    for order_id in stories.keys() - orders.keys():
        yield order_id, "has events, but is not listed"
    for order in orders.values():
        story = stories.get(order.id, [])
        types, states = [event.type for event in story], _states(story)
        if types[:1] != ["order.created"] or types.count("order.created") > 1:
            yield order.id, f"does not start with its one order.created: {types}"
        if order.status != "pending" and f"order.{order.status}" not in types:
            yield order.id, f"has no order.{order.status}: {types}"
        versions = [state.version for state in states]
        if versions != sorted(versions) or set(versions) != set(range(1, order.version + 1)):
            yield order.id, f"is at version {order.version}, but the feed has {versions}"
        if states and states[-1] != order:
            yield order.id, f"its last event shows {states[-1]}, but it is {order}"


def _money_told(listing: Listing) -> Iterator[Finding]:
    expected: Counter[tuple[str, str | None, str]] = Counter()
    expected.update(("payment.recorded", p.order_id, p.id) for p in listing.payments if p.order_id)
    expected.update(("refund.due", r.order_id, r.id) for r in listing.refunds)
    closed = (refund for refund in listing.refunds if refund.status != "due")
    expected.update((f"refund.{r.status}", r.order_id, r.id) for r in closed)
    told: Counter[tuple[str, str | None, str]] = Counter()
    for event in listing.events:
        subject = event.data.refund if event.type.startswith("refund.") else event.data.payment
        if subject and not event.type.startswith(("order.", "refund.sent", "refund.failed")):
            told[event.type, subject.order_id, subject.id] += 1
        if (event.data.order is None) != (event.type == "payment.dismissed"):
            yield None, f"{event.type} {event.id} has the order {event.data.order}"
    for payment in listing.payments:
        dismissal = "payment.dismissed", None, payment.id
        # A report for an order undoes a dismissal, whose event stays.
        if payment.outcome == "dismissed" or (payment.order_id and dismissal in told):
            expected[dismissal] = 1
    for kind, order_id, subject_id in expected - told:
        yield order_id, f"no {kind} for {subject_id}"
    for kind, order_id, subject_id in told - expected:
        yield order_id, f"a {kind} too many for {subject_id}"


def _feed_whole(feed: Sequence[Event], live: Sequence[Event] | None) -> Iterator[Finding]:
    for event_id, count in Counter(event.id for event in feed).items():
        if count > 1:
            yield None, f"{count} events share the id {event_id}"
    if live is None or list(live) == list(feed):
        return
    seen = {event.id for event in live}
    missed = [event for event in feed if event.id not in seen]
    for event in missed:
        order = event.data.order
        yield order.id if order else None, f"the live reader missed {event.type} {event.id}"
    if not missed:
        yield None, "the live reader saw other events, or another sequence, than the feed holds"


def _payments_recorded(history: History, payments: Sequence[Payment]) -> Iterator[Finding]:
    for payment in (
        p for p in history.payments.difference(payments) if p.id not in history.accepted
    ):
        yield payment.order_id, f"acknowledged, but not listed as told: {payment}"
    refused = history.refused - history.unknown
    refused -= {(payment.provider, payment.reference) for payment in history.payments}
    seen: set[PaymentName] = set()
    for payment in payments:
        name = payment.provider, payment.reference
        if name in seen:
            yield payment.order_id, f"{name} is recorded twice"
        if name in refused:
            yield payment.order_id, f"{name} was refused, yet recorded"
        seen.add(name)


def _sums_agree(listing: Listing) -> Iterator[Finding]:
    payments = grouped((payment.order_id, payment) for payment in listing.payments)
    refunds = grouped((refund.order_id, refund) for refund in listing.refunds)
    for order in listing.orders:
        parts = order.amount_kept, order.amount_refund_due, order.amount_refunded
        if order.amount_received != sum(parts):
            yield order.id, f"received {order.amount_received}, but accounts for {parts}"
        paid = sum(p.amount for p in payments.get(order.id, ()) if p.currency == order.currency)
        if order.amount_received != paid:
            yield order.id, f"received {order.amount_received}, but its payments make {paid}"
        own = [r for r in refunds.get(order.id, ()) if r.currency == order.currency]
        listed = tuple(sum(r.amount for r in own if r.status == s) for s in ("due", "settled"))
        if parts[1:] != listed:
            yield order.id, f"has {parts[1:]} due and refunded, but its refunds make {listed}"
        keeps = {"paid": order.amount, "cancelled": 0}.get(order.status, order.amount_kept)
        if order.status != "pending":
            keeps += sum(refund.amount for refund in own if refund.status == "kept")
        if order.amount_kept != keeps:
            yield order.id, f"is {order.status}, yet keeps {order.amount_kept} of {order.amount}"


def _refunds_fit(listing: Listing) -> Iterator[Finding]:
    refunds: dict[str | None, list[Refund]] = grouped((r.payment_id, r) for r in listing.refunds)
    for payment in listing.payments:
        owed = [(refund.amount, refund.currency) for refund in refunds.pop(payment.id, [])]
        if len(owed) > 1:
            yield payment.order_id, f"{payment.id} has {len(owed)} refunds"
        unwanted = payment.outcome in ("late", "duplicate", "wrong_currency")
        if unwanted and (payment.amount, payment.currency) not in owed:
            yield payment.order_id, f"{payment.outcome} {payment.id} is not owed back in full"
    for payment_id, strays in refunds.items():
        yield strays[0].order_id, f"a refund for the unlisted payment {payment_id}"
