"""One call to a provider's API, within limits."""

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import quote

from aiohttp import ClientError, ClientSession
from yarl import URL

from app.orders.refund_calls import RefundRefused
from app.outbound.calls import FailureKind
from app.outbound.http import as_failure, parse_retry_after, read_at_most
from app.providers.base import NoAnswer, Throttled

LONGEST_REPLY = 1024 * 1024


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


def segment(reference: str) -> str:
    """Quote a reference, so that it is one segment of a path even if it is `..`."""
    return quote(reference, safe="").replace(".", "%2E")


async def call(
    http: ClientSession, method: str, base: str, path: str, headers: Mapping[str, str], body: bytes
) -> Reply:
    """Send `path` exactly as given, since it may be signed."""
    url = URL(str(URL(base)).rstrip("/") + path, encoded=True)
    try:
        async with http.request(
            method, url, headers=headers, data=body or None, allow_redirects=False
        ) as response:
            content = await read_at_most(response, LONGEST_REPLY)
    except ClientError as error:
        failure = as_failure(error)
        raise NoAnswer(str(failure), failure.kind) from None
    if content is None:
        raise NoAnswer(f"the reply is longer than {LONGEST_REPLY} bytes")
    return Reply(response.status, response.headers, content)


def refuse_if_throttled(reply: Reply, limited: re.Pattern[bytes] | None = None) -> None:
    """`limited` finds a provider's own way of saying so."""
    if reply.status == 429 or (limited and limited.search(reply.body)):
        asked = parse_retry_after(reply.headers.get("Retry-After", ""))
        raise Throttled(f"it is throttling our calls: {refusal(reply)}", asked)


def refusal(reply: Reply, fields: str = "code|sub_code") -> NoAnswer:
    """Name an error by its status and codes. Its message is left out, as it may echo a key."""
    codes = re.findall(rb'"(?:%s)"\s*:\s*"([\w.-]{1,64})"' % fields.encode(), reply.body)
    is_down = reply.status >= 500 or reply.status == 401  # a refused key fails every call alike
    cause = b" ".join([b"HTTP %d" % reply.status, *codes[:2]]).decode()
    return NoAnswer(cause, "failing" if is_down else "declined")


def refused_close(refusal: NoAnswer) -> NoAnswer:
    """The checkout has been read, so the provider is up, and it can still be paid."""
    kind: FailureKind = "refused" if refusal.kind == "refused" else "declined"
    return NoAnswer(f"the close of an open checkout was refused: {refusal}", kind)


def refund_refusal(reply: Reply) -> NoAnswer | RefundRefused:
    """Only the provider's own verdict on the request shows that no money has moved."""
    is_verdict = reply.status in (400, 402, 403, 404) and re.search(rb'"(error|code)"', reply.body)
    if is_verdict and b'"idempotency_error"' not in reply.body:
        return RefundRefused(f"the provider refused it: {refusal(reply)}")
    return refusal(reply)
