"""Break everything around orderclock under load, then check its six promises."""

import argparse
import asyncio
import shutil
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import uvloop

from chaos import report
from chaos.checker import Checker
from chaos.dealer import Dealer
from chaos.faults import FAULTS
from chaos.gauges import Gauges
from chaos.patient_shop import PatientShop
from chaos.rig import TOPOLOGIES, Rig
from chaos.sabotage import SAFEGUARDS, copy_source
from chaos.stream import run_buyers, run_finance, run_flash_sale, run_pauses
from chaos.upgrade import Upgrade
from tests.support.load import FeedReader
from tests.support.releases import LAST, installed

HIGHEST_RATE = 3000  # a batch has 1,000 orders at most


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make chaos ARGS=...", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=0)
    add("--seconds", type=float, default=60, help="of load and faults (default: 60)")
    add("--rate", type=int, help="orders a second (default: twice --buyers)")
    add(
        "--buyers",
        type=int,
        default=30,
        help="of those, how many are not in the sale (default: 30)",
    )
    add("--upgrade", action="store_true", help="start on the last release, and upgrade it")
    add("--redis", choices=TOPOLOGIES, help="default: the seed's remainder by 3 picks one")
    add("--no-hook", action="store_true", help="give the shop no confirm hook")
    add("--without", nargs="+", choices=SAFEGUARDS, default=[], help="take safeguards out")
    add("--only", nargs="+", choices=FAULTS, metavar="FAULT", help="as the report names them")
    add("--pause", type=float, help="mean seconds between faults (default: 4; 1.5 with --without)")
    add("--patience", type=float, default=30, help="seconds for each backlog to clear at the end")
    options = parser.parse_args()

    if options.seconds < 5:
        parser.error("--seconds must be 5 or more")
    sabotages = [SAFEGUARDS[name] for name in options.without]
    options.rate = options.rate or max([options.buyers * 2, *(each.rate for each in sabotages)])
    if not 0 < options.buyers <= options.rate <= HIGHEST_RATE:
        parser.error(f"--buyers must be 1 or more, and --rate from that to {HIGHEST_RATE}")
    if sabotages:
        options.only = options.only or sorted({name for s in sabotages for name in s.faults})
        options.redis = options.redis or "single"
        options.no_hook = options.no_hook or not any(each.hook for each in sabotages)
    options.pause = options.pause or (1.5 if options.without else 4)
    options.redis = options.redis or TOPOLOGIES[options.seed % len(TOPOLOGIES)]
    options.hook = not options.no_hook
    possible = [
        name
        for name, fault in FAULTS.items()
        if options.redis in fault.topologies and (options.hook or not fault.needs_hook)
    ]
    if impossible := [name for name in options.only or () if name not in possible]:
        hook = "without" if options.hook else "with"
        parser.error(f"cannot {impossible[0]} with --redis {options.redis} and {hook} --no-hook")
    options.faults = [FAULTS[name] for name in options.only or possible]
    return options


async def run(rig: Rig, options: argparse.Namespace) -> bool:
    """Return whether everything held."""
    # Faults wait in threads, and the default pool has room for six on two cores.
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(32))
    async with PatientShop(rig.api_urls) as shop, FeedReader.following(shop) as reader:
        dealer = Dealer(rig, shop, options.faults, options.seed)
        upgrade, over, began = Upgrade(rig, shop, dealer), asyncio.Event(), time.monotonic()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(run_buyers(shop, rig, options.seed, options.buyers, over))
            in_batches = options.rate - options.buyers
            tasks.create_task(run_flash_sale(shop, rig, options.seed, in_batches, over))
            tasks.create_task(run_finance(shop, rig, options.seed, over))
            tasks.create_task(dealer.run(over, options.pause))
            if options.upgrade:
                await upgrade.run(options.seconds)
            # However long an upgrade takes, today's code gets half of the run to itself.
            left = max(began + options.seconds - time.monotonic(), options.seconds / 2)
            gauges = Gauges(rig, left, in_batches)
            tasks.create_task(gauges.run())
            tasks.create_task(run_pauses(shop, options.seed, left))
            await asyncio.sleep(left)
            over.set()
            loaded = time.monotonic()
        findings = await Checker(rig, shop, reader, options.patience).check()

    verdicts = report.verdicts(findings, gauges.trends())
    print(
        f"\n{loaded - began:.0f} s of load, {time.monotonic() - loaded:.0f} s to settle and check"
    )
    report.show_traffic(rig, shop, findings)
    if options.upgrade:
        report.show_upgrade(upgrade, dealer, findings.listing)
    report.show_faults(dealer)
    report.show_trends(gauges.trends())
    report.show_verdicts(verdicts)
    return not any(verdicts.values())


def main() -> int:
    options = parse_options()
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))  # to clean up
    without = "".join(f", without the {name}" for name in options.without)
    version = LAST if options.upgrade else None
    print(
        f"Seed {options.seed}, {options.seconds:g} s, {options.rate} orders a second, "
        f"{options.redis} Redis{without}{f', upgrading {version}' if version else ''}",
        flush=True,
    )
    # For the loops of the proxies and receivers too, which share this process's one core.
    asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
    sys.setswitchinterval(0.001)  # or each trip through a proxy could wait 5 ms for a busy thread
    directory = Path(tempfile.mkdtemp(prefix="orderclock-chaos-"))
    held = False
    try:
        copy_source(directory / "source", options.without)
        with ExitStack() as stack:
            release = installed(version) if version else None
            rig = Rig(
                stack, directory, options.redis, options.seed, options.hook, release, options.rate
            )
            held = asyncio.run(run(rig, options))
    finally:
        if held:
            shutil.rmtree(directory)
        else:
            print(f"\nThe logs are in {directory}")
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())
