"""Stripe. An attempt is a Checkout Session or a PaymentIntent, and a payment is a PaymentIntent."""

import hmac
import time
from collections.abc import Mapping
from typing import Self, TypeVar
from urllib.parse import urlencode

from aiohttp import ClientSession
from msgspec import Raw, Struct
from msgspec.structs import replace

from app.kit.times import SECOND
from app.orders.models import Answer, Attempt, Notice, Order, Standing
from app.orders.money import Money, Reversal
from app.orders.refund_calls import RefundNews, RefundOrder, RefundRefused
from app.providers import api_client, reading
from app.providers.api_client import Reply
from app.providers.base import (
    Advice,
    Callback,
    Malformed,
    NoAnswer,
    NotAuthentic,
    NotOurs,
    Provider,
)
from app.providers.setting_types import items
from app.providers.stripe.objects import (
    NAME,
    Intent,
    Session,
    Timestamp,
    intent_money,
    not_captured,
    session_answer,
    stripe_units,
)
from app.providers.stripe.refunds import SEND_KEY, Dispute, Refund, RefundedCharge, Refunds
from app.providers.stripe.settings import StripeSettings

T = TypeVar("T")

# Not `order_id`: shop plugins on the same account write that, with numbers of their own.
ORDER_KEY = "orderclock_order_id"
RETRY_EXPANSION_SECONDS = 600

_SESSIONS, _INTENTS, _REFUNDS = "/v1/checkout/sessions", "/v1/payment_intents", "/v1/refunds"
_FORM = "application/x-www-form-urlencoded"
_COMPLETED = ("checkout.session.completed", "checkout.session.async_payment_succeeded")
_SUCCEEDED = "payment_intent.succeeded"
_AUTHORISED = "payment_intent.amount_capturable_updated"
_WITHOUT_MONEY: dict[str, Standing] = {
    "checkout.session.expired": "closed",
    "checkout.session.async_payment_failed": "failed",
    "payment_intent.canceled": "closed",
    "payment_intent.payment_failed": "declined",
    "payment_intent.processing": "processing",
}
_REFUND_EVENTS = ("refund.created", "refund.updated", "refund.failed", "charge.refund.updated")
_TAKEN_BACK = (*_REFUND_EVENTS, "charge.refunded", "charge.dispute.closed")
_NOT_STARTED = ("requires_payment_method", "requires_source")  # the second before 2019-02-11


class _Envelope(Struct):
    type: str
    object: str = "event"
    livemode: bool | None = None
    account: str | None = None


class _Data(Struct):
    object: Raw


class _Event(Struct):
    data: _Data
    created: Timestamp | None = None


class Stripe(Provider):
    name = NAME
    acknowledgement = ("application/json", b'{"received":true}')
    callback = Callback(
        "Stripe's webhook",
        "For Stripe to call, with `Stripe-Signature`. On with `ORDERCLOCK_STRIPE_WEBHOOK_SECRET`.",
    )

    def __init__(self, settings: StripeSettings) -> None:
        self._key = settings.stripe_api_key
        self._secrets = items(settings.stripe_webhook_secret)
        self._base = settings.stripe_api_base
        self._account = settings.stripe_account
        self._mode = settings.known_stripe_mode
        self._no_expansion_until: dict[str, float] = {}
        self.can_close, self.takes_callbacks = self._key is not None, bool(self._secrets)

    @classmethod
    def if_set_up(cls, settings: StripeSettings) -> Self | None:
        return cls(settings) if settings.stripe_api_key or settings.stripe_webhook_secret else None

    async def close(self, http: ClientSession, order: Order, attempt: Attempt) -> Answer:
        if attempt.reference.startswith("pi_"):
            answer = await self._close_intent(http, order, attempt)
        else:
            answer = await self._close_session(http, attempt.reference)
        if isinstance(answer, Money) and (attempt.said_open or attempt.processing):
            # A slow method's charge is dated when it began, which is before the money came.
            return replace(answer, paid_at=None)
        return answer

    async def try_key(self, http: ClientSession) -> str:
        reply = await self._call(http, "GET", f"{_SESSIONS}/cs_{reading.NO_SUCH_REFERENCE}")
        mode = f"{self._mode} mode" if self._mode else "a mode that it does not show"
        if reply.status == 404 and b'"resource_missing"' in reply.body:
            return mode
        if reply.status == 403 and b'"account_invalid"' not in reply.body:
            return f"{mode}, but it is restricted from Checkout Sessions"
        raise api_client.refusal(reply)

    def advice(self) -> list[Advice]:
        if self._mode or not self._secrets:
            return []
        detail = "no setting shows the mode, so a test event can pay a live order"
        return [Advice("mode", detail, "set ORDERCLOCK_STRIPE_MODE to live or test")]

    def read_callback(self, headers: Mapping[str, str], body: bytes) -> Notice | None:
        self._verify(headers.get("stripe-signature", ""), body)
        envelope = reading.decode(body, _Envelope)
        kind = envelope.type
        if envelope.object == "v2.core.event" or kind.startswith(("v1.", "v2.")):
            raise Malformed(
                "is a thin event, which holds no payment: make the endpoint's payload style"
                " Snapshot at Stripe"
            )
        is_wanted = kind in (*_COMPLETED, *_WITHOUT_MONEY, _SUCCEEDED, _AUTHORISED, *_TAKEN_BACK)
        if not is_wanted or not self._is_ours(envelope):
            return None
        event = reading.decode(body, _Event)
        paid_at = None if event.created is None else event.created * SECOND
        if kind in _TAKEN_BACK:
            reversals = _taken_back(kind, event.data.object, paid_at)
            return Notice(self.name, None, reversals=reversals) if reversals else None
        if kind.startswith("checkout.session."):
            session = reading.decode(event.data.object, Session)
            answer = _WITHOUT_MONEY.get(kind) or session_answer(session, paid_at)
            return reading.notice(self.name, answer, session.id, session.client_reference_id)
        intent = reading.decode(event.data.object, Intent)
        if kind == _AUTHORISED and not intent.is_paid:
            return None  # the capturable amount also changes when an authorisation is dropped
        answer = _WITHOUT_MONEY.get(kind) or intent_money(intent, paid_at)
        order_id = str((intent.metadata or {}).get(ORDER_KEY) or "")
        notice = reading.notice(self.name, answer, intent.id, order_id, secondary=True)
        lapse = not_captured(intent, paid_at) if answer == "closed" else ()
        return notice and replace(notice, reversals=lapse, invoice=intent.invoice_id)

    async def find_refunds(self, http: ClientSession, order: RefundOrder) -> RefundNews:
        if not order.payment_reference.startswith("pi_"):
            raise RefundRefused("its payment's reference is not the id of a PaymentIntent")
        reply = await self._list_refunds(http, order.payment_reference)
        if reply.status in (400, 404) and b'"resource_missing"' in reply.body:
            raise api_client.refund_refusal(reply)
        with reading.reading_reply():
            return _decode(reply, Refunds).news()

    async def send_refund(self, http: ClientSession, order: RefundOrder) -> RefundNews:
        path = f"{_INTENTS}/{api_client.segment(order.payment_reference)}"
        intent = _decode(await self._call(http, "GET", path), Intent)
        amount = stripe_units(order.amount, order.currency)
        if intent.currency.upper() != order.currency or amount.denominator != 1:
            raise RefundRefused(
                f"Stripe cannot refund this sum in {order.currency}: refund it there"
            )
        if intent.status == "requires_capture":
            if amount != intent.taken or intent.amount_received:
                raise RefundRefused("it is a part of an authorisation: capture less instead")
            intent = _decode(await self._call(http, "POST", f"{path}/cancel"), Intent)
        if intent.status == "canceled":
            lapse = Reversal(NAME, intent.id, intent.id, order.currency, "not_captured", captured=0)
            return RefundNews([replace(lapse, send_key=order.key)])
        form = {
            "payment_intent": intent.id,
            "amount": amount,
            f"metadata[{SEND_KEY}]": order.key,
        }
        once = f"{order.key}-{order.sent_at}"  # under the last one, Stripe would repeat its refusal
        reply = await self._call(http, "POST", _REFUNDS, urlencode(form).encode(), once)
        if reply.status != 200:
            raise api_client.refund_refusal(reply)
        with reading.reading_reply():
            return Refunds([_decode(reply, Refund)]).news()

    async def _list_refunds(self, http: ClientSession, intent_id: str) -> Reply:
        query = urlencode({"payment_intent": intent_id, "limit": 100})
        return await self._call(http, "GET", f"{_REFUNDS}?{query}")

    async def _with_refunds(self, http: ClientSession, answer: Answer, intent: object) -> Answer:
        """A charge says that some of it has gone back, and not by which refunds."""
        if not (isinstance(answer, Money) and isinstance(intent, Intent) and intent.has_refunds):
            return answer
        reply = await self._list_refunds(http, intent.id)
        with reading.reading_reply():  # a key may be restricted from refunds
            found = () if reply.status == 403 else _decode(reply, Refunds).news().reversals
        return replace(answer, reversals=(*answer.reversals, *found), may_be_gone=not found)

    def _is_ours(self, event: _Envelope) -> bool:
        """A Connect endpoint is sent tests and other accounts' events. The rest are mistakes."""
        if self._mode == "live" and event.livemode is False:
            return False
        if self._mode == "test" and event.livemode:
            raise NotOurs("it is a live event, and the Stripe settings are for test mode")
        if event.account and not self._account:
            raise NotOurs("it is a connected account's, and ORDERCLOCK_STRIPE_ACCOUNT is not set")
        if self._account and not event.account:
            raise NotOurs("it is no connected account's, and ORDERCLOCK_STRIPE_ACCOUNT is set")
        return (event.account or None) == self._account

    async def _close_session(self, http: ClientSession, reference: str) -> Answer:
        path = f"{_SESSIONS}/{api_client.segment(reference)}"
        try:
            session = _decode(await self._call(http, "POST", f"{path}/expire"), Session)
        except NoAnswer as refusal:  # as for a session that is not open, without saying what it is
            session = _decode(await self._get(http, path, "payment_intent.latest_charge"), Session)
            if session.status == "open":
                raise api_client.refused_close(refusal) from None
        if session.is_undecided and isinstance(intent_id := session.payment_intent, str):
            path = f"{_INTENTS}/{api_client.segment(intent_id)}"
            reply = await self._get(http, path, "latest_charge")
            if reply.status not in (403, 404):  # a key may be restricted to sessions
                session.payment_intent = _decode(reply, Intent)
        with reading.reading_reply():
            return await self._with_refunds(http, session_answer(session), session.payment_intent)

    async def _close_intent(self, http: ClientSession, order: Order, attempt: Attempt) -> Answer:
        """Read first: Stripe would cancel an authorised intent too."""
        path = f"{_INTENTS}/{api_client.segment(attempt.reference)}"
        intent = _decode(await self._get(http, path, "latest_charge"), Intent)
        if _may_cancel(intent, order, attempt):
            try:
                intent = _decode(await self._call(http, "POST", f"{path}/cancel"), Intent)
            except NoAnswer as refusal:
                intent = _decode(await self._get(http, path, "latest_charge"), Intent)
                if _may_cancel(intent, order, attempt):
                    raise api_client.refused_close(refusal) from None  # and not for a lost race
        if intent.status == "processing":
            return "processing"
        if not intent.is_paid:
            return "closed" if intent.status == "canceled" else "open"
        with reading.reading_reply():
            return await self._with_refunds(http, intent_money(intent), intent)

    async def _get(self, http: ClientSession, path: str, expansion: str) -> Reply:
        """Read an object with its charge, unless a restricted key or an old version refuses."""
        if time.monotonic() < self._no_expansion_until.get(expansion, 0):
            return await self._call(http, "GET", path)
        reply = await self._call(http, "GET", f"{path}?expand%5B%5D={expansion}")
        if reply.status in (400, 403):
            reply = await self._call(http, "GET", path)
            if reply.status == 200:
                self._no_expansion_until[expansion] = time.monotonic() + RETRY_EXPANSION_SECONDS
        return reply

    async def _call(
        self, http: ClientSession, method: str, path: str, form: bytes = b"", key: str = ""
    ) -> Reply:
        headers = {"Authorization": f"Bearer {self._key}"} | (
            {"Idempotency-Key": key} if key else {}
        )
        if self._account:
            headers["Stripe-Account"] = self._account
        if method == "POST":
            headers["Content-Type"] = _FORM
        reply = await api_client.call(http, method, self._base, path, headers, form)
        if reply.status == 429 and b'"lock_timeout"' in reply.body:  # one busy object, not our rate
            raise NoAnswer(str(api_client.refusal(reply)), "refused")
        api_client.refuse_if_throttled(reply)
        return reply

    def _verify(self, header: str, body: bytes) -> None:
        parts = [part.strip().partition("=") for part in header.split(",")]
        timestamp = next((value for name, _, value in parts if name == "t"), "")
        signed = timestamp.encode() + b"." + body
        expected = [hmac.digest(each.encode(), signed, "sha256").hex() for each in self._secrets]
        # There are several while a secret is being rolled.
        given = [value.encode() for name, _, value in parts if name == "v1"]
        if not any(hmac.compare_digest(ours.encode(), each) for ours in expected for each in given):
            raise NotAuthentic("Stripe-Signature does not match ORDERCLOCK_STRIPE_WEBHOOK_SECRET")
        reading.check_age(timestamp)


def _decode(reply: Reply, shape: type[T]) -> T:
    if reply.status != 200:
        raise api_client.refusal(reply)
    with reading.reading_reply():
        return reading.decode(reply.body, shape)


def _taken_back(kind: str, subject: Raw, told_at: int | None) -> tuple[Reversal, ...]:
    if kind == "charge.refunded":
        refunds = reading.decode(subject, RefundedCharge).refunds
        return tuple(refunds.news(told_at).reversals) if refunds else ()
    if kind in _REFUND_EVENTS:
        return reading.decode(subject, Refund).reversals(told_at)
    return reading.decode(subject, Dispute).reversals(told_at)


def _may_cancel(intent: Intent, order: Order, attempt: Attempt) -> bool:
    """Stripe refuses to cancel what was captured since we read it, but not what was authorised.

    It has no conditional cancel. So under manual capture a pending order's intent is cancelled
    only if no buyer is at work on it, and not at the deadline itself, when buyers hurry to pay.
    """
    if intent.is_paid or intent.status in ("canceled", "processing", None):
        return False
    if intent.is_captured_by_hand and order.status == "pending":
        return intent.status in _NOT_STARTED and attempt.said_open
    return True
