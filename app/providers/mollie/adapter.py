"""Mollie. An attempt and its payment are both a Mollie payment, under one `tr_` id."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Self, TypeVar
from urllib.parse import parse_qs
from uuid import UUID

import msgspec
from aiohttp import ClientSession
from msgspec import Struct, field

from app.orders.models import Answer, Attempt, Hint, Notice, Order
from app.orders.money import Money
from app.orders.refund_calls import RefundNews, RefundOrder, RefundRefused
from app.providers import api_client, reading
from app.providers.api_client import Reply
from app.providers.base import Callback, Malformed, NoAnswer, Provider
from app.providers.mollie.objects import NAME, SEND_KEY, Listing, Payment, Refund
from app.providers.mollie.settings import MollieSettings

T = TypeVar("T")

_LONGEST_PAGE = 250


class _Entity(Struct, rename="camel"):
    payment_id: str | None = None


class _Embedded(Struct):
    entity: _Entity | None = None


class _Event(Struct, rename="camel"):
    """A newer webhook, which is set up in the dashboard."""

    entity_id: str
    embedded: _Embedded = field(name="_embedded", default_factory=_Embedded)


class Mollie(Provider):
    name = NAME
    acknowledgement = ("text/plain", b"ok")
    callback = Callback(
        "Mollie's webhook",
        "For Mollie to call. The payment is then looked up. On with `ORDERCLOCK_MOLLIE_API_KEY`.",
        "application/x-www-form-urlencoded",
    )
    can_close = sends_hints = True

    def __init__(self, key: str, base: str) -> None:
        self._key = key
        self._base = base

    @classmethod
    def if_set_up(cls, settings: MollieSettings) -> Self | None:
        return cls(key, settings.mollie_api_base) if (key := settings.mollie_api_key) else None

    async def close(self, http: ClientSession, order: Order, attempt: Attempt) -> Answer:
        """Read first: Mollie would also cancel a debit that is under way, or an authorisation."""
        payment = _decode(await self._call(http, "GET", attempt.reference), Payment)
        if _may_cancel(payment, order):
            try:
                payment = _decode(await self._call(http, "DELETE", attempt.reference), Payment)
            except NoAnswer as refusal:
                payment = _decode(await self._call(http, "GET", attempt.reference), Payment)
                if _may_cancel(payment, order):
                    raise api_client.refused_close(refusal) from None
        return await self._answer(http, payment)

    async def try_key(self, http: ClientSession) -> str:
        reply = await self._call(http, "GET", f"tr_{reading.NO_SUCH_REFERENCE}")
        if _is_unknown(reply):
            return f"{self._key[:4]} mode"
        raise _refusal(reply)

    def read_callback(self, headers: Mapping[str, str], body: bytes) -> Hint | None:
        [named, *_] = parse_qs(body[:1000].decode("latin-1")).get("id", [""])
        with suppress(Malformed):
            event = reading.decode(body, _Event)
            named = (event.embedded.entity or _Entity()).payment_id or event.entity_id
        hint = reading.hint(NAME, named)
        return hint if hint.reference.startswith("tr_") else None

    async def look_up(self, http: ClientSession, hint: Hint) -> Notice | None:
        if _is_unknown(reply := await self._call(http, "GET", hint.reference)):
            return None
        payment = _decode(reply, Payment)
        answer = await self._answer(http, payment)
        with reading.reading_reply():
            lapse = () if isinstance(answer, Money) else payment.lapse()
        return reading.looked_up(NAME, answer, payment.id, payment.order_id, lapse)

    async def find_refunds(self, http: ClientSession, order: RefundOrder) -> RefundNews:
        if _is_unknown(reply := await self._call(http, "GET", order.payment_reference)):
            raise RefundRefused("Mollie knows no payment with its reference")
        payment = _decode(reply, Payment)
        news = await self._taken_back(http, payment, has_refunds=True)
        with reading.reading_reply():
            return news._replace(reversals=[*news.reversals, *payment.lapse()])

    async def send_refund(self, http: ClientSession, order: RefundOrder) -> RefundNews:
        payment = _decode(await self._call(http, "GET", order.payment_reference), Payment)
        if payment.status == "authorized":
            return await self._release(http, payment, order)
        value = str(reading.major_units(order.amount, order.currency))
        body = {
            "amount": {"currency": order.currency, "value": value},
            "description": "Refund",
            "metadata": {SEND_KEY: order.key},
        }
        digest = hashlib.sha256(f"{order.key}-{order.sent_at}".encode()).digest()
        once = str(UUID(bytes=digest[:16], version=4))
        reply = await self._call(http, "POST", payment.id, "/refunds", body, once)
        # Not a 409, which is also the answer to a repeat of a request that is still being served.
        if reply.status == 422 and b'"title"' in reply.body:
            raise RefundRefused(f"the provider refused it: {_refusal(reply)}")
        refund = _decode(reply, Refund)
        with reading.reading_reply():
            return RefundNews(refund.reversals(), refund.is_pending)

    async def _release(
        self, http: ClientSession, payment: Payment, order: RefundOrder
    ) -> RefundNews:
        with reading.reading_reply():
            captured = payment.amount_captured.minor if payment.amount_captured else 0
        if captured or order.amount != order.paid:
            raise RefundRefused("it is a part of an authorisation: capture less instead")
        reply = await self._call(http, "POST", payment.id, "/release-authorization")
        if reply.status != 202:
            raise _refusal(reply)
        return RefundNews(is_pending=True)

    async def _answer(self, http: ClientSession, payment: Payment) -> Answer:
        with reading.reading_reply():
            news = await self._taken_back(http, payment, payment.has_refunds)
            return payment.answer(tuple(news.reversals))

    async def _taken_back(
        self, http: ClientSession, payment: Payment, has_refunds: bool
    ) -> RefundNews:
        async def listed(kind: str) -> Listing:
            path = f"/{kind}?limit={_LONGEST_PAGE}"
            return _decode(await self._call(http, "GET", payment.id, path), Listing)

        with reading.reading_reply():
            refunds = (await listed("refunds")).items.refunds if has_refunds else []
            reversals = [reversal for each in refunds for reversal in each.reversals()]
            if payment.has_chargebacks:
                chargebacks = (await listed("chargebacks")).items.chargebacks
                reversals += [reversal for each in chargebacks for reversal in each.reversals()]
        return RefundNews(reversals, any(each.is_pending for each in refunds))

    async def _call(
        self,
        http: ClientSession,
        method: str,
        payment_id: str,
        below: str = "",
        body: object = None,
        once: str = "",
    ) -> Reply:
        headers = {"Authorization": f"Bearer {self._key}", "Content-Type": "application/json"}
        headers |= {"Idempotency-Key": once} if once else {}
        path = f"/v2/payments/{api_client.segment(payment_id)}{below}"
        content = msgspec.json.encode(body) if body else b""
        reply = await api_client.call(http, method, self._base, path, headers, content)
        api_client.refuse_if_throttled(reply)
        return reply


def _may_cancel(payment: Payment, order: Order) -> bool:
    """With manual capture, a cancel would drop an authorisation that came just after the read."""
    could_cost_a_sale = payment.capture_mode == "manual" and order.status == "pending"
    return payment.status == "open" and bool(payment.is_cancelable) and not could_cost_a_sale


def _is_unknown(reply: Reply) -> bool:
    return reply.status == 404 and b'"title"' in reply.body


def _refusal(reply: Reply) -> NoAnswer:
    return api_client.refusal(reply, "field")


def _decode(reply: Reply, shape: type[T]) -> T:
    if reply.status not in (200, 201):
        raise _refusal(reply)
    with reading.reading_reply():
        return reading.decode(reply.body, shape)
