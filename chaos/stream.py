"""The load: a steady stream of buyers, a flash sale beside it, an operator, and finance."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Callable
from functools import partial
from random import Random
from typing import Any

from chaos.buyer import Buyer, draw_reminders
from chaos.patient_shop import PatientShop
from chaos.provider import STRIPE
from chaos.rig import Rig
from tests.support.load import PRICE, Shop
from tests.support.records import HeldOrder, Payment

MOST_BUYERS = 150  # more are turned away, or a long outage would end in a test of overload
ORDER_PREFIX = "order-"
FLASH_PREFIX = "flash-"
BATCHES_A_SECOND = 3
CHANCE_OF_A_BARE_BATCH = 0.05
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
    """Send `rate` orders a second, in waves. Each has a checkout, but for a few whole batches."""
    size, inbox = round(rate / BATCHES_A_SECOND), rig.inbox

    async def sell(number: int) -> None:
        random = Random(f"batch {seed} {number}")
        hold = random.uniform(0.5, 2.5)
        ids = [f"{FLASH_PREFIX}{number * size + n}" for n in range(size)]
        if number and random.random() >= CHANCE_OF_A_BARE_BATCH:
            buyers = (Buyer(shop, rig, Random(f"sale {seed} {id_}"), id_) for id_ in ids)
            await asyncio.gather(*(each.buy_in_the_sale(hold) for each in buyers))
            return
        terms = {"amount": PRICE, "currency": "USD", "expires_in": hold}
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


async def run_finance(shop: Shop, rig: Rig, seed: int, over: asyncio.Event) -> None:
    """Work as finance does, until the run is over."""
    random = Random(f"finance {seed}")
    async for _ in _arrivals(lambda: 1, over):
        if rig.is_upgraded:
            await see_to_money(shop, random)


async def see_to_money(shop: Shop, random: Random) -> None:
    """Accept or release each near miss, and send Stripe's refunds."""
    held = await shop.page("/v1/held-orders", HeldOrder, held_by="payment_mismatch")

    async def decide(order_id: str) -> None:
        payments = (await shop.page("/v1/payments", Payment, order_id=order_id)).data
        is_accepted = payments and random.random() < 0.5
        await (shop.accept(payments[0].id) if is_accepted else shop.release([order_id]))

    due = await shop.page("/v1/refunds", dict[str, Any], status="due", provider=STRIPE)
    await asyncio.gather(
        *(decide(each.order.id) for each in held.data),
        *(shop.send(each["id"]) for each in due.data if not each["sent_at"]),
    )


async def _arrivals(gap: Callable[[], float], over: asyncio.Event) -> AsyncIterator[int]:
    next_at = time.monotonic()
    for number in itertools.count():
        next_at += gap()
        await asyncio.sleep(next_at - time.monotonic())
        if over.is_set():
            return
        yield number
