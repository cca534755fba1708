"""A shop's close hook, in front of any provider that has no adapter."""

from base64 import b64encode

from aiohttp import web
from standardwebhooks import Webhook, WebhookVerificationError

WEBHOOK_SECRET = "whsec_" + b64encode(b"a secret for the fake close hook").decode()


class Hook:
    name = "hook"

    def __init__(self, fake):
        self._fake = fake
        self.secret = WEBHOOK_SECRET
        self.last_request = None

    def settings(self):
        return {"close_url": f"{self._fake.url}/close", "webhook_secrets": self.secret}

    def routes(self):
        return [web.post("/close", self._call)]

    def events(self, checkout):
        return []  # reporting such a payment is the shop's job

    def refund_events(self, refund):
        return []

    async def _call(self, request):
        try:
            body = Webhook(self.secret).verify(await request.read(), dict(request.headers))
        except WebhookVerificationError:
            return web.Response(status=401)
        self.last_request = body
        reference = body["attempt"]["reference"]

        def act():
            if reference not in self._fake.checkouts:
                return web.Response(status=404)
            self._fake.expire(reference)
            checkout = self._fake.checkouts[reference]
            if checkout.state != "paid":
                status = "processing" if checkout.state == "processing" else "closed"
                return web.json_response({"status": status})
            money = {"amount": checkout.amount, "currency": checkout.currency}
            return web.json_response(
                {"status": "paid", "reference": checkout.payment_reference, **money}
            )

        return await self._fake.answer(request, "close", reference, act)
