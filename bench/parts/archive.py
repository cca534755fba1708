"""Millions of stored orders: a page from an old month, an export of all, and retention."""

import asyncio
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

from bench.parts import creating
from bench.report import Targets, table
from bench.rig import Rig, WrongRun, now_ms
from bench.year_of_orders import Stocked, fill, install, time_requests

CHANGES = Path(__file__).with_suffix(".sql")
FIFTHS = 5
LONGEST_PRUNING_MS = 60_000
RETENTION_DAYS = 365 * 49 / 50  # so that the oldest fiftieth, which has events, is too old
_STORED = "SELECT count(*) FROM orders WHERE seq = ANY($1)"
_PRUNABLE = """
    SELECT seq FROM orders WHERE seq < $1 AND status <> 'pending' AND amount_refund_due = 0
    ORDER BY seq
"""


async def run(rig: Rig, targets: Targets) -> None:
    sizes = (rig.sizes.archive // 10, rig.sizes.archive)
    async with AsyncExitStack() as stack:
        both = [await stack.enter_async_context(install(rig, size)) for size in sizes]
        await asyncio.gather(*(fill(each, CHANGES.read_text()) for each in both))
        await both[0].connection.execute("CHECKPOINT")
        pages = _time_old_pages(both, rig.sizes.turns * 3)
        exports = [await asyncio.to_thread(_export_rates, each) for each in both]
        pruned = [await _pruning_rate(each) for each in both]
        created = [(await creating.measure(rig, each.running.api.url)).rate for each in both]

    rows: list[Sequence[object]] = [
        *((f"{name}, ms", *ms) for name, ms in pages.items()),
        ("Each fifth of an export, MB/s", *(" / ".join(f"{r:.1f}" for r in e) for e in exports)),
        ("Retention, orders/s", *pruned),
        ("One API process creates, orders/s", *created),
    ]
    table("With millions stored", ("", *(f"{size:,}" for size in sizes)), rows)
    worst = max(large / small for small, large in pages.values())
    targets.at_most("A page from an old month: tenfold stored, worst", worst, 1.5)
    targets.at_least("An export's last fifth / its first", exports[1][-1] / exports[1][0], 0.8)
    targets.at_least("Retention / creates", pruned[1] / created[1], 1)


def _time_old_pages(both: Sequence[Stocked], turns: int) -> dict[str, list[float]]:
    first = datetime.now(UTC).date() - timedelta(days=300)
    month = f"since={first}T00:00:00Z&until={first + timedelta(days=30)}T00:00:00Z"
    lists = {"Pending orders": "orders?status=pending", "Due refunds": "refunds?status=due"}
    return {
        f"{name} of an old month": time_requests(
            both, [f"/v1/{path}&{month}&newest_first=true&limit=50"] * 2, turns
        )
        for name, path in lists.items()
    }


def _export_rates(stocked: Stocked) -> list[float]:
    """Return the megabytes a second of each fifth of the file."""
    sizes, times, lines = [0], [now_ms()], 0
    with stocked.running.api.client.stream("GET", "/v1/exports/orders.csv") as response:
        for chunk in response.raise_for_status().iter_raw():
            lines += chunk.count(b"\n")
            sizes.append(sizes[-1] + len(chunk))
            times.append(now_ms())
    if lines != stocked.size + 1:
        raise WrongRun(f"the export of {stocked.size} orders has {lines} lines")
    ends = [bisect_left(sizes, sizes[-1] * n / FIFTHS) for n in range(FIFTHS + 1)]
    spans = ((min(a, b - 1), b) for a, b in pairwise(ends))
    return [(sizes[b] - sizes[a]) / (times[b] - times[a]) / 1000 for a, b in spans]


async def _pruning_rate(stocked: Stocked) -> float:
    """Time a worker that has started, until the old orders are gone or the time is up."""
    connection = stocked.connection
    old = [seq for (seq,) in await connection.fetch(_PRUNABLE, stocked.size // 50)]
    worker = stocked.running.deployment.worker(retention_days=RETENTION_DAYS)
    began, at_first = now_ms(), await connection.fetchval(_STORED, old)
    while await connection.fetchval(_STORED, old[-1:]) and now_ms() < began + LONGEST_PRUNING_MS:  # noqa: ASYNC110
        await asyncio.sleep(0.05)
    left, took = await connection.fetchval(_STORED, old), (now_ms() - began) / 1000
    worker.stop()
    if left == len(old):
        raise WrongRun("retention deleted nothing")
    return float((at_first - left) / took)
