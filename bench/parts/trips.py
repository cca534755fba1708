"""The SQL that each step of an order costs when it comes alone, on any machine."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from bench.peers import Peer
from bench.report import Targets, table
from bench.rig import Rig, now_ms, order_ids, start_rig
from bench.sellers import CONFIRMING, Seller, seller, systems_beside
from bench.shop_log import ShopLog, fake_shop

STEPS = ("A sale in two requests", "A sale in one", "A payment", "From the deadline to the shop")
APART_MS = 60
_COUNTS = """
    SELECT sum(calls)::bigint, pg_snapshot_xmax(pg_current_snapshot())::text::bigint
    FROM pg_stat_statements
    WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


async def run(shared: Rig, targets: Targets, peers: Sequence[Peer]) -> None:
    rows = []
    # Counting statements slows PostgreSQL a little, so no other part gets this server.
    with start_rig(shared.sizes, "--shared_preload_libraries=pg_stat_statements") as rig:
        async with fake_shop(rig) as log:
            for name, peer in systems_beside(peers).items():
                async with seller(rig, log, peer, name == CONFIRMING) as selling:
                    await selling.database.execute("CREATE EXTENSION pg_stat_statements")
                    rows.append((name, *await _count_steps(rig, selling, log)))
    table("SQL round trips / commits for each order", ("", *STEPS), rows)


async def _count_steps(rig: Rig, selling: Seller, log: ShopLog) -> list[str]:
    orders = rig.sizes.lone_orders
    unpaid, paid = order_ids(orders), order_ids(orders)
    span_ms = orders * APART_MS + rig.sizes.lead_ms
    first = int(now_ms()) + 4 * span_ms + rig.sizes.lead_ms
    deadlines = {id_: first + n * APART_MS for n, id_ in enumerate(unpaid)}

    async def count(ids: Sequence[str], step: Callable[[str], Awaitable[None]]) -> tuple[int, int]:
        """Every step takes equally long, so the background's work can be taken off."""
        before, began = await selling.database.fetchrow(_COUNTS), now_ms()
        for n, id_ in enumerate(ids):
            await asyncio.sleep((began + n * APART_MS - now_ms()) / 1000)
            await step(id_)
        await asyncio.sleep((began + span_ms - now_ms()) / 1000)
        after = await selling.database.fetchrow(_COUNTS)
        return after[0] - before[0], after[1] - before[1]

    idle = await count((), selling.pay)
    counted = [
        await count(unpaid, lambda id_: selling.sell(id_, deadlines[id_], 2)),
        await count(paid, lambda id_: selling.sell(id_, first + 3_600_000, 1)),
        await count(paid, selling.pay),
    ]
    await asyncio.sleep((first - rig.sizes.lead_ms / 2 - now_ms()) / 1000)
    counted.append(await count((), selling.pay))
    await log.told(deadlines)
    await log.check_closed(deadlines)
    return [
        f"{(trips - idle[0]) / orders:.1f} / {(commits - idle[1]) / orders:.1f}"
        for trips, commits in counted
    ]
