"""Every error that the API can answer, as RFC 9457 problem details."""

from http import HTTPStatus
from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.routing import Match

from app.api.call import Call
from app.events.feed import CursorExpired
from app.kit.errors import Outage
from app.orders.errors import Invalid, Refused
from app.schemas.field_errors import MOST_ERRORS, fault_members, plainly

MEDIA_TYPE = "application/problem+json"

CODES: dict[str, tuple[int, str]] = {
    "bad_signature": (400, "The callback is not signed by the provider, now, for this account."),
    "unauthorized": (401, "Send a valid key, as `Authorization: Bearer KEY`."),
    "read_only_key": (403, "This key can read, and can't change anything."),
    "forbidden": (403, "This key's role may not do this."),
    "not_found": (404, "There is no such route: see /docs."),
    "order_not_found": (404, "There is no order with this id."),
    "payment_not_found": (404, "There is no payment with this id."),
    "refund_not_found": (404, "There is no refund with this id."),
    "attempt_not_found": (404, "This order has no attempt with this id."),
    "reminder_not_found": (404, "This order has no reminder with this name."),
    "delivery_not_found": (404, "There is no such delivery. It may have been accepted since."),
    "provider_not_set_up": (404, "The settings for this provider's callbacks are not given."),
    "method_not_allowed": (405, "This route does not take this method: see /docs."),
    "order_exists": (409, "An order with this id has other terms."),
    "order_closed": (409, "The order has ended, which is final."),
    "order_pending": (409, "The order has not ended yet."),
    "already_paid": (409, "The order is already paid."),
    "deadline_passed": (409, "The order's deadline has passed."),
    "payment_conflict": (409, "This payment is recorded with another order or amount."),
    "attempt_conflict": (409, "This attempt is registered for another order."),
    "too_many_attempts": (409, "The order has 20 open attempts: close those that have failed."),
    "too_many_reminders": (409, "The order has 10 reminders waiting, or has had 100."),
    "version_conflict": (409, "The order or the pause has changed since that version."),
    "amount_below_received": (409, "The order has already received more than that."),
    "refund_closed": (409, "The refund is already settled or kept."),
    "refund_conflict": (409, "This reference is recorded for the payment with another amount."),
    "refund_sent": (409, "The refund is on its way to the buyer."),
    "payment_spent": (409, "Nothing is left of this payment."),
    "cannot_send": (409, "orderclock has no key for this payment's provider."),
    "cannot_close": (409, "orderclock has no key for this provider, and no close hook."),
    "receiver_not_configured": (409, "No process has this receiver, so nothing would be sent."),
    "cursor_expired": (
        410,
        "Events after this cursor were pruned, or the database was restored from a backup that is "
        "older than the cursor. Start again without `after`, skip the event ids that you have "
        "handled, and compare your orders with GET /v1/orders.",
    ),
    "body_too_large": (413, "The body is larger than this route takes."),
    "invalid_request": (422, "A field is missing, unknown or wrong: see `errors`."),
    "idempotency_key_reused": (422, "This Idempotency-Key was used with other terms."),
    "internal_error": (500, "A bug, which has been logged. The request is safe to send again."),
    "database_unavailable": (503, "The outcome is unknown. The request is safe to send again."),
    "overloaded": (503, "This process is at its capacity. Wait, and send the request again."),
    "loops_stalled": (503, "A background loop has stopped making passes."),
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


class Problem(Exception):
    def __init__(self, code: str, detail: str | None = None) -> None:
        self.code = code
        self.detail = detail


def problem_body(code: str, detail: str | None = None, **members: object) -> dict[str, Any]:
    status, meaning = CODES[code]
    return {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "code": code,
        "detail": detail or meaning,
        **members,
    }


def problem(code: str, detail: str | None = None, **members: object) -> Response:
    body = problem_body(code, detail, **members)
    status = body["status"]
    return Response(msgspec.json.encode(body), status, _HEADERS.get(status), MEDIA_TYPE)


def answer_errors(app: FastAPI) -> None:
    kinds = (Problem, Refused, Invalid, RequestValidationError, CursorExpired, Outage)
    for kind in (*kinds, HTTPException, Exception):
        app.add_exception_handler(kind, _answer)


async def _answer(request: Request, error: Exception) -> Response:
    match error:
        case Problem():
            return problem(error.code, error.detail)
        case Refused(code="idempotency_key_reused"):
            errors = [{"field": "Idempotency-Key", "message": error.detail}]
            return problem(error.code, error.detail, errors=errors)
        case Refused(order=None):
            return problem(error.code, error.detail)
        case Refused(order=order) if order is not None:
            return problem(
                error.code, error.detail, order=Call(request.scope).show(order, error.now)
            )
        case Invalid():
            return problem("invalid_request", **fault_members([error]))
        case RequestValidationError():
            faults = [plainly(each) for each in error.errors()[:MOST_ERRORS]]
            return problem("invalid_request", **fault_members(faults))
        case CursorExpired():
            return problem("cursor_expired")
        case Outage():
            return problem(Call(request.scope).admission.note_refusal(error))
        case HTTPException(status_code=404):
            return problem("not_found")
        case HTTPException(status_code=405):
            response = problem("method_not_allowed")
            response.headers["Allow"] = ", ".join(_methods_allowed(request))
            return response
    return problem("internal_error")  # Starlette raises it again, and the server logs it


def _methods_allowed(request: Request) -> list[str]:
    def allowed(method: str) -> bool:
        scope = {**request.scope, "method": method}
        return any(route.matches(scope)[0] is Match.FULL for route in request.app.routes)

    return [method for method in ("GET", "POST", "PUT", "PATCH", "DELETE") if allowed(method)]
