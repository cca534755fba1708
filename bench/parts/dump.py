"""A sale while a long transaction, such as a dump, keeps PostgreSQL from forgetting old rows."""

import asyncio
from contextlib import AsyncExitStack
from statistics import median

from bench.contenders import connect
from bench.loads import in_turns
from bench.report import Targets, ratio_cells, table
from bench.rig import Rig, database_load, now_ms, order_ids
from bench.sellers import Seller, seller
from bench.shop_log import ShopLog, fake_shop

BUYERS_AT_ONCE = 8  # few, so that most sales have a commit of their own
MEASURES = ("Deadline to shop, p50, ms", "The database's load, % of a core")


async def run(rig: Rig, targets: Targets) -> None:
    sizes, rows = rig.sizes, []
    async with fake_shop(rig) as log, AsyncExitStack() as stack:
        both = [await stack.enter_async_context(seller(rig, log, None)) for _ in range(2)]
        dump = await connect(stack, both[0].database_url)
        await dump.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT 1 FROM orders")

        async def steady(selling: Seller) -> tuple[float, float]:
            sale = selling.sell_steadily(sizes.path_rate, sizes.seconds / 2, sizes.lead_ms)
            unpaid, load = await database_load(selling.database, sale)
            told = await log.told(unpaid)
            await log.check_closed(unpaid)
            return told.at(50), max(load, 0.1)

        sold = 0
        for size in (sizes.sold_in_a_dump // 10, sizes.sold_in_a_dump):
            for selling in both:
                await _sell_and_end(selling, log, size - sold, sizes.lead_ms)
            sold, turns = size, await in_turns(both, sizes.short_turns, steady)
            for n, measure in enumerate(MEASURES):
                pairs = [(held[n], free[n]) for held, free in turns]
                ratios = [held / free for held, free in pairs]
                medians = map(median, zip(*pairs, strict=True))
                rows.append((size, measure, *medians, *ratio_cells(ratios)))
                if size == sizes.sold_in_a_dump:
                    targets.at_most(f"{measure}, in a dump / with none", median(ratios), 1.5)

    header = (
        "Orders since it began",
        "",
        "In a dump",
        "With none",
        "Median ratio",
        "Ratios of turns",
    )
    table("A sale during a dump", header, rows)


async def _sell_and_end(selling: Seller, log: ShopLog, orders: int, hold_ms: int) -> None:
    ids, deadlines = iter(order_ids(orders)), {}

    async def buyer() -> None:
        for id_ in ids:
            deadlines[id_] = int(now_ms()) + 3 * hold_ms
            await selling.sell(id_, deadlines[id_], requests=1)

    await asyncio.gather(*(buyer() for _ in range(BUYERS_AT_ONCE)))
    await log.told(deadlines)
    await log.check_closed(deadlines)
