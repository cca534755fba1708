"""PayPal. An attempt and its payment are both a PayPal order, and its captures are aliases.

A callback is taken as a hint. Having PayPal check its signature would cost a call too, and the
look-up also gives the latest state, whatever order the callbacks come in.
"""

from collections.abc import Mapping
from typing import Self

from aiohttp import ClientSession
from msgspec import Raw, Struct
from msgspec.structs import replace

from app.orders.models import Answer, Attempt, Hint, Notice, Order
from app.orders.money import Money
from app.orders.refund_calls import RefundNews, RefundOrder, RefundRefused
from app.providers import api_client, reading
from app.providers.base import Callback, Malformed, NoHint, Provider
from app.providers.paypal.client import Client, decode, is_unknown, names_nothing, refusal
from app.providers.paypal.objects import NAME, PayPalOrder, Refund, Resource
from app.providers.paypal.settings import PayPalSettings

_ORDERS, _REFUNDS = "/v2/checkout/orders", "/v2/payments/refunds"
_CAPTURES, _AUTHORISATIONS = "/v2/payments/captures", "/v2/payments/authorizations"
_WANTED = ("PAYMENT.CAPTURE.", "PAYMENT.AUTHORIZATION.", "PAYMENT.REFUND.")
_REVERSED = "reversed"  # the topic of a hint that names a chargeback's own id
_NO_DECIMALS = ("HUF", "TWD")  # at PayPal, although ISO 4217 gives them two


class _Event(Struct):
    event_type: str
    resource: Raw


class PayPal(Provider):
    name = NAME
    acknowledgement = ("text/plain", b"ok")
    callback = Callback(
        "PayPal's webhook",
        "For PayPal to call. The order is then looked up. "
        "On with `ORDERCLOCK_PAYPAL_CLIENT_SECRET`.",
    )
    can_close = sends_hints = has_aliases = True

    def __init__(self, base: str, client_id: str, secret: str) -> None:
        self._client = Client(base, client_id, secret)
        self._mode = "sandbox mode" if ".sandbox." in base else "live mode"

    @classmethod
    def if_set_up(cls, settings: PayPalSettings) -> Self | None:
        client_id, secret = settings.paypal_client_id, settings.paypal_client_secret
        return cls(settings.paypal_api_base, client_id, secret) if client_id and secret else None

    async def close(self, http: ClientSession, order: Order, attempt: Attempt) -> Answer:
        """PayPal has no cancel. It forgets an unpaid order after some hours."""
        reply = await self._client.get(http, _ORDERS, attempt.reference)
        is_accounted_for = attempt.said_open or order.status != "pending"
        if is_unknown(reply) and not attempt.processing and is_accounted_for:
            return "closed"
        with reading.reading_reply():
            return decode(reply, PayPalOrder).answer()

    async def try_key(self, http: ClientSession) -> str:
        if is_unknown(reply := await self._client.get(http, _ORDERS, "ORDERCLOCKDOCTOR0")):
            return self._mode
        raise refusal(reply)

    def read_callback(self, headers: Mapping[str, str], body: bytes) -> Hint | None:
        try:
            event = reading.decode(body, _Event)
            if not event.event_type.startswith(_WANTED):
                return None
            resource = reading.decode(event.resource, Resource)
        except Malformed:
            raise NoHint from None
        if event.event_type == "PAYMENT.CAPTURE.REVERSED":
            return reading.hint(NAME, resource.id, _REVERSED, resource.parent_id)
        return reading.hint(NAME, resource.parent_id or resource.id)

    async def look_up(self, http: ClientSession, hint: Hint) -> Notice | None:
        named, chargeback = hint.reference, None
        if hint.topic == _REVERSED:  # which the order may not list
            if names_nothing(reply := await self._client.get(http, _REFUNDS, named)):
                return None
            chargeback = decode(reply, Refund)
            named = chargeback.parent_id or named
        if (found := await self._find_order(http, named)) is None:
            return None
        with reading.reading_reply():
            answer = found.answer()
            reversals = [] if isinstance(answer, Money) else [*found.reversals()]
            # Only the callback calls it a chargeback, so the order's own word counts first.
            if chargeback and chargeback.id not in (each.id for each in found.refunds):
                reversals += chargeback.reversals(found.id, "chargeback")
        notice = reading.looked_up(NAME, answer, found.id, found.custom_id, reversals)
        # A browser can make an order with the public client id, and choose even its payee.
        return notice and replace(notice, needs_attempt=True)

    async def find_refunds(self, http: ClientSession, order: RefundOrder) -> RefundNews:
        found = await self._paid_order(http, order)
        with reading.reading_reply():
            is_pending = any(each.is_pending for each in found.refunds)
            return RefundNews(found.reversals(), is_pending, main_reference=found.id)

    async def send_refund(self, http: ClientSession, order: RefundOrder) -> RefundNews:
        found = await self._paid_order(http, order)
        if found.capturable and not found.captures:
            return await self._void(http, found, order)
        if len(found.captures) != 1:
            raise RefundRefused("it has not exactly one capture: refund it at PayPal")
        value = reading.major_units(order.amount, order.currency)
        if order.currency in _NO_DECIMALS:
            if value != round(value):
                raise RefundRefused(f"PayPal refunds only whole {order.currency}")
            value = value.to_integral()
        body = {
            "amount": {"currency_code": order.currency, "value": str(value)},
            "custom_id": order.key,
        }
        path = f"{_CAPTURES}/{api_client.segment(found.captures[0].id)}/refund"
        reply = await self._client.post(http, path, body, f"{order.key}-{order.sent_at}")
        # Not a 409, which says that an earlier request is still being served.
        if reply.status in (400, 403, 422) and b'"name"' in reply.body:
            raise RefundRefused(f"the provider refused it: {refusal(reply)}")
        refund = replace(decode(reply, Refund), custom_id=order.key)
        with reading.reading_reply():
            return RefundNews(refund.reversals(found.id), refund.is_pending)

    async def _void(
        self, http: ClientSession, found: PayPalOrder, order: RefundOrder
    ) -> RefundNews:
        if order.amount != order.paid:
            raise RefundRefused("it is a part of an authorisation: capture less instead")
        path = f"{_AUTHORISATIONS}/{api_client.segment(found.capturable[0].id)}/void"
        reply = await self._client.post(http, path, None)
        if reply.status not in (200, 204):
            raise refusal(reply)
        return await self.find_refunds(http, order)

    async def _paid_order(self, http: ClientSession, order: RefundOrder) -> PayPalOrder:
        if found := await self._find_order(http, order.payment_reference):
            return found
        raise RefundRefused("PayPal knows no order or capture with its reference")

    async def _find_order(self, http: ClientSession, any_id: str) -> PayPalOrder | None:
        """The id of an order and that of a capture look the same."""
        if names_nothing(reply := await self._client.get(http, _ORDERS, any_id)):
            if names_nothing(reply := await self._client.get(http, _CAPTURES, any_id)):
                return None
            order_id = decode(reply, Resource).parent_id
            # A subscription's or an invoice's capture has no order.
            if not order_id or is_unknown(reply := await self._client.get(http, _ORDERS, order_id)):
                return None
        return decode(reply, PayPalOrder)
