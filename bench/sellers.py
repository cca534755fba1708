"""orderclock and its peers behind the same three routes, and the buyers who call them."""

import asyncio
import random
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

import aiohttp
import msgspec

from bench.contenders import US, audit_in_place, connect, orderclock, start_peer
from bench.loads import ahead_of
from bench.peers import BARE_LOOP, Peer
from bench.peers.path.sales import SQL
from bench.rig import Rig, WrongRun, now_ms, order_ids
from bench.shop_log import ShopLog
from tests.support.processes import API_KEY
from tests.support.receiver import SECRET
from tests.support.servers import free_port

CONFIRMING = "orderclock, with the confirm hook"
BUYERS_AT_ONCE = 64
PAID_ONE_IN = 5
_PRICE = {"amount": 1000, "currency": "USD"}
_EPOCH = datetime.fromtimestamp(0, UTC)
_ENDINGS = """
    SELECT o.id, o.status || ' ' || a.status FROM orders o JOIN attempts a ON a.order_id = o.id
"""
_WRONG_EVENTS = """
    SELECT count(*) FROM orders o
    FULL JOIN (SELECT order_id, array_agg(type ORDER BY id) AS types FROM events GROUP BY 1) e
        ON order_id = o.id
    WHERE types IS DISTINCT FROM CASE status
        WHEN 'paid' THEN '{order.created,payment.recorded,order.paid}'::text[]
        ELSE '{order.created,order.cancelled}' END
"""


class Seller:
    """Sells orders through one system, and remembers how each must end."""

    def __init__(self, http: aiohttp.ClientSession, database: Any, database_url: str) -> None:
        self.database = database
        self.database_url = database_url
        self._http = http
        self._endings: dict[str, str] = {}

    async def sell_at_once(self, orders: int, deadline: int, requests: int) -> dict[str, int]:
        """Return the deadlines of those that stay unpaid. A sale takes one request or two."""
        ids = order_ids(orders)
        sales = enumerate(ids)

        async def buyer() -> None:
            for number, id_ in sales:
                await self.sell(id_, deadline, requests, pays=number % PAID_ONE_IN == 0)

        async with asyncio.TaskGroup() as buyers:
            for _ in range(BUYERS_AT_ONCE):
                buyers.create_task(buyer())
        return self._unpaid(dict.fromkeys(ids, deadline))

    async def sell_steadily(self, rate: int, seconds: float, hold_ms: int) -> dict[str, int]:
        """Buyers arrive at random times, the same for each system, however slow the answers are."""
        chance, began = random.Random(1), int(now_ms())
        ids = order_ids(round(rate * seconds))
        deadlines = {id_: began + chance.randrange(int(seconds * 1000)) + hold_ms for id_ in ids}

        async def buyer(number: int, id_: str) -> None:
            await asyncio.sleep((deadlines[id_] - hold_ms - now_ms()) / 1000)
            await self.sell(id_, deadlines[id_], 2, pays=number % PAID_ONE_IN == 0)

        async with asyncio.TaskGroup() as buyers:
            for number, id_ in enumerate(ids):
                buyers.create_task(buyer(number, id_))
        return self._unpaid(deadlines)

    async def sell(self, id_: str, deadline: int, requests: int, pays: bool = False) -> None:
        self._endings[id_] = "cancelled closed"
        order = {"id": id_, "expires_at": _EPOCH + timedelta(milliseconds=deadline), **_PRICE}
        with ahead_of(deadline):
            if requests == 1:
                await self._post("/v1/orders", order | {"attempt": _checkout(id_)})
            else:
                await self._post("/v1/orders", order)
                await self._post(f"/v1/orders/{id_}/attempts", _checkout(id_))
            if pays:
                await self.pay(id_)

    async def pay(self, id_: str) -> None:
        self._endings[id_] = "paid paid"
        await self._post(f"/v1/orders/{id_}/payments", _checkout(id_) | _PRICE)

    async def check_endings(self) -> None:
        stored = dict(await self.database.fetch(_ENDINGS))
        if wrong := sorted(stored.items() ^ self._endings.items()):
            raise WrongRun(f"orders or their checkouts ended wrongly: {wrong[:4]}")

    def _unpaid(self, deadlines: Mapping[str, int]) -> dict[str, int]:
        return {id_: at for id_, at in deadlines.items() if self._endings[id_] != "paid paid"}

    async def _post(self, path: str, body: object) -> None:
        async with self._http.post(path, data=msgspec.json.encode(body)) as reply:
            answer = await reply.text()
        if reply.status >= 300:
            raise WrongRun(f"{path} answered {reply.status}: {answer}")


def _checkout(order_id: str) -> dict[str, object]:
    return {"provider": "bank", "reference": f"checkout-{order_id}"}


def systems_beside(peers: Sequence[Peer]) -> dict[str, Peer | None]:
    return {US: None, CONFIRMING: None, **{each.name: each for each in (*peers, BARE_LOOP)}}


@asynccontextmanager
async def seller(
    shared: Rig, shop: ShopLog, peer: Peer | None, confirms: bool = False
) -> AsyncIterator[Seller]:
    """Run a peer, or with None orderclock, and check what it stored on the way out."""
    async with AsyncExitStack() as stack:
        rig = stack.enter_context(shared.with_own_redis())
        if peer is None:
            hooks = ("close", "confirm") if confirms else ("close",)
            ours = orderclock(rig, audited=False, **shop.settings(*hooks))
            running = await stack.enter_async_context(ours)
            url, api_url = running.deployment.database_url, running.api.url
            database = await connect(stack, url)
        else:
            url, port = await stack.enter_async_context(rig.new_database()), free_port()
            database, api_url = await connect(stack, url), f"http://127.0.0.1:{port}"
            await database.execute(SQL["tables"])
            await start_peer(
                stack, rig, url, peer, PORT=str(port), SHOP_URL=shop.url, SECRET=SECRET
            )

        headers = {"Authorization": f"Bearer {API_KEY}", "Content-Type": "application/json"}
        # Shorter than any server's, so that no request is sent as the server hangs up.
        connector = aiohttp.TCPConnector(keepalive_timeout=2)
        async with aiohttp.ClientSession(api_url, headers=headers, connector=connector) as http:
            selling = Seller(http, database, url)
            yield selling
        await selling.check_endings()
        if peer is None:
            await audit_in_place(url)
        elif wrong := await database.fetchval(_WRONG_EVENTS):
            raise WrongRun(f"{peer.name} wrote the wrong events for {wrong} orders")
