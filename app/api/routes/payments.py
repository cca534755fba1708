"""Payments, and the refunds that come of them."""

import re
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Response
from pydantic import AfterValidator

from app.api.call import Call, answer
from app.api.openapi import refuses
from app.api.problems import Problem
from app.api.routing import IdToOverpay, KeyedRoute, OrderId
from app.orders.models import Change, Refund
from app.orders.payment_service import Receipt
from app.orders.rules import refunds as refund_rules
from app.orders.store import listing, lookups
from app.schemas import answers
from app.schemas.queries import Expansion, PaymentFilters, RefundFilters
from app.schemas.requests import Assignment, Paging, PaymentName, PaymentReport, Remark, Settlement

router = APIRouter(prefix="/v1", tags=["Payments"], route_class=KeyedRoute)

_SENT_BEFORE: dict[int | str, dict[str, Any]] = {
    200: {"model": answers.Receipt, "description": "Sent before: nothing new is recorded."}
}


def _id_in_path(prefix: str, code: str) -> AfterValidator:
    def check(id_: str) -> str:
        if not re.fullmatch(f"{prefix}_[0-9a-f]{{32}}", id_):
            raise Problem(code)
        return id_

    return AfterValidator(check)


PaymentId = Annotated[
    str,
    _id_in_path("pay", "payment_not_found"),
    Path(description="From the list, or a refund's `payment_id`."),
]
RefundId = Annotated[
    str, _id_in_path("ref", "refund_not_found"), Path(description="From the list of refunds.")
]


class PaymentQuery(PaymentFilters, Paging):
    pass


class RefundQuery(RefundFilters, Expansion, Paging):
    pass


@router.post(
    "/orders/{id}/pay",
    summary="Ask to pay",
    status_code=201,
    response_model=answers.Receipt,
    responses=_SENT_BEFORE,
    openapi_extra=refuses(
        "order_not_found", "order_closed", "deadline_passed", "already_paid", "payment_conflict"
    ),
)
async def pay_order(call: Call, id: OrderId, body: PaymentName) -> Response:
    """For money that you can still hold back: a wallet, or an authorisation before its capture.

    It pays all that is owed, or refuses, and then you must not take the money.
    """
    return _receipt(
        call, await call.service.payment_service.pay_in_full(id, body.provider, body.reference)
    )


@router.post(
    "/orders/{id}/payments",
    summary="Report a payment",
    status_code=201,
    response_model=answers.Receipt,
    responses=_SENT_BEFORE,
    openapi_extra=refuses("order_not_found", "payment_conflict"),
)
async def report_payment(call: Call, id: IdToOverpay, body: PaymentReport) -> Response:
    """For money that has moved, so it is never refused for being late. See `payment.outcome`:

    | Outcome | When | The money |
    |---|---|---|
    | `paid` | in time, and covers what is owed | kept; any excess is a refund due |
    | `partial` | in time, and covers part | kept; a refund due if the order is then cancelled |
    | `late` | not in time, or the order is cancelled | a refund due |
    | `duplicate` | the order is already paid | a refund due |
    | `wrong_currency` | another currency | a refund due, outside the order's sums |
    """
    return _receipt(call, await call.service.payment_service.report(id, body.money()))


@router.get("/payments", summary="List payments", response_model=answers.PaymentPage)
async def list_payments(call: Call, query: Annotated[PaymentQuery, Query()]) -> Response:
    """Oldest first, unless you ask otherwise. `since` and `until` go by `recorded_at`."""
    payments, cursor = await call.read_page(listing.payments, query, query.filters())
    return answer(answers.PaymentPage.of(data=payments, next_cursor=cursor))


@router.get(
    "/payments/{id}",
    summary="Read a payment",
    response_model=answers.Payment,
    openapi_extra=refuses("payment_not_found"),
)
async def get_payment(call: Call, id: PaymentId) -> Response:
    """Its `provider` and `reference` say where a refund must go."""
    async with call.service.database.reading() as session:
        if payment := await lookups.payments.find(session, id=id):
            return answer(answers.Payment.of(payment))
    raise Problem("payment_not_found")


@router.post(
    "/payments/{id}/assign",
    summary="Give unmatched money its order",
    response_model=answers.Receipt,
    openapi_extra=refuses("payment_not_found", "order_not_found", "payment_conflict"),
)
async def assign_payment(call: Call, id: PaymentId, body: Assignment) -> Response:
    """It is treated as if you reported it now, so it may pay the order or become a refund."""
    receipt = await call.service.payment_service.assign(id, body.order_id)
    return answer(answers.Receipt.of(receipt, order=call.show(receipt.order, receipt.now)))


@router.post(
    "/payments/{id}/dismiss",
    summary="Dismiss unmatched money",
    response_model=answers.Payment,
    openapi_extra=refuses("payment_not_found", "payment_conflict"),
)
async def dismiss_payment(call: Call, id: PaymentId, body: Remark | None = None) -> Response:
    """Record that it is none of yours, as when another shop shares the provider's account."""
    payment = await call.service.payment_service.dismiss(id, body.note if body else None)
    return answer(answers.Payment.of(payment))


@router.get("/refunds", summary="List refunds", response_model=answers.RefundPage)
async def list_refunds(call: Call, query: Annotated[RefundQuery, Query()]) -> Response:
    """With `status=due`, the money that you must give back. orderclock moves none itself."""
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
    openapi_extra=refuses("refund_not_found", "refund_closed"),
)
async def settle_refund(call: Call, id: RefundId, body: Settlement | None = None) -> Response:
    """Record that you have given all of it back. Sent again, it changes nothing.

    The answer then has the header `Idempotent-Replayed: true`, as it does for `keep`.
    """
    body = body or Settlement()
    return await _close(
        call, id, partial(refund_rules.settle, reference=body.reference, note=body.note)
    )


@router.post(
    "/refunds/{id}/keep",
    summary="Keep a refund's money",
    response_model=answers.Refund,
    openapi_extra=refuses("refund_not_found", "refund_closed"),
)
async def keep_refund(call: Call, id: RefundId, body: Remark | None = None) -> Response:
    """Record that you keep it, as for an order that you fulfilled after all. Its status stays."""
    return await _close(call, id, partial(refund_rules.keep, note=body.note if body else None))


async def _close(call: Call, refund_id: str, rule: Callable[[Change, Refund], Change]) -> Response:
    """Tell a second person that it was done already, so that nobody pays it back twice."""
    refund, is_new = await call.service.payment_service.close_refund(refund_id, rule)
    return answer(
        answers.Refund.of(refund), headers=None if is_new else {"Idempotent-Replayed": "true"}
    )


def _receipt(call: Call, receipt: Receipt) -> Response:
    body = answers.Receipt.of(receipt, order=call.show(receipt.order, receipt.now))
    return answer(body, 201 if receipt.is_new else 200)
