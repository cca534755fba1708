"""Orders that are held past their deadline: listing them, and releasing them."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from app.api.access import BULK_RELEASE
from app.api.call import Call, answer
from app.api.callers import require
from app.api.routing import KeyedRoute
from app.orders.models import HeldBy
from app.orders.store import listing
from app.schemas import answers
from app.schemas.requests import NewRelease, Paging
from app.timeouts.held import holds_of
from app.timeouts.release import release

router = APIRouter(prefix="/v1", tags=["Held orders"], route_class=KeyedRoute)


class HeldQuery(Paging):
    held_by: HeldBy | None = Field(None, description="Only those that are held for this reason.")


@router.get("/held-orders", summary="List held orders", response_model=answers.HeldOrderPage)
async def list_held_orders(call: Call, query: Annotated[HeldQuery, Query()]) -> Response:
    """Each order that is pending past its deadline, with since when and the last error."""
    filters = listing.Filters({"held_by": query.held_by}, overdue=True)
    orders, cursor = await call.read_page(listing.orders, query, filters)
    async with call.service.database.reading() as session:
        holds = await holds_of(session, orders)
    data = [answers.HeldOrder.of(holds[o.id], order=call.show(o, o.expires_at)) for o in orders]
    return answer(answers.HeldOrderPage.of(data=data, next_cursor=cursor))


@router.post("/releases", summary="Release held orders", response_model=answers.Released)
async def create_release(call: Call, body: NewRelease) -> Response:
    """They time out now, flagged if someone had not answered. Check first that they are unpaid.

    An order that has ended or is not yet due is left as it is, and so is every one during a pause.
    """
    if body.order_ids is None or len(set(body.order_ids)) > 1:
        require(call.caller, BULK_RELEASE)
    ended = await release(
        call.service.ledger, body.order_ids, body.held_by, body.provider, body.note
    )
    call.note_act(ended, order_id=ended[0] if len(ended) == 1 else None, count=len(ended))
    return answer(answers.Released.of(released=len(ended)))
