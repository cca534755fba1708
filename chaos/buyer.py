"""One buyer, who is likely to act within milliseconds of the order's deadline."""

import asyncio
import itertools
from datetime import UTC, datetime, timedelta
from random import Random
from typing import Any

from chaos import confirm_hook
from chaos.provider import BEHIND_THE_HOOK, PROVIDERS, STRIPE
from chaos.rig import GRACE_SECONDS, Rig
from tests.support.fake_provider import Checkout
from tests.support.load import PRICE, Shop, sleep_until

CHANCE_OF_VOUCHER = 0.1
CHANCE_OF_FREE = 0.05
CHANCE_OF_REMINDERS = 0.2
CHANCE_OF_DEBIT = 0.25  # among those who pay at a checkout
STRIPES_SHARE = 0.1  # of the sale, since it takes only so many calls a second
# What a buyer in the sale does with the checkout, and how often.
IN_THE_SALE = {"leave": 88, "pay": 8, "debit": 1, "overpay": 1, "fall short": 1, "voucher": 1}


def draw_reminders(random: Random, rig: Rig) -> list[dict[str, Any]]:
    kinds: list[dict[str, Any]] = [
        {"name": "nudge", "before_expiry": random.randrange(10, 1000) / 1000},
        {"name": "fixed", "at": _soon(random)},
    ]
    # It leaves an unpaid order a distant timer, which only a run with a hook lets Redis keep.
    if rig.has_hook:
        kinds.append({"name": "thanks", "after_paid": random.randrange(1, 1000) / 1000})
    return random.sample(kinds, random.randint(1, len(kinds)))


def _soon(random: Random) -> datetime:
    return datetime.now(UTC) + timedelta(seconds=random.uniform(0.1, 2.5))


class Buyer:
    def __init__(self, shop: Shop, rig: Rig, random: Random, order_id: str) -> None:
        self._shop = shop
        self._rig = rig
        self._random = random
        self._id = order_id
        self._price = PRICE
        self._payments = itertools.count()

    async def run(self) -> None:
        """Place an order, then do up to three things to it at once."""
        rig, random = self._rig, self._random
        has_voucher = rig.has_hook and random.random() < CHANCE_OF_VOUCHER
        fields = {}
        if random.random() < CHANCE_OF_FREE:
            self._price = 0
        if random.random() < CHANCE_OF_REMINDERS:
            fields["reminders"] = draw_reminders(random, rig)
        hold = random.uniform(0.5, 2.5)
        if not (await self._shop.create_one(self._id, hold, amount=self._price, **fields)).ok:
            return
        if has_voucher:
            # No other payment and no cancel: the hook is not asked about an order that has ended.
            if random.random() < 0.4:
                await random.choice((self._extend, self._move_deadline))()
            await self.pay_at_shop()
            return
        deeds = [self._pay, self._extend, self._cancel]
        if self._price:
            deeds += [self._report, self._check_out]
        deeds += [self._move_deadline, self._change_amount, self._set_reminder]
        chosen = random.choices(deeds, k=random.choice((0, 1, 1, 1, 2, 2, 3, 3)))
        if self._check_out in chosen:  # a checkout must pay in full, for the checks to be exact
            chosen = [self._discount if deed == self._change_amount else deed for deed in chosen]
        await asyncio.gather(*(deed() for deed in chosen))

    async def buy_in_the_sale(self, hold: float) -> None:
        """Place an order with a checkout, as a shop's usual sale does, and mostly leave it."""
        rig, random, shop = self._rig, self._random, self._shop
        [deed] = random.choices([*IN_THE_SALE], [*IN_THE_SALE.values()])
        at_stripe = deed == "overpay" or random.random() < STRIPES_SHARE
        name = STRIPE if at_stripe else BEHIND_THE_HOOK
        falls_short = deed == "fall short" and rig.is_upgraded
        checkout = rig.provider.open(name, self._id, PRICE - falls_short, "USD")
        self._price = PRICE * 4 // 5 if deed == "overpay" else PRICE
        if in_one := rig.is_upgraded and deed != "debit":
            attempt = {"provider": name, "reference": checkout.reference}
            answer = await shop.create_one(self._id, hold, amount=self._price, attempt=attempt)
        else:
            answer = await shop.create_one(self._id, hold, amount=self._price)
        if answer.ok and not in_one:
            answer = await shop.attempt(self._id, name, checkout.reference)
        if not answer.ok or deed == "leave":
            return
        if deed == "voucher" and rig.has_hook:
            await self.pay_at_shop()
            return
        await self._bide()
        if deed == "debit":
            if rig.provider.start_slow_payment(checkout.reference):
                await self._settle_debit(checkout, answer.body["id"])
        elif rig.provider.pay(checkout.reference) and falls_short:
            rig.near_misses.add(self._id)

    async def pay_at_shop(self) -> None:
        """The shop takes the money even while it is down. It reports it late, or never."""
        await self._bide()
        charge = self._rig.hook.take_payment(self._id, self._price, self._rig.shop_is_up.is_set())
        if charge and self._price and self._random.random() < 0.5:
            await asyncio.sleep(self._random.uniform(0, 0.5))
            await self._rig.shop_is_up.wait()
            await self._shop.report(self._id, charge[1], provider=confirm_hook.PROVIDER)

    async def _pay(self) -> None:
        await self._bide()
        await self._shop.pay(self._id, self._reference())

    async def _report(self) -> None:
        amount = self._random.choice((PRICE, PRICE, PRICE, PRICE // 2, PRICE + 1))
        currency = "EUR" if self._random.random() < 0.05 else "USD"
        await self._bide()
        await self._shop.report(self._id, self._reference(), amount=amount, currency=currency)

    async def _check_out(self) -> None:
        name = self._random.choice(PROVIDERS)
        checkout = self._rig.provider.open(name, self._id, PRICE, "USD")
        attempt = await self._shop.attempt(self._id, name, checkout.reference)
        if not attempt.ok or self._random.random() >= 0.7:
            return
        await self._bide()
        if self._random.random() >= CHANCE_OF_DEBIT:
            self._rig.provider.pay(checkout.reference)
        elif self._rig.provider.start_slow_payment(checkout.reference):
            await self._settle_debit(checkout, attempt.body["id"])

    async def _settle_debit(self, checkout: Checkout, attempt_id: str) -> None:
        """The shop passes the outcome on, since a callback may be lost and asks grow far apart."""
        provider, random = self._rig.provider, self._random
        await self._bide()
        await asyncio.sleep(random.uniform(0, GRACE_SECONDS + 1.5))
        is_paid = random.random() < 0.7
        (provider.pay if is_paid else provider.fail)(checkout.reference)
        await asyncio.sleep(random.uniform(0, 0.5))
        if is_paid:
            await self._shop.report(
                self._id, checkout.payment_reference, provider=checkout.provider
            )
        else:
            await self._shop.close_attempt(self._id, attempt_id)

    async def _extend(self) -> None:
        await self._bide()
        more = timedelta(milliseconds=self._random.randrange(200, 1500))
        await self._shop.extend(self._id, self._shop.history.deadlines[self._id] + more)

    async def _move_deadline(self) -> None:
        await self._bide()
        if self._random.random() < 0.2:
            await self._shop.update(self._id, expires_in=0)
            return
        by = timedelta(milliseconds=self._random.randrange(-700, 1500))
        await self._shop.update(self._id, expires_at=self._shop.history.deadlines[self._id] + by)

    async def _change_amount(self) -> None:
        await self._bide()
        await self._shop.update(self._id, amount=self._random.choice((PRICE // 2, PRICE * 2)))

    async def _discount(self) -> None:
        await self._bide()
        await self._shop.update(self._id, amount=PRICE // 2)

    async def _set_reminder(self) -> None:
        await self._bide()
        name = f"later-{self._random.getrandbits(32)}"
        await self._shop.remind(self._id, name, at=_soon(self._random))

    async def _cancel(self) -> None:
        await self._bide()
        await self._shop.cancel(self._id)

    async def _bide(self) -> None:
        """Wait for the deadline itself, or for any time up to a little after it."""
        deadline = self._shop.history.deadlines[self._id]
        if self._random.random() < 0.5:
            offset = self._random.gauss(-0.01, 0.015)
        else:
            offset = self._random.uniform((datetime.now(UTC) - deadline).total_seconds(), 0.2)
        await sleep_until(deadline + timedelta(seconds=offset))

    def _reference(self) -> str:
        return f"{self._id}-payment-{next(self._payments)}"
