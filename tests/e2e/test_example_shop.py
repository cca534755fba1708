"""The example shop loses no seat and no money, whatever buyers, providers and processes do."""

import asyncio
import json
import random
import socket
from collections import Counter
from datetime import UTC, datetime

import httpx
import pytest
from aiohttp import ClientSession
from standardwebhooks import Webhook

from tests.support.calls import from_now, seconds_between
from tests.support.example_shop import Crowd, ExampleShop, WholeExample
from tests.support.fake_provider import FakeProvider, Faults
from tests.support.fake_provider.hook import WEBHOOK_SECRET
from tests.support.waiting import eventually, wait_for

pytestmark = pytest.mark.slow

SEED = 3
SEATS = 500
# The first two kinds keep trying, and are enough to fill the house.
BUYERS = {
    "early": 400,
    "twice": 100,
    "at_the_deadline": 150,
    "slow": 100,
    "late": 150,
    "never": 1100,
}
ARRIVALS_PER_SECOND = 125


@pytest.fixture
def fake():
    with FakeProvider(seed=SEED) as fake:
        yield fake


async def sell(shop, fake):
    """Run the sale, and count how it went for each kind of buyer."""
    kinds = list(Counter(BUYERS).elements())
    random.Random(SEED).shuffle(kinds)

    async def visit(number, kind):
        await asyncio.sleep(number / ARRIVALS_PER_SECOND)
        return kind, await getattr(crowd, kind)(random.Random(f"{SEED}-{number}"))

    async def kill_and_restart():
        for share, process in ((0.3, shop), (0.6, shop.worker), (0.9, shop)):
            await eventually(lambda share=share: crowd.answers[201] >= share * SEATS, 60)
            process.kill()
            await asyncio.to_thread(process.restart)

    async with ClientSession() as http, asyncio.TaskGroup() as tasks:
        crowd = Crowd(http, shop, fake, SEATS)
        feed = tasks.create_task(crowd.follow_feed())
        tasks.create_task(kill_and_restart())
        fates = await asyncio.gather(*(visit(*buyer) for buyer in enumerate(kinds)))
        feed.cancel()
    assert crowd.answers[None] > 0, "no buyer met the shop while it was down"
    assert crowd.answers[500] == 0
    return Counter(fates)


def test_500_seats_go_to_2000_buyers_with_none_oversold_or_stuck_and_no_money_lost(
    deployment, fake
):
    fake.callback_faults = Faults(delay=0.5, drop=0.1, repeat=0.2)
    fake.api_faults = Faults(delay=0.2, drop=0.05, error=0.05, hang=0.01)
    with ExampleShop(deployment, fake, seats=SEATS, hold=2) as shop:
        fates = asyncio.run(sell(shop, fake))
        fake.api_faults = Faults()  # or bad luck could stretch one attempt's backoff for minutes

        def unaccounted():
            matched = (p for p in shop.listed("payments") if p["order_id"])
            return {charge.reference for charge in fake.ledger} - {p["reference"] for p in matched}

        wait_for(lambda: len(shop.seats()["sold"]) == SEATS, 30)
        wait_for(lambda: not shop.listed("orders", status="pending"), 30)
        wait_for(lambda: fake.is_quiet() and not unaccounted(), 45)
        seats = shop.seats()
        orders, payments = shop.listed("orders"), shop.listed("payments")
        refunds = shop.listed("refunds", status="due")

    # Each paid order has the very seat that it was promised, and no other seat is taken.
    paid = sorted((o["description"], o["id"]) for o in orders if o["status"] == "paid")
    assert paid == sorted((f"Seat {seat}", id_) for seat, id_ in seats.pop("sold").items())
    assert seats == {"free": 0, "reserved": {}, "held": {}}

    recorded = [
        (p["provider"], p["reference"], p["order_id"], p["amount"], p["currency"]) for p in payments
    ]
    assert Counter(recorded) == Counter(fake.ledger)
    taken, accounted = Counter(), Counter()
    for charge in fake.ledger:
        taken[charge.order_id] += charge.amount
    for order in orders:
        assert order["amount_kept"] == (order["amount"] if order["status"] == "paid" else 0)
        accounted[order["id"]] += order["amount_kept"]
    for refund in refunds:
        accounted[refund["order_id"]] += refund["amount"]
    assert accounted == taken

    print(len(orders), "orders", fates, Counter(r["reason"] for r in refunds), fake.callbacks)
    assert fates.total() == 2000
    assert fates.keys() >= {
        ("early", "seated"),
        ("twice", "seated"),
        ("at_the_deadline", "charged"),
        ("at_the_deadline", "stopped"),
        ("slow", "settled"),
        ("slow", "failed"),
        ("late", "charged"),
        ("late", "stopped"),
        ("never", "left"),
        ("never", "left a checkout"),
    }
    assert {payment["outcome"] for payment in payments} == {"paid", "late", "duplicate"}
    assert {o["attempts_unverified"] for o in orders if o["status"] == "cancelled"} == {True, False}
    assert fake.callbacks["dropped"] > 0


def test_a_seat_comes_back_if_the_shop_dies_between_reserving_and_registering(deployment, fake):
    with ExampleShop(deployment, fake, seats=1, hold=0.2) as shop:
        shop.api.kill()
        refusal = shop.client.post("/orders")
        assert refusal.status_code == 503
        assert "orderclock is down" in refusal.text
        assert "orderclock is down" in shop.client.get("/").text
        [order_id] = shop.seats()["reserved"].values()
        shop.kill()
        latest_deadline = from_now(0.2)
        shop.api.restart()
        wait_for(lambda: seconds_between(latest_deadline, from_now(0)) > 0)
        assert shop.listed("orders") == []

        shop.restart()
        wait_for(lambda: shop.seats()["free"] == 1)
        [order] = shop.listed("orders")
        assert (order["id"], order["status"]) == (order_id, "cancelled")
        assert seconds_between(order["expires_at"], latest_deadline) >= 0


def test_repeats_get_the_same_answer_and_a_voucher_outlasts_an_outage(deployment, fake):
    with ExampleShop(deployment, fake, seats=2, hold=600) as shop:

        def twice(path, **form):
            first, second = (shop.client.post(path, data=form) for _ in range(2))
            assert (first.is_success, first.text) == (True, second.text)
            return first

        paid, cancelled = (twice("/orders", seat=n, visit="v").json()["id"] for n in (1, 2))
        assert shop.client.post("/orders", data={"seat": 1, "visit": "w"}).status_code == 409
        assert twice(f"/orders/{paid}/voucher").text == "Paid.\n"

        shop.api.kill()
        assert "We have your voucher" in twice(f"/orders/{cancelled}/voucher").text
        shop.kill()
        shop.api.restart()
        shop.api.client.post(f"/v1/orders/{cancelled}/cancel").raise_for_status()
        shop.restart()
        [refund] = wait_for(lambda: shop.listed("refunds"), 30)
        assert (refund["order_id"], len(shop.listed("payments"))) == (cancelled, 2)
        assert "due back" in twice(f"/orders/{cancelled}/voucher").text


def test_the_shop_takes_no_voucher_once_it_has_answered_unpaid(deployment, fake):
    with ExampleShop(deployment, fake, seats=2, hold=600) as shop:
        paid, unpaid = (shop.client.post("/orders").json()["id"] for _ in range(2))
        assert shop.client.post(f"/orders/{paid}/voucher").status_code == 200
        [payment] = shop.listed("payments")

        body, now = json.dumps({"orders": shop.listed("orders")}), datetime.now(UTC)
        assert shop.client.post("/confirm", content=body).status_code == 400
        headers = {
            "webhook-id": "ask",
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": Webhook(WEBHOOK_SECRET).sign("ask", now, body),
        }
        money = {name: payment[name] for name in ("provider", "reference", "amount", "currency")}
        assert shop.client.post("/confirm", content=body, headers=headers).json()["orders"] == [
            {"id": paid, "status": "paid", **money},
            {"id": unpaid, "status": "unpaid"},
        ]
        assert shop.client.post(f"/orders/{unpaid}/voucher").status_code == 409
        assert list(shop.seats()["held"].values()).count(unpaid) == 1


def test_a_reader_can_buy_one_seat_and_lose_another_across_a_restart(tmp_path):
    with (
        WholeExample(tmp_path) as example,
        httpx.Client(base_url=example.url, trust_env=False, timeout=30) as browser,
    ):

        def start_buying():
            order = browser.post("/orders").json()
            return order, browser.get(order["payment_url"]).headers["Location"]

        bought, checkout = start_buying()
        assert checkout.startswith(example.stripe_url)
        assert browser.post(checkout).status_code == 200
        lost, abandoned = start_buying()
        example.stop()
        example.start()
        example.run_out(lost["id"])

        end = {"free": 4, "reserved": {}, "held": {}, "sold": {"1": bought["id"]}}
        wait_for(lambda: browser.get("/seats").json() == end, 30)
        assert browser.get(f"{bought['countdown_url']}/status").json()["status"] == "paid"
        wait_for(lambda: "was closed" in browser.get(abandoned).text, 30)
        assert browser.post(abandoned).text == "This checkout is expired.\n"
        assert browser.post("/orders", data={"seat": 1}).text == "That seat is not free.\n"
        assert browser.post("/webhook", json={"type": "order.cancelled"}).status_code == 400


@pytest.mark.parametrize("which", range(3))
def test_the_example_names_a_port_that_is_taken_and_does_not_start(tmp_path, which):
    example = WholeExample(tmp_path)
    port = example.ports[which]
    with socket.create_server(("127.0.0.1", port)), pytest.raises(RuntimeError):
        example.start()
    assert example.output.startswith(f"Port {port} is taken")
    assert (example.stop(), len(example.output.splitlines())) == (1, 1)
