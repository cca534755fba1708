"""Pausing every timeout, as during an incident."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from app.api.call import Call, answer
from app.api.openapi import refuses
from app.api.routing import KeyedRoute
from app.api.server.admission import Lane
from app.orders.pause import pause, read_pause, resume
from app.schemas import answers
from app.schemas.requests import NewPause, PauseVersion


class _PauseRoute(KeyedRoute):
    def lane(self, call: Call) -> Lane:
        return call.admission.watchers  # a flood of orders must not keep the operator out


router = APIRouter(prefix="/v1/pause", tags=["Pause"], route_class=_PauseRoute)


@router.post(
    "",
    summary="Pause timeouts",
    response_model=answers.Pause,
    openapi_extra=refuses("version_conflict"),
)
async def create_pause(call: Call, body: NewPause) -> Response:
    """For 24 hours at most, in place of any pause that is on. Once answered, no order times out.

    Meanwhile no pending order's checkout is closed, and payments are in time. `/pay`, new attempts
    and `extend` work past the deadline.
    """
    period = await pause(call.service.database, body.deadline(), body.note, body.version)
    call.note_act(ends_at=period.ends_at)
    return answer(answers.Pause.during(period))


@router.get("", summary="Read the pause", response_model=answers.Pause)
async def get_pause(call: Call) -> Response:
    """Whether timeouts are paused, until when, and why."""
    return answer(answers.Pause.during(await read_pause(call.service.database)))


@router.delete(
    "",
    summary="End the pause",
    response_model=answers.Pause,
    openapi_extra=refuses("invalid_request", "version_conflict"),
)
async def delete_pause(call: Call, query: Annotated[PauseVersion, Query()]) -> Response:
    """Orders that are past their deadline then time out, once their providers and you are asked."""
    call.note_act(await resume(call.service.database, query.version))
    return await get_pause(call)
