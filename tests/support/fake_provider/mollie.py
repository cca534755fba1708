"""Mollie's Payments API v2, and its classic webhook, which has an id and no signature."""

from urllib.parse import urlencode

from aiohttp import web

from tests.support.fake_provider.books import decimal, minor, rfc3339

KEY = "test_keyForTheFakeProvider0123456789"

_STATES = {"processing": "pending", "closed": "canceled"}
_REFUND_STATES = {"done": "refunded", "pending": "processing", "failed": "failed"}
_TITLES = {401: "Unauthorized Request", 404: "Not Found", 422: "Unprocessable Entity"}


def _links(*names, **more):
    link = {"href": "https://provider.example/", "type": "application/hal+json"}
    return dict.fromkeys(names, link) | more


def _amount(minor_units, checkout):
    return {"currency": checkout.currency, "value": decimal(minor_units, checkout.currency)}


def _error(status):
    links = _links("documentation")
    body = {"status": status, "title": _TITLES[status], "detail": "No.", "_links": links}
    return _reply(body, status)


def _reply(body, status=200):
    return web.json_response(body, status=status, content_type="application/hal+json")


def _taken(it, *links):
    fields = {
        "id": it.reference,
        "amount": _amount(it.amount, it.checkout),
        "paymentId": it.checkout.reference,
        "createdAt": rfc3339(it.at),
        "_links": _links("self", "payment", *links),
    }
    if it.kind == "dispute":
        won_at = rfc3339(it.changed_at) if it.state == "failed" else None
        return fields | {"resource": "chargeback", "reversedAt": won_at}
    return fields | {
        "resource": "refund",
        "mode": "test",
        "description": "Refund",
        "metadata": it.key and {"orderclock_key": it.key},
        "status": _REFUND_STATES[it.state],
    }


class Mollie:
    name = "mollie"
    sends_hints = True

    def __init__(self, fake):
        self._fake = fake

    def settings(self):
        return {"mollie_api_key": KEY, "mollie_api_base": self._fake.url, "mollie_rate": "2000"}

    def routes(self):
        path = "/v2/payments/{id}"
        return [
            web.get(path, self._serving("query", lambda c, *_: _reply(self.payment(c)))),
            web.delete(path, self._serving("close", self._cancel)),
            web.get(f"{path}/{{kind}}", self._serving("find_refunds", self._list)),
            web.post(f"{path}/refunds", self._serving("refund", self._refund)),
            web.post(f"{path}/release-authorization", self._serving("release", self._release)),
        ]

    def events(self, checkout):
        return [] if checkout.state == "processing" else [checkout.reference]

    def refund_events(self, it):
        return [it.checkout.reference]

    def sign_callback(self, event):
        headers = {"content-type": "application/x-www-form-urlencoded"}
        return headers, urlencode({"id": event}).encode()

    def is_acknowledged(self, status, body):
        return status == 200

    def payment(self, checkout):
        is_authorised = checkout.awaits_capture and checkout.state == "paid"
        is_manual = checkout.awaits_capture or checkout.captured is not None
        status = "authorized" if is_authorised else _STATES.get(checkout.state, checkout.state)
        fields = {
            "resource": "payment",
            "id": checkout.reference,
            "mode": "test",
            "description": "An order",
            "amount": _amount(checkout.amount, checkout),
            "metadata": checkout.order_id and {"orderclock_order_id": checkout.order_id},
            "captureMode": "manual" if is_manual else "automatic",
            "sequenceType": "oneoff",
            "profileId": "pfl_fake",
            "status": status,
            "createdAt": rfc3339(checkout.paid_at or checkout.opened_at),
            "_links": _links("self", "dashboard"),
        }
        if status in ("open", "pending", "authorized"):
            fields["isCancelable"] = checkout.can_cancel
        if checkout.paid_at:
            fields["authorizedAt" if is_manual else "paidAt"] = rfc3339(checkout.paid_at)
        if checkout.captured is not None:
            fields["amountCaptured"] = _amount(checkout.captured, checkout)
        for kind, link, name in (
            ("refund", "refunds", "amountRefunded"),
            ("dispute", "chargebacks", "amountChargedBack"),
        ):
            if taken := self._fake.refunds_of(checkout, kind):
                fields["_links"] |= _links(link)
                total = sum(each.amount for each in taken if each.state != "failed")
                fields[name] = _amount(total, checkout)
        return fields

    def _serving(self, action, act):
        async def serve(request):
            reference = request.match_info["id"]
            body = await request.json() if await request.read() else None

            def checked():
                if request.headers.get("Authorization") != f"Bearer {KEY}":
                    return _error(401)
                checkout = self._fake.checkouts.get(reference)
                return act(checkout, request, body) if checkout else _error(404)

            return await self._fake.answer(request, action, reference, checked)

        return serve

    def _cancel(self, checkout, *_):
        """Like Mollie, it also stops a debit that is under way, and drops an authorisation."""
        fake, reference = self._fake, checkout.reference
        if checkout.can_cancel and (
            fake.expire(reference) or fake.fail(reference) or fake.drop_authorisation(reference)
        ):
            return _reply(self.payment(checkout))
        return _error(422)

    def _list(self, checkout, request, _):
        name = request.match_info["kind"]
        kind = {"refunds": "refund", "chargebacks": "dispute"}[name]
        items = [_taken(each) for each in reversed(self._fake.refunds_of(checkout, kind))]
        links = _links("self", "documentation", previous=None, next=None)
        return _reply({"count": len(items), "_embedded": {name: items}, "_links": links})

    def _refund(self, checkout, request, body):
        keys, once = self._fake.idempotency_keys, request.headers["Idempotency-Key"]
        if once not in keys:
            value, currency = body["amount"]["value"], body["amount"]["currency"]
            amount, key = minor(value, currency), body["metadata"]["orderclock_key"]
            is_valid = (currency, value) == (checkout.currency, decimal(amount, currency))
            keys[once] = is_valid and self._fake.refund(checkout, amount, key)
        return _reply(_taken(keys[once], "documentation"), 201) if keys[once] else _error(422)

    def _release(self, checkout, *_):
        is_released = self._fake.drop_authorisation(checkout.reference)
        return web.Response(status=202) if is_released else _error(422)
