"""Once the faults are over, an order is held for each reason, and must be listed with it.

During the faults no such check could be exact: any order might be waiting for a worker.
"""

import asyncio
import time

from chaos.patient_shop import PatientShop
from chaos.provider import BEHIND_THE_HOOK, STRIPE
from chaos.rig import GRACE_SECONDS, Rig
from tests.support.audit import Breach
from tests.support.cross_checks import audit_holds
from tests.support.fake_provider import Faults
from tests.support.load import PRICE, FeedReader
from tests.support.records import HeldOrder

UNPAID, PAID, DEBIT, AT_SHOP = (f"held-{name}" for name in ("unpaid", "paid", "debit", "at-shop"))


async def hold_last_orders(
    rig: Rig, shop: PatientShop, reader: FeedReader, patience: float
) -> list[Breach]:
    """Nobody answers until they are listed. Then all do, and the other checks see how they end."""
    provider, first_event = rig.provider, len(reader.events)
    reasons = {UNPAID: "attempts", PAID: "attempts", DEBIT: "payment_processing"}
    reasons |= {AT_SHOP: "confirm_hook"} if rig.has_hook else {}
    await shop.create(dict.fromkeys(reasons, 600))

    async def check_out(order_id: str, name: str) -> str:
        reference: str = provider.open(name, order_id, PRICE, "USD").reference
        await shop.attempt(order_id, name, reference)
        return reference

    provider.callback_faults = Faults()
    await check_out(UNPAID, STRIPE)
    provider.pay(await check_out(PAID, BEHIND_THE_HOOK))  # which sends no callback
    provider.start_slow_payment(debit := await check_out(DEBIT, STRIPE))
    if rig.has_hook:
        rig.hook.take_payment(AT_SHOP, PRICE, is_up=False)
    provider.api_faults, rig.hook.refusing = Faults(error=1), True
    await asyncio.gather(*(shop.update(order_id, expires_in=0.2) for order_id in reasons))

    give_up = time.monotonic() + GRACE_SECONDS + patience
    while True:
        await asyncio.sleep(0.1)
        held = await shop.read_all("/v1/held-orders", HeldOrder)
        breaches = audit_holds(reasons, held, reader.events[first_event:])
        if not breaches or time.monotonic() > give_up:
            break
    provider.api_faults, rig.hook.refusing = Faults(), False
    provider.pay(debit)
    return breaches
