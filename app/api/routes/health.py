"""Whether this process is alive, and whether it should be sent requests."""

import asyncio

from fastapi import APIRouter, Response

from app.api.call import Call, answer
from app.api.openapi import keyless
from app.api.problems import Problem
from app.api.routing import OpenRoute
from app.db.base import DatabaseDown
from app.schemas import answers

router = APIRouter(tags=["Health"], route_class=OpenRoute)

DATABASE_SECONDS = 2.0


@router.get(
    "/healthz",
    summary="Is it alive?",
    response_model=answers.Health,
    openapi_extra=keyless("loops_stalled"),
)
async def check_health(call: Call) -> Response:
    """This process's loops are making passes. If not, restart it. An outage does not fail it."""
    if stalled := call.app.state.supervisor.stalled():
        raise Problem("loops_stalled", f"These loops have stalled: {', '.join(stalled)}.")
    return answer(answers.Health.of(status="ok"))


@router.get(
    "/readyz",
    summary="Is it ready?",
    response_model=answers.Readiness,
    openapi_extra=keyless("database_unavailable"),
)
async def check_readiness(call: Call) -> Response:
    """The database takes writes. With the timers' server down, it says so and is still ready."""
    try:
        with call.admission.probes.place():
            await asyncio.wait_for(call.service.database.check_writable(), DATABASE_SECONDS)
    except TimeoutError:
        raise Problem("database_unavailable", "The database did not answer in time.") from None
    except DatabaseDown as outage:
        if outage.__cause__:  # a driver's message may name a host or a user
            raise
        raise Problem("database_unavailable", f"{outage}.") from None
    if call.service.monitor.disk.error:
        raise Problem("database_unavailable", "The database's disk is full, so no order can end.")
    status, timer = ("ok", "up") if await call.service.timers.ping() else ("degraded", "down")
    return answer(answers.Readiness.of(status=status, database="up", timer=timer))
