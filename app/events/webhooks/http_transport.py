"""Carrying an event to a webhook receiver, in one signed POST."""

from collections.abc import Callable
from http import HTTPStatus

import msgspec
from aiohttp import ClientError, ClientTimeout
from yarl import URL

from app.events.models import Event
from app.kit.signing import Signer
from app.outbound.calls import CallFailed, FailureKind
from app.outbound.http import Outbound, as_failure, parse_retry_after, read_at_most

_TIME_LIMIT = ClientTimeout(total=30)  # Standard Webhooks advises 15 to 30 s


class HttpTransport:
    def __init__(self, url: str, signer: Signer, describe_event: Callable[[Event], object]) -> None:
        self._describe_event = describe_event
        self._url = URL(url)
        self._signer = signer
        self._outbound = Outbound()

    async def deliver(self, event: Event) -> None:
        body = msgspec.json.encode(self._describe_event(event))
        status = asked = 0
        try:
            async with self._outbound.session.post(
                self._url,
                data=body,
                headers=self._signer.headers(event.id, body),
                timeout=_TIME_LIMIT,
                allow_redirects=False,
                auto_decompress=False,
            ) as reply:
                status = reply.status
                if "Retry-After" in reply.headers:
                    asked = parse_retry_after(reply.headers["Retry-After"])
                if not reply.content.is_eof():
                    await read_at_most(reply)  # only so that the connection can be used again
        except (ClientError, OSError, ValueError) as error:
            if not status:
                raise as_failure(error) from None
        if not 200 <= status < 300:
            raise CallFailed(f"HTTP {status}", _kind_of(status), asked)

    async def close(self) -> None:
        await self._outbound.close()


def _kind_of(status: int) -> FailureKind:
    if status == HTTPStatus.GONE:
        return "gone"
    return "failing" if status >= 500 or status == HTTPStatus.TOO_MANY_REQUESTS else "refused"
