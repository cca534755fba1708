"""What every route does before its own work: check the key, read the body, and take a place."""

import re
from collections.abc import Awaitable
from typing import Annotated, Any, cast

from fastapi import Path, Request, Response
from fastapi.routing import APIRoute
from pydantic import AfterValidator

from app.api.access import NEEDS, Need
from app.api.batch_body import parse_batch
from app.api.body import LARGE_BODY, read_body
from app.api.call import Call
from app.api.callers import identify, require
from app.api.direct import Handler, calling_directly
from app.api.problems import Problem
from app.api.server.admission import Lane
from app.kit.actor import acting_as
from app.orders.errors import Invalid, order_not_found
from app.people import activity
from app.people.activity import Act
from app.people.keyring import Caller
from app.schemas.fields import is_order_id
from app.schemas.json_body import SMALL_BODY, parse_json

_WRITES = ("POST", "PUT", "PATCH", "DELETE")


class OpenRoute(APIRoute):
    """A route that needs no key. Its endpoint gets a Call."""

    body_limit = SMALL_BODY
    takes_raw_body = False

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options["strict_content_type"] = False
        options["generate_unique_id_function"] = lambda route: route.name
        super().__init__(*arguments, **options)

    def get_route_handler(self) -> Handler:
        handle = self.as_its_caller(calling_directly(self.dependant, super().get_route_handler()))

        async def handler(request: Request) -> Response:
            call = Call(request.scope, request.receive)
            await self.admit(call)
            lane, raw = self.lane(call), b""
            if lane is None:
                return await handle(call)
            if self.body_field is not None or self.takes_raw_body or call.method in _WRITES:
                raw = await read_body(call, self.body_limit, lane)
            with lane.place(len(raw)):
                return await self.respond(call, raw, handle)

        return handler

    async def admit(self, call: Call) -> None:
        """Raise a Problem to turn the caller away."""

    def as_its_caller(self, handle: Handler) -> Handler:
        return handle

    def lane(self, call: Call) -> Lane | None:
        """With none, the route is never refused, and takes a place itself to use the database."""
        return None if self.body_field is None else call.admission.pages

    def respond(self, call: Call, raw: bytes, handle: Handler) -> Awaitable[Response]:
        if self.takes_raw_body:
            call.give_body(raw, None)
        elif self.body_field is not None:
            call.give_body(raw, parse_json(raw) if raw else None)
        elif raw:
            _refuse_any_field(parse_json(raw))
        return handle(call)


class KeyedRoute(OpenRoute):
    """A route that needs a key, with a role that app/api/access.py names for it."""

    def __init__(self, path: str, *arguments: Any, **options: Any) -> None:
        [method] = options["methods"]
        self.need = NEEDS[f"{method} {path}"]
        super().__init__(path, *arguments, **options)

    async def admit(self, call: Call) -> None:
        call.caller = require(await identify(call), self.need)

    def as_its_caller(self, handle: Handler) -> Handler:
        async def act(request: Request) -> Response:
            call = cast(Call, request)
            is_about_order = self.path.startswith("/v1/orders/{id}")
            call.note_act(order_id=call.path_params["id"] if is_about_order else None)
            with acting_as(call.caller.name):
                response = await handle(call)
            if call.act is not None and _is_a_persons(call.caller, self.need):
                done = Act(call.caller.name, self.need.action, **call.act)
                await activity.record(call.service.database, done)
            return response

        return act if self.need.action else handle

    def lane(self, call: Call) -> Lane:
        is_list = call.method == "GET" and not self.param_convertors
        return call.admission.lists if is_list else call.admission.orders


class BatchRoute(KeyedRoute):
    body_limit = LARGE_BODY

    def lane(self, call: Call) -> Lane:
        return call.admission.batches

    async def respond(self, call: Call, raw: bytes, handle: Handler) -> Response:
        async with call.admission.batch_turn():  # before parsing, which multiplies its size
            call.give_body(raw, await parse_batch(raw))
            return await handle(call)


def _refuse_any_field(body: object) -> None:
    """For a route that takes no body: whoever sends a field expects it to have an effect."""
    if isinstance(body, dict) and body:
        raise Invalid(next(iter(body)), "is not a field of this request, which takes none")
    if body not in (None, {}, []):
        raise Invalid("body", "must be empty")


def _is_a_persons(caller: Caller, need: Need) -> bool:
    """A key in the settings may be a program's or a person's."""
    return caller.in_console or (caller.role != "shop" and (caller.is_named or not need.is_routine))


def _possible_order(order_id: str) -> str:
    if not is_order_id(order_id):
        raise order_not_found(order_id)
    return order_id


def _example(order_id: str) -> Any:
    return Path(openapi_examples={order_id: {"value": order_id}})


# They differ only in the order that the API's page tries each route with.
_Possible = Annotated[str, AfterValidator(_possible_order)]
OrderId = Annotated[_Possible, _example("order-1001")]
IdToCancel = Annotated[_Possible, _example("order-1002")]
IdToOverpay = Annotated[_Possible, _example("order-1003")]


def _id_in_path(prefix: str, code: str) -> AfterValidator:
    def check(id_: str) -> str:
        if not re.fullmatch(f"{prefix}_[0-9a-f]{{32}}", id_):
            raise Problem(code)
        return id_

    return AfterValidator(check)


PaymentId = Annotated[
    str,
    _id_in_path("pay", "payment_not_found"),
    Path(description="From the list, or a refund's `payment_id`."),
]
RefundId = Annotated[
    str, _id_in_path("ref", "refund_not_found"), Path(description="From the list of refunds.")
]
