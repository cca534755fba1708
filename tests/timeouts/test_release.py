"""A person ends or extends the wait of a held order."""

import json

import pytest

from tests.support import calls
from tests.support.calls import invalid, ok, problem
from tests.support.fake_provider import Faults
from tests.support.installation import HOLD
from tests.support.processes import READ_KEY
from tests.support.waiting import wait_for


@pytest.fixture
async def holding(with_stripe, fake):
    """Two orders wait for a silent Stripe, one for a report from a bank, and one for a debit."""
    oc = await with_stripe(grace_seconds=3600, read_keys=[READ_KEY])
    *_, debit = await oc.checkouts(fake, "stripe", "s1", "s2", "debit")
    fake.start_slow_payment(debit.reference)
    await oc.call_back(fake, debit)
    await oc.create("bank")
    await oc.register("bank", "bank", "transfer")
    await oc.checkouts(fake, "stripe", "early", expires_in=2 * HOLD)
    fake.api_faults = Faults(error=1)
    oc.clock.skip(HOLD)
    await oc.held("attempts", 2, with_error=True)
    return oc


async def held_by(oc):
    return {order["id"]: order["held_by"] for order in await oc.listed("orders", status="pending")}


async def test_a_release_ends_just_the_orders_that_it_names(holding):
    oc = holding
    assert (await oc.get("stats"))["orders_held"] == {
        "attempts": 3,
        "confirm_hook": 0,
        "payment_processing": 1,
        "payment_mismatch": 0,
    }
    history = await oc.history("s1")
    assert (history["held_by"], history["last_error"]) == ("attempts", "HTTP 500")
    assert history["order"]["expires_at"] <= history["held_since"] < history["next_try_at"]

    chosen = {"held_by": "attempts", "provider": "Stripe", "note": "Checked by hand"}
    assert await oc.post("releases", **chosen) == {"released": 2}
    assert await oc.post("releases", **chosen) == {"released": 0}
    assert await held_by(oc) == {"debit": "payment_processing", "bank": "attempts", "early": None}
    order = await oc.order("s1")
    assert (order["cancel_reason"], order["cancel_note"]) == ("timeout", "Checked by hand")
    assert (order["attempts_unverified"], order["unconfirmed"]) == (True, False)

    named = ["debit", "debit", "early", "s1", "unknown"]
    assert await oc.post("releases", order_ids=named) == {"released": 1}
    assert await held_by(oc) == {"bank": "attempts", "early": None}
    assert await oc.breaches() == []


async def test_held_orders_are_paged_across_their_reasons_either_way(holding):
    async def paged(**query):
        found, page = [], {"next_cursor": ""}
        while page["next_cursor"] is not None:
            page = await holding.get("orders", limit=1, after=page["next_cursor"], **query)
            found += [order["id"] for order in page["data"]]
        return found

    held = ["s1", "s2", "debit", "bank"]
    assert await paged(overdue=True) == held
    assert await paged(overdue=True, newest_first=True) == held[::-1]
    assert await paged(held_by="attempts") == ["s1", "s2", "bank"]
    assert await paged(held_by="pause") == []
    await holding.post("pause", expires_in=60)
    assert (await paged(held_by="pause"), await paged(held_by="attempts")) == (held, [])


async def test_nothing_is_released_during_a_pause(holding):
    oc = holding
    await oc.post("pause", expires_in=60)
    assert len(await oc.listed("orders", held_by="pause")) == 4
    for chosen in ({"order_ids": ["s1"]}, {"held_by": "attempts"}, {"held_by": "pause"}):
        assert await oc.post("releases", **chosen) == {"released": 0}


async def test_an_extension_ends_the_hold_and_the_order_is_asked_about_afresh(holding, fake):
    oc = holding
    extended = await oc.post("orders/s1/extend", expires_in=60)
    patched = ok(await oc.client.patch("/v1/orders/s2", json={"expires_in": 60}))
    assert (extended["held_by"], patched["held_by"]) == (None, None)
    assert await oc.execute("SELECT 1 FROM closes WHERE order_id IN ('s1', 's2')") == []
    assert await oc.breaches() == []
    fake.api_faults = Faults()
    oc.clock.skip(60)
    assert [order["attempts_unverified"] for order in await oc.ended("s1", "s2")] == [False] * 2


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
async def test_a_release_must_say_which_orders_it_means(installation):
    client = (await installation.start("api", read_keys=[READ_KEY])).client
    for body, field in [
        ({}, "order_ids"),
        ({"order_ids": ["a"], "held_by": "attempts"}, "order_ids"),
        ({"held_by": "stripe"}, "held_by"),
        ({"order_ids": ["a"] * 1001}, "order_ids"),
    ]:
        invalid(await client.post("/v1/releases", json=body), field)
    read_only = {"Authorization": f"Bearer {READ_KEY}"}
    refused = await client.post("/v1/releases", json={"held_by": "attempts"}, headers=read_only)
    problem(refused, 403, "read_only_key")


def test_one_command_releases_the_orders_of_a_provider_that_never_answers(deployment, fake):
    fake.api_faults = Faults(error=1)
    client = deployment.serve(grace_seconds=0, **fake.settings("stripe")).client
    orders = [calls.create(client) for _ in range(3)]
    for order in orders:
        attempt = {"provider": "stripe", "reference": f"cs_{order['id']}"}
        ok(client.post(f"/v1/orders/{order['id']}/attempts", json=attempt), 201)
        assert ok(calls.update(client, order, expires_in=0))["held_by"] == "attempts"
    wait_for(lambda: "orders_held" in client.get("/v1/stats").text.partition('"orders_overdue"')[0])
    assert 'orderclock_orders_held{held_by="attempts"} 3.0' in client.get("/metrics").text
    assert "attempts, since" in deployment.run("show", orders[0]["id"]).stdout

    assert deployment.run("release").returncode == 2
    assert "--held-by" in deployment.run("release", "--held-by", "stripe").stderr
    one = deployment.run("release", orders[0]["id"], "unknown", "--json")
    assert (one.returncode, json.loads(one.stdout)) == (
        1,
        {"ok": False, "released": 1, "skipped": ["unknown"]},
    )
    rest = deployment.run("release", "--held-by", "attempts", "--provider", "stripe")
    assert (rest.returncode, rest.stdout[:11]) == (0, "Released 2:")
    assert all(calls.read(client, order)["attempts_unverified"] for order in orders)
    assert deployment.run("audit").returncode == 0
