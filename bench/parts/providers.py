"""Bursts at a provider that limits its callers. They mostly wait, so they run side by side."""

import asyncio
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from bench.provider_burst import Burst, Outcome, run_burst
from bench.report import Targets, table
from bench.rig import TINY, Rig, WrongRun, start_rig
from tests.support.processes import Deployment

BURSTS = (
    Burst("1,000 orders", 1000),
    Burst("3,000 orders, two workers", 3000, workers=2),
    Burst("500 paid orders, late worker", 500, paid_one_in=1, starts_late=True),
    Burst("1,000 orders, Redis down", 1000, redis_down=True),
    Burst("1,000 orders, limit of 10", 1000, limit=10),
)
TINY_BURST = Burst("20 orders, Redis down", 20, workers=2, grace=0.5, redis_down=True)
DEFAULT_RATE = 20


async def run(rig: Rig, targets: Targets) -> None:
    bursts = [TINY_BURST] if rig.sizes == TINY else BURSTS
    loop = asyncio.get_running_loop()
    with ProcessPoolExecutor(len(bursts), get_context("spawn")) as pool:
        runs = [loop.run_in_executor(pool, on_own_servers, burst) for burst in bursts]
        results = list(zip(bursts, await asyncio.gather(*runs), strict=True))

    header = ["Burst", "Seconds", "Paid orders cancelled", "Requests throttled"]
    header += ["Shop's calls refused", "Other orders' worst lateness, s"]
    rows = [
        (
            burst.name,
            seen.seconds,
            f"{seen.paid_but_cancelled} of {seen.paid}",
            f"{seen.throttled} of {seen.requests:,}",
            f"{seen.shop_refused} of {seen.shop_calls}",
            seen.bystander_lateness,
        )
        for burst, seen in results
    ]
    table("Bursts at a provider's rate", header, rows)
    for burst, seen in results:
        if seen.paid_but_cancelled or seen.unverified:
            raise WrongRun(f"{burst.name}: orders were cancelled unasked: {seen}")
        targets.at_most(f"Throttled, %: {burst.name}", 100 * seen.throttled / seen.requests, 5)
        targets.at_most(f"Shop's calls refused: {burst.name}", seen.shop_refused, 0)
        if burst.limit > DEFAULT_RATE:
            rate = seen.requests / seen.seconds
            targets.at_least(f"Requests a second: {burst.name}", rate, 0.9 * DEFAULT_RATE)


def on_own_servers(burst: Burst) -> Outcome:
    Deployment.forks = burst == TINY_BURST  # as in every other tiny run
    with start_rig(TINY) as rig:
        url = rig.postgres.create_database()
        with Deployment(rig.new_folder(), url, rig.redis.url) as deployment:
            deployment.migrate()
            seen = asyncio.run(run_burst(burst, deployment, rig.redis))
    print(f"{burst.name}: {seen}", file=sys.stderr, flush=True)  # in case another run fails
    return seen
