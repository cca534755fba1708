"""No paid order is cancelled, although the shop or orderclock is down while deadlines pass."""

import asyncio
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.audit import summary
from tests.support.calls import create, from_now, listed, ok, read, seconds_between
from tests.support.example_shop import ExampleShop
from tests.support.fake_provider import FakeProvider
from tests.support.load import Shop
from tests.support.processes import API_KEY
from tests.support.servers import ROOT
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

ORDERS = 2000


def post_all(shop, paths):
    with ThreadPoolExecutor(8) as buyers:
        return [reply.raise_for_status() for reply in buyers.map(shop.client.post, paths)]


def unanswered_calls(worker):
    text = worker.client.get("/metrics").text
    return sum(map(float, re.findall(r'confirm_calls_total\{outcome="no_answer"\} (\S+)', text)))


def sell_through_an_outage(deployment, shop, count, down):
    """Return the ids of the paid orders. Those in `down` come back one by one, in that order."""
    # However slow this machine is, the pause lets no order come due before the outage.
    ok(shop.api.client.post("/v1/pause", json={"expires_in": "5m"}))
    orders = [reply.json() for reply in post_all(shop, ["/orders"] * count)]
    paid, recorded = {order["id"] for order in orders[::3]}, len(shop.listed("payments"))
    shop.api.kill()  # so that every report is lost
    post_all(shop, [f"/orders/{order_id}/voucher" for order_id in paid])
    for process in down:
        process.kill()
    if shop.api not in down:
        shop.api.restart()  # only now, or the shop would send its reports again
    assert deployment.run("resume").returncode == 0
    last_deadline = max(datetime.fromisoformat(order["expires_at"]) for order in orders)
    wait_for(lambda: datetime.now(UTC) > last_deadline)
    for process in down:
        if process is shop:
            wait_for(lambda: unanswered_calls(shop.worker) >= 2, 20)
            assert len(shop.listed("orders", status="pending")) == count
            assert len(shop.listed("payments")) == recorded
        process.restart()
    wait_for(lambda: not shop.seats()["held"], 40)
    return paid


async def audit_from_outside(api):
    async with Shop([api.url], API_KEY) as client:
        return await client.audit()


def test_orders_paid_at_the_shop_and_not_reported_survive_each_outage(deployment):
    with FakeProvider() as fake, ExampleShop(deployment, fake, seats=ORDERS, hold=2) as shop:
        orderclock, third = [shop.api, shop.worker], ORDERS // 3
        paid = sell_through_an_outage(deployment, shop, third, [shop])
        paid |= sell_through_an_outage(deployment, shop, third, orderclock)
        paid |= sell_through_an_outage(deployment, shop, ORDERS - 2 * third, [*orderclock, shop])
        seats = shop.seats()
        listing, breaches = asyncio.run(audit_from_outside(shop.api))

    assert not breaches, summary(breaches)
    assert len(listing.orders) == ORDERS
    assert {order.id for order in listing.orders if order.status == "paid"} == paid
    assert not any(order.unconfirmed for order in listing.orders)
    assert listing.refunds == []
    released = [e.data.order.id for e in listing.events if e.type == "order.cancelled"]
    assert sorted(released) == sorted({order.id for order in listing.orders} - paid)
    assert set(seats.pop("sold").values()) == paid
    assert seats == {"free": ORDERS - len(paid), "reserved": {}, "held": {}}
    audited = deployment.run("audit")
    assert audited.returncode == 0, audited.stdout


def test_the_runbook_brings_a_shop_with_no_hook_back_from_a_long_outage(deployment):
    runbook = (ROOT / "docs/runbook.md").read_text()
    section = runbook.partition("## Coming back from a long outage\n")[2].partition("\n## ")[0]
    pause, report, extend, resume = re.findall(r"(?s)```sh\n(.*?)```", section)
    api = deployment.api()
    environment = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT),
        "ORDERCLOCK_DATABASE_URL": deployment.database_url,
        "ORDERCLOCK_REDIS_URL": deployment.redis_url,
        "URL": api.url,
        "API_KEY": API_KEY,
    }

    def run(commands):
        options = {"cwd": deployment.directory, "env": environment, "timeout": 60}
        done = subprocess.run(["sh", "-ec", commands], capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    terms = {"amount": 4500, "expires_at": from_now(-7200), "allow_overdue": True}
    paid, unpaid = create(api.client, id="A-1", **terms), create(api.client, **terms)
    not_due = create(api.client, expires_in="1h")
    api.kill()

    run(pause)
    api.restart()
    deployment.worker()
    assert ok(api.client.post("/v1/sweeps"))["paused"]
    line = re.search(r"such as `(.*?)`", section)[1]
    (deployment.directory / "missed.txt").write_text(f"{line}\n{line}\nA-2 bank txn-2 1 USD\n")
    assert run(report) == "Not reported: A-2\n"
    before = from_now(0)
    run(extend)
    run(resume)

    assert not ok(api.client.post("/v1/sweeps"))["paused"]
    paid, unpaid, later = (read(api.client, order) for order in (paid, unpaid, not_due))
    assert [order["status"] for order in (paid, unpaid, later)] == ["paid", "pending", "pending"]
    assert seconds_between(before, unpaid["expires_at"]) >= 900
    assert seconds_between(not_due["expires_at"], later["expires_at"]) == 900
    assert listed(api.client, "/v1/refunds") == []
