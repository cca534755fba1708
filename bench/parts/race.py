"""Bursts and steady deadlines: orderclock beside its peers, a poller and one bare statement."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass
from functools import partial
from statistics import median

from bench import chart, contenders
from bench.baselines.poller import CANCEL_ALL_DUE
from bench.commits import PostgresCommits
from bench.contenders import Contender, orderclock, rival
from bench.loads import Lateness, Loader
from bench.peers import Peer
from bench.report import Targets, table
from bench.rig import Rig, WrongRun, order_ids

US, POLLER = "orderclock", "SQL poller, 20 ms"
REPEAT_FOR_SECONDS = 25  # a slow contender's burst is long enough to need no repeat
LARGE_BURST_PEERS = 2
PEERS_LARGE_BURST_SECONDS = 20

Start = Callable[[], AbstractAsyncContextManager[Contender]]


@dataclass
class Result:
    steady: Lateness
    rate: float
    redis_bytes: float
    large_rate: float | None = None


async def run(rig: Rig, targets: Targets, peers: Sequence[Peer]) -> str:
    """Return the chart."""
    sizes = rig.sizes
    starts: dict[str, Start] = {
        US: partial(orderclock, rig),
        f"{US}, SQLite": partial(orderclock, rig, sqlite=True),
        POLLER: partial(rival, rig, None),
        **{peer.name: partial(rival, rig, peer) for peer in peers},
    }
    bare = median([await _bare(rig, sizes.burst) for _ in range(sizes.repeats)])
    results = {name: await _steady_and_burst(rig, start) for name, start in starts.items()}
    rivals = sorted((peer.name for peer in peers), key=lambda name: -results[name].rate)
    bare_large = await _bare(rig, sizes.large_burst)
    for name in (US, POLLER):
        async with starts[name]() as contender:
            loader = Loader(contender)
            await loader.warm_up(sizes.burst // 4)
            lateness = await loader.measure(await loader.burst(sizes.large_burst))
            results[name].large_rate = lateness.rate
    for peer in peers:
        if peer.name in rivals[:LARGE_BURST_PEERS]:
            results[peer.name].large_rate = await _start_of_large_burst(rig, peer)

    bursts = (f"{sizes.burst:,} at once, orders/s", f"{sizes.large_burst:,} at once")
    table(
        "One worker",
        ("", *bursts, "200 a second: p50, ms", "p99", "early", "Redis bytes a timer"),
        [
            *(_row(name, result) for name, result in results.items()),
            ("One bare SQL statement", bare, bare_large, None, None, None, None),
        ],
    )
    print("", *(f"- {peer.name}: {peer.tuning}" for peer in peers), sep="\n")
    _judge(targets, results[US], results[POLLER], [results[n] for n in rivals], (bare, bare_large))
    if rivals:
        await _head_to_head(rig, targets, {name: starts[name] for name in (US, rivals[0])})
    rates = {name: result.rate for name, result in results.items()}
    return chart.draw(rates, {name: result.steady.at(99) for name, result in results.items()})


def _row(name: str, result: Result) -> tuple[object, ...]:
    steady = (result.steady.at(50), result.steady.at(99), result.steady.early)
    redis_bytes = None if name == POLLER else result.redis_bytes
    return (name, result.rate, result.large_rate, *steady, redis_bytes)


async def _steady_and_burst(rig: Rig, start: Start) -> Result:
    sizes = rig.sizes
    async with start() as contender:
        loader = Loader(contender)
        await loader.warm_up(sizes.burst // 4)
        steady = await loader.measure(await loader.steady(sizes.seconds))
        rates: list[float] = []
        redis_bytes, enough = 0.0, time.monotonic() + REPEAT_FOR_SECONDS
        while len(rates) < sizes.repeats and time.monotonic() < enough:
            before = rig.redis_bytes()
            deadlines = await loader.burst(sizes.burst)
            redis_bytes = redis_bytes or (rig.redis_bytes() - before) / sizes.burst
            rates.append((await loader.measure(deadlines)).rate)
    return Result(steady, median(rates), redis_bytes)


async def _head_to_head(rig: Rig, targets: Targets, starts: dict[str, Start]) -> None:
    """Take turns with the fastest peer, so that a slow spell of the machine falls on both."""
    async with AsyncExitStack() as stack:
        loaders = [Loader(await stack.enter_async_context(start())) for start in starts.values()]
        for loader in loaders:
            await loader.warm_up(rig.sizes.burst // 4)
        turns = [
            [(await each.measure(await each.burst(rig.sizes.burst))).rate for each in loaders]
            for _ in range(rig.sizes.turns)
        ]
    ratios = [ours / theirs for ours, theirs in turns]
    table(
        f"{rig.sizes.burst:,} at once, turn by turn",
        ("Orders/s", *map(str, range(1, len(turns) + 1))),
        [*zip(starts, *turns, strict=True), ("Ratio", *ratios)],
    )
    targets.at_least("Burst / fastest peer", median(ratios), 12)


async def _start_of_large_burst(rig: Rig, peer: Peer) -> float:
    """A peer would need minutes for all of it."""
    async with rival(rig, peer, to_the_end=False) as contender:
        loader = Loader(contender)
        await loader.warm_up(rig.sizes.burst // 4)
        deadlines = await loader.burst(rig.sizes.large_burst)
        await asyncio.sleep(PEERS_LARGE_BURST_SECONDS)
        assert isinstance(contender.commits, PostgresCommits)
        return Lateness(await contender.commits.so_far(list(deadlines))).rate


async def _bare(rig: Rig, orders: int) -> float:
    async with rig.empty_stores() as url, AsyncExitStack() as stack:
        connection = await contenders.connect(stack, url)
        await connection.execute(f"RESET ALL; SET enable_seqscan = on; {contenders.PEER_TABLES}")
        await contenders.insert_peer_orders(connection, dict.fromkeys(order_ids(orders), 0))
        await connection.execute("ANALYZE peer_orders")
        began = time.perf_counter()
        await connection.execute(CANCEL_ALL_DUE)
        seconds = time.perf_counter() - began
        await contenders.check_peer_orders(connection)
    return orders / seconds


def _judge(
    targets: Targets, us: Result, poller: Result, peers: list[Result], bare: tuple[float, float]
) -> None:
    if us.steady.early:
        raise WrongRun(f"{us.steady.early} orders were cancelled early")
    large = us.large_rate or 0
    targets.at_least("Burst / bare statement", us.rate / bare[0], 1 / 3)
    targets.at_least("Large burst / bare statement", large / bare[1], 1 / 3)
    targets.at_least("Large burst / small burst", large / us.rate, 1)
    targets.at_most("Steady p50 / poller's", us.steady.at(50) / poller.steady.at(50), 0.5)
    if peers:
        best_p99 = min(peer.steady.at(99) for peer in peers)
        targets.leanest_peer_bytes = min(peer.redis_bytes for peer in peers)
        fastest_large = max(peer.large_rate or 0 for peer in peers)
        targets.at_least("Large burst / fastest peer", large / fastest_large, 12)
        targets.at_most("Steady p99 / best peer's", us.steady.at(99) / best_p99, 1)
