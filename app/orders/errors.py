"""Why a request is refused. A refusal rolls its transaction back, so it records nothing."""

from typing import Literal

from app.orders.models import Order

Code = Literal[
    "forbidden",
    "order_not_found",
    "refund_not_found",
    "attempt_not_found",
    "payment_not_found",
    "reminder_not_found",
    "order_exists",
    "order_closed",
    "order_pending",
    "already_paid",
    "deadline_passed",
    "payment_conflict",
    "attempt_conflict",
    "too_many_attempts",
    "too_many_reminders",
    "version_conflict",
    "amount_below_received",
    "refund_closed",
    "refund_conflict",
    "refund_sent",
    "payment_spent",
    "cannot_send",
    "cannot_close",
    "idempotency_key_reused",
]


class Refused(Exception):
    """The request is well formed, but what is stored does not allow it."""

    def __init__(self, code: Code, detail: str, order: Order | None = None, now: int = 0) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
        self.order = order  # as it stood at `now`
        self.now = now


class RepeatOfEnded(Refused):
    """The same order was sent again after it had ended."""


class Invalid(Exception):
    """A field's value is wrong."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(f"{field} {message}")
        self.field = field
        self.message = message


def order_not_found(order_id: str) -> Refused:
    return Refused("order_not_found", f"There is no order {order_id[:80]!r}.")


def order_closed(order: Order) -> Refused:
    return Refused("order_closed", f"Order {order.id} is {order.status}, which is final.", order)


def already_paid(order: Order) -> Refused:
    return Refused("already_paid", f"Order {order.id} is already paid.", order)


def deadline_passed(order: Order, now: int) -> Refused:
    detail = f"The deadline of order {order.id} has passed."
    return Refused("deadline_passed", detail, order, now)


def payment_not_found(payment_id: str) -> Refused:
    return Refused("payment_not_found", f"There is no payment {payment_id!r}.")
