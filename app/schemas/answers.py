"""What orderclock answers and sends. `Order.of(record)` turns a stored record into its answer."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Raw
from pydantic import BaseModel, Field

from app.events.webhooks.states import ReceiverStatus
from app.events.webhooks.store import DeliveryStatus
from app.orders.models import (
    AttemptStatus,
    CancelReason,
    EventType,
    HeldBy,
    ReminderKind,
    ReminderState,
    Status,
)
from app.orders.money import Outcome, RefundReason, RefundStatus
from app.orders.store.gates import Period
from app.schemas.base import NOT_IN_RECORD, Answer, From, Long, View, one_of


class OrderState(Answer):
    """An order as one change left it."""

    id: str
    status: Status
    amount: Long
    currency: str
    description: str | None
    metadata: Annotated[dict[str, Any], From("metadata_json", Raw)]
    payment_url: str | None
    created_at: datetime
    expires_at: datetime
    paid_at: datetime | None
    cancelled_at: datetime | None = Field(description="When the cancel was written.")
    cancel_reason: str | None = one_of(CancelReason)
    cancel_note: str | None
    attempts_unverified: bool = Field(
        description="It timed out although no provider confirmed that its attempts were closed."
    )
    amount_received: Long = Field(description="Always the sum of the next three.")
    amount_kept: Long
    amount_refund_due: Long
    amount_refunded: Long
    version: int = Field(description="Goes up by one with each change.")
    unconfirmed: bool = Field(
        False, description="It timed out although the confirm hook gave no answer."
    )
    held_by: str | None = one_of(
        HeldBy, "Why it is pending past its deadline, and otherwise null.", default=None
    )


class Order(OrderState):
    remaining_ms: Long = Field(description="Until the deadline; 0 once past it, or ended.")
    countdown_url: str = Field(description="An unguessable, read-only page for the buyer.")


class Payment(Answer):
    id: str
    order_id: str | None
    provider: str
    reference: str
    amount: Long
    currency: str
    paid_at: datetime
    recorded_at: datetime
    outcome: str = one_of(Outcome, "What became of the money.")
    note: str | None = Field(
        None, description="Left by whoever recorded, accepted or dismissed it."
    )
    mismatch_for: str | None = Field(
        None,
        description="The order that it names and did not clearly pay, which it holds.",
    )


class Receipt(Answer):
    payment: Payment
    order: Order


class Refund(Answer):
    left_out_if_none = ("payment",)

    id: str
    order_id: str | None = Field(
        description="Null only for money that went back while it had no order."
    )
    payment_id: str
    amount: Long
    currency: str
    reason: str = one_of(RefundReason)
    status: RefundStatus
    created_at: datetime
    settled_at: datetime | None
    kept_at: datetime | None = None
    reference: str | None = Field(
        None, description="The provider's id for it, as it was settled with."
    )
    note: str | None = None
    sent_at: datetime | None = Field(
        None,
        description="When it was sent. While it is also `due`, it is on its way.",
    )
    failed_at: datetime | None = None
    failure: str | None = Field(None, description="Why it last failed, until it is sent again.")
    moved_to: str | None = Field(None, description="The order that its payment was assigned to.")
    closed_by: str | None = Field(None, description="The actor that settled or kept it.")
    payment: Annotated[Payment | None, NOT_IN_RECORD] = Field(
        None, description="Only in a list with `expand=payment`."
    )


class Attempt(Answer):
    id: str
    order_id: str
    provider: str
    reference: Annotated[str, From("registered_as")]
    status: str = one_of(AttemptStatus)
    created_at: datetime
    closed_at: datetime | None = Field(description="When it was found closed or paid.")
    processing: bool = Field(
        False, description="The buyer has paid by a slow method, which has not settled yet."
    )
    amount: Long | None = Field(None, description="If it was registered as paying a part.")


class FiredReminder(Answer):
    name: str
    due_at: datetime


class Reminder(Answer):
    name: str
    status: Annotated[str, From("state")] = one_of(ReminderState)
    kind: str = one_of(ReminderKind)
    due_at: datetime | None = Field(description="Null for `after_paid` until the order is paid.")
    fired_at: datetime | None


class Delivery(Answer):
    id: Annotated[str, From("delivery.id")]
    status: Annotated[str, From("delivery.status")] = one_of(DeliveryStatus)
    receiver_id: Annotated[str, From("delivery.receiver_id")]
    url: Annotated[str, From("delivery.url")] = Field(
        description="The receiver, without its user, password and query. "
        "Only an admin sees its path."
    )
    event_id: Annotated[str, From("event.id")]
    event_type: Annotated[str, From("event.type")]
    order_id: Annotated[str | None, From("event.order_id")]
    tries: Annotated[int, From("delivery.tries")]
    last_error: Annotated[str | None, From("delivery.last_error")]
    queued_at: Annotated[datetime, From("delivery.queued_at")]
    next_try_at: Annotated[datetime | None, From("delivery.next_at")]


class Receiver(Answer):
    id: str
    url: str = Field(description="As in a delivery.")
    seen_at: datetime = Field(description="When a worker last had it in its settings.")
    status: str = one_of(ReceiverStatus, "`refusing`: it is up, but has refused some events.")
    down_since: datetime | None
    waiting: int
    failed: int
    last_error: str | None
    configured: bool = Field(description="If not, nothing will send its backlog.")


class Receivers(Answer):
    data: list[Receiver]


class Discarded(Answer):
    discarded: int = Field(description="How many deliveries will never be sent.")


class Replayed(Answer):
    replayed: int = Field(description="How many deliveries will be sent again.")


class EventData(Answer):
    left_out_if_none = ("payment", "refund", "reminder", "attempt")

    order: OrderState | None = Field(
        description="Null only for `payment.dismissed`, which is about no order."
    )
    payment: Payment | None = None
    refund: Refund | None = None
    reminder: FiredReminder | None = None
    attempt: Attempt | None = None


class Event(Answer):
    id: str = Field(description="The same in the feed and in every webhook try.")
    type: str = one_of(EventType, "Ignore those that you don't know.")
    timestamp: Annotated[datetime, From("written_at")]
    actor: str | None = Field(
        description="The key's name, the provider or the loop that caused it. Null before 0.3.0."
    )
    data: Annotated[EventData, From()]


class CloseRequest(Answer):
    order: OrderState
    attempt: Attempt


class ConfirmRequest(Answer):
    orders: list[OrderState]


class CloseAnswer(BaseModel):
    """`paid` needs the payment's `reference`, `amount` and `currency`."""

    status: Literal["closed", "open", "processing", "paid"]
    reference: str | None = None
    amount: Long | None = None
    currency: str | None = None
    paid_at: datetime | None = None


class FailingOrder(Answer):
    order_id: str
    failures: int
    retry_at: datetime
    error: str


class History(Answer):
    order: Order
    events: list[Event]
    payments: list[Payment]
    refunds: list[Refund]
    attempts: list[Attempt]
    deliveries: list[Delivery] = Field(description="Webhooks that are queued and not yet accepted.")
    failure: FailingOrder | None = Field(description="Set while the order can't be ended.")
    reminders: list[Reminder] = Field(default_factory=list)
    held_by: Annotated[str | None, From("order.held_by")] = Field(
        None, description="As the order's."
    )
    held_since: Annotated[datetime | None, From("hold.since")] = None
    last_error: Annotated[str | None, From("hold.last_error")] = Field(
        None, description="Of the latest call about it, while it is held."
    )
    next_try_at: Annotated[datetime | None, From("hold.next_try_at")] = None


class HeldOrder(Answer):
    order: Order
    held_since: Annotated[datetime, From("since")]
    last_error: str | None
    next_try_at: datetime | None


class Released(Answer):
    released: int = Field(description="How many orders this request timed out.")


class Page(Answer):
    next_cursor: str | None = Field(description="Send it as `after`. Null on the last page.")


class Orders(Answer):
    data: list[Order]


class OrderPage(Page):
    data: list[Order]


class PaymentPage(Page):
    data: list[Payment]


class RefundPage(Page):
    data: list[Refund]


class AttemptPage(Page):
    data: list[Attempt]


class ReminderPage(Page):
    data: list[Reminder]


class DeliveryPage(Page):
    data: list[Delivery]


class FailingOrderPage(Page):
    data: list[FailingOrder]


class HeldOrderPage(Page):
    data: list[HeldOrder]


class EventPage(Answer):
    data: list[Event]
    next_cursor: str = Field(description="Always set: send it as `after` to get what comes next.")


class Sweep(Answer):
    ok: bool = Field(description="Nothing in this shard is still overdue.")
    shard: int
    shards: int
    cancelled: int
    ended_by_calls: int = Field(description="Always 0 here: the workers call providers.")
    still_pending: int = Field(description="Past their deadline, held or not.")
    overdue: int
    paused: bool = Field(False, description="Timeouts are paused, so this sweep made none.")


class Pause(Answer):
    paused: bool
    expires_at: datetime | None = Field(description="When it ends by itself.")
    note: str | None
    version: int = Field(description="Goes up by one with each pause that is started.")

    @classmethod
    def during(cls, period: Period) -> View:
        ends_at, note = (period.ends_at, period.note) if period.is_on else (None, None)
        return cls.of(paused=period.is_on, expires_at=ends_at, note=note, version=period.number)


class Act(Answer):
    timestamp: Annotated[datetime, From("done_at")]
    actor: str
    action: str = Field(description="Such as `order.cancel`, `refund.settle` or `pause.start`.")
    order_id: str | None
    subject: str | None = Field(description="The payment, refund, receiver or key, if any.")
    amount: Long | None
    currency: str | None
    count: int | None = Field(description="How many orders or webhooks it was done to.")
    until: Annotated[datetime | None, From("ends_at")] = Field(
        description="The new deadline, or the end of the pause."
    )


class ActivityPage(Answer):
    data: list[Act]
    next_cursor: str | None = Field(description="Send it as `after`. Null on the last page.")


class Health(Answer):
    status: Literal["ok"]


class Readiness(Answer):
    status: Literal["ok", "degraded"]
    database: Literal["up"]
    timer: Literal["up", "down"]


class FieldError(Answer):
    field: str
    message: str


class Problem(Answer):
    """RFC 9457. Branch on `code`; `detail` is for people."""

    left_out_if_none = ("errors", "order")

    type: str
    title: str
    status: int
    code: str
    detail: str
    errors: list[FieldError] | None = Field(None, description="With every 422.")
    order: Order | None = Field(None, description="When the order's state is the reason.")
