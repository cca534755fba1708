"""Attempts: the checkouts that a shop has started for an order."""

import re
from typing import Annotated

from fastapi import APIRouter, Path, Query, Response

from app.api.call import Call, answer
from app.api.openapi import refuses
from app.api.problems import Problem
from app.api.routing import KeyedRoute, OrderId
from app.orders.errors import order_not_found
from app.orders.store import listing, lookups
from app.schemas import answers
from app.schemas.requests import AttemptClosing, NewAttempt, Paging

router = APIRouter(prefix="/v1/orders/{id}/attempts", tags=["Attempts"], route_class=KeyedRoute)


@router.post(
    "",
    summary="Register an attempt",
    status_code=201,
    response_model=answers.Attempt,
    responses={200: {"model": answers.Attempt, "description": "Sent before: the stored attempt."}},
    openapi_extra=refuses(
        "order_not_found",
        "order_closed",
        "deadline_passed",
        "attempt_conflict",
        "too_many_attempts",
    ),
)
async def create_attempt(call: Call, id: OrderId, body: NewAttempt) -> Response:
    """Register a checkout before you send the buyer to it.

    At the deadline, orderclock has the provider close it before it cancels the order, so no order
    is cancelled while its buyer is paying. The reference of an attempt that is closed, or whose
    order has ended, can be registered for a new order.
    """
    service = call.service.attempt_service
    attempt, is_new = await service.open(id, body.provider, body.reference, body.amount)
    return answer(answers.Attempt.of(attempt), 201 if is_new else 200)


@router.get(
    "",
    summary="List an order's attempts",
    response_model=answers.AttemptPage,
    openapi_extra=refuses("order_not_found"),
)
async def list_attempts(call: Call, id: OrderId, query: Annotated[Paging, Query()]) -> Response:
    """Oldest first."""
    async with call.service.database.reading() as session:
        if await lookups.orders.find(session, id=id) is None:
            raise order_not_found(id)
    found, cursor = await call.read_page(listing.attempts, query, listing.Filters({"order_id": id}))
    return answer(answers.AttemptPage.of(data=found, next_cursor=cursor))


@router.post(
    "/{attempt_id}/close",
    summary="Close an attempt",
    response_model=answers.Attempt,
    responses={
        202: {"model": answers.Attempt, "description": "Its provider has not closed it yet."}
    },
    openapi_extra=refuses(
        "attempt_not_found", "order_not_found", "invalid_request", "cannot_close"
    ),
)
async def close_attempt(
    call: Call,
    id: OrderId,
    attempt_id: Annotated[str, Path(description="From the list.")],
    body: AttemptClosing | None = None,
) -> Response:
    """Say that it can take no more money, so that nothing waits for it.

    With `at_provider`, orderclock closes it there, and waits up to 3 s for the result. Look at its
    `status`: the buyer may have paid. No order ends before its deadline.
    """
    if not re.fullmatch("att_[0-9a-f]{32}", attempt_id):
        raise Problem("attempt_not_found")
    service = call.service.attempt_service
    close = service.close_at_provider if body and body.at_provider else service.close
    attempt = await close(id, attempt_id)
    return answer(answers.Attempt.of(attempt), 202 if attempt.status == "open" else 200)
