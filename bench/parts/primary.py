"""What an order on the whole path costs PostgreSQL, from which a primary's limit is reckoned."""

from bench.report import Targets, table, with_range
from bench.rig import Rig, database_load, now_ms
from bench.sellers import Seller, seller
from bench.shop_log import ShopLog, fake_shop

MS_TO_SELL_ONE = 2  # allowed before the deadline, on top of the lead
_SIZES = "SELECT pg_current_wal_lsn() - '0/0', pg_database_size(current_database())"
MEASURES = ("CPU time, ms", "Log written, KB", "Growth of the database, KB")


async def run(rig: Rig, targets: Targets) -> None:
    async with fake_shop(rig) as log, seller(rig, log, None) as selling:
        _, *turns = [await _turn(rig, log, selling) for _ in range(1 + rig.sizes.short_turns)]
    costs = map(with_range, zip(*turns, strict=True))
    table("What an order costs PostgreSQL", MEASURES, [[*costs]])


async def _turn(rig: Rig, log: ShopLog, selling: Seller) -> tuple[float, float, float]:
    orders, began = rig.sizes.path_burst, now_ms()

    async def sell_and_end() -> None:
        deadline = int(began) + rig.sizes.lead_ms + MS_TO_SELL_ONE * orders
        unpaid = await selling.sell_at_once(orders, deadline, requests=1)
        await log.told(unpaid)
        await log.check_closed(unpaid)

    before = await selling.database.fetchrow(_SIZES)
    _, load = await database_load(selling.database, sell_and_end())
    cpu_ms = load / 100 * (now_ms() - began)
    after = await selling.database.fetchrow(_SIZES)
    written, grown = (float(b - a) / 1000 for a, b in zip(before, after, strict=True))
    return cpu_ms / orders, written / orders, grown / orders
