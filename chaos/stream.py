"""The load: a steady stream of buyers, a flash sale beside it, and an operator who pauses."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Callable
from functools import partial
from random import Random

from chaos.buyer import Buyer, draw_reminders
from chaos.patient_shop import PatientShop
from chaos.rig import Rig
from tests.support.load import PRICE, Shop

MOST_BUYERS = 150  # more are turned away, or a long outage would end in a test of overload
ORDER_PREFIX = "order-"
FLASH_PREFIX = "flash-"
BATCHES_A_SECOND = 3
STOCK_SECONDS = 12  # of the sale. When that much stock is held, it waits for orders to end
CHANCE_IN_A_BATCH = 0.01  # of reminders, and of a payment at the shop
PAUSE_SECONDS = 1  # all alike, so that a request that is held up can cut no later pause short


async def run_pauses(shop: Shop, seed: int, seconds: float) -> None:
    """Pause timeouts now and then, as an operator might."""
    gaps, end = Random(f"operator {seed}"), time.monotonic() + seconds
    while time.monotonic() + (gap := gaps.uniform(4, 10)) + PAUSE_SECONDS < end:
        await asyncio.sleep(gap)
        await shop.pause(PAUSE_SECONDS)


async def run_buyers(shop: Shop, rig: Rig, seed: int, rate: int, over: asyncio.Event) -> None:
    """Start buyers until the run is over, and return once the last has finished."""
    gaps = Random(f"arrivals {seed}")
    present: set[asyncio.Task[None]] = set()
    async with asyncio.TaskGroup() as buyers:
        async for number in _arrivals(partial(gaps.expovariate, rate), over):
            if len(present) < MOST_BUYERS:
                random = Random(f"buyer {seed} {number}")
                buyer = Buyer(shop, rig, random, f"{ORDER_PREFIX}{number}")
                visit = buyers.create_task(buyer.run())
                present.add(visit)
                visit.add_done_callback(present.discard)


async def run_flash_sale(
    shop: PatientShop, rig: Rig, seed: int, rate: int, over: asyncio.Event
) -> None:
    """Send `rate` orders a second in batches. The orders of a batch share a deadline."""
    size, inbox = round(rate / BATCHES_A_SECOND), rig.inbox

    async def sell(number: int) -> None:
        random = Random(f"batch {seed} {number}")
        terms = {"amount": PRICE, "currency": "USD", "expires_in": random.uniform(0.5, 2.5)}
        ids = [f"{FLASH_PREFIX}{number * size + n}" for n in range(size)]
        orders = [{"id": order_id, **terms} for order_id in ids]
        for order in orders:
            if random.random() < CHANCE_IN_A_BATCH:
                order["reminders"] = draw_reminders(random, rig)
        paying = [id_ for id_ in ids if rig.has_hook and random.random() < CHANCE_IN_A_BATCH]
        if (await shop.create_batch(orders)).ok:
            await asyncio.gather(*(Buyer(shop, rig, random, id_).pay_at_shop() for id_ in paying))

    if size:
        async with asyncio.TaskGroup() as batches:
            async for number in _arrivals(lambda: 1 / BATCHES_A_SECOND, over):
                held = len(shop.reserved) - len(inbox.shipped) - len(inbox.released)
                if held < STOCK_SECONDS * rate + MOST_BUYERS:
                    batches.create_task(sell(number))


async def _arrivals(gap: Callable[[], float], over: asyncio.Event) -> AsyncIterator[int]:
    next_at = time.monotonic()
    for number in itertools.count():
        next_at += gap()
        await asyncio.sleep(next_at - time.monotonic())
        if over.is_set():
            return
        yield number
