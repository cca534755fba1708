"""Search, filtered pages, reports and an export, with a year of orders stored at two sizes.

Two installations run side by side and take turns, so that a slow spell falls on both.
"""

import asyncio
import csv
import random
from collections.abc import Sequence
from contextlib import AsyncExitStack
from datetime import UTC, date, datetime, timedelta
from itertools import count
from pathlib import Path
from typing import NamedTuple

from bench.contenders import Orderclock
from bench.loads import STEADY_RATE, Lateness
from bench.report import Targets, table
from bench.rig import Rig, WrongRun, megabytes, now_ms, order_ids
from bench.year_of_orders import Stocked, fill, install, time_requests

FILL = Path(__file__).with_name("findingfill.sql")
ZONE = "Europe/Berlin"
PAGE = 50
LEAD_MS = 1500  # from creating an order to the earliest deadline that it can have

_SEARCHED = {
    "an order's id": "SELECT id FROM orders WHERE seq = $1",
    "the start of an id": "SELECT left(id, -2) FROM orders WHERE seq = $1",
    "a payment's reference": "SELECT reference FROM payments WHERE seq = $1 / 2",
    "an attempt's reference": "SELECT reference FROM attempts WHERE seq = $1 / 20",
    "a refund's reference": "SELECT reference FROM refunds WHERE seq > $1 / 100 AND reference > ''",
}
_FILTERS = {
    "orders": (
        "",
        "status=paid",
        "status=pending",
        "cancel_reason=timeout",
        "cancel_reason=requested",
        "overdue=true",
        "flagged=true",
        "{month}",
        "status=paid&{month}",
        "cancel_reason=requested&{month}",
    ),
    "payments": ("", "outcome=unmatched", "{month}", "outcome=late&{month}"),
    "refunds": ("status=due&expand=payment", "{month}", "status=settled&{month}"),
}
_MONTH_TOTALS = f"""
    SELECT count(*), sum(amount_kept), count(*) FILTER (WHERE amount_received > 0) FROM orders
    WHERE (to_timestamp(created_at / 1000) AT TIME ZONE '{ZONE}')::date BETWEEN $1 AND $2
"""


class Export(NamedTuple):
    seconds: float
    megabytes: float
    memory_growth: float
    before: Lateness
    during: Lateness


async def run(rig: Rig, targets: Targets) -> None:
    first = datetime.now(UTC).date() - timedelta(days=200)
    month = (first, first + timedelta(days=29))
    async with AsyncExitStack() as stack:
        both = [await stack.enter_async_context(install(rig, n)) for n in rig.sizes.stored]
        await asyncio.gather(*map(fill, both))
        await both[0].connection.execute("CHECKPOINT")
        pages = await _time_searches(both, rig.sizes.turns * 3)
        pages |= _time_pages(both, month, rig.sizes.turns * 3)
        reports = await _time_reports(both, month, rig.sizes.turns)
        exports = [await _export(each, rig.new_folder(), rig.sizes.seconds / 2) for each in both]

    sizes = [f"{size:,}" for size in rig.sizes.stored]
    times = [(name, *ms, f"{ms[1] / ms[0]:.2f}") for name, ms in (pages | reports).items()]
    table("Finding orders", ("Median, ms", *sizes, "Ratio"), times)
    rows: dict[str, Sequence[float]] = {
        "Seconds": [each.seconds for each in exports],
        "The file, MB": [each.megabytes for each in exports],
        "Growth of the API's memory, MB": [each.memory_growth for each in exports],
        "Lateness p50 before, ms": [each.before.at(50) for each in exports],
        "Lateness p50 during, ms": [each.during.at(50) for each in exports],
        "Lateness p99 before, ms": [each.before.at(99) for each in exports],
        "Lateness p99 during, ms": [each.during.at(99) for each in exports],
        "Worst lateness during, ms": [each.during.at(100) for each in exports],
        "Timeouts during": [len(each.during.values) for each in exports],
    }
    table("Exporting orders.csv", ("", *sizes), [(name, *row) for name, row in rows.items()])
    worst = max(large / small for small, large in pages.values())
    targets.at_most("Search or page: tenfold stored, worst", worst, 1.5)
    targets.at_most("A month's report, s", max(ms[1] for ms in reports.values()) / 1000, 1)
    targets.at_most("Memory growth in an export, MB", exports[1].memory_growth, 20)
    targets.at_most("Lateness p99 in an export, ms", exports[1].during.at(99), 50)


async def _time_searches(both: Sequence[Stocked], turns: int) -> dict[str, list[float]]:
    rows = {}
    for name, sql in _SEARCHED.items():
        texts = [await each.connection.fetchval(sql, each.size // 2) for each in both]
        rows[f"Search for {name}"] = time_requests(
            both, [f"/v1/search?q={q}" for q in texts], turns
        )
    return rows


def _time_pages(
    both: Sequence[Stocked], month: tuple[date, date], turns: int
) -> dict[str, list[float]]:
    dates = f"since={month[0]}T00:00:00Z&until={month[1] + timedelta(days=1)}T00:00:00Z"
    rows = {}
    for name, filters in _FILTERS.items():
        for query in filters:
            path = f"/v1/{name}?newest_first=true&limit={PAGE}&{query.format(month=dates)}"
            label = query.format(month="one month").replace("&", ", ") or "no filter"
            rows[f"A page of {name}: {label}"] = time_requests(both, [path] * 2, turns)
    return rows


async def _time_reports(
    both: Sequence[Stocked], month: tuple[date, date], turns: int
) -> dict[str, list[float]]:
    days = f"from={month[0]}&to={month[1]}&timezone={ZONE}"
    daily, time_to_pay = f"/v1/reports/daily?{days}", f"/v1/reports/time-to-pay?{days}"
    rows = {
        "A month's daily report": time_requests(both, [daily] * 2, turns),
        "A month's time to pay": time_requests(both, [time_to_pay] * 2, turns),
    }
    for each in both:
        get = each.running.api.client.get
        totals, buyers = get(daily).json()["data"], get(time_to_pay).json()
        sums = [sum(row[name] for row in totals) for name in ("created", "amount_kept")]
        stored = [*await each.connection.fetchrow(_MONTH_TOTALS, *month)]
        if (reported := [*sums, buyers["paid"] + buyers["late"]]) != stored:
            raise WrongRun(f"the reports say {reported}, and the table {stored}")
    return rows


async def _export(stocked: Stocked, folder: Path, quiet_seconds: float) -> Export:
    """Download every order while deadlines come due, after a time with only the deadlines."""
    running, file = stocked.running, folder / "orders.csv"
    worker = running.deployment.worker()
    deadlines: dict[str, int] = {}
    finished = asyncio.Event()
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(_keep_scheduling(running, deadlines, finished))
        await asyncio.sleep(LEAD_MS / 1000 + quiet_seconds)
        began = now_ms()
        growth = await asyncio.to_thread(_download, running, file)
        ended = now_ms()
        finished.set()

    before = {id_: at for id_, at in deadlines.items() if at < began}
    during = {id_: at for id_, at in deadlines.items() if began <= at}
    # A tiny export can end before a single deadline has come.
    last = max(ended, sorted(during.values())[20])
    during = {id_: at for id_, at in during.items() if at <= last}
    lateness = [Lateness(await running.commits.lateness(each)) for each in (before, during)]
    if [len(each.values) - each.early for each in lateness] != [len(before), len(during)]:
        raise WrongRun("an order was cancelled early, or not at all")
    worker.stop()
    await _check_file(stocked, file)
    return Export((ended - began) / 1000, file.stat().st_size / 1e6, growth, *lateness)


async def _keep_scheduling(
    running: Orderclock, deadlines: dict[str, int], finished: asyncio.Event
) -> None:
    """Create the steady load a second at a time, since nobody knows how long the export takes."""
    chance = random.Random(1)
    for start in count(int(now_ms()) + LEAD_MS, 1000):
        await asyncio.sleep((start - LEAD_MS - now_ms()) / 1000)
        if finished.is_set():
            return
        batch = {id_: start + chance.randrange(1000) for id_ in order_ids(STEADY_RATE)}
        await running.schedule(batch)
        deadlines |= batch


def _download(running: Orderclock, file: Path) -> float:
    """Return how far the API's memory rose above its start, in MB."""
    api = running.api
    start = peak = megabytes(api.pid)
    with api.client.stream("GET", "/v1/exports/orders.csv") as response, file.open("wb") as target:
        for chunk in response.raise_for_status().iter_bytes(2**20):
            target.write(chunk)
            peak = max(peak, megabytes(api.pid))
    return peak - start


async def _check_file(stocked: Stocked, file: Path) -> None:
    with file.open(encoding="utf-8-sig", newline="") as lines:
        rows = csv.reader(lines)
        column = next(rows).index("amount_received")
        amounts = [int(row[column]) for row in rows if row[0].startswith("stored-")]
    received = await stocked.connection.fetchval("SELECT sum(amount_received) FROM orders")
    if (len(amounts), sum(amounts)) != (stocked.size, received):
        raise WrongRun(f"the export has {len(amounts)} orders, which received {sum(amounts)}")
