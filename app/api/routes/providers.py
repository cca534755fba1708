"""The payment providers' callbacks. Each is signed, or only says what to look up."""

import structlog
from fastapi import APIRouter, Response

from app.api.body import LARGE_BODY
from app.api.call import Call
from app.api.openapi import keyless
from app.api.problems import Problem
from app.api.routing import OpenRoute
from app.api.server.admission import Lane
from app.orders.errors import Invalid, Refused
from app.orders.models import Hint
from app.orders.store import hints
from app.providers.base import Malformed, NoHint, NotAuthentic, NotOurs, Provider, SignatureProbe
from app.providers.registry import adapters

log = structlog.get_logger()


class _CallbackRoute(OpenRoute):
    """A route whose path ends in its provider's name."""

    body_limit = LARGE_BODY
    takes_raw_body = True

    async def admit(self, call: Call) -> None:
        name = self.path.rpartition("/")[2]
        provider = call.service.providers.get(name)
        if provider is None or not provider.takes_callbacks:
            call.service.refusals.note(name, "the settings for its callbacks are missing")
            raise Problem("provider_not_set_up")

    def lane(self, call: Call) -> Lane:
        return call.admission.callbacks


router = APIRouter(prefix="/v1/providers", tags=["Provider callbacks"], route_class=_CallbackRoute)


def _add_route(provider: type[Provider]) -> None:
    async def take(call: Call) -> Response:
        return await _take(call, provider.name)

    callback, (media_type, body) = provider.callback, provider.acknowledgement
    answers = {"schema": {"type": "string" if media_type == "text/plain" else "object"}}
    problems = ["provider_not_set_up", "database_unavailable"]
    problems += [] if provider.sends_hints else ["bad_signature", "payment_conflict"]
    router.add_api_route(
        f"/{provider.name}",
        take,
        methods=["POST"],
        name=f"take_{provider.name}_callback",
        summary=callback.summary,
        description=callback.description,
        response_class=Response,
        responses={
            200: {
                "description": f"Recorded, or of no concern: `{body.decode()}`",
                "content": {media_type: answers},
            }
        },
        openapi_extra=keyless(*problems)
        | {"requestBody": {"content": {callback.media_type: {"schema": {"type": "object"}}}}},
    )


for _adapter in adapters():
    _add_route(_adapter)


async def _take(call: Call, name: str) -> Response:
    """Acknowledge only what has been committed: a provider sends anything else again."""
    provider, body = call.service.providers[name], await call.body()
    refusals = call.service.refusals
    try:
        said = provider.read_callback(call.headers, body)
        if isinstance(said, Hint):
            await _queue(call, said)
        elif said:
            await call.service.provider_news.take_notice(said)
    except NoHint:
        raise Invalid("body", "names no payment") from None
    except NotAuthentic as error:
        if not isinstance(error, SignatureProbe):
            refusals.note(name, str(error))
        log.warning("callback refused", provider=name, reason=str(error))
        raise Problem("bad_signature", f"The callback is refused: {error}.") from None
    except NotOurs as error:
        refusals.note(name, str(error))
        log.warning("callback ignored", provider=name, reason=str(error))
    except (Malformed, Invalid, Refused) as error:
        refusal = Invalid("body", str(error)) if isinstance(error, Malformed) else error
        refusals.note(name, str(refusal))
        log.error("authentic callback not recorded", provider=name, reason=str(refusal))
        raise refusal from None
    media_type, acknowledgement = provider.acknowledgement
    return Response(acknowledgement, media_type=media_type)


async def _queue(call: Call, hint: Hint) -> None:
    if not await hints.add_if_room(call.service.database, hint):
        raise Problem("overloaded", "Too many unknown payments wait to be looked up.")
    for wake in call.service.on_hint:
        wake()
