"""Stripe's API for Checkout Sessions and PaymentIntents, and their events."""

import hmac
import json
import time
from uuid import uuid4

from aiohttp import web

from tests.support.fake_provider.stripe_objects import (
    LATEST,
    UNITS_PER_ISO_UNIT,
    charge,
    intent,
    is_intent,
    refund,
    session,
    shows_releases,
)

API_KEY = "sk_test_ForTheFakeProvider"  # in three parts, as stripe-mock requires
WEBHOOK_SECRET = "whsec_for_the_fake_provider"

_EVENTS = {
    "processing": "completed",
    "paid": "completed",
    "failed": "async_payment_failed",
    "closed": "expired",
}


_INTENT_EVENTS = {"processing": "processing", "failed": "payment_failed", "closed": "canceled"}


def event(type_, subject):
    return {
        "id": f"evt_{uuid4().hex}",
        "object": "event",
        "type": type_,
        "livemode": False,
        "created": int(time.time()),
        "data": {"object": subject},
    }


class Stripe:
    name = "stripe"

    def __init__(self, fake):
        self._fake = fake
        self.version = LATEST  # of the account and of its endpoint
        self.expansions = "done"  # or ignored, or refused as for a restricted key

    def settings(self):
        return {
            "stripe_api_key": API_KEY,
            "stripe_webhook_secret": WEBHOOK_SECRET,
            "stripe_api_base": self._fake.url,
            "stripe_rate": "1000",
        }

    def routes(self):
        return [
            web.post("/v1/checkout/sessions", self._create),
            web.get("/v1/checkout/sessions/{id}", self._call),
            web.post("/v1/checkout/sessions/{id}/expire", self._call),
            web.get("/v1/payment_intents/{id}", self._call_intent),
            web.post("/v1/payment_intents/{id}/cancel", self._call_intent),
            web.get("/v1/refunds", self._list_refunds),
            web.post("/v1/refunds", self._refund),
        ]

    def events(self, checkout):
        state, events = checkout.state, []
        has_ended = checkout.captured is not None  # as an authorisation, long after its session
        if not (is_intent(checkout) or has_ended):
            kind = (
                "async_payment_succeeded"
                if state == "paid" and checkout.was_slow
                else _EVENTS[state]
            )
            events.append(event(f"checkout.session.{kind}", session(checkout, self.version)))
        if state == "paid" and checkout.amount:
            kind = "amount_capturable_updated" if checkout.awaits_capture else "succeeded"
            events.append(event(f"payment_intent.{kind}", intent(checkout, self.version)))
            events.append(event("charge.succeeded", charge(checkout, self.version)))
        elif is_intent(checkout) or has_ended:
            kind = _INTENT_EVENTS[state]
            events.append(event(f"payment_intent.{kind}", intent(checkout, self.version)))
        return self._from(checkout, events)

    def refund_events(self, it):
        if it.kind == "dispute":
            return self._from(it.checkout, [event("charge.dispute.closed", refund(it))])
        if it.kind == "release" and not shows_releases(self.version):
            return []
        if it.state == "failed":
            kinds = ["refund.updated", "refund.failed"]
        else:
            kinds = ["refund.created", "refund.updated"]
        refunded = charge(it.checkout, self.version, self._refunded(it.checkout))
        events = [*(event(kind, refund(it)) for kind in kinds), event("charge.refunded", refunded)]
        return self._from(it.checkout, events)

    def _from(self, checkout, events):
        shared = {"api_version": self.version, "created": int(self._fake.now())}
        shared |= {"account": checkout.account} if checkout.account else {}
        return [each | shared for each in events]

    def _refunded(self, checkout):
        return sum(r.amount for r in self._fake.refunds_of(checkout) if r.state != "failed")

    def sign_callback(self, event, age=0):
        body, timestamp = json.dumps(event, indent=2).encode(), int(time.time() - age)
        digest = hmac.digest(WEBHOOK_SECRET.encode(), b"%d.%s" % (timestamp, body), "sha256")
        signature = f"t={timestamp},v1={digest.hex()}"
        return {"content-type": "application/json", "stripe-signature": signature}, body

    def is_acknowledged(self, status, body):
        return 200 <= status < 300

    async def _create(self, request):
        if refusal := _check_key(request):
            return refusal
        form = await request.post()
        try:
            currency = form["line_items[0][price_data][currency]"].upper()
            price = int(form["line_items[0][price_data][unit_amount]"])
        except (KeyError, ValueError):
            return _error(400, "parameter_missing", "Give line_items[0][price_data].")
        total = price * int(form.get("line_items[0][quantity]", 1))
        amount = total // UNITS_PER_ISO_UNIT.get(currency, 1)
        checkout = self._fake.open(self.name, form.get("client_reference_id"), amount, currency)
        self._fake.calls["create", checkout.reference] += 1
        url = f"{self._fake.url}/pay/{checkout.reference}"
        return web.json_response(session(checkout, self.version) | {"url": url})

    async def _call(self, request):
        reference = request.match_info["id"]
        action = "close" if request.method == "POST" else "query"

        def act():
            checkout = self._fake.checkouts.get(reference)
            checkout = None if checkout and is_intent(checkout) else checkout
            if (refusal := self._refusal(request, checkout)) is not None:
                return refusal
            if action == "close" and not self._fake.expire(reference):
                return _error(400, None, "Only an open Checkout Session can be expired.")
            return web.json_response(
                session(checkout, self.version, self._expansion(request), self._refunded(checkout))
            )

        return await self._fake.answer(request, action, reference, act)

    async def _call_intent(self, request):
        reference, fake = request.match_info["id"], self._fake
        action = "close" if request.method == "POST" else "query"

        def act():
            checkout = fake.checkouts.get(reference) or fake.paid_by(reference)
            if (refusal := self._refusal(request, checkout)) is not None:
                return refusal
            if action == "close" and not (
                (is_intent(checkout) and fake.cancel_intent(reference))
                or fake.drop_authorisation(checkout.reference)
            ):
                return _error(400, "payment_intent_unexpected_state", "It cannot be canceled.")
            return web.json_response(
                intent(checkout, self.version, self._expansion(request), self._refunded(checkout))
            )

        return await fake.answer(request, action, reference, act)

    async def _list_refunds(self, request):
        reference = request.query["payment_intent"]

        def act():
            checkout = self._fake.paid_by(reference)
            if (refusal := self._refusal(request, checkout)) is not None:
                return refusal
            kinds = ("refund", "release") if shows_releases(self.version) else ("refund",)
            found = [refund(each) for each in reversed(self._fake.refunds_of(checkout, *kinds))]
            return web.json_response({"object": "list", "data": found, "has_more": False})

        return await self._fake.answer(request, "find_refunds", reference, act)

    async def _refund(self, request):
        form, key = await request.post(), request.headers.get("Idempotency-Key", object())

        def act():
            checkout = self._fake.paid_by(form["payment_intent"])
            if (refusal := self._refusal(request, checkout)) is not None:
                return refusal
            if key not in self._fake.idempotency_keys:
                amount = int(int(form["amount"]) / UNITS_PER_ISO_UNIT.get(checkout.currency, 1))
                made = not checkout.awaits_capture and self._fake.refund(
                    checkout, amount, form.get("metadata[orderclock_key]")
                )
                self._fake.idempotency_keys[key] = made and refund(made)
            if not self._fake.idempotency_keys[key]:
                return _error(400, "charge_already_refunded", "There is not that much left.")
            return web.json_response(self._fake.idempotency_keys[key])

        return await self._fake.answer(request, "refund", form["payment_intent"], act)

    def _refusal(self, request, checkout):
        if (refusal := _check_key(request)) is not None:
            return refusal
        if _expansion(request) and self.expansions == "refused":
            return _error(403, None, "The provided key does not have the required permissions.")
        if checkout is None or checkout.account != request.headers.get("Stripe-Account"):
            return _error(404, "resource_missing", "No such object.")
        return None

    def _expansion(self, request):
        return _expansion(request) if self.expansions == "done" else ""


def _expansion(request):
    return request.query.get("expand[]") or request.query.get("expand[0]", "")


def _check_key(request):
    given = request.headers.get("authorization", "")
    if given != f"Bearer {API_KEY}":
        return _error(401, None, f"Invalid API Key provided: {given}")
    return None


def _error(status, code, message):
    error = {"type": "invalid_request_error", "code": code, "message": message}
    return web.json_response({"error": error}, status=status)
