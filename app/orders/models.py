"""The values that rules work on. Times are epoch milliseconds; amounts are minor units."""

import secrets
import time
from collections.abc import Mapping
from typing import Any, Literal, Self, get_args

from msgspec import Struct
from msgspec.structs import replace

from app.kit.actor import TIMER
from app.kit.times import END_OF_TIME
from app.orders.money import Account, Money, Payment, Refund, Reversal
from app.outbound.calls import Failure

Status = Literal["pending", "paid", "cancelled"]
CancelReason = Literal["timeout", "requested"]
ReminderKind = Literal["before_expiry", "after_paid", "at"]
ReminderState = Literal["waiting", "fired", "dropped"]
HeldBy = Literal[
    "pause", "attempts", "confirm_hook", "payment_processing", "payment_mismatch", "worker"
]
# What brought a timeout about. `news`: an attempt was closed, or a late payment reported.
Cause = Literal["timer", "sweeper", "news", "confirm", "release"]
AttemptStatus = Literal["open", "closed", "paid"]
# In the order that the events of one change take in the feed.
EventType = Literal[
    "order.created",
    "order.extended",
    "order.updated",
    "attempt.processing",
    "attempt.failed",
    "payment.recorded",
    "order.held",
    "order.paid",
    "order.cancelled",
    "refund.due",
    "refund.failed",
    "refund.settled",
    "refund.kept",
    "payment.dismissed",
    "order.reminder",
    "order.erased",
]
EVENT_TYPES: tuple[EventType, ...] = get_args(EventType)

ORDER_ID = r"^[A-Za-z0-9][A-Za-z0-9_.:-]{0,63}$"
MAX_AMOUNT = 2**53 - 1
REMINDER_MARK = "@"  # starts a reminder's id, and no order's, so that the two can share the timers
NO_ORDER = 0  # the `order_seq` of an event about no order
HELD = END_OF_TIME + 1  # the `check_at` of an order that waits for an answer, and needs no timer


def new_id(prefix: str = "") -> str:
    """Return 32 hex digits that start with the time, so that new rows share index pages."""
    return f"{prefix}{time.time_ns() // 1_000_000:012x}{secrets.token_hex(10)}"


def is_reminder(timer_id: str) -> bool:
    return timer_id.startswith(REMINDER_MARK)


class HoldLimits(Struct, frozen=True):
    default: int
    longest: int
    grace: int
    max_wait: int | None = None
    confirms: bool = False  # whether this process's own settings name a confirm hook


class Deadline(Struct, frozen=True):
    """A deadline as a shop asks for it: a span from now, or a time."""

    expires_in: int | None = None
    expires_at: int | None = None


class ReminderDraft(Struct, frozen=True):
    """A reminder as a shop asks for it. `ms` is a time for `at`, and otherwise a span."""

    name: str
    kind: ReminderKind
    ms: int


class Reminder(Struct, frozen=True):
    id: str
    order_id: str
    name: str
    kind: ReminderKind
    ms: int
    state: ReminderState = "waiting"
    due_at: int | None = None  # unknown for `after_paid` until the order is paid
    check_at: int | None = None
    fired_at: int | None = None
    replaced: bool = False  # by another of its name; it is kept for its event

    @property
    def draft(self) -> ReminderDraft:
        return ReminderDraft(self.name, self.kind, self.ms)


class Draft(Struct, frozen=True):
    """An order as a shop asks for it."""

    id: str
    amount: int
    currency: str
    description: str | None = None
    metadata_json: str = "{}"
    payment_url: str | None = None
    expires_in: int | None = None
    expires_at: int | None = None
    allow_overdue: bool = False
    reminders: tuple[ReminderDraft, ...] = ()


class Order(Struct, frozen=True):
    seq: int
    id: str
    amount: int
    currency: str
    description: str | None
    metadata_json: str
    payment_url: str | None
    created_at: int
    expires_at: int
    check_at: int | None
    status: Status = "pending"
    version: int = 1
    paid_at: int | None = None
    cancelled_at: int | None = None
    cancel_reason: CancelReason | None = None
    cancel_note: str | None = None
    amount_received: int = 0
    amount_kept: int = 0
    amount_refund_due: int = 0
    amount_refunded: int = 0
    open_attempts: int = 0
    attempts_unverified: bool = False
    unconfirmed: bool = False  # it timed out with no answer from the confirm hook
    confirmed_unpaid: bool = False  # it timed out on the confirm hook's answer
    stamped_link: bool = False  # its countdown link holds more than its seq, unlike those of 0.1.0
    has_reminders: bool = False
    terms_since: int = 1  # the version that gave it today's terms
    overruled_by: Literal["release", "limit"] | None = None  # what ended its wait for an answer
    mismatches: str | None = None  # the ids of payments that name it, and do not clearly pay it
    held_by: HeldBy | None = None  # not stored with it, but worked out whenever it is read

    @property
    def is_held(self) -> bool:
        """Whether it has been taken up as overdue, and waits for an answer."""
        return (self.check_at or 0) > max(self.expires_at, self.created_at)

    @property
    def mismatch_ids(self) -> list[str]:
        return (self.mismatches or "").split()

    def remaining_ms(self, now: int) -> int:
        return max(self.expires_at - now, 0) if self.status == "pending" else 0


class PastTerms(Struct, frozen=True):
    """What an order had before a version."""

    order_id: str
    until_version: int
    amount: int
    description: str | None
    metadata_json: str
    payment_url: str | None

    def put_on(self, order: Order) -> Order:
        return replace(order, **{name: getattr(self, name) for name in CHANGEABLE_TERMS})


CHANGEABLE_TERMS = ("amount", "description", "metadata_json", "payment_url")


class Update(Struct, frozen=True):
    """A change to a pending order, as a shop asks for it."""

    terms: Mapping[str, Any]  # new values for some of CHANGEABLE_TERMS
    deadline: Deadline | None = None
    version: int | None = None


class Name(Struct, frozen=True):
    """What a provider knows a payment or an attempt by."""

    provider: str
    reference: str


class Attempt(Struct, frozen=True):
    id: str
    order_id: str
    provider: str
    reference: str
    created_at: int
    status: AttemptStatus = "open"
    closed_at: int | None = None
    calls: int = 0
    said_open: bool = False  # its provider has answered that it can still be paid
    progress: Literal["processing", "failed"] | None = None  # of the buyer's latest try to pay
    last_word: str | None = None  # what was known of it when its order timed out, for the audit
    amount: int | None = None  # if it is meant to pay only a part
    close_asked: bool = False  # the shop wants it closed at its provider, without waiting
    # Set once another order has the reference. `reference` is then the attempt's id, to be unique.
    former_reference: str | None = None

    @property
    def registered_as(self) -> str:
        return self.former_reference or self.reference

    @property
    def processing(self) -> bool:
        return self.status == "open" and self.progress == "processing"


def new_attempt(
    order_id: str, provider: str, reference: str, amount: int | None, now: int = 0
) -> Attempt:
    return Attempt(new_id("att_"), order_id, provider, reference, now, amount=amount)


# What a provider says of an attempt, unless it has taken money.
Standing = Literal[
    "closed",  # it can take no more money
    "failed",  # the same, after a payment that did not go through
    "declined",  # a payment did not go through, and the buyer may try again
    "processing",  # the buyer has paid by a slow method
    "open",  # it is unpaid, and cannot be closed
    "not_begun",  # there is nothing to close yet, since no buyer has come
]
Answer = Standing | Money
# What came of asking a provider or the shop. `nobody`: there is none to ask. `none`: no answer.
# `paid`: it told of money that could not be recorded.
Said = Literal[
    "closed",
    "not_begun",
    "open",
    "processing",
    "nobody",
    "unpaid",
    "wait",
    "unusable",
    "paid",
    "none",
]


class Heard(Struct, frozen=True):
    """The result of one call about an order: to an attempt's provider, or else to the shop."""

    attempt_id: str | None
    said: Said
    asked_at: int
    worker: int
    failure: Failure | None = None
    was_held_up: bool = False


class Notice(Struct, frozen=True):
    """What a provider's callback says, with whatever it knows of the attempt and the order."""

    provider: str
    answer: Answer | None
    attempt_reference: str | None = None
    order_id: str | None = None
    secondary: bool = False  # it may be about a checkout whose own callback knows the sums better
    reversals: tuple[Reversal, ...] = ()
    is_news: bool = True  # or else its money came long ago, and its order may have been deleted
    invoice: str | None = None  # by which a subscription's checkout knows the same money
    needs_attempt: bool = False  # a buyer can make such a checkout, and name any order in it


class Hint(Struct, frozen=True):
    """A callback that proves nothing, and only says which payment to look up."""

    provider: str
    reference: str
    topic: str = ""  # the adapter's own word for what the reference names, if not a payment
    payment: str | None = None  # with a topic, the payment that the thing is said to belong to


class Verdict(Struct, frozen=True):
    """What the shop's confirm hook says of one order."""

    payments: tuple[Money, ...] = ()
    final: bool = False  # no more money is coming
    error: str | None = None  # why the answer could not be used
    says_paid: bool = False  # with an error: it told of money all the same


class Gates(Struct, frozen=True):
    """What holds timeouts back at one moment, apart from an order's own attempts."""

    pause_ends: int = 0  # of the latest pause, which is still on if this lies ahead
    confirms: bool = False  # whether the shop must be asked first

    def is_paused(self, now: int) -> bool:
        return now < self.pause_ends

    def due_at(self, order: Order) -> int:
        """Return when an order may first time out. Its grace and its lateness count from then."""
        return max(order.expires_at, order.created_at, self.pause_ends)


NO_GATES = Gates()


class Change(Struct, frozen=True):
    """What one transaction does to one locked order. A rule takes one and returns one.

    It starts as the facts that rules need, with nothing to write.
    """

    now: int
    order: Order
    partials: tuple[Payment, ...] = ()  # the payments of a pending order
    open_attempts: tuple[Attempt, ...] = ()
    known_payment: Payment | None = None  # the one that the request names, if it is on record

    events: tuple[tuple[EventType, str | None], ...] = ()  # each with the id of what it is about
    payment: Payment | None = None
    refunds: tuple[Refund, ...] = ()
    attempts: tuple[Attempt, ...] = ()

    actor: str = TIMER
    gates: Gates = NO_GATES
    past_terms: PastTerms | None = None
    reminders: tuple[Reminder, ...] = ()  # all of the order's, oldest first
    changed_reminders: frozenset[str] = frozenset()  # the ids of those to write
    became_paid_at: int | None = None  # read only if a reminder needs it
    known_attempt: Attempt | None = None  # as `known_payment`

    strays: tuple[Payment, ...] = ()  # unmatched payments among a pending order's `mismatches`
    known_refunds: tuple[Refund, ...] = ()  # of `partials` and of `known_payment`
    known_reversals: tuple[Reversal, ...] = ()  # of the payment that the request names
    reversals: tuple[Reversal, ...] = ()  # those that this change has booked
    replaced: tuple[Payment | Refund, ...] = ()  # as they were, for their earlier events
    arisen: tuple[Account, ...] = ()  # whose newest refund has just become due, for AUTO_REFUND

    # For app/timeouts, which has the last word on a change to an overdue order.
    cause: Cause | None = None  # to look at the order now, if it is due
    heard: Heard | None = None
    late_ms: int | None = None  # of a timeout, without the time for which the order was held

    @property
    def is_due(self) -> bool:
        return self.order.status == "pending" and self.now >= self.gates.due_at(self.order)

    def differs_from(self, start: Self) -> bool:
        rows = self.payment or self.refunds or self.reversals or self.attempts
        return self.order != start.order or bool(rows or self.changed_reminders)

    def account(self, payment: Payment) -> Account:
        """Return a payment with its refunds, as they stand in this change."""
        refunds = {each.id: each for each in (*self.known_refunds, *self.refunds)}
        return Account(payment, tuple(r for r in refunds.values() if r.payment_id == payment.id))

    def with_payment(self, payment: Payment, was: Payment | None = None) -> Self:
        return replace(self, payment=payment, replaced=(*self.replaced, *filter(None, [was])))

    def with_mismatch(self, payment_id: str, holds: bool = True) -> Self:
        ids = [each for each in self.order.mismatch_ids if each != payment_id]
        return self.with_order(mismatches=" ".join([*ids, payment_id] if holds else ids) or None)

    @property
    def reminders_to_save(self) -> list[Reminder]:
        return [each for each in self.reminders if each.id in self.changed_reminders]

    def with_order(self, **fields: Any) -> Self:
        return replace(self, order=replace(self.order, **fields))

    def with_attempt(self, attempt: Attempt) -> Self:
        still_open = tuple(each for each in self.open_attempts if each.id != attempt.id)
        still_open += (attempt,) if attempt.status == "open" else ()
        return replace(
            self.with_order(open_attempts=len(still_open)),
            open_attempts=still_open,
            attempts=(*(each for each in self.attempts if each.id != attempt.id), attempt),
        )

    def with_event(self, type_: EventType, about: str | None = None) -> Self:
        """Add an event. However many a change has, the version goes up by one."""
        changed = self if self.events else self.with_order(version=self.order.version + 1)
        return replace(changed, events=(*self.events, (type_, about)))
