"""What a provider takes back is recorded once, however its callbacks come."""

import random

import pytest

from tests.support.fake_provider.stripe_objects import LATEST
from tests.support.installation import HOLD
from tests.support.money import (
    authorisation,
    each_provider,
    go_to_next_morning,
    one_database,
    paid,
    refunds,
    reported,
    statement,
    sums,
    tell,
    with_cards,
)

OLD = "2022-08-01"


@each_provider
async def test_a_refund_by_staff_settles_what_is_due_or_comes_out_of_what_was_kept(
    oc, fake, provider
):
    """pretix 343, Sylius/StripePlugin 101."""
    kept, late = await paid(oc, fake, provider), await paid(oc, fake, provider, "b", late=True)
    told = await oc.listed("events")
    for checkout in (kept, late):
        fake.refund(checkout, 300)
    await oc.deliver(fake.take_outbox() * 2)

    assert ((await oc.order("a"))["status"], await sums(oc)) == ("paid", (1000, 700, 0, 300))
    assert await refunds(oc, order_id="a") == [(300, "at_provider", "settled")]
    assert await refunds(oc, order_id="b") == [(300, "late", "settled"), (700, "late", "due")]
    events = await oc.listed("events")
    assert events[: len(told)] == told
    news = [(e["type"], e["data"]["refund"]["amount"]) for e in events[len(told) :]]
    assert sorted(news) == [("refund.due", 700), ("refund.settled", 300), ("refund.settled", 300)]


@one_database
@each_provider
async def test_callbacks_in_any_order_give_the_same_books(start, fake, provider):
    oc, chance = await start("api"), random.Random(1)
    go_to_next_morning(oc, fake)
    ids = [f"o{n}" for n in range(6)]
    checkouts = await oc.checkouts(fake, provider, *ids, expires_in="9d")
    for checkout in checkouts:
        fake.pay(checkout.reference)
    for amount in (100, 250, 100):
        go_to_next_morning(oc, fake)
        for checkout in checkouts:
            fake.refund(checkout, amount)
    events = fake.take_outbox()
    await oc.deliver(chance.sample(events * 2, 2 * len(events)))

    assert {await sums(oc, id_) for id_ in ids} == {(1000, 550, 0, 450)}
    assert len(await oc.listed("orders", status="paid")) == len(ids)
    assert await reported(oc) == statement(fake)
    assert await oc.breaches() == []


@one_database
@each_provider
@pytest.mark.parametrize("reference", [None, "ticket 77"])
async def test_a_refund_that_the_shop_has_settled_by_hand_counts_once(
    oc, fake, provider, reference
):
    [checkout] = await oc.checkouts(fake, provider, "a", amount=700)
    fake.pay(checkout.reference)
    await tell(oc, fake)
    [excess] = await oc.listed("refunds")
    fake.refund(checkout, 300)
    await oc.post(f"refunds/{excess['id']}/settle", reference=reference)
    await tell(oc, fake)
    assert await sums(oc) == (1000, 700, 0, 300)
    assert sum(n for key, n in (await reported(oc)).items() if key[3] == "refunded") == 300


@one_database
@each_provider
async def test_money_that_has_all_gone_back_by_the_deadline_pays_no_order(oc, fake, provider):
    [checkout] = await oc.checkouts(fake, provider, "a")
    fake.pay(checkout.reference)
    lost = fake.take_outbox()
    fake.refund(checkout)
    oc.clock.skip(HOLD)
    if provider == "wechatpay":  # which says only that some of it has gone back
        await oc.held("payment_mismatch", 1)
        await tell(oc, fake)
    assert (await oc.ended("a"))[0]["status"] == "cancelled"
    await oc.deliver([*fake.take_outbox(), *lost])
    assert await refunds(oc) == [(1000, "at_provider", "settled")]


@one_database
@pytest.mark.parametrize(
    ("provider", "version"),
    [("stripe", OLD), ("stripe", LATEST), ("paypal", None), ("mollie", None)],
)
@pytest.mark.parametrize("captured", [0, 600])
@pytest.mark.parametrize("step", [1, -1], ids=["in order", "reversed"])
async def test_what_an_authorisation_does_not_capture_goes_back(
    oc, fake, provider, version, captured, step
):
    """woocommerce-gateway-stripe 1378."""
    fake.dialects["stripe"].version = version
    await oc.create("a")
    checkout = authorisation(fake, provider)
    await oc.register("a", provider, checkout.reference)
    fake.pay(checkout.reference)
    if provider != "stripe":  # a look-up after a lapse would find no money to record
        await tell(oc, fake)
    fake.capture(checkout, captured) if captured else fake.drop_authorisation(checkout.reference)
    await oc.deliver(fake.take_outbox()[::step])

    assert await sums(oc) == (1000, captured, 0, 1000 - captured)
    assert len(await oc.told("a", "refund.settled")) == 1
    [(_, reason, _)] = await refunds(oc)
    assert reason == "not_captured" or version == OLD  # which also calls it a refund
    assert (
        sum(n for key, n in (await reported(oc)).items() if key[3] == "refunded") == 1000 - captured
    )


@with_cards
async def test_a_lost_dispute_takes_the_money_and_a_late_win_brings_it_back(oc, fake, provider):
    go_to_next_morning(oc, fake)
    checkout = await paid(oc, fake, provider)
    fake.refund(checkout, 400)
    dispute = fake.refund(checkout, kind="dispute")
    await tell(oc, fake)
    assert (await refunds(oc))[1:] == [(600, "chargeback", "settled")]
    assert await reported(oc) == statement(fake)  # in which more has left than came
    if provider == "paypal":  # which does not say that the money has come back
        return

    go_to_next_morning(oc, fake)
    fake.finish_refund(dispute, "failed")
    await tell(oc, fake)
    assert await sums(oc) == (1000, 600, 0, 400)
    assert await reported(oc) == statement(fake)


@one_database
@pytest.mark.parametrize("version", [OLD, LATEST])
@pytest.mark.parametrize("step", [1, -1], ids=["session first", "intent first"])
async def test_a_subscriptions_session_and_intent_are_one_payment(oc, fake, version, step):
    fake.dialects["stripe"].version = version
    await oc.create("a")
    checkout = fake.open("stripe", "a", 1000, "USD", invoice="in_1")
    await oc.register("a", "stripe", checkout.reference)
    fake.pay(checkout.reference)
    fake.refund(checkout, 100)
    await oc.deliver(fake.take_outbox()[::step])
    assert [(p["reference"], p["outcome"]) for p in await oc.listed("payments")] == [
        ("in_1", "paid")
    ]
    assert await sums(oc) == (1000, 900, 0, 100)


@one_database
async def test_alipays_later_notices_of_an_unknown_trade_are_no_new_money(oc, fake):
    checkout = fake.open("alipay", "deleted", 1000, "CNY")
    fake.pay(checkout.reference)
    [(dialect, notice)] = fake.take_outbox()
    fake.refund(checkout, 100)
    finished = notice | {"trade_status": "TRADE_FINISHED", "gmt_payment": "2020-01-01 10:00:00"}
    await oc.deliver([*fake.take_outbox(), (dialect, finished)])
    assert await oc.listed("payments") == []
