"""Creating, reading, changing, extending and cancelling orders."""

from typing import Annotated

from fastapi import APIRouter, Header, Query, Response

from app.api.access import TAKE_AS_PAID
from app.api.call import Call, answer
from app.api.openapi import refuses
from app.api.routing import BatchRoute, IdToCancel, KeyedRoute, OrderId
from app.orders.erase import erase
from app.orders.errors import Invalid, Refused, order_not_found
from app.orders.models import Change, new_attempt, new_id
from app.orders.rules import lifecycle, updates
from app.orders.store import listing, lookups
from app.schemas import answers
from app.schemas.queries import OrderFilters
from app.schemas.requests import Cancellation, Extension, NewOrder, NewOrders, OrderUpdate, Paging

router = APIRouter(prefix="/v1", tags=["Orders"], route_class=KeyedRoute)


class OrderQuery(OrderFilters, Paging):
    pass


@router.post(
    "/orders",
    summary="Create an order",
    status_code=201,
    response_model=answers.Order,
    responses={200: {"model": answers.Order, "description": "Sent before: the stored order."}},
    openapi_extra=refuses(
        "order_exists",
        "order_closed",
        "idempotency_key_reused",
        "attempt_conflict",
        "deadline_passed",
        "too_many_attempts",
    ),
)
async def create_order(
    call: Call,
    body: NewOrder,
    idempotency_key: Annotated[
        str | None,
        Header(
            alias="Idempotency-Key",
            min_length=1,
            max_length=255,
            description="Makes a request without an `id` safe to send again.",
        ),
    ] = None,
) -> Response:
    """Start the clock. With no deadline given, the order is held for the default: 15 minutes.

    Sending an `id` again with the same amount, currency, description and metadata answers the
    stored order, whose deadline stands.
    """
    key = idempotency_key if body.id is None else None
    order_id = body.id or (call.service.tokens.order_id_for(key) if key else new_id())
    call.scope["order_id"] = order_id  # for the log
    service, asked = call.service, body.attempt
    attempt = (
        new_attempt(order_id, asked.provider, asked.reference, asked.amount) if asked else None
    )
    order, is_new, now = await service.creator.register(
        body.draft(order_id), bool(key), attempt=attempt
    )
    call.note_act(is_new, order_id=order_id, amount=order.amount, currency=order.currency)
    if asked and not is_new:  # a shop that starts again may have made a new checkout
        await service.attempt_service.open(order_id, asked.provider, asked.reference, asked.amount)
        return await get_order(call, order_id)  # whose money, if it came first, has now paid it
    return answer(call.show(order, now), 201 if is_new else 200)


async def create_orders(call: Call, body: NewOrders) -> Response:
    """Create up to 1,000 orders, all or none. Each needs an `id`, so it is safe to send again."""
    drafts = [order.draft(order.id) for order in body.orders]
    registered = await call.service.creator.register_all(drafts)
    call.note_act(new := sum(each.is_new for each in registered), count=new)
    return answer(answers.Orders.of(data=[call.show(order, now) for order, _, now in registered]))


router.add_api_route(
    "/orders/batch",
    create_orders,
    methods=["POST"],
    route_class_override=BatchRoute,
    summary="Create many orders",
    response_model=answers.Orders,
    openapi_extra=refuses("order_exists", "order_closed"),
)


@router.get("/orders", summary="List orders", response_model=answers.OrderPage)
async def list_orders(call: Call, query: Annotated[OrderQuery, Query()]) -> Response:
    """Oldest first, unless you ask otherwise. To follow changes, read the feed."""
    now = await call.service.database.now()
    orders, cursor = await call.read_page(listing.orders, query, query.filters())
    return answer(
        answers.OrderPage.of(data=[call.show(o, now) for o in orders], next_cursor=cursor)
    )


@router.get(
    "/orders/{id}",
    summary="Read an order",
    response_model=answers.Order,
    openapi_extra=refuses("order_not_found"),
)
async def get_order(call: Call, id: OrderId) -> Response:
    """Reading never changes an order, so `pending` can outlast `expires_at` by a moment."""
    if (found := await lookups.order_and_now(call.service.database, "id", id)) is None:
        raise order_not_found(id)
    return answer(call.show(*found))


@router.patch(
    "/orders/{id}",
    summary="Change an order",
    response_model=answers.Order,
    openapi_extra=refuses(
        "order_not_found",
        "order_closed",
        "deadline_passed",
        "version_conflict",
        "amount_below_received",
    ),
)
async def update_order(call: Call, id: OrderId, body: OrderUpdate) -> Response:
    """Change a pending order's terms, or move its deadline either way.

    `expires_in: 0` times it out now, once its providers and your confirm hook have been asked.
    """
    ledger, asked = call.service.ledger, body.update()

    def update(start: Change) -> Change:
        change = updates.update(start, asked, ledger.holds)
        if change.order.status == "paid" and not call.may(TAKE_AS_PAID):
            raise Refused("forbidden", "That amount would pay the order, which finance decides.")
        return change

    return _changed(call, await ledger.apply(id, update), asked.deadline is not None)


@router.post(
    "/orders/{id}/extend",
    summary="Extend a deadline",
    response_model=answers.Order,
    openapi_extra=refuses("order_not_found", "order_closed", "deadline_passed"),
)
async def extend_order(call: Call, id: OrderId, body: Extension) -> Response:
    """The order keeps the later of the two deadlines. Once answered, an extension always holds.

    It works past the deadline too, if the order is held.
    """
    if body.expires_in is None and body.expires_at is None:
        raise Invalid("expires_in", "or expires_at is required")
    ledger = call.service.ledger
    change = await ledger.apply(
        id, lambda start: lifecycle.extend(start, body.deadline(), ledger.holds)
    )
    return _changed(call, change, moves_deadline=True)


@router.post(
    "/orders/{id}/cancel",
    summary="Cancel an order",
    response_model=answers.Order,
    openapi_extra=refuses("order_not_found", "already_paid"),
)
async def cancel_order(call: Call, id: IdToCancel, body: Cancellation | None = None) -> Response:
    """Cancel now. An order that is already cancelled is answered as it is."""
    note = body.note if body else None
    change = await call.service.ledger.apply(
        id, lambda start: lifecycle.cancel_on_request(start, note)
    )
    return _changed(call, change)


@router.post(
    "/orders/{id}/erase",
    summary="Erase an order's text",
    response_model=answers.Order,
    openapi_extra=refuses("order_not_found", "order_pending", "invalid_request"),
)
async def erase_order(call: Call, id: IdToCancel) -> Response:
    """Empty an ended order's description, metadata, payment URL and notes, in its events too.

    This can't be undone. Money, references and times stay.
    """
    change = await erase(call.service.ledger, id)
    return _changed(call, change)


@router.get(
    "/failing-orders",
    summary="List orders that can't be ended",
    response_model=answers.FailingOrderPage,
)
async def list_failing_orders(call: Call, query: Annotated[Paging, Query()]) -> Response:
    """Overdue orders whose write keeps failing. Each is retried, and holds up no other."""
    after = call.position("failing", query) or 0
    found = await call.service.schedule.failures(after, query.limit + 1)
    data = [answers.FailingOrder.of(each) for each in found[: query.limit]]
    return call.page("failing", data, found[-2].seq if len(found) > query.limit else None)


def _changed(call: Call, change: Change, moves_deadline: bool = False) -> Response:
    order = change.order
    about = {"order_id": order.id, "amount": order.amount, "currency": order.currency}
    ends_at = order.expires_at if moves_deadline else None
    call.note_act(change.events, **about, ends_at=ends_at)
    return answer(call.show(order, change.now))
