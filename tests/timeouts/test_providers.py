"""No order times out while its provider is silent, or its money is on the way."""

import asyncio
import codecs
import threading
from collections import Counter

import pytest
from aiohttp import web

from tests.support.calls import seconds_between
from tests.support.fake_provider import Faults, Limits
from tests.support.installation import HOLD
from tests.support.waiting import eventually

GRACE, DAY = 120, 86_400
PAID = {"status": "paid", "reference": "txn", "amount": 1000, "currency": "usd"}
one_database = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def saying(body):
    return lambda _: web.json_response(body)


def outcomes(orders):
    return Counter((order["status"], order["attempts_unverified"]) for order in orders)


async def at_the_bank(oc, *ids, provider="bank"):
    for id_ in await oc.create(*ids):
        await oc.register(id_, provider, f"checkout-{id_}")
    return ids


async def test_an_outage_of_ten_minutes_cancels_no_paid_order(with_stripe, fake):
    oc, ids = await with_stripe(stripe_rate=200), [f"o{n}" for n in range(60)]
    for checkout in (await oc.checkouts(fake, "stripe", *ids))[:30]:
        fake.pay(checkout.reference)
    fake.api_faults = Faults(error=1)
    oc.clock.skip(HOLD)
    await oc.held("attempts", 60, with_error=True)
    assert "orders_held" not in await oc.warnings()

    oc.clock.skip(600)
    for id_ in ids:
        [event] = await oc.told(id_, "order.held")
        assert event["data"]["order"]["held_by"] == "attempts"
    assert "60 orders are held as `attempts`" in await oc.warned("orders_held")
    assert "stripe: HTTP 500" in await oc.warned("orders_held")
    assert fake.calls.total() < 100  # it gets probes, and not each order's retries
    assert await oc.breaches() == []

    fake.api_faults = Faults()
    oc.clock.skip(10)
    assert outcomes(await oc.ended(*ids)) == {("paid", False): 30, ("cancelled", False): 30}
    assert not {"orders_held", "cancelled_unverified"} & (await oc.warnings()).keys()
    assert await oc.breaches() == []


@pytest.mark.parametrize(("settle", "status"), [("pay", "paid"), ("fail", "cancelled")])
@pytest.mark.parametrize("has_callbacks", [True, False])
async def test_a_debit_holds_its_order_until_it_settles(
    with_stripe, fake, settle, status, has_callbacks
):
    """woocommerce-gateway-stripe 5759, mollie/magento2 220. No limit ends such a wait."""
    oc = await with_stripe(max_wait_seconds=60)
    [checkout] = await oc.checkouts(fake, "stripe", "a")
    fake.start_slow_payment(checkout.reference)
    for _ in range(2 * has_callbacks):
        await oc.call_back(fake, checkout)
        assert await oc.event_types("a") == ["order.created", "attempt.processing"]
    oc.clock.skip(HOLD)
    await oc.told("a", "order.held")
    oc.clock.skip(DAY)
    await eventually(lambda: fake.calls["query", checkout.reference] >= 2)
    history = await oc.history("a")
    assert (history["held_by"], history["order"]["held_by"]) == ("payment_processing",) * 2
    assert [(a["status"], a["processing"]) for a in history["attempts"]] == [("open", True)]
    assert "orders_held" not in await oc.warnings()

    getattr(fake, settle)(checkout.reference)
    if has_callbacks:
        await oc.call_back(fake, checkout)
        assert (await oc.order("a"))["status"] == status
    oc.clock.skip(DAY)
    [order] = await oc.ended("a")
    assert (outcomes([order]), order["held_by"]) == ({(status, False): 1}, None)
    last = (
        ["payment.recorded", "order.paid"]
        if settle == "pay"
        else ["attempt.failed", "order.cancelled"]
    )
    assert await oc.event_types("a") == ["order.created", "attempt.processing", "order.held", *last]
    assert await oc.breaches() == []


@one_database
async def test_asking_about_a_debit_slows_to_a_few_times_a_day(with_hook, receiver):
    oc = await with_hook("close_url", saying({"status": "processing"}))
    await at_the_bank(oc, "a")
    for asked in range(1, 8):
        oc.clock.skip(DAY)
        await eventually(lambda: len(receiver.received) == asked)  # noqa: B023

        async def is_stored():
            return await oc.execute("SELECT 1 FROM closes WHERE tries = :asked", asked=asked)  # noqa: B023

        await eventually(is_stored)
    now, next_try = (await oc.get("stats"))["now"], (await oc.history("a"))["next_try_at"]
    assert 5 * 3600 < seconds_between(now, next_try) < 8 * 3600


@one_database
async def test_a_declined_debit_on_a_payment_intent_ends_the_wait_at_once(with_stripe, fake):
    oc = await with_stripe()
    await oc.create("a")
    intent = fake.open_intent("a", 1000, "USD")
    await oc.register("a", "stripe", intent.reference)
    fake.start_slow_payment(intent.reference)
    oc.clock.skip(HOLD)
    await oc.told("a", "order.held")
    await oc.execute("UPDATE closes SET next_at = next_at + 3600000")
    fake.fail(intent.reference)
    await oc.call_back(fake, intent)
    assert outcomes(await oc.ended("a")) == {("cancelled", False): 1}
    [failed] = await oc.told("a", "attempt.failed")
    assert (failed["data"]["attempt"]["status"], intent.state) == ("open", "closed")


async def test_a_trade_that_no_buyer_has_begun_holds_nothing(installation, fake):
    """Luncher/alipay 14. It is closed in the background, in case the buyer still comes."""
    oc = await installation.start(**fake.settings("alipay"))
    await oc.create("a", currency="CNY")
    await oc.register("a", "alipay", "never-scanned")
    oc.clock.skip(HOLD)
    [order] = await oc.ended("a")
    assert outcomes([order]) == {("cancelled", False): 1}
    assert seconds_between(order["expires_at"], order["cancelled_at"]) < GRACE
    assert await oc.breaches() == []
    trade = fake.open("alipay", "a", 1000, "CNY", "never-scanned")
    await eventually(lambda: trade.state == "closed")


@pytest.mark.parametrize(("has_hook", "is_warned_of"), [(True, False), (False, True)])
async def test_a_checkout_that_cannot_be_closed_goes_on_flagged_after_the_grace(
    installation, with_hook, has_hook, is_warned_of
):
    oc = await (
        with_hook("close_url", saying({"status": "open"})) if has_hook else installation.start()
    )
    await at_the_bank(oc, "a")
    oc.clock.skip(HOLD + GRACE - 1.5)
    await oc.held("attempts", 1)
    [order] = await oc.ended("a")
    assert outcomes([order]) == {("cancelled", True): 1}
    assert GRACE <= seconds_between(order["expires_at"], order["cancelled_at"]) < GRACE + 30
    assert await oc.event_types("a") == ["order.created", "order.cancelled"]
    assert ("cancelled_unverified" in await oc.warnings()) == is_warned_of
    assert await oc.breaches() == []


@one_database
@pytest.mark.parametrize(
    ("answer", "error"),
    [
        (saying({"status": "maybe"}), "has no `status`"),
        (lambda _: web.Response(status=500), "HTTP 500"),
        (lambda _: web.Response(status=429), "HTTP 429"),
        (lambda _: web.Response(text="<html>"), "not JSON"),
    ],
)
async def test_anything_but_an_answer_holds_the_order(with_hook, answer, error):
    oc = await with_hook("close_url", answer)
    await at_the_bank(oc, "a")
    oc.clock.skip(HOLD + 30 * DAY)
    [entry] = await oc.held("attempts", 1, with_error=True)
    assert error in entry["last_error"]
    assert "the close hook" in await oc.warned("provider_failing")


@one_database
@pytest.mark.parametrize("provider", ["stripe", "wechatpay"])
async def test_an_unknown_reference_holds_its_order_and_no_other(installation, fake, provider):
    oc = await installation.start(**fake.settings(provider))
    await at_the_bank(oc, *(f"unknown{n}" for n in range(12)), provider=provider)
    await oc.checkouts(fake, provider, "known", expires_in=HOLD + 0.5)
    oc.clock.skip(HOLD)
    assert "HTTP 404" in (await oc.held("attempts", 12, with_error=True))[0]["last_error"]
    assert outcomes(await oc.ended("known")) == {("cancelled", False): 1}
    assert await oc.execute("SELECT 1 FROM circuits WHERE is_open") == []


@pytest.mark.parametrize("fault", ["errors", "throttling"])
async def test_a_limit_on_the_wait_ends_orders_flagged_even_behind_the_probes(
    with_stripe, fake, fault
):
    oc, ids = (
        await with_stripe(max_wait_seconds=3600, stripe_rate=500),
        [f"o{n}" for n in range(80)],
    )
    await oc.checkouts(fake, "stripe", *ids)
    if fault == "errors":
        fake.api_faults = Faults(error=1)
    else:
        fake.limits = Limits(per_second=0)
    oc.clock.skip(HOLD)
    await oc.held("attempts", 80, with_error=True)
    oc.clock.skip(3500)
    await oc.told(ids[-1], "order.held")
    assert len(await oc.listed("orders", held_by="attempts")) == 80
    oc.clock.skip(100)
    assert outcomes(await oc.ended(*ids)) == {("cancelled", True): 80}
    assert "80 orders timed out" in await oc.warned("cancelled_unverified")
    assert await oc.breaches() == []


@one_database
async def test_a_worker_that_comes_after_the_limit_still_asks_first(
    installation, with_stripe, fake
):
    oc = await installation.start("api")
    checkouts = await oc.checkouts(fake, "stripe", *"abcdef")
    for each in checkouts:
        fake.pay(each.reference)
    oc.clock.skip(HOLD)
    await oc.post("sweeps")
    oc.clock.skip(DAY)
    await with_stripe(max_wait_seconds=1)
    assert outcomes(await oc.ended(*"abcdef")) == {("paid", False): 6}


@pytest.mark.parametrize(
    ("body", "status", "owed"),
    [
        (PAID, "paid", 0),
        (
            PAID | {"amount": 1500, "paid_at": "2026-01-01 09:00:00", "reference": 12345},
            "paid",
            500,
        ),
        ({"status": "closed", "reference": "", "amount": 0}, "cancelled", 0),
    ],
)
@one_database
async def test_the_close_hooks_answer_counts_despite_details(
    with_hook, receiver, body, status, owed
):
    """woocommerce/wc-api-python 40: a PHP shop's reply can start with a byte-order mark."""
    oc = await with_hook(
        "close_url", lambda _: web.Response(body=codecs.BOM_UTF8 + saying(body)(_).body)
    )
    await at_the_bank(oc, "a")
    oc.clock.skip(HOLD)
    [order], [call] = await oc.ended("a"), receiver.received
    assert (outcomes([order]), order["amount_refund_due"]) == ({(status, False): 1}, owed)
    assert (call.body["order"]["id"], call.body["attempt"]["reference"]) == ("a", "checkout-a")


async def test_workers_ask_once_about_each_of_an_orders_checkouts(with_hook, receiver):
    for _ in range(3):
        oc = await with_hook("close_url", saying({"status": "closed"}))
    await at_the_bank(oc, "one", "two")
    await oc.register("two", "wallet", "second")
    oc.clock.skip(HOLD)
    assert outcomes(await oc.ended("one", "two")) == {("cancelled", False): 2}
    asked = sorted(each.body["attempt"]["reference"] for each in receiver.received)
    assert asked == ["checkout-one", "checkout-two", "second"]
    assert [each["status"] for each in await oc.listed("orders/two/attempts")] == ["closed"] * 2
    assert await oc.execute("SELECT 1 FROM closes UNION ALL SELECT 1 FROM timeouts") == []


@one_database
async def test_a_hung_provider_delays_no_other_order(with_hook, receiver):
    mended = False

    async def answer(call):
        while call.body["attempt"]["provider"] == "hung" and not mended:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        return web.json_response({"status": "closed"})

    oc = await with_hook("close_url", answer)
    hung = await at_the_bank(oc, *(f"hung{n}" for n in range(140)), provider="hung")
    await at_the_bank(oc, "quick")
    await oc.create("bare")
    oc.clock.skip(HOLD)
    await oc.ended("quick", "bare")
    assert len(await oc.listed("orders", held_by="attempts")) == 140
    mended = True
    await oc.ended(*hung)


async def test_a_live_order_goes_before_any_clean_up(with_stripe, fake):
    oc = await with_stripe()
    ids = [f"o{n}" for n in range(100)]
    checkouts = await oc.checkouts(fake, "stripe", *ids)
    await oc.checkouts(fake, "stripe", "live")
    await asyncio.gather(*(oc.post(f"orders/{id_}/cancel") for id_ in ids))
    await eventually(lambda: fake.calls.total())
    oc.clock.skip(HOLD)
    await oc.ended("live")
    assert sum(each.state == "open" for each in checkouts) > 40


@one_database
async def test_money_that_a_clean_up_finds_is_a_refund_and_the_calls_stop_after_a_day(
    with_hook, receiver
):
    oc = await with_hook(
        "close_url",
        lambda c: web.json_response(
            PAID if c.body["order"]["id"] == "paid" else {"status": "open"}
        ),
    )
    for id_ in await at_the_bank(oc, "paid", "open"):
        await oc.post(f"orders/{id_}/cancel")
    [refund] = await eventually(lambda: oc.listed("refunds"))
    assert (refund["order_id"], refund["amount"], refund["reason"]) == ("paid", 1000, "late")
    oc.clock.skip(DAY + 1)

    async def calls_have_stopped():
        return not await oc.execute("SELECT 1 FROM closes")

    await eventually(calls_have_stopped)


async def test_any_payment_is_in_time_while_an_order_is_held(installation):
    """pretix 827."""
    oc = await installation.start()
    await at_the_bank(oc, "a")
    oc.clock.skip(HOLD)
    await oc.held("attempts", 1)
    receipt = await oc.post(
        "orders/a/payments", 201, provider="bank", reference="t", amount=1000, currency="USD"
    )
    assert (receipt["order"]["status"], receipt["order"]["held_by"]) == ("paid", None)
    assert await oc.execute("SELECT 1 FROM timeouts") == []


async def test_the_shop_can_close_the_last_attempt_of_an_overdue_order(installation):
    oc = await installation.start("api")
    await oc.create("a")
    first, second = [await oc.register("a", "bank", reference) for reference in "12"]
    await oc.post(f"orders/a/attempts/{first['id']}/close")
    assert (await oc.order("a"))["held_by"] is None
    oc.clock.skip(HOLD)
    assert (await oc.order("a"))["held_by"] == "worker"
    await oc.post(f"orders/a/attempts/{second['id']}/close")
    assert (await oc.order("a"))["cancel_reason"] == "timeout"


async def test_no_checkout_is_closed_during_a_pause(installation, with_stripe, fake):
    oc = await installation.start("api")
    await oc.checkouts(fake, "stripe", "a")
    oc.clock.skip(HOLD)
    await oc.post("sweeps")  # which queues the call
    await oc.post("pause", expires_in=3600)
    await with_stripe()
    [cleaned_up] = await oc.checkouts(fake, "stripe", "b")
    await oc.post("orders/b/cancel")
    await eventually(lambda: cleaned_up.state == "closed")
    assert (fake.calls.total(), (await oc.order("a"))["held_by"]) == (1, "pause")
    await oc.client.delete("/v1/pause")
    assert outcomes(await oc.ended("a")) == {("cancelled", False): 1}


async def test_an_answer_counts_only_while_its_lease_does(with_hook, receiver):
    answer_now = False

    async def slowly(_):
        while not answer_now:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        return web.json_response({"status": "open"})

    oc = await with_hook("close_url", slowly, grace_seconds=0)
    await at_the_bank(oc, "a")
    oc.clock.skip(HOLD)
    await eventually(lambda: receiver.received)
    await oc.execute(
        "UPDATE closes SET leased_by = 1, next_at = next_at + 60000"
    )  # another worker's
    answer_now, seen = True, len(oc.clock.statements)
    await eventually(
        lambda: any(
            "DELETE FROM order_failures WHERE order_id" in s for s in oc.clock.statements[seen:]
        )
    )
    assert [tuple(row) for row in await oc.execute("SELECT said, leased_by FROM closes")] == [
        (None, 1)
    ]
    assert (await oc.order("a"))["status"] == "pending"


@one_database
async def test_an_answer_from_before_a_callback_does_not_undo_it(with_hook, receiver, fake):
    may_answer = threading.Event()

    async def open_and_late(_):
        await asyncio.to_thread(may_answer.wait, 15)
        return web.json_response({"status": "open"})

    secret = fake.settings("stripe")["stripe_webhook_secret"]
    oc = await with_hook("close_url", open_and_late, stripe_webhook_secret=secret, grace_seconds=0)
    [checkout] = await oc.checkouts(fake, "stripe", "a")
    oc.clock.skip(HOLD)
    await eventually(lambda: receiver.received)
    fake.start_slow_payment(checkout.reference)
    await oc.call_back(fake, checkout)
    await eventually(lambda: oc.execute("SELECT 1 FROM closes WHERE leased_by IS NOT NULL"))
    receiver.answer = saying({"status": "processing"})
    may_answer.set()

    await eventually(lambda: not oc.service.expiry.callers.providers.party("stripe").is_busy)
    assert (await oc.order("a"))["held_by"] == "payment_processing"


@one_database
@pytest.mark.parametrize("setting", ["close_url", "confirm_url"])
@pytest.mark.parametrize("fault", [{"amount": 10.5}, {"reference": "another order's"}])
async def test_no_limit_ends_an_order_that_is_said_to_be_paid(with_hook, receiver, setting, fault):
    paid = PAID | fault | {"id": "a", "provider": "bank"}
    oc = await with_hook(setting, saying(paid | {"orders": [paid]}), max_wait_seconds=60)
    await oc.create("b")
    await oc.post("orders/b/pay", 201, provider="bank", reference="another order's")
    await (at_the_bank(oc, "a") if setting == "close_url" else oc.create("a"))
    oc.clock.skip(HOLD)
    await oc.held("attempts" if setting == "close_url" else "confirm_hook", 1, with_error=True)

    receiver.answer = lambda _: web.Response(status=500)
    oc.clock.skip(GRACE + 1)
    await oc.told("a", "order.held")
    history = await oc.history("a")
    assert history["order"]["status"] == "pending"
    assert "HTTP 500" in history["last_error"]


@one_database
async def test_a_retry_after_of_a_day_counts_as_a_minute(with_hook, receiver):
    oc = await with_hook(
        "close_url", lambda _: web.Response(status=429, headers={"Retry-After": "86400"})
    )
    await at_the_bank(oc, "a")
    oc.clock.skip(HOLD)
    [held] = await oc.held("attempts", 1, with_error=True)
    assert 59 < seconds_between(held["held_since"], held["next_try_at"]) < 80


@one_database
async def test_a_trade_is_asked_about_again_if_the_shop_held_its_order_long(
    with_hook, receiver, fake
):
    oc = await with_hook("confirm_url", saying({"orders": []}), **fake.settings("alipay"))
    await oc.create("a", currency="CNY")
    await oc.register("a", "alipay", "trade-a")
    oc.clock.skip(HOLD)
    await oc.held("confirm_hook", 1, with_error=True)
    await oc.execute("UPDATE closes SET next_at = now_ms() + 300000, leased_by = NULL")
    fake.pay(fake.open("alipay", "a", 1000, "CNY", "trade-a").reference)

    oc.clock.skip(GRACE)
    receiver.answer = saying({"orders": [{"id": "a", "status": "unpaid"}]})
    assert outcomes(await oc.ended("a")) == {("paid", False): 1}


async def test_a_checkout_is_closed_no_later_than_its_order_ends(with_hook):
    oc = await with_hook("close_url", saying({"status": "closed"}))
    ids = await at_the_bank(oc, *(f"o{n}" for n in range(20)))
    oc.clock.skip(HOLD)
    await oc.ended(*ids)
    assert await oc.breaches() == []
