"""The example shop as a process, and a crowd of buyers for it."""

import asyncio
import os
import sys
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import datetime, timedelta

import httpx
from aiohttp import ClientError

from tests.support.fake_provider.hook import WEBHOOK_SECRET
from tests.support.load import sleep_until
from tests.support.processes import API_KEY, Process, clean_environment
from tests.support.servers import ROOT, Child, free_port

KEY = {"Authorization": f"Bearer {API_KEY}"}


class ExampleShop(Process):
    def __init__(self, deployment, fake, *, seats, hold):
        """Start an API and a worker that are set up for the shop. Entering starts the shop."""
        port, stripe = free_port(), fake.settings("stripe")
        settings = stripe | {
            "webhook_urls": f"http://127.0.0.1:{port}/webhook#order.paid+order.cancelled",
            "confirm_url": f"http://127.0.0.1:{port}/confirm",
            "webhook_secrets": WEBHOOK_SECRET,
            "grace_seconds": 1,
        }
        self.api, self.worker = deployment.api(**settings), deployment.worker(**settings)
        fake.send_callbacks_to(self.api.url)
        environment = {
            "PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'client'}",
            "SHOP_PORT": str(port),
            "SHOP_DATABASE": "shop.db",
            "SHOP_SEATS": str(seats),
            "SHOP_HOLD": str(hold),
            "SHOP_ORDERCLOCK_URL": self.api.url,
            "SHOP_ORDERCLOCK_KEY": API_KEY,
            "SHOP_STRIPE_URL": fake.url,
            "SHOP_STRIPE_KEY": stripe["stripe_api_key"],
            "SHOP_WEBHOOK_SECRET": WEBHOOK_SECRET,
        }
        super().__init__(
            [sys.executable, "-m", "examples.shop"],
            port=port,
            log=deployment.directory / "shop.log",
            environment=clean_environment() | environment,
        )
        deployment.processes.append(self)

    def seats(self):
        return self.client.get("/seats").raise_for_status().json()

    def listed(self, name, **query):
        """Return the whole of one of orderclock's lists."""
        items, query = [], query | {"limit": 1000}
        while True:
            page = self.api.client.get(f"/v1/{name}", params=query).raise_for_status().json()
            items += page["data"]
            if not (cursor := page["next_cursor"]):
                return items
            query["after"] = cursor

    def _healthy(self):
        with suppress(httpx.TransportError):
            return self.seats()
        return False


class WholeExample(Child):
    """`examples/run`: orderclock, the shop and the pretend provider, as a reader starts them."""

    def __init__(self, directory, **variables):
        super().__init__(directory / "example.log")
        self.ports = [free_port() for _ in range(3)]
        self.clock_url, self.url, self.stripe_url = (f"http://127.0.0.1:{p}" for p in self.ports)
        variables |= {"PYTHON": sys.executable, "SHOP_DATA_DIR": str(directory / "data")}
        self._environment = os.environ | variables | {"SHOP_HOLD": "600s"}

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self._spawn([ROOT / "examples/run", *self.ports], env=self._environment)
        self._wait_until(self._all_listen)

    def run_out(self, order_id):
        """Bring the deadline to now. With a short hold, a slow machine would be late by chance."""
        key = {"Authorization": "Bearer key-for-the-example-shop"}
        url, body = f"{self.clock_url}/v1/orders/{order_id}", {"expires_in": 0}
        httpx.patch(url, json=body, headers=key, trust_env=False, timeout=30).raise_for_status()

    def _all_listen(self):
        with suppress(httpx.TransportError), httpx.Client(trust_env=False, verify=False) as http:
            return [http.get(url, timeout=1) for url in (self.clock_url, self.url, self.stripe_url)]
        return False


class Crowd:
    """Each public method but `follow_feed` is a kind of buyer, and says how it went for them."""

    def __init__(self, http, shop, fake, seats):
        self._http, self._shop, self._fake, self._seats = http, shop, fake, seats
        self._door = asyncio.Semaphore(16)  # so that a slow machine makes a queue, not timeouts
        self._ended = defaultdict(asyncio.Event)
        self._sold = set()
        self._waits_for_debit = defaultdict(asyncio.Event)
        self.answers = Counter()  # the shop's, by status; None if it was down

    async def follow_feed(self):
        query = {"type": ["order.held", "order.paid", "order.cancelled"], "wait": 5, "limit": 1000}
        url = f"{self._shop.api.url}/v1/events"
        while True:
            async with self._http.get(url, params=query, headers=KEY) as reply:
                page = await reply.json()
            query["after"] = page["next_cursor"]
            for event in page["data"]:
                order_id = event["data"]["order"]["id"]
                if event["type"] == "order.paid":
                    self._sold.add(order_id)
                if event["type"] != "order.held":
                    self._ended[order_id].set()
                elif event["data"]["order"]["held_by"] == "payment_processing":
                    self._waits_for_debit[order_id].set()
            await asyncio.sleep(0.05)  # fewer, larger pages

    async def early(self, chance, tabs=1):
        """Pay at once, and keep trying until that buys a seat or all are sold."""
        while len(self._sold) < self._seats:
            order, checkouts = await self._start(tabs)
            if not checkouts:
                await asyncio.sleep(chance.uniform(0.5, 1.5))
                continue
            for checkout in checkouts:
                self._fake.pay(checkout)
            await self._ended[order["id"]].wait()
            if order["id"] in self._sold:
                return "seated"
        return "turned away"

    async def twice(self, chance):
        return await self.early(chance, tabs=2)

    async def at_the_deadline(self, chance):
        order, checkouts = await self._start(tabs=1)
        if not checkouts:
            return "turned away"
        offset = timedelta(seconds=chance.uniform(-0.3, 0.3) + chance.choice([0, 0, 2]))
        await sleep_until(datetime.fromisoformat(order["expires_at"]) + offset)
        return "charged" if self._fake.pay(checkouts[0]) else "stopped"

    async def slow(self, chance):
        """Pay by a bank debit that begins in time, and settles or fails after the deadline."""
        order, checkouts = await self._start(tabs=1)
        if not (checkouts and await self._is_held_by_debit(order, checkouts[0])):
            return "turned away"
        settles = chance.random() < 0.5
        (self._fake.pay if settles else self._fake.fail)(checkouts[0])
        return "settled" if settles else "failed"

    async def late(self, chance):
        """Pay after the cancel: by card, or by a bank debit whose order a person has released."""
        order, checkouts = await self._start(tabs=1)
        if not checkouts:
            return "turned away"
        if chance.random() < 0.5 and await self._is_held_by_debit(order, checkouts[0]):
            url, body = f"{self._shop.api.url}/v1/releases", {"order_ids": [order["id"]]}
            async with self._http.post(url, json=body, headers=KEY) as reply:
                assert await reply.json() == {"released": 1}
        await self._ended[order["id"]].wait()
        return "charged" if self._fake.pay(checkouts[0]) else "stopped"

    async def never(self, chance):
        order, checkouts = await self._start(tabs=int(chance.random() < 0.3))
        if not order:
            return "turned away"
        return "left a checkout" if checkouts else "left"

    async def _is_held_by_debit(self, order, checkout):
        """Start a debit, unless the checkout is already closed, and wait for the hold."""
        return (
            self._fake.start_slow_payment(checkout)
            and await self._waits_for_debit[order["id"]].wait()
        )

    async def _start(self, tabs):
        """Return an order, if a seat was free, and the checkouts that could be opened for it."""
        async with self._door:
            reply, order = await self._ask("POST", f"{self._shop.url}/orders")
            if reply.status != 201:
                return None, []
            replies = [(await self._ask("GET", order["payment_url"]))[0] for _ in range(tabs)]
        pages = [reply.headers["Location"] for reply in replies if reply.status == 303]
        return order, [page.rpartition("/")[2] for page in pages]

    async def _ask(self, method, url):
        while True:
            try:
                async with self._http.request(method, url, allow_redirects=False) as reply:
                    self.answers[reply.status] += 1
                    return reply, await reply.json() if reply.status == 201 else None
            except ClientError:
                self.answers[None] += 1
                await asyncio.sleep(0.2)
