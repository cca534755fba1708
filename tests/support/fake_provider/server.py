"""The fake's thread, its unreliable network, and its callbacks."""

import asyncio
import random
import threading
import time
from collections import Counter, deque
from contextlib import suppress
from dataclasses import dataclass

from aiohttp import ClientError, ClientSession, ClientTimeout, TCPConnector, web

from tests.support.fake_provider.alipay import Alipay
from tests.support.fake_provider.books import Books
from tests.support.fake_provider.hook import Hook
from tests.support.fake_provider.mollie import Mollie
from tests.support.fake_provider.paypal import PayPal
from tests.support.fake_provider.stripe import Stripe
from tests.support.fake_provider.wechatpay import WeChatPay

DIALECTS = (Stripe, PayPal, Mollie, Alipay, WeChatPay, Hook)
CALLBACK_TRIES = 60
CALLBACK_PAUSE = 0.5


@dataclass(frozen=True)
class Faults:
    """Each is a chance from 0 to 1, except the delay."""

    delay: float = 0  # a random wait of up to this many seconds, which also reorders
    drop: float = 0  # a callback is never sent; an API call is carried out, and its reply lost
    repeat: float = 0  # callbacks only: sent twice
    hang: float = 0  # API only: nothing is done or answered
    error: float = 0  # API only: nothing is done, and the answer is 500
    only: str | None = None  # the one kind of API call that suffers, such as "refund"


@dataclass(frozen=True)
class Limits:
    """For every API request, the shop's own included."""

    per_second: int | None = None  # served in any one second; the rest get 429
    seconds_per_call: float = 0  # a 429 takes as long, so a caller learns of it late


class FakeProvider(Books):
    def __init__(self, seed=0):
        super().__init__()
        self.api_faults = Faults()  # for closing and querying: a checkout can always be opened
        self.callback_faults = Faults()
        self.limits = Limits()
        self.outside_the_api = ("/pay/",)  # paths that have no limits, as the buyer's page has none
        self.requests = Counter()  # served or throttled
        self.intercept = None  # an async function that sees each API request, and may answer it
        self._served_at = deque()  # in the last second
        self.callbacks = Counter()  # dropped, acknowledged, or abandoned after every try
        self.dialects = {kind.name: kind(self) for kind in DIALECTS}
        self._random = random.Random(seed)
        self._receivers = ()
        self._deliveries = set()
        self._outbox = deque(maxlen=10_000)

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._start())
        return self

    def __exit__(self, *_):
        self._run(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def settings(self, *names):
        """Return orderclock's settings for these providers, or for `hook`."""
        return {k: v for name in names for k, v in self.dialects[name].settings().items()}

    def send_callbacks_to(self, *urls):
        """Name orderclock's base URLs. With none, callbacks are dropped."""
        self._receivers = urls

    def is_quiet(self):
        """Whether every callback so far has been acknowledged, dropped or abandoned."""
        return not self._run(self._count_deliveries())

    def callbacks_for(self, checkout):
        """Return the headers and body of each callback that the checkout's state raises."""
        dialect = self.dialects[checkout.provider]
        return [dialect.sign_callback(event) for event in dialect.events(checkout)]

    def announce(self, checkout):
        if dialect := self.dialects.get(checkout.provider):
            self._loop.call_soon_threadsafe(self._send, dialect, dialect.events(checkout))

    def announce_refund(self, refund):
        if dialect := self.dialects.get(refund.checkout.provider):
            self._loop.call_soon_threadsafe(self._send, dialect, dialect.refund_events(refund))

    def take_outbox(self):
        """Return the events that had nowhere to go since the last call, each with its dialect."""
        self._run(asyncio.sleep(0))
        return [self._outbox.popleft() for _ in range(len(self._outbox))]

    async def answer(self, request, action, reference, act):
        """Count an API call, and answer it with `act()` if the network allows."""
        self.calls[action, reference] += 1
        faults = self.api_faults if self.api_faults.only in (None, action) else Faults()
        hang, error, drop = map(self._happens, (faults.hang, faults.error, faults.drop))
        there, back = (self._random.uniform(0, faults.delay / 2) for _ in range(2))
        if hang:
            await asyncio.Event().wait()  # until the caller hangs up
        if error:
            return web.Response(status=500, text="Something went wrong on our end.")
        await asyncio.sleep(there)
        response = act()
        await asyncio.sleep(back)
        if drop and request.transport:
            request.transport.abort()
        return response

    @web.middleware
    async def _keep_limits(self, request, handler):
        if request.path.startswith(self.outside_the_api):
            return await handler(request)
        if self.intercept and (response := await self.intercept(request)) is not None:
            return response
        limits, now = self.limits, time.monotonic()
        while self._served_at and self._served_at[0] <= now - 1:
            self._served_at.popleft()
        if limits.per_second is not None and len(self._served_at) >= limits.per_second:
            self.requests["throttled"] += 1
            error = {"type": "invalid_request_error", "code": "rate_limit"}
            response = web.json_response({"error": error}, status=429)
        else:
            self.requests["served"] += 1
            self._served_at.append(now)
            response = await handler(request)
        await asyncio.sleep(limits.seconds_per_call)
        return response

    def _happens(self, chance):
        return self._random.random() < chance

    def _send(self, dialect, events):
        faults = self.callback_faults
        for event in events:
            if not self._receivers:
                self._outbox.append((dialect, event))
            if self._happens(faults.drop) or not self._receivers:
                self.callbacks["dropped"] += 1
                continue
            for _ in range(1 + self._happens(faults.repeat)):
                delay = self._random.uniform(0, faults.delay)
                delivery = asyncio.create_task(self._deliver(dialect, event, delay))
                self._deliveries.add(delivery)
                delivery.add_done_callback(self._deliveries.discard)

    async def _deliver(self, dialect, event, delay):
        await asyncio.sleep(delay)
        for _ in range(CALLBACK_TRIES):
            if not self._receivers:
                break
            url = f"{self._random.choice(self._receivers)}/v1/providers/{dialect.name}"
            headers, body = dialect.sign_callback(event)
            with suppress(ClientError, TimeoutError):
                async with self._http.post(url, data=body, headers=headers) as reply:
                    if dialect.is_acknowledged(reply.status, await reply.read()):
                        self.callbacks["acknowledged"] += 1
                        return
            await asyncio.sleep(CALLBACK_PAUSE)
        self.callbacks["abandoned"] += 1

    async def _count_deliveries(self):
        return len(self._deliveries)

    async def _pay_page(self, request):
        paid = self.pay(request.match_info["reference"])
        return web.json_response({"paid": paid}, status=200 if paid else 409)

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    async def _start(self):
        app = web.Application(middlewares=[self._keep_limits])
        app.router.add_post("/pay/{reference}", self._pay_page)
        for dialect in self.dialects.values():
            app.add_routes(dialect.routes())
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.05
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self._http = ClientSession(
            connector=TCPConnector(force_close=True), timeout=ClientTimeout(sock_read=5)
        )

    async def _stop(self):
        self._receivers = ()
        await self._runner.cleanup()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self._http.close()
