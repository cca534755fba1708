"""Calls to PayPal's API, with an OAuth token that is fetched once and renewed when it ends."""

import asyncio
import time
from base64 import b64encode
from collections.abc import Mapping
from typing import Annotated, TypeVar

import msgspec
from aiohttp import ClientSession
from msgspec import Meta, Struct

from app.providers import api_client, reading
from app.providers.api_client import Reply
from app.providers.base import NoAnswer

T = TypeVar("T")

RENEW_EARLY_SECONDS = 60


class _Token(Struct):
    access_token: Annotated[str, Meta(pattern=r"\A[!-~]+\Z")]
    expires_in: int = 0


class Client:
    def __init__(self, base: str, client_id: str, secret: str) -> None:
        self._base = base
        self._login = b64encode(f"{client_id}:{secret}".encode()).decode()
        self._token: str | None = None
        self._renew_at = 0.0
        self._renewing = asyncio.Lock()

    async def get(self, http: ClientSession, collection: str, id_: str) -> Reply:
        return await self._call(http, "GET", f"{collection}/{api_client.segment(id_)}", {}, b"")

    async def post(self, http: ClientSession, path: str, body: object, once: str = "") -> Reply:
        headers = {"Content-Type": "application/json", "Prefer": "return=representation"}
        headers |= {"PayPal-Request-Id": once} if once else {}
        content = msgspec.json.encode(body) if body else b""
        return await self._call(http, "POST", path, headers, content)

    async def _call(
        self, http: ClientSession, method: str, path: str, headers: Mapping[str, str], body: bytes
    ) -> Reply:
        token = None
        for _ in range(2):  # PayPal can end a token early
            token = await self._valid_token(http, refused=token)
            signed = {**headers, "Authorization": f"Bearer {token}"}
            reply = await api_client.call(http, method, self._base, path, signed, body)
            if reply.status != 401:
                break
        api_client.refuse_if_throttled(reply)
        return reply

    async def _valid_token(self, http: ClientSession, refused: str | None) -> str:
        async with self._renewing:
            if self._token and self._token != refused and time.monotonic() < self._renew_at:
                return self._token
            self._token = None
            headers = {
                "Authorization": f"Basic {self._login}",
                "Content-Type": "application/x-www-form-urlencoded",
            }
            form = b"grant_type=client_credentials"
            reply = await api_client.call(
                http, "POST", self._base, "/v1/oauth2/token", headers, form
            )
            api_client.refuse_if_throttled(reply)
            if reply.status != 200:  # which fails every call alike, whatever the status
                raise NoAnswer(f"no token for the client id and secret: {refusal(reply)}")
            token = decode(reply, _Token)
            self._renew_at = time.monotonic() + token.expires_in - RENEW_EARLY_SECONDS
            self._token = token.access_token
            return self._token


def is_unknown(reply: Reply) -> bool:
    return reply.status == 404 and b'"RESOURCE_NOT_FOUND"' in reply.body


def names_nothing(reply: Reply) -> bool:
    """An id from a hint may not even have the right form."""
    return is_unknown(reply) or (reply.status == 400 and b'"INVALID_REQUEST"' in reply.body)


def refusal(reply: Reply) -> NoAnswer:
    return api_client.refusal(reply, "name|issue|error")


def decode(reply: Reply, shape: type[T]) -> T:
    if reply.status not in (200, 201):
        raise refusal(reply)
    with reading.reading_reply():
        return reading.decode(reply.body, shape)
