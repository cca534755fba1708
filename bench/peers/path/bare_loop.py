"""The limit for a program in Python: the two calls and one commit, and nothing else.

Its timers are in memory, it checks nothing, and it retries nothing. Orders that are ready
together share their commit.
"""

import asyncio
import os
import time
from collections.abc import Sequence
from datetime import datetime

import aiohttp
import msgspec
import uvloop

from app.kit.group_commit import GroupCommit
from app.kit.loops import TaskSet
from app.kit.signing import Signer
from bench.peers.path import sales

CALLS_AT_ONCE = 128


async def main() -> None:
    pool, signer = await sales.open_pool(), Signer([os.environ["SECRET"]])
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=3600)
    shop = aiohttp.ClientSession(os.environ["SHOP_URL"], connector=connector)
    timers: dict[str, asyncio.TimerHandle] = {}
    places, tasks = asyncio.Semaphore(CALLS_AT_ONCE), TaskSet()

    async def post(path: str, order_id: str, message: object) -> None:
        body = msgspec.json.encode(message)
        async with places, shop.post(path, data=body, headers=signer.headers(order_id, body)) as r:
            await r.read()

    async def cancel(ids: Sequence[str]) -> list[None]:
        await pool.execute(sales.SQL["cancel_many"], ids)
        return [None] * len(ids)

    cancels: GroupCommit[str, None] = GroupCommit(cancel)

    async def expire(order_id: str) -> None:
        about = {"order": {"id": order_id}}
        await post("/close", order_id, about)
        await cancels.submit(order_id)
        await post("/hook", order_id, {"type": "order.cancelled", "data": about})

    def wait_for(order_id: str, due: float) -> None:
        if (left := due - time.time()) > 0:  # the loop's timers can fire a little early
            loop = asyncio.get_running_loop()
            timers[order_id] = loop.call_later(left, wait_for, order_id, due)
        else:
            tasks.start(expire(order_id))

    async def schedule(order_id: str, due: datetime) -> None:
        wait_for(order_id, due.timestamp())

    await sales.serve(pool, schedule, lambda order_id: timers.pop(order_id).cancel())


if __name__ == "__main__":
    uvloop.run(main())
