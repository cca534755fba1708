"""Refunds: listing them, and sending, settling, keeping or recording each."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from msgspec.structs import replace

from app.api.call import Call, answer
from app.api.openapi import refuses
from app.api.routing import KeyedRoute, PaymentId, RefundId
from app.orders.money import Refund
from app.orders.store import listing, lookups
from app.schemas import answers
from app.schemas.queries import Expansion, RefundFilters
from app.schemas.requests import Paging, RefundReport, Remark, Settlement

router = APIRouter(prefix="/v1", tags=["Payments"], route_class=KeyedRoute)


class RefundQuery(RefundFilters, Expansion, Paging):
    pass


@router.get("/refunds", summary="List refunds", response_model=answers.RefundPage)
async def list_refunds(call: Call, query: Annotated[RefundQuery, Query()]) -> Response:
    """With `status=due`, the money that buyers are owed. Those with `sent_at` are on their way."""
    refunds, cursor = await call.read_page(listing.refunds, query, query.filters())
    payments = {}
    if query.expand:
        async with call.service.database.reading() as session:
            payments = await lookups.payments_of(session, refunds)
    data = [answers.Refund.of(each, payment=payments.get(each.payment_id)) for each in refunds]
    return answer(answers.RefundPage.of(data=data, next_cursor=cursor))


@router.post(
    "/refunds/{id}/settle",
    summary="Settle a refund",
    response_model=answers.Refund,
    openapi_extra=refuses("refund_not_found", "refund_closed", "refund_sent"),
)
async def settle_refund(call: Call, id: RefundId, body: Settlement | None = None) -> Response:
    """Record that you have given it back. Sent again, it changes nothing.

    The answer then has the header `Idempotent-Replayed: true`, as it does for `keep`.
    """
    body = body or Settlement()
    return _answer(
        call, *await call.service.refund_service.settle(id, body.reference, body.note, body.amount)
    )


@router.post(
    "/refunds/{id}/keep",
    summary="Keep a refund's money",
    response_model=answers.Refund,
    openapi_extra=refuses("refund_not_found", "refund_closed", "refund_sent"),
)
async def keep_refund(call: Call, id: RefundId, body: Remark | None = None) -> Response:
    """Record that you keep it, as for an order that you fulfilled after all. Its status stays."""
    return _answer(call, *await call.service.refund_service.keep(id, body.note if body else None))


@router.post(
    "/refunds/{id}/send",
    summary="Send a refund",
    status_code=202,
    response_model=answers.Refund,
    openapi_extra=refuses("refund_not_found", "refund_closed", "cannot_send"),
)
async def send_refund(call: Call, id: RefundId) -> Response:
    """Have the provider pay it, at most once. An authorisation is cancelled instead.

    It stays `due`, with `sent_at`, until the provider confirms. Then comes `refund.settled`, or
    else `refund.failed`.
    """
    return _answer(call, *await call.service.refund_service.send(id), status=202)


@router.post(
    "/payments/{id}/refunds",
    summary="Record a refund",
    status_code=201,
    response_model=answers.Refund,
    responses={
        200: {"model": answers.Refund, "description": "Sent before: nothing new is recorded."}
    },
    openapi_extra=refuses(
        "payment_not_found", "payment_conflict", "payment_spent", "refund_conflict", "refund_sent"
    ),
)
async def record_refund(call: Call, id: PaymentId, body: RefundReport) -> Response:
    """For money that went back elsewhere. It settles a due refund first. The rest is a new one."""
    service = call.service.refund_service
    refund, is_new = await service.record(id, body.amount, body.currency, body.reference, body.note)
    response = _answer(call, refund, is_new, 201 if is_new else 200)
    call.note_money(is_new, replace(refund, amount=body.amount))  # it may have closed several
    return response


def _answer(call: Call, refund: Refund, is_new: bool, status: int = 200) -> Response:
    """Tell a second person that it was done already, so that nobody pays it back twice."""
    call.note_money(is_new, refund)
    headers = None if is_new else {"Idempotent-Replayed": "true"}
    return answer(answers.Refund.of(refund), status, headers)
