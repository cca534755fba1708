"""Everything that the client raises, with one class for each of orderclock's error codes."""

from typing import ClassVar

import httpx
import msgspec

from orderclock_client.results import FieldError, Order, Problem, decode


class OrderclockError(Exception):
    """The base of every error here."""


class Unreachable(OrderclockError):
    """No response came. The request may still have been carried out."""


class UnreadableMessage(OrderclockError):
    """A response or a signed request is not what orderclock sends there. Check the URL."""


class VerificationError(OrderclockError):
    """A webhook or a hook's request lacks a valid, recent signature. Answer it with a 400."""


class ApiError(OrderclockError):
    """An error response. A code that has no class of its own is raised as this class."""

    code: str | None = None  # None if the response is not orderclock's, but a proxy's
    status: int
    detail: str
    errors: list[FieldError]
    order: Order | None  # given when the order's state is the reason

    by_code: ClassVar[dict[str, type["ApiError"]]] = {}

    def __init_subclass__(cls, code: str | None = None) -> None:
        if code:
            cls.code = code
            cls.by_code[code] = cls

    @staticmethod
    def of(response: httpx.Response) -> "ApiError":
        try:
            problem = decode(response.content, Problem)
        except (msgspec.DecodeError, UnicodeDecodeError):
            problem = Problem(code="", detail=response.text[:200])
        label = f"{response.status_code} {problem.code or response.reason_phrase}"
        # The message is the only argument, so that a task queue can pickle the error.
        error = ApiError.by_code.get(problem.code, ApiError)(f"{label}: {problem.detail}")
        error.code, error.status = problem.code or None, response.status_code
        error.detail, error.order = problem.detail, problem.order
        error.errors = problem.errors or []
        return error


class BadSignature(ApiError, code="bad_signature"):
    """A provider's callback was refused."""


class Unauthorized(ApiError, code="unauthorized"):
    """The key is missing or wrong."""


class ReadOnlyKey(ApiError, code="read_only_key"):
    """The key may not do this."""


class Forbidden(ApiError, code="forbidden"):
    """The key's role may not do this."""


class NotFound(ApiError, code="not_found"):
    """There is no such route. Check the URL."""


class MethodNotAllowed(ApiError, code="method_not_allowed"):
    """The route does not take this method."""


class OrderNotFound(ApiError, code="order_not_found"):
    """No order has this id."""


class PaymentNotFound(ApiError, code="payment_not_found"):
    """No payment has this id."""


class RefundNotFound(ApiError, code="refund_not_found"):
    """No refund has this id."""


class AttemptNotFound(ApiError, code="attempt_not_found"):
    """The order has no such attempt."""


class ReminderNotFound(ApiError, code="reminder_not_found"):
    """The order has no such reminder."""


class DeliveryNotFound(ApiError, code="delivery_not_found"):
    """No delivery with this id is waiting."""


class ProviderNotSetUp(ApiError, code="provider_not_set_up"):
    """The provider has no settings."""


class OrderExists(ApiError, code="order_exists"):
    """A pending order has this id, with other terms."""


class OrderClosed(ApiError, code="order_closed"):
    """The order has ended. Do not reserve stock for it."""


class OrderPending(ApiError, code="order_pending"):
    """The order has not ended yet."""


class AlreadyPaid(ApiError, code="already_paid"):
    """The order is paid."""


class DeadlinePassed(ApiError, code="deadline_passed"):
    """The order's deadline has passed."""


class PaymentConflict(ApiError, code="payment_conflict"):
    """The payment is already recorded in another way."""


class AttemptConflict(ApiError, code="attempt_conflict"):
    """The checkout is registered for another order."""


class TooManyAttempts(ApiError, code="too_many_attempts"):
    """The order has all the open attempts that it may have."""


class TooManyReminders(ApiError, code="too_many_reminders"):
    """The order has all the reminders that it may have."""


class VersionConflict(ApiError, code="version_conflict"):
    """The order has changed since that version."""


class AmountBelowReceived(ApiError, code="amount_below_received"):
    """The order has already received more than that."""


class RefundClosed(ApiError, code="refund_closed"):
    """The refund was already settled or kept."""


class RefundConflict(ApiError, code="refund_conflict"):
    """The reference is recorded for this payment with another amount."""


class RefundSent(ApiError, code="refund_sent"):
    """The refund is on its way to the buyer."""


class PaymentSpent(ApiError, code="payment_spent"):
    """Nothing is left of the payment."""


class CannotSend(ApiError, code="cannot_send"):
    """orderclock has no key for the provider. Refund it yourself, and settle it."""


class CannotClose(ApiError, code="cannot_close"):
    """orderclock has no key for the provider, and no close hook."""


class ReceiverNotConfigured(ApiError, code="receiver_not_configured"):
    """No process has this receiver. If it has moved, replay with `to_receiver_id`."""


class CursorExpired(ApiError, code="cursor_expired"):
    """Start again without `after`, and skip the event ids that you have handled."""


class BodyTooLarge(ApiError, code="body_too_large"):
    """The request is too large."""


class InvalidRequest(ApiError, code="invalid_request"):
    """`errors` names each field that is wrong."""


class IdempotencyKeyReused(ApiError, code="idempotency_key_reused"):
    """The key was used for an order with other terms."""


class InternalError(ApiError, code="internal_error"):
    """orderclock failed. The request may still have been carried out."""


class DatabaseUnavailable(ApiError, code="database_unavailable"):
    """The database did not answer. The request may still have been carried out."""


class Overloaded(ApiError, code="overloaded"):
    """orderclock was too busy to start the request."""
