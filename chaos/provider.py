"""The fake provider, as Stripe and as another provider behind the shop's close hook."""

from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from tests.support.fake_provider import FakeProvider

PROVIDERS = STRIPE, BEHIND_THE_HOOK = ("stripe", "behind-the-hook")


class Provider(FakeProvider):
    @web.middleware
    async def _keep_limits(self, request: web.Request, handler: Handler) -> Any:
        if request.path == "/close":  # the close hook is the shop's, and has no part in the limit
            return await handler(request)
        return await super()._keep_limits(request, handler)  # type: ignore[no-untyped-call]
