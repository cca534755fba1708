"""A seeded month at the fake provider. The money report must equal the provider's statement.

For a longer one: MONTH_SEEDS=1,2,3 MONTH_ORDERS_A_DAY=20 pytest -n0 -s tests/money/test_month.py
"""

import os
import random
import threading
from collections import Counter
from contextlib import AsyncExitStack

import pytest

from app.providers.stripe.refunds import Dispute
from tests.support.fake_provider import Faults
from tests.support.installation import HOLD
from tests.support.money import PROVIDERS, go_to_next_morning, one_database, reported, statement
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

SEEDS = [int(each) for each in os.environ.get("MONTH_SEEDS", "0").split(",")]
ORDERS_A_DAY = int(os.environ.get("MONTH_ORDERS_A_DAY", "3"))
BUYERS = (
    "pays",
    "pays",
    "pays late",
    "pays twice",
    "pays too much",
    "pays too little",
    "authorises",
    "leaves",
)


class Month:
    def __init__(self, start, fake, seed, providers=("stripe", *PROVIDERS)):
        self.providers = providers
        self.start, self.fake, self.chance = start, fake, random.Random(seed)
        self.paid, self.undelivered, self.happened = [], [], Counter()

    async def play(self, days):
        """Return the money report, once the provider has delivered all that was lost."""
        self.oc = oc = await self.start("api", auto_refund="late,duplicate")
        for day in range(days):
            go_to_next_morning(oc, self.fake)
            if day % 3 == 0:
                await self.replace_the_worker(day)
            self.fake.api_faults = Faults(drop=0.1, error=0.1)
            for number in range(ORDERS_A_DAY):
                await self.sell(f"o{day}-{number}")
                self.after_the_sale()
            await self.send_a_due_refund()
            oc.clock.skip(HOLD)
            await self.deliver(share=0.5)
        self.fake.api_faults = Faults()
        await eventually(self.is_quiet, 60)
        await self.deliver(share=1)
        await eventually(self.is_quiet, 60)
        await self.deliver(share=1)
        await self.worker.aclose()
        return await reported(oc)

    async def replace_the_worker(self, day):
        """It dies with whatever calls it has under way."""
        if day:
            self.plug.set()
            await self.worker.aclose()
            self.happened["a worker is killed"] += 1
        self.worker, self.plug = AsyncExitStack(), threading.Event()
        await self.start("worker", self.worker, plug=self.plug, auto_refund="late,duplicate")

    async def sell(self, id_):
        oc, fake, buyer = self.oc, self.fake, self.chance.choice(BUYERS)
        provider = "stripe" if buyer == "authorises" else self.chance.choice(self.providers)
        currency = self.chance.choice(("EUR", "ISK", "JPY")) if provider in PROVIDERS[:3] else "CNY"
        price = self.chance.randrange(500, 5000)
        amount = price + {"pays too much": 150, "pays too little": -1}.get(buyer, 0)
        await oc.create(id_, amount=price, currency=currency)
        if buyer == "authorises":
            checkouts = [fake.open_intent(id_, amount, currency, awaits_capture=True)]
        else:
            checkouts = [
                fake.open(provider, id_, amount, currency)
                for _ in range(1 + (buyer == "pays twice"))
            ]
        for each in checkouts:
            attempt = await oc.register(id_, provider, each.reference)
        if buyer == "pays late":
            await oc.post(f"orders/{id_}/attempts/{attempt['id']}/close")
            await oc.post(f"orders/{id_}/cancel")
        self.paid += [each for each in checkouts if buyer != "leaves" and fake.pay(each.reference)]
        self.happened[f"a buyer {buyer}"] += 1

    def after_the_sale(self):
        if not self.paid:
            return
        fake, checkout, luck = self.fake, self.chance.choice(self.paid), self.chance.random()
        done = [each for each in fake.refunds_of(checkout) if each.state == "done"]
        has_disputes = checkout.provider in PROVIDERS[:3]
        dates_failures = checkout.provider in ("stripe", "paypal")
        if checkout.awaits_capture:
            if checkout.state == "paid" and luck < 0.5:
                fake.capture(checkout, checkout.amount - self.chance.choice((0, 100)))
                self.happened["the shop captures"] += 1
            else:
                self.happened["an authorisation lapses"] += fake.drop_authorisation(
                    checkout.reference
                )
        elif dates_failures and done and luck < 0.5:
            fake.finish_refund(done[0], "failed")
            self.happened["a refund fails"] += 1
        elif has_disputes and luck > 0.7 and not fake.refunds_of(checkout, "dispute"):
            fake.refund(checkout, kind="dispute")
            self.happened["a dispute is lost"] += 1
        else:
            self.happened["staff refund"] += bool(
                fake.refund(checkout, self.chance.choice((100, 150, None)))
            )

    async def send_a_due_refund(self):
        if due := [r for r in await self.oc.listed("refunds", status="due") if not r["sent_at"]]:
            sent = await self.oc.client.post(f"/v1/refunds/{self.chance.choice(due)['id']}/send")
            self.happened["a person sends a refund"] += sent.status_code == 202

    async def deliver(self, share):
        """Deliver some callbacks, in any order. A quarter of those will come again."""
        events = [*self.undelivered, *self.fake.take_outbox()]
        self.chance.shuffle(events)
        now = events[: round(len(events) * share)]
        self.undelivered = events[len(now) * 3 // 4 :] if share < 1 else []
        await self.oc.deliver(now)

    async def is_quiet(self):
        self.oc.clock.skip(20)
        busy = "SELECT 1 FROM refund_calls UNION ALL SELECT 1 FROM closes"
        return not await self.oc.execute(busy)


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
@pytest.mark.parametrize("seed", SEEDS)
async def test_a_month_closes_to_the_cent(start, fake, seed):
    month = Month(start, fake, seed)
    assert await month.play(days=30) == statement(fake)
    print(f"{len(statement(fake))} sums agree, after {dict(month.happened)}")
    assert await month.oc.breaches() == []
    assert len(+month.happened) >= 12, month.happened

    for checkout in (each for each in month.paid if not fake.refunds_of(each, "dispute")):
        [payment] = [
            p
            for p in await month.oc.listed("payments")
            if p["reference"] == checkout.payment_reference
        ]
        settled = await month.oc.listed("refunds", status="settled", order_id=checkout.order_id)
        gone = sum(each["amount"] for each in settled if each["payment_id"] == payment["id"])
        assert checkout.amount - gone == fake.left_of(checkout), checkout


@one_database
async def test_the_month_does_not_close_if_disputes_go_unrecorded(start, fake, monkeypatch):
    monkeypatch.setattr(Dispute, "reversals", lambda *_: ())
    month = Month(start, fake, seed=0, providers=["stripe"])
    report = await month.play(days=8)
    assert month.happened["a dispute is lost"]
    assert {key[1:4:2] for key, _ in report.items() ^ statement(fake).items()} == {
        ("stripe", "refunded")
    }
