"""Lateness while the one process of `serve`, on SQLite, also streams an export."""

import asyncio
from functools import partial
from statistics import median

import aiohttp

from bench.contenders import Orderclock, audit_in_place, create_orders, orderclock
from bench.loads import Lateness, Loader, in_turns
from bench.report import Targets, table
from bench.rig import Rig, now_ms, order_ids
from tests.support.processes import API_KEY


async def run(rig: Rig, targets: Targets) -> None:
    rows, stored, largest = [], 0, rig.sizes.exported_from_sqlite
    async with orderclock(rig, workers=0, sqlite=True, audited=False, serve=True) as running:
        loader = Loader(running)
        await loader.warm_up(rig.sizes.sales // 10)
        for size in (largest // 10, largest):
            later = int(now_ms()) + 3_600_000
            await create_orders(running.shop, dict.fromkeys(order_ids(size - stored), later))
            measure = partial(_lateness, running, loader, rig.sizes.seconds * 0.3)
            stored, turns = size, await in_turns((False, True), rig.sizes.short_turns, measure)
            sides = list(zip(*turns, strict=True))
            rows.append(
                (size, *(median(t.at(p) for t in side) for side in sides for p in (50, 99)))
            )
        await audit_in_place(running.deployment.database_url)
    header = ("Orders", "p50, ms", "p99, ms", "p50 in an export, ms", "p99 in an export, ms")
    table("Lateness on SQLite", header, rows)
    targets.at_most("Lateness p50 in an export on SQLite, ms", rows[-1][3], 20)
    targets.at_most("Lateness p99 in an export on SQLite, ms", rows[-1][4], 20)


async def _lateness(running: Orderclock, loader: Loader, seconds: float, exports: bool) -> Lateness:
    deadlines = await loader.steady(seconds)
    async with asyncio.TaskGroup() as tasks:
        downloading = tasks.create_task(_keep_downloading(running) if exports else asyncio.sleep(0))
        lateness = await loader.measure(deadlines)
        downloading.cancel()
    return lateness


async def _keep_downloading(running: Orderclock) -> None:
    headers = {"Authorization": f"Bearer {API_KEY}"}
    async with aiohttp.ClientSession(headers=headers, raise_for_status=True) as http:
        while True:
            async with http.get(f"{running.api.url}/v1/exports/orders.csv") as reply:
                async for _ in reply.content.iter_any():
                    pass
