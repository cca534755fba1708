"""What the admin calls. Its clients read only an HTTP 200, so a refusal is a code in the body."""

import hmac
from collections.abc import Awaitable, Callable
from typing import TypeVar

import msgspec
from fastapi import APIRouter, Request, Response
from starlette.requests import ClientDisconnect

from app.api.call import answer
from app.integrations.xxl_job.admin import Callbacks
from app.integrations.xxl_job.executor import Executor
from app.integrations.xxl_job.messages import (
    FAILED,
    SUCCEEDED,
    TOKEN_HEADER,
    AboutJob,
    LogPage,
    LogRequest,
    Reply,
    RequestRejected,
    Trigger,
)

T = TypeVar("T")
Action = Callable[[bytes], LogPage | None]

LARGEST_BODY = 64 * 1024


def executor_routes(executor: Executor, callbacks: Callbacks, token: str) -> APIRouter:
    def trigger(body: bytes, wrapped: bool) -> None:
        executor.start(_parse(body, Trigger))
        callbacks.wrapped = wrapped

    def read_log(body: bytes) -> LogPage:
        wanted = _parse(body, LogRequest)
        return executor.read_log(wanted.log_id, wanted.from_line_num)

    actions: dict[str, Action] = {
        "/beat": lambda _: executor.check_open(),
        "/idleBeat": lambda body: executor.check_idle(_parse(body, AboutJob).job_id),
        "/run": lambda body: trigger(body, wrapped=False),
        "/trigger": lambda body: trigger(body, wrapped=True),  # its name from 3.5 on
        "/kill": lambda body: executor.kill(_parse(body, AboutJob).job_id),
        "/log": read_log,
    }
    router = APIRouter()
    for path, action in actions.items():
        router.post(path)(_endpoint(action, token))
    return router


def _endpoint(action: Action, token: str) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        try:
            given = request.headers.get(TOKEN_HEADER, "").strip()
            if not hmac.compare_digest(given.encode(), token.encode()):
                raise RequestRejected(
                    "The access token differs from ORDERCLOCK_XXL_JOB_ACCESS_TOKEN."
                )
            page = action(await _read(request))
        except RequestRejected as refusal:
            return answer(Reply(FAILED, str(refusal)))
        return answer(Reply(SUCCEEDED, content=page, data=page))

    return endpoint


async def _read(request: Request) -> bytes:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > LARGEST_BODY:
                raise RequestRejected(f"The body is {LARGEST_BODY // 1024} KiB at most.")
    except ClientDisconnect:
        raise RequestRejected("The body was cut short.") from None
    return bytes(body)


def _parse(body: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=kind)
    except (ValueError, RecursionError) as error:
        raise RequestRejected(f"The body is not one of XXL-JOB's: {str(error)[:200]}") from None
