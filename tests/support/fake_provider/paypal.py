"""PayPal's OAuth, Orders v2 and Payments v2, and its webhooks."""

import hashlib
import json
from uuid import uuid4

from aiohttp import BasicAuth, web

from tests.support.fake_provider.books import decimal, minor, rfc3339

CLIENT_ID, SECRET = "client-of-the-fake-provider", "secret_of-the-fake-provider"

_ERRORS = {
    404: ("RESOURCE_NOT_FOUND", "INVALID_RESOURCE_ID"),
    422: ("UNPROCESSABLE_ENTITY", "REFUND_AMOUNT_EXCEEDED"),
}
_CAPTURE_STATES = {"processing": "PENDING", "failed": "DECLINED"}
_REFUND_STATES = {"done": "COMPLETED", "pending": "PENDING", "failed": "FAILED"}


def capture_id(checkout, kind="capture"):
    return hashlib.sha256(f"{kind} {checkout.reference}".encode()).hexdigest()[:17].upper()


def _value(minor_units, currency):
    value = decimal(minor_units, currency)
    return value.removesuffix(".00") if currency in ("HUF", "TWD") else value


def _amount(minor_units, checkout):
    return {"currency_code": checkout.currency, "value": _value(minor_units, checkout.currency)}


def _up(path):
    return [{"href": f"https://provider.example/v2/{path}", "rel": "up", "method": "GET"}]


def _error(status):
    name, issue = _ERRORS[status]
    body = {"name": name, "message": "No.", "debug_id": "1", "details": [{"issue": issue}]}
    return web.json_response(body, status=status)


def refund(it):
    return {
        "id": it.reference,
        "status": _REFUND_STATES[it.state],
        "amount": _amount(it.amount, it.checkout),
        "create_time": rfc3339(it.at),
        "update_time": rfc3339(it.changed_at or it.at),
        "links": _up(f"payments/captures/{capture_id(it.checkout)}"),
    } | ({"custom_id": it.key} if it.key else {})


class PayPal:
    name = "paypal"
    sends_hints = True

    def __init__(self, fake):
        self._fake = fake
        self.tokens = set()  # that are still valid
        self.token_seconds = 32_400
        self.tokens_issued = 0

    def settings(self):
        return {
            "paypal_client_id": CLIENT_ID,
            "paypal_client_secret": SECRET,
            "paypal_api_base": self._fake.url,
            "paypal_rate": "2000",
        }

    def routes(self):
        captures, serving = "/v2/payments/captures/{id}", self._serving
        return [
            web.post("/v1/oauth2/token", self._issue_token),
            web.get("/v2/checkout/orders/{id}", serving("query", self._read_order)),
            web.get(captures, serving("query", self._read_capture)),
            web.get("/v2/payments/refunds/{id}", serving("find_refunds", self._read_refund)),
            web.post(f"{captures}/refund", serving("refund", self._refund)),
            web.post("/v2/payments/authorizations/{id}/void", serving("release", self._void)),
        ]

    def events(self, checkout):
        if capture := self._capture(checkout):
            state = capture["status"] if checkout.state != "paid" else "COMPLETED"
            return [(f"PAYMENT.CAPTURE.{state}", capture | _related(checkout))]
        if held := self._authorisation(checkout):
            return [(f"PAYMENT.AUTHORIZATION.{held['status']}", held | _related(checkout))]
        return []

    def refund_events(self, it):
        kinds = {"done": "CAPTURE.REFUNDED", "pending": "REFUND.PENDING", "failed": "REFUND.FAILED"}
        kind = "CAPTURE.REVERSED" if it.kind == "dispute" else kinds[it.state]
        return [] if it.kind == "release" else [(f"PAYMENT.{kind}", refund(it))]

    def sign_callback(self, event):
        body = {"id": f"WH-{uuid4().hex}", "event_type": event[0], "resource": event[1]}
        return {"content-type": "application/json"}, json.dumps(body).encode()

    def is_acknowledged(self, status, body):
        return status // 100 == 2

    def order(self, checkout):
        payments = {
            "authorizations": [*filter(None, [self._authorisation(checkout)])],
            "captures": [*filter(None, [self._capture(checkout)])],
            "refunds": [refund(each) for each in self._fake.refunds_of(checkout)],
        }
        unit = {"amount": _amount(checkout.amount, checkout)}
        if checkout.price:
            parts = {"item_total": checkout.price, "shipping": checkout.amount - checkout.price}
            unit["amount"]["breakdown"] = {name: _amount(n, checkout) for name, n in parts.items()}
        unit |= {"custom_id": checkout.order_id} if checkout.order_id else {}
        status = "APPROVED" if checkout.is_approved else "PAYER_ACTION_REQUIRED"
        if payments := {name: items for name, items in payments.items() if items}:
            unit["payments"], status = payments, "COMPLETED"
        elif checkout.state == "closed":
            status = "VOIDED"
        intent = "AUTHORIZE" if "authorizations" in payments else "CAPTURE"
        return {
            "id": checkout.reference,
            "intent": intent,
            "status": status,
            "purchase_units": [unit],
        }

    def _authorisation(self, checkout):
        if not checkout.paid_at or not (checkout.awaits_capture or checkout.captured is not None):
            return None
        states = {None: "CREATED", 0: "VOIDED", checkout.amount: "CAPTURED"}
        state = states.get(checkout.captured, "PARTIALLY_CAPTURED")
        return self._transaction(checkout, "authorization", state, checkout.amount)

    def _capture(self, checkout):
        if checkout.state in ("open", "closed") or checkout.awaits_capture:
            return None
        taken = self._fake.refunds_of(checkout, "refund", "dispute")
        state = _CAPTURE_STATES.get(checkout.state, "COMPLETED")
        if any(each.state == "done" for each in taken):
            state = "PARTIALLY_REFUNDED" if self._fake.left_of(checkout) > 0 else "REFUNDED"
        amount = checkout.captured or checkout.amount
        return self._transaction(checkout, "capture", state, amount) | {"final_capture": True}

    def _transaction(self, checkout, kind, state, amount):
        return {
            "id": capture_id(checkout, kind),
            "status": state,
            "amount": _amount(amount, checkout),
            "create_time": rfc3339(checkout.paid_at or checkout.opened_at),
            "links": _up(f"checkout/orders/{checkout.reference}"),
        }

    async def _issue_token(self, request):
        login = BasicAuth.decode(request.headers["Authorization"])
        is_asked_for = (await request.post()).get("grant_type") == "client_credentials"
        if (login.login, login.password, is_asked_for) != (CLIENT_ID, SECRET, True):
            return web.json_response({"error": "invalid_client"}, status=401)
        self.tokens.add(token := uuid4().hex)
        self.tokens_issued += 1
        body = {"access_token": token, "token_type": "Bearer", "expires_in": self.token_seconds}
        return web.json_response(body)

    def _serving(self, action, act):
        async def serve(request):
            id_, token = request.match_info["id"], request.headers["Authorization"].split()[1]
            body = await request.json() if await request.read() else None

            def checked():
                if token not in self.tokens:
                    return web.json_response({"error": "invalid_token"}, status=401)
                return act(id_, request, body)

            return await self._fake.answer(request, action, id_, checked)

        return serve

    def _with(self, kind, id_):
        paid = (each for each in list(self._fake.checkouts.values()) if each.state != "open")
        return next((each for each in paid if capture_id(each, kind) == id_), None)

    def _read_order(self, id_, *_):
        checkout = self._fake.checkouts.get(id_)
        return web.json_response(self.order(checkout)) if checkout else _error(404)

    def _read_capture(self, id_, *_):
        if checkout := self._with("capture", id_):
            return web.json_response(self._capture(checkout) | _related(checkout))
        return _error(404)

    def _read_refund(self, id_, *_):
        found = [each for each in self._fake.refunds[:] if each.reference == id_]
        return web.json_response(refund(found[0])) if found else _error(404)

    def _refund(self, id_, request, body):
        keys, once = self._fake.idempotency_keys, request.headers["PayPal-Request-Id"]
        if not (checkout := self._with("capture", id_)):
            return _error(404)
        if once not in keys:
            value, currency = body["amount"]["value"], body["amount"]["currency_code"]
            amount = minor(value, currency)
            is_valid = (currency, value) == (checkout.currency, _value(amount, currency))
            keys[once] = is_valid and self._fake.refund(checkout, amount, body["custom_id"])
        return web.json_response(refund(keys[once]), status=201) if keys[once] else _error(422)

    def _void(self, id_, *_):
        checkout = self._with("authorization", id_)
        if not (checkout and self._fake.drop_authorisation(checkout.reference)):
            return _error(404)
        return web.json_response(self._authorisation(checkout))


def _related(checkout):
    return {"supplementary_data": {"related_ids": {"order_id": checkout.reference}}}
