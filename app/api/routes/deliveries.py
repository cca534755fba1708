"""Webhook deliveries that a receiver has not accepted: listing them, and sending them again."""

import re
from typing import Annotated, TypeVar

from fastapi import APIRouter, Path, Query, Response

from app.api.access import SEE_RECEIVERS_PATHS
from app.api.call import Call, answer
from app.api.openapi import refuses
from app.api.problems import Problem
from app.api.routing import KeyedRoute
from app.events.webhooks import store
from app.events.webhooks.store import DeliveryStatus
from app.monitoring.facts import receivers_in_use
from app.orders.errors import Invalid
from app.schemas import answers
from app.schemas.requests import Discard, Paging, Replay

router = APIRouter(prefix="/v1/deliveries", tags=["Webhooks"], route_class=KeyedRoute)

T = TypeVar("T")

_ID = re.compile("dlv_(?P<position>[0-7][0-9a-f]{15})(?P<receiver>[0-9a-f]{16})")


class DeliveryQuery(Paging):
    status: DeliveryStatus | None = None


@router.get("", summary="List undelivered webhooks", response_model=answers.DeliveryPage)
async def list_deliveries(call: Call, query: Annotated[DeliveryQuery, Query()]) -> Response:
    """Oldest first. A delivery is `failed` after three days of retries, and gone once accepted."""
    position, receiver = divmod(call.position("deliveries", query) or 0, 2**64)
    after = (position, f"{receiver:016x}")
    await call.service.sequencer.catch_up()
    found = await store.list_deliveries(call.service.database, query.status, after, query.limit + 1)
    last = int(found[-2].delivery.key, 16) if len(found) > query.limit else None
    if not call.may(SEE_RECEIVERS_PATHS):
        found = [each.without_path() for each in found]
    data = [answers.Delivery.of(each) for each in found[: query.limit]]
    return call.page("deliveries", data, last)


@router.post(
    "/replay",
    summary="Replay many webhooks",
    response_model=answers.Replayed,
    openapi_extra=refuses("receiver_not_configured"),
)
async def replay_failed_deliveries(
    call: Call,
    body: Replay | None = None,
    status: Annotated[DeliveryStatus | None, Query(description="As in the body.")] = None,
    receiver_id: Annotated[
        str | None, Query(pattern="^[0-9a-f]{16}$", description="As in the body.")
    ] = None,
) -> Response:
    """Each is sent now, under its old id, with three more days of retries.

    A receiver that is down is probed at once, and gets the rest when a probe succeeds.
    """
    to = body.to_receiver_id if body else None
    if body:
        status = _either("status", body.status, status)
        receiver_id = _either("receiver_id", body.receiver_id, receiver_id)
    database, in_use = call.service.database, await _in_use(call, to or receiver_id)
    if to is None:
        chosen = [receiver_id] if receiver_id else in_use
        replayed = sum(
            [await store.replay_all(database, status or "failed", id_) for id_ in chosen]
        )
    elif receiver_id is None or receiver_id == to:
        raise Invalid("receiver_id", "must name the receiver that has moved to `to_receiver_id`")
    else:
        types = next((each.types for each in call.service.receivers if each.id == to), None)
        await store.queue_gap(database, receiver_id, to, types)
        replayed = await store.replay_all(database, status, receiver_id, to)
    call.note_act(replayed, subject=receiver_id, count=replayed)
    return answer(answers.Replayed.of(replayed=replayed))


async def _in_use(call: Call, wanted: str | None) -> list[str]:
    """Return the ids of the receivers that are configured, or refuse if `wanted` is none."""
    in_use = await receivers_in_use(call.service.database, call.service.receivers)
    if wanted and wanted not in in_use:
        detail = (
            f"Receiver {wanted} is not configured, so nothing would be sent. If it has moved, "
            "replay with `to_receiver_id`. Otherwise configure it again, or discard its deliveries."
        )
        raise Problem("receiver_not_configured", detail)
    return in_use


def _either(name: str, in_body: T | None, in_query: T | None) -> T | None:
    if in_body and in_query and in_body != in_query:
        raise Invalid(name, "differs between the body and the query: send it once")
    return in_body or in_query


@router.post(
    "/discard", summary="Give up on a receiver's webhooks", response_model=answers.Discarded
)
async def discard_deliveries(call: Call, body: Discard) -> Response:
    """For a receiver that you have removed. Its events stay in the feed."""
    discarded = await store.discard(call.service.database, body.receiver_id)
    call.note_act(discarded, subject=body.receiver_id, count=discarded)
    return answer(answers.Discarded.of(discarded=discarded))


@router.post(
    "/{id}/replay",
    summary="Replay one webhook",
    response_model=answers.Replayed,
    openapi_extra=refuses("delivery_not_found", "receiver_not_configured", "invalid_request"),
)
async def replay_delivery(
    call: Call, id: Annotated[str, Path(description="From the list.")]
) -> Response:
    """It is sent now, whether it has failed or is waiting for a retry."""
    named, database = _ID.fullmatch(id), call.service.database
    position, receiver_id = (int(named["position"], 16), named["receiver"]) if named else (0, "")
    if not await store.exists(database, position, receiver_id):
        raise Problem("delivery_not_found")
    await _in_use(call, receiver_id)
    replayed = await store.replay(database, position, receiver_id)
    call.note_act(replayed, subject=receiver_id, count=replayed)
    return answer(answers.Replayed.of(replayed=replayed))
