"""Calling a plain endpoint without FastAPI's solver, which costs more than checking its input."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.dependencies.models import Dependant

Handler = Callable[[Request], Coroutine[Any, Any, Response]]


def calling_directly(dependant: Dependant, usual: Handler) -> Handler:
    """For an endpoint that takes a body, and otherwise only its path and headers.

    It checks the same fields as the `usual` handler, and leaves any fault for that to report.
    """
    endpoint, call_name = dependant.call, dependant.request_param_name
    needs_solver = dependant.dependencies or dependant.query_params or dependant.cookie_params
    if needs_solver or len(dependant.body_params) != 1 or not (endpoint and call_name):
        return usual

    async def handle(call: Request) -> Response:
        if not await call.body() or (body := await call.json()) is None:
            return await usual(call)
        values: dict[str, Any] = {call_name: call}
        for field, given in (
            *((each, call.path_params[each.alias]) for each in dependant.path_params),
            *((each, call.headers.get(each.alias)) for each in dependant.header_params),
            (dependant.body_params[0], body),
        ):
            values[field.name], faults = field.validate(given)
            if faults:
                return await usual(call)
        response: Response = await endpoint(**values)
        return response

    return handle
