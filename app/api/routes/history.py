"""An order's whole history, for whoever has to explain it."""

from fastapi import APIRouter, Response
from msgspec.structs import replace

from app.api.access import SEE_RECEIVERS_PATHS
from app.api.call import Call, answer
from app.api.openapi import refuses
from app.api.routing import KeyedRoute, OrderId
from app.schemas import answers
from app.upkeep.history import read_history

router = APIRouter(prefix="/v1", tags=["Orders"], route_class=KeyedRoute)


@router.get(
    "/orders/{id}/history",
    summary="Read an order's history",
    response_model=answers.History,
    openapi_extra=refuses("order_not_found"),
)
async def get_order_history(call: Call, id: OrderId) -> Response:
    """The order with its events, money and attempts, each oldest first."""
    history = await read_history(call.service.database, call.service.sequencer, id)
    if not call.may(SEE_RECEIVERS_PATHS):
        history = replace(history, deliveries=[each.without_path() for each in history.deliveries])
    return answer(answers.History.of(history, order=call.show(history.order, history.now)))
