"""The whole path of an order, from its create until the shop hears of its end, beside the peers."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from statistics import median

from bench.contenders import US
from bench.loads import Lateness, in_rotation
from bench.peers import Peer
from bench.report import Targets, table, with_range
from bench.rig import Rig, Sizes, now_ms
from bench.sellers import CONFIRMING, Seller, seller, systems_beside
from bench.shop_log import ShopLog, fake_shop

ENDING, P50, P99 = "Ending a burst, orders/s", "To the shop, p50, ms", "To the shop, p99, ms"
SELLING = {2: "Selling in two requests, orders/s", 1: "Selling in one request, orders/s"}
WHOLE = {2: "Selling in two and ending, orders/s", 1: "Selling in one and ending, orders/s"}
# As a multiple of the best peer's rate.
LEADS = {ENDING: 2.0, **dict.fromkeys(SELLING.values(), 1.0), **dict.fromkeys(WHOLE.values(), 1.4)}
FAR_BEHIND = 3  # a system whose first turn takes this many times orderclock's has no more bursts

Turn = Mapping[str, float]  # by measure


class System:
    def __init__(self, sizes: Sizes, selling: Seller, log: ShopLog, confirms: bool) -> None:
        self._sizes = sizes
        self._seller = selling
        self._log = log
        self._confirms = confirms
        self._ms_to_sell_one = 8.0

    async def burst(self, orders: int) -> Turn:
        """Half are sold in two requests and then half in one, all with the same deadline."""
        deadline = int(now_ms() + self._sizes.lead_ms + 1.6 * self._ms_to_sell_one * orders)
        unpaid: dict[str, int] = {}
        ms_each = {}
        for requests in SELLING:
            began = now_ms()
            unpaid |= await self._seller.sell_at_once(orders // 2, deadline, requests)
            ms_each[requests] = (now_ms() - began) / (orders // 2)
        self._ms_to_sell_one = sum(ms_each.values()) / 2
        told = await self._told(unpaid)
        return {
            ENDING: told.rate,
            **{SELLING[n]: 1000 / ms for n, ms in ms_each.items()},
            **{WHOLE[n]: 1000 / (ms + told.at(100) / orders) for n, ms in ms_each.items()},
        }

    async def steady(self) -> Turn:
        sizes = self._sizes
        unpaid = await self._seller.sell_steadily(
            sizes.path_rate, sizes.seconds * 0.7, sizes.lead_ms
        )
        told = await self._told(unpaid)
        return {P50: told.at(50), P99: told.at(99)}

    async def _told(self, unpaid: dict[str, int]) -> Lateness:
        await asyncio.sleep((max(unpaid.values()) - now_ms()) / 1000)
        told = await self._log.told(unpaid)
        await self._log.check_closed(unpaid)
        await self._log.check_confirmed(unpaid if self._confirms else {})
        # A system still records its work after the last webhook, which would slow the next turn.
        await asyncio.sleep(self._sizes.seconds / 20 + told.at(100) / 1000 / 2)
        return told


async def run(rig: Rig, targets: Targets, peers: Sequence[Peer]) -> None:
    sizes = rig.sizes

    async def burst(system: System) -> Turn:
        return await system.burst(sizes.path_burst)

    async with fake_shop(rig) as log, AsyncExitStack() as stack:
        systems = {}
        for name, peer in systems_beside(peers).items():
            selling = await stack.enter_async_context(seller(rig, log, peer, name == CONFIRMING))
            systems[name] = System(sizes, selling, log, name == CONFIRMING)
            await systems[name].burst(sizes.path_burst // 10)  # for JITs and pools to settle
        first = await in_rotation(systems, 1, burst)
        least = first[US][0][WHOLE[2]] / FAR_BEHIND
        near = {name: each for name, each in systems.items() if first[name][0][WHOLE[2]] > least}
        later = await in_rotation(near, sizes.turns - 1, burst)
        steady = await in_rotation(systems, sizes.turns, System.steady)
        await log.told({})  # nothing came twice after the last turn
        await log.check_closed({})

    turns = {name: [*first[name], *later.get(name, ()), *steady[name]] for name in systems}
    figures = {
        measure: {name: [t[measure] for t in its if measure in t] for name, its in turns.items()}
        for measure in (P50, P99, *LEADS)
    }
    rows = [(measure, *map(with_range, each.values())) for measure, each in figures.items()]
    table("The whole path", ("Median, and the range of the turns", *systems), rows)
    print("", *(f"- {peer.name}: {peer.tuning}" for peer in peers), sep="\n")
    for measure, each in figures.items() if peers else ():
        ours, theirs = median(each[US]), [median(each[peer.name]) for peer in peers]
        if measure in LEADS:
            targets.at_least(f"{measure} / the best peer's", ours / max(theirs), LEADS[measure])
        else:
            targets.at_most(f"{measure} / the best peer's", ours / min(theirs), 1)
