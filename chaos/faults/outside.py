"""Bad spells at the shop and at the payment provider."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime

from chaos.faults.base import Fault, Scene
from chaos.provider import STRIPE
from chaos.rig import GRACE_SECONDS
from chaos.stream import see_to_money
from tests.support.fake_provider import Faults, Limits
from tests.support.load import PRICE, sleep_until
from tests.support.records import HeldOrder

RUSH_PREFIX = "rush-"
OVERPAID = 8
RELEASED = 2  # of the orders that a silent provider holds


async def _refuse_webhooks(scene: Scene) -> bool:
    inbox = scene.rig.inbox
    before, inbox.refusing = inbox.requests, True
    await scene.linger(1, 3)
    inbox.refusing = False
    return inbox.requests > before


async def _refuse_to_confirm(scene: Scene) -> bool:
    hook, began = scene.rig.hook, datetime.now(UTC)
    before, hook.refusing = hook.requests, True
    await scene.linger(1, 3)
    hook.refusing = False
    scene.rig.silences.append((began, datetime.now(UTC)))
    return hook.requests > before


async def _take_shop_down(scene: Scene) -> bool:
    began = datetime.now(UTC)
    async with scene.rig.shop_outage():
        await scene.linger(2, 6)
    scene.rig.silences.append((began, datetime.now(UTC)))
    return True


async def _throttle(scene: Scene) -> bool:
    """Lower Stripe's limit, and have more checkouts come due at once than it allows."""
    provider, shop = scene.rig.provider, scene.shop

    async def check_out(order_id: str) -> None:
        reference = provider.open("stripe", order_id, PRICE, "USD").reference
        if (await shop.attempt(order_id, "stripe", reference)).ok and scene.random.random() < 0.3:
            await sleep_until(shop.history.deadlines[order_id])
            provider.pay(reference)

    # Workers slow to half of the limit at worst, which must still serve the usual load.
    limit = max(12, scene.rig.rate // 3)
    ids = [f"{RUSH_PREFIX}{scene.number}-{n}" for n in range(limit * 5 // 2)]
    before, provider.limits = provider.requests["throttled"], Limits(per_second=limit)
    if (await shop.create(dict.fromkeys(ids, 4.0))).ok:
        await asyncio.gather(*map(check_out, ids), sleep_until(shop.history.deadlines[ids[0]]))
        await scene.linger(2, 4)
    provider.limits = Limits()
    return bool(provider.requests["throttled"] > before)


async def _upset_provider(scene: Scene) -> bool:
    provider = scene.rig.provider
    before = provider.calls.total()
    provider.api_faults = Faults(delay=0.5, drop=0.3, hang=0.1, error=0.3)
    await scene.linger()
    provider.api_faults = Faults()
    return bool(provider.calls.total() > before)


async def _lose_refund_replies(scene: Scene) -> bool:
    """Each buyer pays a fifth too much, so Stripe would pay that refund again if it were asked."""
    rig, shop = scene.rig, scene.shop
    if not rig.is_upgraded:
        return False

    async def overpay(order_id: str) -> None:
        reference = rig.provider.open(STRIPE, order_id, PRICE, "USD").reference
        attempt = {"provider": STRIPE, "reference": reference}
        if (await shop.create_one(order_id, 4.0, amount=PRICE * 4 // 5, attempt=attempt)).ok:
            rig.provider.pay(reference)

    before = len(rig.provider.refunds)
    await asyncio.gather(*(overpay(f"excess-{scene.number}-{n}") for n in range(OVERPAID)))
    usual = rig.provider.callback_faults
    rig.provider.api_faults = Faults(drop=0.5, only="refund")
    rig.provider.callback_faults = replace(usual, drop=1)  # or they would settle it before a retry
    for _ in range(20):
        await see_to_money(shop, scene.random)
        await asyncio.sleep(0.5)
        if len(rig.provider.refunds) >= before + OVERPAID:
            break
    rig.provider.api_faults, rig.provider.callback_faults = Faults(), usual
    return len(rig.provider.refunds) > before


async def _silence_provider(scene: Scene) -> bool:
    """No call is answered until well after the grace, and an operator releases a few orders."""
    rig, shop, began = scene.rig, scene.shop, datetime.now(UTC)
    before, hang = rig.provider.calls.total(), scene.random.choice((0, 0.5))
    rig.provider.api_faults = Faults(hang=hang, error=1)
    await scene.linger(GRACE_SECONDS + 2, GRACE_SECONDS + 6)
    if rig.is_upgraded:
        held = await shop.page("/v1/held-orders", HeldOrder, held_by="attempts", limit=RELEASED)
        if held.data:
            await shop.release([each.order.id for each in held.data])
    rig.provider.api_faults = Faults()
    rig.silences.append((began, datetime.now(UTC)))
    return bool(rig.provider.calls.total() > before)


FAULTS = [
    Fault("refuse webhooks", "receiver", _refuse_webhooks),
    Fault("make the confirm hook fail", "hook", _refuse_to_confirm, needs_hook=True),
    Fault("make the provider fail and hang", "provider", _upset_provider),
    Fault("lose the replies to refunds", "provider", _lose_refund_replies),
    Fault("silence the provider", "provider", _silence_provider, rest=20, comes_first=True),
    Fault("take the shop down", "shop", _take_shop_down, rest=20, comes_first=True),
    Fault("throttle Stripe in a rush", "Stripe", _throttle, rest=20, comes_first=True),
]
