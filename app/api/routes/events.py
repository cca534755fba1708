"""The event feed."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from app.api.call import NOT_A_CURSOR, Call, answer
from app.api.direct import Handler
from app.api.openapi import refuses
from app.api.routing import KeyedRoute
from app.api.server.admission import Lane
from app.events.cursors import Cursor
from app.orders.errors import Invalid
from app.orders.models import EventType
from app.schemas import answers, fields
from app.schemas.requests import Paging


class _FeedRoute(KeyedRoute):
    def lane(self, call: Call) -> Lane:
        return call.admission.polls if _may_wait(call) else call.admission.lists

    async def respond(self, call: Call, raw: bytes, handle: Handler) -> Response:
        """End a long poll when its client goes, or it would keep its place for up to a minute."""
        if not _may_wait(call):
            return await handle(call)
        answering = asyncio.create_task(handle(call))
        leaving = asyncio.create_task(_departure(call))
        try:
            await asyncio.wait([answering, leaving], return_when=asyncio.FIRST_COMPLETED)
            return answering.result() if answering.done() else Response(status_code=204)
        finally:
            answering.cancel()
            leaving.cancel()


def _may_wait(call: Call) -> bool:
    return call.query_params.get("wait", "0") != "0"


async def _departure(call: Call) -> None:
    while (await call.receive())["type"] != "http.disconnect":
        pass


router = APIRouter(prefix="/v1", tags=["Events"], route_class=_FeedRoute)


class EventQuery(Paging):
    type: list[EventType] = Field([], description="Only these types. May be given more than once.")
    order_id: fields.OrderId | None = None
    wait: float = Field(0, ge=0, le=60, description="Seconds to wait if there is no event yet.")


@router.get(
    "/events",
    summary="Read the feed",
    response_model=answers.EventPage,
    openapi_extra=refuses("cursor_expired"),
)
async def list_events(call: Call, query: Annotated[EventQuery, Query()]) -> Response:
    """Every change, with none skipped. One order's events come in version order.

    Store `next_cursor` in the transaction that acts on the events, and send it as `after`.
    """
    tokens, after = call.service.tokens, None
    if query.after and (after := Cursor.unseal(tokens, query.after)) is None:
        raise Invalid("after", NOT_A_CURSOR)
    events, cursor = await call.service.feed.read_page(
        after=after,
        limit=query.limit,
        types=sorted(set(query.type)) or None,
        order_id=query.order_id,
        wait=query.wait,
    )
    data = [answers.Event.of(event) for event in events]
    return answer({"data": data} | answers.Page.of(next_cursor=cursor.seal(tokens)))
