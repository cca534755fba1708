"""The receivers of webhooks, and how each is doing."""

from fastapi import APIRouter, Response

from app.api.access import SEE_RECEIVERS_PATHS
from app.api.call import Call, answer
from app.api.routing import KeyedRoute
from app.events.webhooks.states import receiver_states
from app.kit.urls import origin_of
from app.monitoring.facts import receivers_in_use
from app.schemas import answers

router = APIRouter(prefix="/v1/receivers", tags=["Webhooks"], route_class=KeyedRoute)


@router.get("", summary="List receivers", response_model=answers.Receivers)
async def list_receivers(call: Call) -> Response:
    """Each with its state, its backlog and its last error. Counts stop at 100,000 in all."""
    states = await receiver_states(call.service.database)
    if not call.may(SEE_RECEIVERS_PATHS):
        states = [each._replace(url=origin_of(each.url)) for each in states]
    in_use = await receivers_in_use(call.service.database, call.service.receivers)
    data = [answers.Receiver.of(each, configured=each.id in in_use) for each in states]
    return answer(answers.Receivers.of(data=data))
