"""Payments: reporting them, and deciding on those that need a person."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from app.api.call import Call, answer
from app.api.openapi import refuses
from app.api.problems import Problem
from app.api.routing import IdToOverpay, KeyedRoute, OrderId, PaymentId
from app.orders.payment_service import Receipt
from app.orders.rules.payments import check_repeat
from app.orders.store import listing, lookups
from app.schemas import answers
from app.schemas.queries import PaymentFilters
from app.schemas.requests import (
    Assignment,
    Paging,
    PaymentName,
    PaymentReport,
    Remark,
    UnmatchedPayment,
)

router = APIRouter(prefix="/v1", tags=["Payments"], route_class=KeyedRoute)

_SENT_BEFORE: dict[int | str, dict[str, Any]] = {
    200: {"model": answers.Receipt, "description": "Sent before: nothing new is recorded."}
}


class PaymentQuery(PaymentFilters, Paging):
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
    | `returned` | its provider has already taken it all back | gone |

    One that is at most 2% short holds its order at the deadline, until a person decides.
    """
    return _receipt(call, await call.service.payment_service.report(id, body.money()))


@router.post(
    "/payments",
    summary="Record money for no known order",
    status_code=201,
    response_model=answers.Payment,
    responses={200: {"model": answers.Payment, "description": "Sent before: the stored payment."}},
    openapi_extra=refuses("payment_conflict"),
)
async def record_payment(call: Call, body: UnmatchedPayment) -> Response:
    """As for a bank transfer that names no order. It is `unmatched` until you assign it."""
    payment, is_new = await call.service.payment_service.keep_unmatched(body.money(), body.note)
    check_repeat(payment, payment.order_id, body.money())
    call.note_money(is_new, payment)
    return answer(answers.Payment.of(payment), 201 if is_new else 200)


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
    summary="Give money its order",
    response_model=answers.Receipt,
    openapi_extra=refuses(
        "payment_not_found",
        "order_not_found",
        "payment_conflict",
        "payment_spent",
        "refund_sent",
        "order_closed",
        "already_paid",
    ),
)
async def assign_payment(call: Call, id: PaymentId, body: Assignment) -> Response:
    """It is treated as if you reported it now, so it may pay the order or become a refund.

    It must be unmatched, or its whole sum must be a due refund. That refund is then `kept`.
    """
    receipt = await call.service.payment_service.assign(id, body.order_id, body.dry_run)
    call.note_money(receipt.is_new and not body.dry_run, receipt.payment)
    return answer(answers.Receipt.of(receipt, order=call.show(receipt.order, receipt.now)))


@router.post(
    "/payments/{id}/accept",
    summary="Take a payment as enough",
    status_code=201,
    response_model=answers.Receipt,
    responses=_SENT_BEFORE,
    openapi_extra=refuses(
        "payment_not_found",
        "order_not_found",
        "payment_conflict",
        "payment_spent",
        "order_closed",
        "already_paid",
    ),
)
async def accept_payment(call: Call, id: PaymentId, body: Remark | None = None) -> Response:
    """Its pending order is paid, and the order's amount becomes what it has received."""
    receipt = await call.service.payment_service.accept(id, body.note if body else None)
    return _receipt(call, receipt)


@router.post(
    "/payments/{id}/dismiss",
    summary="Dismiss unmatched money",
    response_model=answers.Payment,
    openapi_extra=refuses("payment_not_found", "payment_conflict"),
)
async def dismiss_payment(call: Call, id: PaymentId, body: Remark | None = None) -> Response:
    """Record that it is none of yours, as when another shop shares the provider's account."""
    payment, is_new = await call.service.payment_service.dismiss(id, body.note if body else None)
    call.note_money(is_new, payment)
    return answer(answers.Payment.of(payment))


def _receipt(call: Call, receipt: Receipt) -> Response:
    call.note_money(receipt.is_new, receipt.payment)
    body = answers.Receipt.of(receipt, order=call.show(receipt.order, receipt.now))
    return answer(body, 201 if receipt.is_new else 200)
