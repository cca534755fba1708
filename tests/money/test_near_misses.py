"""Money that names a pending order and does not clearly pay it holds that order."""

import pytest

from app.orders.store import lookups
from tests.support.calls import problem
from tests.support.installation import HOLD
from tests.support.money import one_database, refunds, sums, tell, transfer


async def checked_out(oc, fake, owed, charged, currency="USD", registered=None, **terms):
    await oc.create("a", amount=owed)
    checkout = fake.open("stripe", "a", charged, currency, **terms)
    await oc.post(
        "orders/a/attempts", 201, provider="stripe", reference=checkout.reference, amount=registered
    )
    fake.pay(checkout.reference)
    await tell(oc, fake)
    return checkout


async def held_at_the_deadline(oc):
    """Return the payment that holds order a."""
    oc.clock.skip(HOLD)
    [event] = await oc.told("a", "order.held")
    assert event["data"]["order"]["held_by"] == "payment_mismatch"
    assert await refunds(oc) == []
    assert await oc.breaches() == []
    [payment] = (await oc.history("a"))["payments"]
    assert payment["mismatch_for"] == "a"
    return payment


@one_database
async def test_a_discount_on_a_price_that_includes_tax_pays_the_order(oc, fake):
    await checked_out(oc, fake, 2380, 2142, price=2000, tax=342)
    order = await oc.order("a")
    assert (order["status"], order["amount"], await sums(oc)) == ("paid", 2142, (2142, 2142, 0, 0))


@pytest.mark.parametrize(
    ("charged", "currency", "amount"),
    [(1584, "USD", 1584), (300, "USD", 300), (1700, "EUR", 1585), (0, "USD", 0)],
    ids=["MultiSafepay-magento2-21", "fewer items", "currency_options", "nothing"],
)
async def test_a_checkout_that_nothing_explains_holds_its_order_until_it_is_accepted(
    oc, fake, charged, currency, amount
):
    await checked_out(oc, fake, 1585, charged, currency)
    payment = await held_at_the_deadline(oc)
    assert "which you can accept" in await oc.warned("orders_held")
    told = await oc.listed("events", order_id="a")

    receipt = await oc.post(f"payments/{payment['id']}/accept", 201, note="A rounding")
    assert (receipt["order"]["status"], receipt["order"]["amount"]) == ("paid", amount)
    assert (receipt["payment"]["outcome"], receipt["payment"]["note"]) == ("paid", "A rounding")
    assert (await oc.post(f"payments/{payment['id']}/accept", 200))["payment"] == receipt["payment"]
    assert (await oc.listed("events", order_id="a"))[: len(told)] == told
    assert await refunds(oc) == []
    foreign = [
        row["amount_kept"]
        for row in (
            await oc.get("reports/wrong-currency", to="2200-01-01", **{"from": "2020-01-01"})
        )["data"]
    ]
    assert foreign == ([1700] if currency == "EUR" else [])


async def test_an_event_that_is_read_while_its_payment_changes_shows_it_as_it_was(
    oc, fake, monkeypatch
):
    await checked_out(oc, fake, 1585, 1584)
    payment = await held_at_the_deadline(oc)
    told, read_payments = await oc.listed("events", order_id="a"), lookups.payments.find_all

    async def accept_first(*asked):
        monkeypatch.undo()
        await oc.post(f"payments/{payment['id']}/accept", 201)
        return await read_payments(*asked)

    monkeypatch.setattr(lookups.payments, "find_all", accept_first)
    assert (await oc.listed("events", order_id="a"))[: len(told)] == told
    assert (await oc.order("a"))["status"] == "paid"


@one_database
@pytest.mark.parametrize(("currency", "reason"), [("USD", "incomplete"), ("EUR", "wrong_currency")])
async def test_no_limit_ends_the_hold_and_a_release_lists_the_refund(start, fake, currency, reason):
    oc = await start(max_wait_seconds=1)
    await checked_out(oc, fake, 1585, 1584, currency)
    payment = await held_at_the_deadline(oc)
    oc.clock.skip(86_400)
    assert (await oc.post("sweeps"))["cancelled"] == 0
    status = (await oc.client.get((await oc.order("a"))["countdown_url"] + "/status")).json()
    assert (status["payment_mismatch"], status["still_to_pay"]) == (True, None)

    assert await oc.post("releases", held_by="payment_mismatch") == {"released": 1}
    assert await refunds(oc) == [(1584, reason, "due")]
    problem(await oc.client.post(f"/v1/payments/{payment['id']}/accept"), 409, "order_closed")
    assert await oc.breaches() == []
    await oc.execute("UPDATE orders SET overruled_by = NULL")
    assert (
        "timed out with a payment that nearly paid it, and nobody released it"
        in await oc.breaches()
    )


async def test_a_transfer_holds_its_order_only_if_it_is_at_most_two_percent_short(oc):
    """btcpayserver 155."""
    await oc.create("a", "b", "c", "d", amount=10_000)
    for id_, amount in (("a", 9998), ("b", 9800), ("c", 9799), ("d", 9998)):
        await transfer(oc, id_, amount, reference=id_)
    oc.clock.skip(HOLD)
    await oc.held("payment_mismatch", 3)
    assert (await oc.ended("c"))[0]["status"] == "cancelled"
    await transfer(oc, "d", 2)
    assert ((await oc.order("d"))["status"], await sums(oc, "d")) == (
        "paid",
        (10_000, 10_000, 0, 0),
    )


@one_database
async def test_a_checkout_that_is_registered_as_a_part_times_out(oc, fake):
    await checked_out(oc, fake, 1000, 990, registered=990)
    oc.clock.skip(HOLD)
    await oc.ended("a")
    assert await refunds(oc) == [(990, "incomplete", "due")]


@pytest.mark.parametrize(
    ("act", "ending"),
    [
        ("register", "paid"),
        ("assign", "paid"),
        ("accept", "paid"),
        ("dismiss", "cancelled"),
        ("assign elsewhere", "cancelled"),
        ("refund", "cancelled"),
    ],
)
async def test_another_checkout_for_the_same_number_and_sum_pays_nothing_by_itself(
    oc, fake, act, ending
):
    await oc.checkouts(fake, "stripe", "a")
    await oc.create("b", currency="CNY", expires_in="1d")
    other = fake.open("stripe", "a", 1000, "CNY")
    fake.pay(other.reference)
    await oc.deliver(reversed(fake.take_outbox()))
    payment = await held_at_the_deadline(oc)
    assert (payment["outcome"], payment["order_id"], await sums(oc)) == (
        "unmatched",
        None,
        (0,) * 4,
    )

    if act == "register":
        assert (await oc.register("a", "stripe", other.reference))["status"] == "paid"
    elif act == "refund":
        fake.refund(other)
        await tell(oc, fake)
    else:
        body = {"order_id": "b" if "elsewhere" in act else "a"} if "assign" in act else {}
        await oc.post(
            f"payments/{payment['id']}/{act.split()[0]}", 201 if act == "accept" else 200, **body
        )
    assert (await oc.ended("a"))[0]["status"] == ending
    assert await oc.listed("payments", outcome="unmatched") == []


@one_database
@pytest.mark.parametrize("step", [1, -1], ids=["session first", "intent first"])
async def test_an_authorised_sessions_own_intent_pays_its_order_before_the_deadline(oc, fake, step):
    [checkout] = await oc.checkouts(fake, "stripe", "a")
    checkout.awaits_capture = True
    fake.pay(checkout.reference)
    events = fake.take_outbox()
    events[1][1]["data"]["object"]["metadata"] = {"orderclock_order_id": "a"}
    await oc.deliver(events[::step])
    assert (await oc.ended("a"))[0]["status"] == "paid"


@one_database
@pytest.mark.parametrize("charged", [900, 1190])
async def test_an_assigned_checkouts_discount_or_tax_still_counts(oc, fake, charged):
    await oc.checkouts(fake, "stripe", "a")
    fake.pay(fake.open("stripe", "a", charged, "CNY", price=1000).reference)
    await tell(oc, fake)
    [payment] = await oc.listed("payments")
    order = (await oc.post(f"payments/{payment['id']}/assign", order_id="a"))["order"]
    assert (order["status"], await sums(oc)) == ("paid", (charged, charged, 0, 0))
