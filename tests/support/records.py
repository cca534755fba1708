"""What the public API lists, as compact records: an audit may hold a million of them."""

from datetime import datetime

from msgspec import Struct


class Order(Struct, frozen=True, gc=False):
    id: str
    status: str
    amount: int
    currency: str
    expires_at: datetime
    version: int
    paid_at: datetime | None = None
    cancelled_at: datetime | None = None
    cancel_reason: str | None = None
    amount_received: int = 0
    amount_kept: int = 0
    amount_refund_due: int = 0
    amount_refunded: int = 0
    attempts_unverified: bool = False
    unconfirmed: bool = False

    @property
    def ending(self) -> tuple[str, datetime | None, datetime | None, str | None]:
        """The facts that may never change once the order has left `pending`."""
        return self.status, self.paid_at, self.cancelled_at, self.cancel_reason

    @property
    def lateness(self) -> float:
        """Seconds from the deadline to the cancel, both as stored."""
        assert self.cancelled_at is not None, f"{self.id} is {self.status}"
        return (self.cancelled_at - self.expires_at).total_seconds()


class Waiting(Struct, frozen=True, gc=False):
    """`held_by` is no part of `Order`, since it changes with no new version."""

    id: str
    held_by: str | None


class HeldOrder(Struct, frozen=True, gc=False):
    order: Waiting


class Payment(Struct, frozen=True, gc=False):
    id: str
    order_id: str | None
    provider: str
    reference: str
    amount: int
    currency: str
    outcome: str


class Refund(Struct, frozen=True, gc=False):
    id: str
    order_id: str
    payment_id: str
    amount: int
    currency: str
    status: str


class FiredReminder(Struct, frozen=True, gc=False):
    name: str
    due_at: datetime


class EventData(Struct, frozen=True, gc=False):
    order: Order | None = None  # a dismissed payment has none
    payment: Payment | None = None
    refund: Refund | None = None
    reminder: FiredReminder | None = None


class Event(Struct, frozen=True, gc=False):
    id: str
    type: str
    data: EventData
    timestamp: datetime | None = None


class Listing(Struct):
    """Everything that the service lists, read once its orders have stopped changing."""

    orders: list[Order]
    payments: list[Payment]
    refunds: list[Refund]
    events: list[Event]
