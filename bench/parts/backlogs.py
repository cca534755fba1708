"""What a backlog costs the orders that are not in it: calls that wait, and orders that are held."""

import asyncio
from contextlib import AsyncExitStack
from statistics import median
from typing import Any, NamedTuple

from app.monitoring.monitor import FRESH_SECONDS
from bench.contenders import (
    Orderclock,
    audit_in_place,
    connect,
    create_orders,
    orderclock,
    register_checkouts,
)
from bench.loads import Loader, in_rotation
from bench.report import Targets, table
from bench.rig import Rig, WrongRun, cpu_seconds, database_load, now_ms, order_ids
from bench.shop_log import ShopLog, fake_shop

NONE = "No backlog"
CONSOLE = (
    "/v1/stats",
    "/v1/held-orders?limit=50",
    "/v1/held-orders?limit=50&held_by=payment_processing",
    "/v1/held-orders?limit=50&held_by=payment_mismatch",
    "/v1/orders?limit=50&overdue=true&newest_first=true",
)
_NOT_TAKEN_UP = "SELECT 1 FROM orders WHERE check_at <= $1 LIMIT 1"
# As if each provider had answered that a debit is on its way, which would take minutes.
_ARE_DEBITS = """
    UPDATE attempts SET progress = 'processing' WHERE status = 'open';
    UPDATE timeouts SET state = 'payment_processing', told = 'payment_processing', late_ms = 0;
    UPDATE closes SET said = 'processing', tries = 1, review_at = NULL, leased_by = NULL,
        not_before = NULL, next_at = queued_at + 3600000
"""


class Backlog(NamedTuple):
    running: Orderclock
    connection: Any
    loader: Loader


async def run(rig: Rig, targets: Targets) -> None:
    sizes = rig.sizes
    waiting, held = (f"{sizes.waiting_calls:,} calls wait", f"{sizes.held:,} orders are held")
    kinds = {
        NONE: (0, False),
        f"{sizes.waiting_calls // 10:,} calls wait": (sizes.waiting_calls // 10, False),
        waiting: (sizes.waiting_calls, False),
        f"{sizes.held // 10:,} orders are held": (sizes.held // 10, True),
        held: (sizes.held, True),
    }
    async with fake_shop(rig) as log, AsyncExitStack() as stack:
        sides = {name: await _build(rig, stack, log, *kind) for name, kind in kinds.items()}
        spell = sizes.seconds * 0.3
        steady = await in_rotation(
            sides, sizes.short_turns, lambda s: s.loader.steady_lateness(spell)
        )
        costs = await asyncio.gather(*(_idle(each, 2 * sizes.seconds) for each in sides.values()))
        idle = dict(zip(sides, costs, strict=True))
        console = await _time_console(sides, sizes.short_turns)
        for each in sides.values():
            await audit_in_place(each.running.deployment.database_url)

    late = {p: {n: median(t.at(p) for t in turns) for n, turns in steady.items()} for p in (50, 99)}
    rows = [
        *((f"Other orders' lateness p{p}, ms", *each.values()) for p, each in late.items()),
        ("Idle cost of the database, % of a core", *(each[0] for each in idle.values())),
        ("Idle cost of the worker, % of a core", *(each[1] for each in idle.values())),
        *((f"`{path}`, ms", *each.values()) for path, each in console.items()),
    ]
    table("Beside a backlog", ("", *sides), rows)
    for name in (waiting, held):
        for p, ms in late.items():
            targets.at_most(f"Lateness p{p} while {name} / with none", ms[name] / ms[NONE], 2)
        ratio = sum(idle[name]) / max(sum(idle[NONE]), 0.1)
        targets.at_most(f"Idle cost while {name} / with none", ratio, 2)
    targets.at_most(f"Console while {held}, ms", max(ms[held] for ms in console.values()), 100)


async def _build(
    shared: Rig, stack: AsyncExitStack, log: ShopLog, orders: int, are_debits: bool
) -> Backlog:
    """The provider takes one call a second, so the backlog stays."""
    rig = stack.enter_context(shared.with_own_redis())
    hook = {"close_url": f"{log.url}/close", "webhook_secrets": log.settings()["webhook_secrets"]}
    running = await stack.enter_async_context(
        orderclock(rig, workers=0, audited=False, close_rate="1", **hook)
    )
    connection, now = await connect(stack, running.deployment.database_url), int(now_ms())
    if ids := order_ids(orders):
        await create_orders(running.shop, dict.fromkeys(ids, now), allow_overdue=True)
        await register_checkouts(connection, "bank", {id_: id_ for id_ in ids})
    running.workers.append(worker := running.deployment.worker())
    give_up = now_ms() + 300_000
    while await connection.fetchval(_NOT_TAKEN_UP, give_up):
        if now_ms() > give_up:
            raise WrongRun("the worker did not take the backlog up in five minutes")
        await asyncio.sleep(0.2)
    if are_debits:
        worker.stop()
        await connection.execute(_ARE_DEBITS)
        worker.restart()
    await connection.execute("VACUUM ANALYZE")
    loader = Loader(running)
    await loader.warm_up(rig.sizes.sales // 10)
    return Backlog(running, connection, loader)


async def _idle(side: Backlog, seconds: float) -> tuple[float, float]:
    [worker] = side.running.workers
    before = cpu_seconds(worker.pid)
    _, database = await database_load(side.connection, asyncio.sleep(seconds))
    return database, (cpu_seconds(worker.pid) - before) / seconds * 100


async def _time_console(sides: dict[str, Backlog], turns: int) -> dict[str, dict[str, float]]:
    times: dict[str, dict[str, list[float]]] = {p: {name: [] for name in sides} for p in CONSOLE}
    for turn in range(turns):
        await asyncio.sleep(FRESH_SECONDS if turn else 0)  # so that no count comes from a cache
        for path in CONSOLE:
            for name, side in sides.items():
                response = side.running.api.client.get(path).raise_for_status()
                times[path][name].append(response.elapsed.total_seconds() * 1000)
    return {path: {n: median(ms) for n, ms in each.items()} for path, each in times.items()}
