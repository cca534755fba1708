"""The activity, and the console's session, for which it trades a key."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Response

from app.api.access import actions_of
from app.api.call import Call, answer
from app.api.callers import cookie_name, identify, session_token
from app.api.problems import Problem
from app.api.routing import KeyedRoute, OpenRoute
from app.api.server.admission import Lane
from app.kit.errors import Outage
from app.kit.times import SECOND
from app.people import activity, keys
from app.people.keyring import Caller
from app.schemas import answers
from app.schemas.queries import ActivityFilters
from app.schemas.requests import Paging


class _SignInRoute(KeyedRoute):
    def lane(self, call: Call) -> Lane:
        return call.admission.watchers  # a flood of orders must not keep the operator out


router = APIRouter(prefix="/v1", tags=["Monitoring"], route_class=KeyedRoute)


class ActivityQuery(ActivityFilters, Paging):
    pass


@router.get("/activity", summary="List what people did", response_model=answers.ActivityPage)
async def list_activity(call: Call, query: Annotated[ActivityQuery, Query()]) -> Response:
    """Oldest first, unless you ask otherwise. It has acts that write no event, such as a pause."""
    acts, cursor = await call.read_page(activity.acts, query, query.filters())
    return answer(answers.ActivityPage.of(data=acts, next_cursor=cursor))


async def start_session(call: Call) -> Response:
    if call.caller.in_console:  # or a session could renew itself for ever
        raise Problem("unauthorized")
    token = await keys.start_session(call.service.database, call.caller.key_id)
    return _with_cookie(call, _describe(call.caller), token, keys.SESSION_LASTS // SECOND)


async def read_session(call: Call) -> Response:
    return _describe(await identify(call))


async def end_session(call: Call) -> Response:
    if (token := session_token(call)) is None:
        return _describe(None)
    if await call.service.keyring.in_session(token):
        # Even in an outage the browser must drop the cookie, which is the token's only copy.
        with suppress(Outage):
            await keys.end_session(call.service.database, token)
            await call.service.keyring.catch_up()
    return _with_cookie(call, _describe(None), "", 0)


for _method, _endpoint, _kind in (
    ("POST", start_session, _SignInRoute),
    ("GET", read_session, OpenRoute),
    ("DELETE", end_session, OpenRoute),
):
    router.add_api_route(
        "/session",
        _endpoint,
        methods=[_method],
        route_class_override=_kind,
        include_in_schema=False,
    )


def _describe(caller: Caller | None) -> Response:
    who = caller and {"name": caller.name, "role": caller.role, "may": actions_of(caller.role)}
    return answer({"caller": who}, headers={"Cache-Control": "no-store"})


def _with_cookie(call: Call, response: Response, token: str, seconds: int) -> Response:
    """With no Path, a browser sends it only below this route's folder, whatever the prefix is."""
    schemes = (call.url.scheme, call.headers.get("x-forwarded-proto"), call.headers.get("origin"))
    is_secure = any((each or "").startswith("https") for each in schemes)
    response.set_cookie(
        cookie_name(call),
        token,
        seconds,
        path=None,
        secure=is_secure,
        httponly=True,
        samesite="strict",
    )
    return response
