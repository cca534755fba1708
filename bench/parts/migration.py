"""Today's `migrate` on a full database, while the last release serves steady traffic from it."""

import asyncio
import time
from collections.abc import Awaitable
from contextlib import AsyncExitStack
from itertools import count
from pathlib import Path
from typing import NamedTuple

import aiohttp
import asyncpg

from app.db.connect import SCHEMA
from app.db.namespace import VERSION_TABLE
from bench.contenders import audit_in_place
from bench.report import Targets, table
from bench.rig import Rig, WrongRun, order_ids
from tests.support.load import NO_REPLY, Answer, Shop
from tests.support.processes import API_KEY, Deployment
from tests.support.records import Event
from tests.support.releases import RELEASES, installed

FILL = Path(__file__).with_name("migration_fill.sql")
BUYERS_A_SECOND = 50
HOLD_SECONDS = 2


class Request(NamedTuple):
    began: float
    ended: float
    ok: bool


class Traffic:
    """Buyers arrive by the clock, however slow the answers are, so a stall hides no request."""

    def __init__(self, shop: Shop) -> None:
        self.requests: list[Request] = []
        self._shop = shop

    async def run_until(self, done: asyncio.Task[object]) -> None:
        began = time.perf_counter()
        async with asyncio.TaskGroup() as buyers:
            for number in count():
                await asyncio.sleep(began + number / BUYERS_A_SECOND - time.perf_counter())
                if done.done():
                    return
                buyers.create_task(self._buy(order_ids(1)[0], number))

    async def _buy(self, order_id: str, number: int) -> None:
        await self._time(self._shop.create_one(order_id, HOLD_SECONDS))
        if number % 2 == 0:
            await self._time(self._shop.report(order_id, order_id))
        if number % 10 == 0:  # Lists share two connections, which more reads could fill.
            await self._time(self._read_events(order_id))

    async def _read_events(self, order_id: str) -> Answer:
        try:
            await self._shop.page("/v1/events", Event, order_id=order_id)
        except aiohttp.ClientResponseError as error:
            return Answer(error.status, {})
        except (aiohttp.ClientError, TimeoutError):
            return Answer(NO_REPLY, {})
        return Answer(200, {})

    async def _time(self, request: Awaitable[Answer]) -> None:
        began = time.perf_counter()
        answer = await request
        self.requests.append(Request(began, time.perf_counter(), answer.ok))


async def run(rig: Rig, targets: Targets) -> None:
    version, orders = list(RELEASES)[-1], rig.sizes.stored[1]
    async with rig.empty_stores() as url, AsyncExitStack() as stack:
        servers = (rig.new_folder(), url, rig.redis.url)
        release = stack.enter_context(Deployment(*servers, installed(version)))
        release.run("migrate").check_returncode()
        connection = await asyncpg.connect(url)
        stack.push_async_callback(connection.close)
        await connection.execute(FILL.read_text().replace(":orders", str(orders)))
        await connection.execute("VACUUM ANALYZE")
        await connection.execute("CHECKPOINT")

        release.worker()
        api = release.api()
        shop = await stack.enter_async_context(Shop([api.url], API_KEY))
        traffic = Traffic(shop)
        migrating = asyncio.create_task(_migrate(Deployment(*servers), rig.sizes.seconds))
        await traffic.run_until(migrating)
        began, ended = await migrating

        if await connection.fetchval(f"SELECT * FROM {VERSION_TABLE}") != SCHEMA:
            raise WrongRun("the schema is not today's")
        if failed := [(r.began - began, r.ended - began) for r in traffic.requests if not r.ok]:
            raise WrongRun(
                f"{len(failed)} requests failed, from {min(failed)[0]:.1f} to {failed[-1][1]:.1f} "
                f"s into a migration of {ended - began:.1f} s:\n{api.output[-2000:]}"
            )
        if not all(process.running for process in release.processes):
            raise WrongRun("a process of the release has ended")
        await audit_in_place(url)

    requests = traffic.requests
    before = [r.ended - r.began for r in requests if r.ended < began]
    during = [r.ended - r.began for r in requests if r.ended >= began and r.began <= ended]
    after = [r.ended - r.began for r in requests if r.began > ended]
    spans = {"Before": before, f"During its {ended - began:.1f} s": during, "After": after}
    table(
        f"Migrating {orders:,} orders under {version}",
        ("", "Requests", "Longest, ms"),
        [(name, len(times), max(times) * 1000) for name, times in spans.items()],
    )
    targets.at_most("Longest request in a migration, s", max(during + after), 1)


async def _migrate(today: Deployment, margin: float) -> tuple[float, float]:
    """Run the command with `margin` seconds on each side. Return when it began and ended."""
    await asyncio.sleep(margin)
    began = time.perf_counter()
    done = await asyncio.to_thread(today.run, "migrate")
    ended = time.perf_counter()
    if done.returncode:
        raise WrongRun(f"migrate failed: {done.stderr}")
    await asyncio.sleep(margin)
    return began, ended
