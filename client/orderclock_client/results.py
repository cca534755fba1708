"""What orderclock answers. Unknown fields are ignored, and a field added later needs a default."""

from datetime import date, datetime
from decimal import Decimal
from functools import cache
from typing import Any, Generic, Literal, TypeVar

import msgspec

T = TypeVar("T")


def decode(raw: bytes | msgspec.Raw, kind: type[T]) -> T:
    result: T = _decoder(kind).decode(raw)  # type: ignore[arg-type]  # a class is hashable
    return result


@cache
def _decoder(kind: type[Any]) -> msgspec.json.Decoder[Any]:
    # A float would lose digits of a fraction in metadata.
    return msgspec.json.Decoder(kind, float_hook=Decimal)


class Result(msgspec.Struct, frozen=True):
    pass


class OrderState(Result, frozen=True):
    """An order as one change left it. Events and hooks carry this."""

    id: str
    status: Literal["pending", "paid", "cancelled"]
    amount: int
    currency: str
    description: str | None
    metadata: dict[str, Any]
    payment_url: str | None
    created_at: datetime
    expires_at: datetime
    paid_at: datetime | None
    cancelled_at: datetime | None
    cancel_reason: str | None
    cancel_note: str | None
    attempts_unverified: bool
    amount_received: int
    amount_kept: int
    amount_refund_due: int
    amount_refunded: int
    version: int
    unconfirmed: bool = False
    held_by: str | None = None  # why it is still pending past its deadline


class Order(OrderState, frozen=True, kw_only=True):
    remaining_ms: int
    countdown_url: str


class Orders(Result, frozen=True):
    data: list[Order]


class Payment(Result, frozen=True):
    id: str
    order_id: str | None
    provider: str
    reference: str
    amount: int
    currency: str
    paid_at: datetime
    recorded_at: datetime
    outcome: str
    note: str | None = None
    mismatch_for: str | None = None  # the order that it names, and did not clearly pay


class Receipt(Result, frozen=True):
    payment: Payment
    order: Order


class Refund(Result, frozen=True):
    id: str
    order_id: str | None  # None for money that went back while it had no order
    payment_id: str
    amount: int
    currency: str
    reason: str
    status: str
    created_at: datetime
    settled_at: datetime | None
    kept_at: datetime | None = None
    reference: str | None = None
    note: str | None = None
    payment: Payment | None = None  # only in a list with `expand="payment"`
    sent_at: datetime | None = None  # while it is also due, it is on its way
    failed_at: datetime | None = None
    failure: str | None = None
    moved_to: str | None = None
    closed_by: str | None = None


class Attempt(Result, frozen=True):
    id: str
    order_id: str
    provider: str
    reference: str
    status: str
    created_at: datetime
    closed_at: datetime | None
    processing: bool = False  # the buyer has paid by a slow method, which has not settled yet
    amount: int | None = None


class Reminder(Result, frozen=True):
    name: str
    status: str
    kind: str
    due_at: datetime | None
    fired_at: datetime | None


class FiredReminder(Result, frozen=True):
    name: str
    due_at: datetime


class EventData(Result, frozen=True):
    order: OrderState | None = None
    payment: Payment | None = None
    refund: Refund | None = None
    reminder: FiredReminder | None = None
    attempt: Attempt | None = None


class Event(Result, frozen=True):
    id: str
    type: str
    timestamp: datetime
    data: EventData
    actor: str | None = None  # the key's name, the provider or the loop that caused it


class EventPage(Result, frozen=True):
    """Store `next_cursor` in the transaction that acts on the events."""

    data: list[Event]
    next_cursor: str


class Page(Result, Generic[T], frozen=True):
    data: list[T]
    next_cursor: str | None


class Rows(Result, Generic[T], frozen=True):
    """A list that comes whole, with no pages."""

    data: list[T]


class Delivery(Result, frozen=True):
    id: str
    status: str
    receiver_id: str
    url: str
    event_id: str
    event_type: str
    order_id: str | None
    tries: int
    last_error: str | None
    queued_at: datetime
    next_try_at: datetime | None


class Receiver(Result, frozen=True):
    id: str
    url: str
    seen_at: datetime
    status: str
    down_since: datetime | None
    waiting: int
    failed: int
    last_error: str | None
    configured: bool = True


class Replayed(Result, frozen=True):
    replayed: int


class Discarded(Result, frozen=True):
    discarded: int


class FailingOrder(Result, frozen=True):
    order_id: str
    failures: int
    retry_at: datetime
    error: str


class History(Result, frozen=True):
    order: Order
    events: list[Event]
    payments: list[Payment]
    refunds: list[Refund]
    attempts: list[Attempt]
    deliveries: list[Delivery]
    failure: FailingOrder | None
    reminders: list[Reminder] = msgspec.field(default_factory=list)
    held_by: str | None = None  # as the order's
    held_since: datetime | None = None
    last_error: str | None = None  # of the latest call about it, while it is held
    next_try_at: datetime | None = None


class HeldOrder(Result, frozen=True):
    order: Order
    held_since: datetime
    last_error: str | None
    next_try_at: datetime | None


class Released(Result, frozen=True):
    released: int


class Pause(Result, frozen=True):
    paused: bool
    expires_at: datetime | None
    note: str | None
    version: int = 0


class Act(Result, frozen=True):
    timestamp: datetime
    actor: str
    action: str
    order_id: str | None
    subject: str | None
    amount: int | None
    currency: str | None
    count: int | None
    until: datetime | None


class Sweep(Result, frozen=True):
    ok: bool
    shard: int
    shards: int
    cancelled: int
    ended_by_calls: int
    still_pending: int
    overdue: int
    paused: bool = False


class Match(Result, frozen=True):
    kind: str
    id: str
    order_id: str | None


class DayTotals(Result, frozen=True):
    date: date
    currency: str
    created: int
    paid: int
    timed_out: int
    cancelled: int  # on request
    amount_kept: int
    amount_refund_due: int
    amount_refunded: int


class WrongCurrencyTotals(Result, frozen=True):
    date: date
    currency: str
    amount_kept: int
    amount_refund_due: int
    amount_refunded: int


class MoneyMoved(Result, frozen=True):
    date: date
    provider: str
    currency: str
    received: int
    refunded: int
    net: int


class PayingStep(Result, frozen=True):
    up_to_seconds: int
    paid: int
    late: int


class TimeToPay(Result, frozen=True):
    data: list[PayingStep]
    paid: int
    late: int
    hold_seconds: int | None
    p50_seconds: int | None
    p90_seconds: int | None
    p99_seconds: int | None


class Owed(Result, frozen=True):
    currency: str
    refunds: int
    amount: int


class FieldError(Result, frozen=True):
    field: str
    message: str


class Problem(Result, frozen=True):
    code: str
    detail: str
    errors: list[FieldError] | None = None
    order: Order | None = None
