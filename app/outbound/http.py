"""Calls out to shops and providers: the client, and limits on what is read and what is logged."""

import os
import re
import time
from collections.abc import Sequence
from email.utils import mktime_tz, parsedate_tz
from importlib.metadata import version

from aiohttp import (
    ClientConnectorError,
    ClientMiddlewareType,
    ClientResponse,
    ClientSession,
    ClientTimeout,
    DummyCookieJar,
    TCPConnector,
)

from app.kit.times import SECOND
from app.outbound.calls import CallFailed, FailureKind

LARGEST_REPLY = 64 * 1024


class Outbound:
    """One loop's connections, opened on first use. The loop limits their number and time."""

    def __init__(
        self, proxy: str | None = None, middlewares: Sequence[ClientMiddlewareType] = ()
    ) -> None:
        self._proxy = proxy
        self._middlewares = middlewares
        self._session: ClientSession | None = None

    @property
    def session(self) -> ClientSession:
        self._session = self._session or ClientSession(
            connector=TCPConnector(limit=0, keepalive_timeout=4),  # under most servers' 5 s
            timeout=ClientTimeout(total=None),
            cookie_jar=DummyCookieJar(),
            proxy=self._proxy,
            middlewares=self._middlewares,
            headers={"User-Agent": f"orderclock/{version('orderclock')}"},
        )
        return self._session

    async def close(self) -> None:
        if self._session:
            await self._session.close()


async def read_at_most(response: ClientResponse, limit: int = LARGEST_REPLY) -> bytes | None:
    """Return a reply's body, or None if it is longer than the limit."""
    body = bytearray()
    while chunk := await response.content.readany():
        body += chunk
        if len(body) > limit:
            return None
    return bytes(body)


def describe(error: Exception) -> str:
    """Say why a call failed. Not in the library's words, which can hold a URL and its secrets."""
    if isinstance(error, TimeoutError):
        return "no answer in time"
    if type(error) is ClientConnectorError and error.errno:
        return f"cannot connect: {os.strerror(error.errno)}"
    return type(error).__name__


def as_failure(error: Exception, who: str = "") -> CallFailed:
    kind: FailureKind = "unreachable" if isinstance(error, ClientConnectorError) else "failing"
    return CallFailed(f"{who}: {describe(error)}" if who else describe(error), kind)


def parse_retry_after(header: str) -> int:
    """Return the milliseconds that a Retry-After asks for, or 0 if it makes no sense."""
    if re.fullmatch("[0-9]{1,12}", header.strip()):
        return int(header) * SECOND
    try:
        date = parsedate_tz(header)
        return max(round((mktime_tz(date) - time.time()) * SECOND), 0) if date else 0
    except (ValueError, OverflowError):
        return 0
