"""Calls to the shop: the close hook, for a provider with no adapter, and the confirm hook."""

import json
from collections.abc import Mapping, Sequence
from typing import Literal

import msgspec
from aiohttp import ClientError, ClientSession
from msgspec import Struct
from yarl import URL

from app.kit.signing import Signer
from app.orders.errors import Invalid
from app.orders.models import Answer, Attempt, Order, Verdict, new_id
from app.outbound.http import LARGEST_REPLY, as_failure, parse_retry_after, read_at_most
from app.providers import reading
from app.providers.base import Closer, Malformed, NoAnswer, Throttled, UnreadablePayment
from app.schemas import answers
from app.schemas.confirm import read_confirm_answer

LARGEST_CONFIRM_REPLY = 8 * 1024 * 1024  # room for a shop that sends each order back whole


class _Reply(Struct):
    """Lenient beside `status`: money that is found must not be dropped over a detail."""

    status: Literal["closed", "open", "processing", "paid"]
    reference: object = None
    amount: object = None
    currency: object = None
    paid_at: object = None


class _Hook:
    name: str
    largest_reply: int

    def __init__(self, url: str, signer: Signer) -> None:
        self._url = URL(url)
        self._signer = signer

    async def _post(self, http: ClientSession, request: object) -> object:
        body = msgspec.json.encode(request)
        # A new id for each call: a receiver that drops repeats must still answer a retry.
        headers = self._signer.headers(new_id("call_"), body)
        try:
            async with http.post(
                self._url, data=body, headers=headers, allow_redirects=False
            ) as reply:
                raw = await read_at_most(reply, self.largest_reply)
        except ClientError as error:
            raise as_failure(error, self.name) from None
        if not 200 <= reply.status < 300:
            cause = f"{self.name} answered HTTP {reply.status}"
            if reply.status == 429:
                raise Throttled(cause, parse_retry_after(reply.headers.get("Retry-After", "")))
            raise NoAnswer(cause)
        if raw is None:
            raise NoAnswer(f"{self.name}'s answer is over {self.largest_reply} bytes")
        try:
            return json.loads(raw)
        except (ValueError, RecursionError):
            raise NoAnswer(f"{self.name}'s answer is not JSON") from None


class CloseHook(_Hook, Closer):
    name, largest_reply = "the close hook", LARGEST_REPLY

    async def close(self, http: ClientSession, order: Order, attempt: Attempt) -> Answer:
        said = await self._post(http, answers.CloseRequest.of(order=order, attempt=attempt))
        try:
            return _answer(msgspec.convert(said, _Reply), attempt.provider)
        except (msgspec.ValidationError, UnicodeError):
            fault = "has no `status` of closed, open, processing or paid"
            raise NoAnswer(f"{self.name}'s answer {fault}", "declined") from None
        except Malformed as error:
            raise UnreadablePayment(f"{self.name}'s answer {error}") from None


class ConfirmHook(_Hook):
    name, largest_reply = "the confirm hook", LARGEST_CONFIRM_REPLY

    async def ask(self, http: ClientSession, orders: Sequence[Order]) -> Mapping[str, Verdict]:
        said = await self._post(http, answers.ConfirmRequest.of(orders=orders))
        try:
            return read_confirm_answer(said)
        except Invalid as error:
            raise NoAnswer(f"{self.name}'s {error}") from None


def _answer(reply: _Reply, provider: str) -> Answer:
    if reply.status != "paid":
        return reply.status
    if type(reply.reference) not in (str, int) or type(reply.amount) is not int:
        raise Malformed("says paid, and lacks a `reference` or an `amount` in whole minor units")
    paid_at = reading.time_if_any(str(reply.paid_at))
    return reading.money(provider, str(reply.reference), reply.amount, str(reply.currency), paid_at)
