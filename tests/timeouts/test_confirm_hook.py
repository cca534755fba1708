"""With a confirm hook, no order times out before the shop has said that it is unpaid."""

import asyncio
import codecs
from collections import Counter
from contextlib import AsyncExitStack

import pytest
from aiohttp import web

from app.kit import metrics
from tests.support.installation import HOLD
from tests.support.receiver import SECRET
from tests.support.waiting import eventually

DAY = 86_400
one_database = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def paid(id_, **fields):
    money = {"provider": "bank", "reference": f"txn-{id_}", "amount": 1000, "currency": "USD"}
    return {"id": id_, "status": "paid", **money, **fields}


def asked_in(received):
    return [order["id"] for order in received.body["orders"]]


def saying(status="unpaid", **entries):
    """A shop that gives these entries, and one status for every other order that it is asked."""

    def answer(received):
        said = [entries.get(id_, {"id": id_, "status": status}) for id_ in asked_in(received)]
        body = web.json_response({"orders": [entry for entry in said if entry]}).body
        return web.Response(body=codecs.BOM_UTF8 + body)

    return answer


def down(_):
    return web.Response(status=503)


def about_others(_):
    return web.json_response({"orders": [paid("later"), {"id": "other", "status": "unpaid"}]})


def lateness():
    return metrics.REGISTRY.get_sample_value("orderclock_cancel_lateness_seconds_sum")


async def test_each_answer_does_what_it_says_and_a_bad_entry_spoils_no_other(with_hook, receiver):
    entries = {
        "paid": paid("paid", provider="Stripe", paid_at="yesterday"),
        "part": paid("part", amount=400),
        "wait": {"id": "wait", "status": "wait"},
        "bad": paid("bad", amount=10.5),
        "odd": {"id": "odd", "status": "maybe \ud800"},
        "left-out": None,
    }
    oc = await with_hook("confirm_url", saying(**entries))
    await oc.create("unpaid", *entries)
    oc.clock.skip(HOLD)
    orders = await oc.ended("unpaid", "paid", "part")
    assert [(o["status"], o["amount_refund_due"], o["unconfirmed"]) for o in orders] == [
        ("cancelled", 0, False),
        ("paid", 0, False),
        ("cancelled", 400, False),
    ]
    report = {"provider": "stripe", "reference": "txn-paid", "amount": 1000, "currency": "USD"}
    assert (await oc.post("orders/paid/payments", **report))["payment"]["outcome"] == "paid"
    await oc.held("confirm_hook", 3, with_error=True)
    assert "no usable answer" in await oc.warned("confirm_failing")
    stats = await oc.get("stats")
    assert (stats["orders_awaiting_confirm"], stats["orders_overdue"]) == (4, 0)
    assert await oc.breaches() == []

    receiver.answer = saying()
    assert not any(o["unconfirmed"] for o in await oc.ended("wait", "bad", "odd", "left-out"))
    assert await oc.execute("SELECT 1 FROM timeouts") == []
    assert await oc.breaches() == []


@one_database
@pytest.mark.parametrize(
    "answer", [about_others, saying("wait"), lambda _: web.Response(text="<"), down]
)
async def test_with_no_usable_answer_orders_are_held_until_the_shops_own_limit(
    with_hook, receiver, answer
):
    oc = await with_hook("confirm_url", answer, max_wait_seconds=DAY)
    await oc.create("later", "other", expires_in=2 * DAY)
    await oc.create(*"abc")
    oc.clock.skip(HOLD)
    await oc.held("confirm_hook", 3)
    oc.clock.skip(DAY - 60)
    for id_ in "abc":
        await oc.told(id_, "order.held")
    assert "3 orders are held as `confirm_hook`" in await oc.warned("orders_held")
    oc.clock.skip(60)
    for order in await oc.ended(*"abc"):
        assert (order["cancel_reason"], order["unconfirmed"]) == ("timeout", True)
        events = await oc.listed("events", order_id=order["id"])
        assert [event["data"]["order"]["unconfirmed"] for event in events] == [False, False, True]
    assert (len(await oc.listed("orders", status="pending")), await oc.listed("payments")) == (
        2,
        [],
    )
    assert await oc.breaches() == []


async def test_a_burst_is_asked_about_in_batches_and_each_order_once(with_hook, receiver):
    for _ in range(2):
        oc = await with_hook("confirm_url", saying())
    ids = [id_ for k in range(3) for id_ in await oc.create(*(f"o{k}-{n}" for n in range(1000)))]
    oc.clock.skip(HOLD)

    async def none_is_pending():
        return not (await oc.get("orders", status="pending", limit=1))["data"]

    await eventually(none_is_pending, 30)
    assert Counter(id_ for each in receiver.received for id_ in asked_in(each)) == Counter(ids)
    assert max(len(asked_in(each)) for each in receiver.received) == 500
    assert len(receiver.received) < 20


async def test_a_shop_that_is_down_gets_probes_and_its_outage_is_no_lateness(with_hook, receiver):
    oc, ids = await with_hook("confirm_url", down), [f"o{n}" for n in range(300)]
    await oc.create(*ids, expires_in=1)
    await oc.held("confirm_hook", 300, with_error=True)
    assert "the confirm hook answered HTTP 503" in await oc.warned("confirm_failing")
    assert len(receiver.received) < 20
    late, receiver.answer = lateness(), saying()
    oc.clock.skip(DAY)
    assert not any(order["unconfirmed"] for order in await oc.ended(*ids))
    assert lateness() - late < 300 * 60
    assert "confirm_failing" not in await oc.warnings()


@one_database
async def test_an_order_that_breaks_the_hook_holds_up_no_other(with_hook):
    oc = await with_hook("confirm_url", lambda r: down(r) if "bad" in asked_in(r) else saying()(r))
    ids = [f"o{n}" for n in range(100)]
    await oc.create(*ids[:50], "bad", *ids[50:])
    oc.clock.skip(HOLD)
    assert not any(order["unconfirmed"] for order in await oc.ended(*ids))
    [entry] = await oc.held("confirm_hook", 1, with_error=True)
    assert entry["order"]["id"] == "bad"
    assert await oc.execute("SELECT 1 FROM circuits WHERE is_open") == []


@pytest.mark.parametrize("part_paid", [False, True])
async def test_the_shop_is_asked_after_the_checkouts_are_closed(with_hook, receiver, part_paid):
    def answer(received):
        closing = "attempt" in received.body
        return web.json_response({"status": "closed"}) if closing else saying()(received)

    oc = await with_hook("confirm_url", answer, close_url=receiver.url)
    await oc.create("a")
    await oc.register("a", "bank", "checkout")
    if part_paid:
        await oc.post(
            "orders/a/payments", 201, provider="x", reference="1", amount=1, currency="USD"
        )
    oc.clock.skip(HOLD)
    [order] = await oc.ended("a")
    assert [list(each.body) for each in receiver.received] == [["order", "attempt"], ["orders"]]
    assert (order["unconfirmed"], order["attempts_unverified"]) == (False, False)
    assert await oc.breaches() == []


async def test_an_answer_from_before_a_pause_or_an_extension_ends_no_order(with_hook, receiver):
    """The buyer may have paid meanwhile, so the shop is asked again."""
    answer_now = False

    async def slowly(received):
        while not answer_now:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        return saying()(received)

    oc = await with_hook("confirm_url", slowly)
    await oc.create("paid", "extended")
    oc.clock.skip(HOLD)
    await eventually(lambda: receiver.received)
    assert (await oc.post("orders/extended/extend", expires_in=3600))["held_by"] is None
    await oc.post("pause", expires_in=3600)
    await oc.client.delete("/v1/pause")
    receiver.answer, answer_now = saying(paid=paid("paid")), True
    assert (await oc.ended("paid"))[0]["status"] == "paid"
    assert (await oc.order("extended"))["status"] == "pending"
    assert await oc.execute("SELECT 1 FROM timeouts") == []


@one_database
async def test_the_limit_counts_from_the_end_of_a_pause(with_hook, receiver):
    oc = await with_hook("confirm_url", saying("wait"), max_wait_seconds=3600)
    await oc.create("a")
    oc.clock.skip(HOLD)
    await oc.held("confirm_hook", 1)
    await oc.post("pause", expires_in=7200)
    oc.clock.skip(7200 + 3500)
    await oc.told("a", "order.held")
    assert (await oc.order("a"))["status"] == "pending"
    oc.clock.skip(100)
    assert (await oc.ended("a"))[0]["unconfirmed"]


@one_database
async def test_a_hook_that_is_mended_during_a_pause_shows_as_it_is(with_hook, receiver):
    oc = await with_hook("confirm_url", down)
    await oc.create("a")
    oc.clock.skip(HOLD)
    await oc.held("confirm_hook", 1, with_error=True)
    await oc.post("pause", expires_in=3600)
    await oc.warned("confirm_failing")
    receiver.answer, receiver.received = saying(), []

    async def is_mended():
        return "confirm_failing" not in await oc.warnings()

    await eventually(is_mended)
    assert {len(asked_in(each)) for each in receiver.received} == {0}


async def test_an_api_without_the_setting_waits_for_the_hook(installation, with_hook, receiver):
    oc = await installation.start("api")
    async with AsyncExitStack() as worker:
        await with_hook("confirm_url", saying(), stack=worker)
    await oc.create("reported", "swept")
    oc.clock.skip(HOLD)
    receipt = await oc.post(
        "orders/reported/payments", 201, provider="x", reference="1", amount=1000, currency="USD"
    )
    swept = await oc.post("sweeps")
    assert (receipt["order"]["status"], swept["cancelled"], swept["still_pending"]) == (
        "paid",
        0,
        1,
    )
    oc.clock.skip(10)
    assert "No worker is asking" in await oc.warned("confirm_failing")

    await installation.start(confirm_url="off")
    assert (await oc.ended("swept"))[0]["unconfirmed"]
    assert (receiver.received, await oc.breaches()) == ([], [])


async def test_orders_that_cannot_be_written_are_listed_and_hold_up_no_other(with_hook, receiver):
    oc = await with_hook("confirm_url", saying())
    mend = await oc.refuse_writes("NEW.id LIKE 'bad%' AND NEW.status <> 'pending'")
    ids = await oc.create(*(f"{'bad' if n % 4 == 0 else 'good'}{n}" for n in range(120)))
    oc.clock.skip(HOLD)
    await oc.ended(*(id_ for id_ in ids if id_.startswith("good")), seconds=30)
    asks = Counter(id_ for each in receiver.received for id_ in asked_in(each))
    assert {count for id_, count in asks.items() if id_.startswith("good")} == {1}

    async def all_are_listed():
        return len(await oc.listed("failing-orders")) == 30

    await eventually(all_are_listed)
    warnings = await oc.warnings()
    assert "the database refuses the write" in warnings["orders_failing"]
    assert "bad row" in warnings["orders_failing"]
    assert "confirm_failing" not in warnings

    late = lateness()
    oc.clock.skip(60)  # first, since a retry may come as soon as the write works
    await mend()
    oc.clock.skip(60)
    await oc.ended(*ids)
    assert lateness() - late > 30 * 60  # which is ours, and so shows
    assert await oc.listed("failing-orders") == []


@one_database
@pytest.mark.parametrize("hook", ["confirm_url", "close_url"])
async def test_a_worker_that_dies_while_it_asks_delays_the_order_by_under_5_s(
    installation, receiver, hook
):
    hooks, plug = {hook: receiver.url, "webhook_secrets": [SECRET]}, asyncio.Event()
    oc = await installation.start("api", **hooks)
    oc.clock.stopped_at = await oc.service.database.now()
    await oc.create("a")
    if hook == "close_url":
        await oc.register("a", "bank", "session")

    def answer(received):
        if len(receiver.received) == 1:
            plug.set()
        return (
            web.json_response({"status": "closed"}) if hook == "close_url" else saying()(received)
        )

    receiver.answer = answer
    await oc.start("worker", plug=plug, **hooks)
    oc.clock.skip(HOLD + 2)
    await eventually(plug.is_set, 30)
    await oc.start("worker", **hooks)
    oc.clock.skip(4)
    assert (await oc.ended("a"))[0]["cancel_reason"] == "timeout"
