"""The Python client for orderclock. `errors` has a class for each error code."""

from orderclock_client import errors
from orderclock_client.client import AsyncClient, Client
from orderclock_client.errors import (
    ApiError,
    OrderclockError,
    Unreachable,
    UnreadableMessage,
    VerificationError,
)
from orderclock_client.hooks import CloseAnswer, ConfirmAnswer, Hooks, Paid
from orderclock_client.results import (
    Attempt,
    Event,
    HeldOrder,
    Order,
    OrderState,
    Payment,
    Receipt,
    Refund,
    Reminder,
)

__all__ = [
    "ApiError",
    "AsyncClient",
    "Attempt",
    "Client",
    "CloseAnswer",
    "ConfirmAnswer",
    "Event",
    "HeldOrder",
    "Hooks",
    "Order",
    "OrderState",
    "OrderclockError",
    "Paid",
    "Payment",
    "Receipt",
    "Refund",
    "Reminder",
    "Unreachable",
    "UnreadableMessage",
    "VerificationError",
    "errors",
]
