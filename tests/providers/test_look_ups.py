"""Callbacks that are only hints, and payments that have two names."""

import asyncio
import time
from itertools import permutations

import pytest
from aiohttp import web

from tests.support.calls import problem
from tests.support.fake_provider import Faults
from tests.support.fake_provider.paypal import capture_id
from tests.support.installation import HOLD
from tests.support.money import is_settled, one_database, paid, refunds, sums, tell, the_refund
from tests.support.waiting import eventually

both = pytest.mark.parametrize("provider", ["paypal", "mollie"])


@pytest.fixture
def start(installation, fake):
    return lambda **more: installation.start(**fake.settings("paypal", "mollie") | more)


def hint(oc, reference):
    return oc.client.post("/v1/providers/mollie", data={"id": reference})


async def report(oc, reference, amount=1000):
    body = {"provider": "PayPal", "reference": reference, "amount": amount, "currency": "CNY"}
    return await oc.client.post("/v1/orders/a/payments", json=body)


async def test_a_strangers_hints_get_a_twentieth_of_the_rate_and_hold_nothing_up(
    start, fake, monkeypatch
):
    monkeypatch.setattr("app.orders.store.hints.MOST_UNKNOWN", 50)
    oc, began = await start(mollie_rate=10), time.monotonic()
    [checkout] = await oc.checkouts(fake, "mollie", "paid")
    await oc.checkouts(fake, "mollie", "due")
    replies = [await hint(oc, f"tr_{n}") for n in range(80)]
    problem(replies[-1], 503, "overloaded")

    fake.pay(checkout.reference)
    assert (await hint(oc, checkout.reference)).status_code == 200
    assert (await oc.client.patch("/v1/orders/due", json={"expires_in": 0})).is_success
    assert [each["status"] for each in await oc.ended("paid", "due")] == ["paid", "cancelled"]
    strangers = [named for _, named in fake.calls.elements() if named not in fake.checkouts]
    assert len(strangers) <= 1 + (time.monotonic() - began) / 2
    assert "callbacks_refused" not in await oc.warnings()


async def test_repeats_of_a_hint_share_a_look_up_and_the_last_is_not_lost(start, fake):
    oc = await start()
    [checkout] = await oc.checkouts(fake, "mollie", "a")
    await hint(oc, checkout.reference)
    await eventually(lambda: oc.execute("SELECT 1 FROM look_ups WHERE tries = 1"))
    await oc.execute("UPDATE look_ups SET next_at = next_at + 60000")  # however slow this test is
    await asyncio.gather(*(hint(oc, checkout.reference) for _ in range(30)))
    fake.pay(checkout.reference)
    oc.clock.skip(62)
    assert (await oc.ended("a"))[0]["status"] == "paid"

    async def is_gone():
        oc.clock.skip(1)
        return not await oc.execute("SELECT 1 FROM look_ups")

    await eventually(is_gone)
    assert fake.calls.total() == 2


@one_database
async def test_a_hint_that_comes_during_its_look_up_brings_another(start, fake):
    oc = await start()
    [checkout] = await oc.checkouts(fake, "mollie", "a")
    loop, unpaid = asyncio.get_running_loop(), fake.dialects["mollie"].payment(checkout)

    async def pay_meanwhile(_):
        fake.intercept = None
        fake.pay(checkout.reference)
        await asyncio.wrap_future(
            asyncio.run_coroutine_threadsafe(hint(oc, checkout.reference), loop)
        )
        return web.json_response(unpaid)

    fake.intercept = pay_meanwhile
    await hint(oc, checkout.reference)
    assert (await oc.ended("a"))[0]["status"] == "paid"


@one_database
@both
async def test_a_look_up_outlasts_an_outage_and_warns_meanwhile(start, fake, provider):
    oc = await start()
    [checkout] = await oc.checkouts(fake, provider, "a")
    fake.pay(checkout.reference)
    fake.api_faults = Faults(error=1)
    delivering = asyncio.create_task(tell(oc, fake))
    assert f"{provider}: a look-up keeps failing" in await oc.warned("callbacks_refused")
    fake.api_faults = Faults()
    oc.clock.skip(10)
    await delivering
    assert (await oc.order("a"))["status"] == "paid"


@one_database
@pytest.mark.parametrize(
    ("provider", "wrong"),
    [("paypal", {"paypal_client_secret": "wrong"}), ("mollie", {"mollie_api_key": "live_wrong"})],
)
async def test_a_refused_key_holds_the_order_and_says_so(start, fake, provider, wrong):
    oc = await start(**wrong)
    await oc.checkouts(fake, provider, "a")
    oc.clock.skip(HOLD)
    [held] = await oc.held("attempts", 1, with_error=True)
    assert "HTTP 401" in held["last_error"]
    assert f"Calls to {provider}" in await oc.warned("provider_failing")


@one_database
@both
async def test_an_old_payment_of_no_order_is_no_new_money(start, fake, provider):
    oc = await start()
    old, new = (fake.open(provider, None, 1000, "EUR") for _ in range(2))
    for each in (old, new):
        fake.pay(each.reference)
    old.paid_at -= 30 * 86_400
    await tell(oc, fake)
    assert [each["reference"] for each in await oc.listed("payments")] == [new.reference]


@pytest.mark.parametrize(
    "steps", list(permutations(["callback", "order id", "capture id"])), ids=", ".join
)
async def test_a_paypal_payment_counts_once_whoever_names_it_how(start, fake, steps):
    oc = await start(auto_refund="duplicate")
    [checkout] = await oc.checkouts(fake, "paypal", "a")
    fake.pay(checkout.reference)
    names = {"order id": checkout.reference, "capture id": capture_id(checkout)}
    for step in steps:
        if step == "callback":
            await tell(oc, fake)
        else:
            assert (await report(oc, names[step])).status_code == (201 if step == steps[0] else 200)
    fake.refund(checkout, 300)
    await tell(oc, fake)

    [payment] = await oc.listed("payments")
    assert (await sums(oc), await oc.breaches()) == ((1000, 700, 0, 300), [])
    for name in names.values():
        assert payment["id"] in [each["id"] for each in (await oc.get("search", q=name))["data"]]


@one_database
async def test_a_second_paypal_payment_that_was_taken_for_a_repeat_is_found(start, fake):
    oc = await start()
    await oc.create("a", currency="CNY")
    for status in (201, 200):
        checkout = fake.open("paypal", None, 1000, "CNY")
        fake.pay(checkout.reference)
        assert (await report(oc, capture_id(checkout))).status_code == status
    await oc.looked_up()
    assert await refunds(oc) == [(1000, "duplicate", "due")]


@one_database
async def test_money_that_only_the_shop_has_named_by_its_capture_can_be_refunded(start, fake):
    oc = await start()
    await oc.create("a", currency="CNY")
    await oc.post("orders/a/cancel")
    checkout = fake.open("paypal", None, 1000, "CNY")
    fake.pay(checkout.reference)
    await report(oc, capture_id(checkout))
    await oc.post(f"refunds/{(await the_refund(oc))['id']}/send", 202)
    await the_refund(oc, is_settled)
    assert len(fake.refunds) == 1


@one_database
async def test_the_capture_of_a_recorded_authorisation_is_no_second_payment(start, fake):
    oc = await start()
    [checkout] = await oc.checkouts(fake, "paypal", "a")
    checkout.awaits_capture = True
    fake.pay(checkout.reference)
    await tell(oc, fake)
    fake.capture(checkout, 600)
    assert (await report(oc, capture_id(checkout), 600)).status_code == 200
    await oc.looked_up()
    assert await sums(oc) == (1000, 600, 0, 400)


@one_database
async def test_a_part_under_both_ids_does_not_pay_the_order(start, fake):
    oc = await start()
    await oc.create("a", currency="CNY")
    checkout = fake.open("paypal", None, 500, "CNY")
    fake.pay(checkout.reference)
    for reference in (checkout.reference, capture_id(checkout)):
        await report(oc, reference, 500)
    await oc.looked_up()
    oc.clock.skip(HOLD)
    await oc.held("payment_mismatch", 1)
    assert (await sums(oc), await oc.breaches()) == ((500, 500, 0, 0), [])


@one_database
async def test_a_spare_record_of_the_same_money_is_dismissed(start, fake):
    oc = await start()
    await oc.create("a", currency="CNY")
    checkout = fake.open("paypal", None, 1000, "CNY")
    fake.pay(checkout.reference)
    terms = {"provider": "paypal", "amount": 1000, "currency": "CNY"}
    await oc.post("payments", 201, reference=capture_id(checkout), **terms)
    await report(oc, checkout.reference)
    await tell(oc, fake)
    assert [each["outcome"] for each in await oc.listed("payments")] == ["dismissed", "paid"]


@one_database
async def test_a_paypal_order_that_only_names_ours_holds_it(start, fake):
    oc = await start()
    await oc.create("a", currency="CNY")
    fake.pay(fake.open("paypal", "a", 1000, "CNY").reference)
    await tell(oc, fake)
    [payment] = await oc.listed("payments")
    assert (payment["outcome"], payment["mismatch_for"]) == ("unmatched", "a")


async def test_no_stranger_blocks_a_chargeback_or_calls_a_refund_one(start, fake, monkeypatch):
    monkeypatch.setattr("app.orders.store.hints.MOST_UNKNOWN", 1)
    oc, paypal = await start(), fake.dialects["paypal"]
    checkout = await paid(oc, fake, "paypal")
    [(_, refund)] = paypal.refund_events(fake.refund(checkout, 300))
    await oc.deliver([(paypal, ("PAYMENT.CAPTURE.REVERSED", refund))])
    await oc.deliver([(paypal, ("PAYMENT.CAPTURE.COMPLETED", {"id": "UNKNOWN"}))])
    fake.refund(checkout, kind="dispute")
    await tell(oc, fake)
    assert [each[:2] for each in await refunds(oc)] == [(300, "at_provider"), (700, "chargeback")]
