"""A release stores orders of every kind, and today's code opens them whole and carries on."""

import json
from urllib.parse import urlsplit

import pytest
from aiohttp import web

from tests.support import calls
from tests.support.calls import TERMS, create, ended, listed, ok, pages
from tests.support.fake_provider import Faults
from tests.support.processes import Deployment
from tests.support.receiver import SECRET
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

LISTS = ("orders", "payments", "refunds", "events", "deliveries")


def store_every_kind(client, fake, version):
    """Each order's id says what has become of it."""

    def order(id_, **fields):
        return create(client, id=id_, **{"expires_in": "1h"} | fields)

    order(
        "pending", description="门票 'F7'", metadata={"n": 10**30}, payment_url="https://a.example/"
    )
    ok(calls.extend(client, order("extended"), expires_in="2h"))
    ok(calls.pay(client, order("paid")), 201)
    ok(calls.report(client, order("part-paid"), amount=400), 201)
    ok(calls.report(client, order("nearly-paid"), amount=999), 201)
    ok(calls.report(client, order("overpaid"), amount=1500), 201)
    ok(calls.report(client, order("foreign"), currency="EUR"), 201)
    ok(calls.report(client, {"id": "paid"}), 201)
    ok(calls.cancel(client, order("cancelled"), note="Changed their mind"))
    ok(calls.report(client, ended(client, order("paid-late", expires_in=0.01))), 201)
    [refund] = calls.refunds(client, {"id": "paid-late"})
    ok(client.post(f"/v1/refunds/{refund['id']}/settle"))
    for id_, hold in (("paying", "1h"), ("unverified", 1)):
        attempt = {"provider": "bank", "reference": id_}
        ok(
            client.post(f"/v1/orders/{order(id_, expires_in=hold)['id']}/attempts", json=attempt),
            201,
        )
    assert ended(client, {"id": "unverified"})["attempts_unverified"]
    fake.pay(fake.open("stripe", "no-such-order", 500, "USD").reference)
    wait_for(lambda: listed(client, "/v1/payments", outcome="unmatched"))
    if version != "0.1.0":
        fake.pay(fake.open("stripe", "nor-this-order", 700, "USD").reference)
        [stray] = wait_for(lambda: listed(client, "/v1/payments", outcome="unmatched")[1:])
        ok(client.post(f"/v1/payments/{stray['id']}/dismiss", json={"note": "A test"}))
    return ok(keyed_create(client), 201)


def leave_waiting(client, fake, shop, has_hook):
    """Have orders wait at the gates. Return the reason for each, and how it must end."""
    fake.api_faults, shop.is_down = Faults(error=1), True
    fake.send_callbacks_to()
    waiting = {"asking-paid": ("attempts", "paid"), "asking-unpaid": ("attempts", "cancelled")}
    for id_, (_, ending) in waiting.items():
        checkout = fake.open("stripe", create(client, id=id_, expires_in=1)["id"], 1000, "USD")
        attempt = {"provider": "stripe", "reference": checkout.reference}
        ok(client.post(f"/v1/orders/{id_}/attempts", json=attempt), 201)
        if ending == "paid":
            fake.pay(checkout.reference)
    if has_hook:
        waiting |= {
            "shop-paid": ("confirm_hook", "paid"),
            "shop-unpaid": ("confirm_hook", "cancelled"),
        }
        shop.says["shop-paid"] = {"status": "paid", "provider": "till", "reference": "7", **TERMS}
        create(client, id="shop-paid", expires_in=0.01)
        create(client, id="shop-unpaid", expires_in=0.01)
    wait_for(lambda: len({reference for _, reference in fake.calls}) == 2)
    wait_for(lambda: shop.asked or not has_hook)
    return waiting


def check_still_waiting(client, waiting):
    held = {
        each["order"]["id"]: each["order"]["held_by"] for each in listed(client, "/v1/held-orders")
    }
    assert {id_: held.get(id_) for id_ in waiting} == {
        id_: why for id_, (why, _) in waiting.items()
    }


def keyed_create(client):
    body = TERMS | {"expires_in": "1h"}
    return client.post("/v1/orders", json=body, headers={"Idempotency-Key": "cart-7"})


def requests_to_repeat(client):
    """Return a request for each page of each list, each order's history and each buyer's link."""
    requests = []
    for name in LISTS:
        cursors = [page["next_cursor"] for page in pages(client, f"/v1/{name}", limit=3)]
        assert len(cursors) > 1, name
        requests += [
            f"/v1/{name}?limit=3&after={after}" for after in ["", *cursors] if after is not None
        ]
    for order in listed(client, "/v1/orders"):
        requests.append(f"/v1/orders/{order['id']}/history")
        requests.append(f"{urlsplit(order['countdown_url']).path}/status")
    return requests


def as_released(new, old):
    """Drop the fields that were added since, and blank those that move with time or position."""
    if isinstance(new, dict) and isinstance(old, dict):
        moving = {"remaining_ms": None, "next_cursor": None}
        return {key: moving.get(key, as_released(new[key], old[key])) for key in old}
    if isinstance(new, list) and isinstance(old, list):
        return [as_released(*pair) for pair in zip(new, old, strict=True)]
    return new


def change_what_was_stored(client):
    """Change terms, deadlines and money. Each order's earlier events must not show it."""
    terms = {"description": None, "metadata": {"n": 1}, "payment_url": "https://b.example/"}
    ok(calls.update(client, {"id": "pending"}, amount=900, **terms))
    ok(calls.update(client, {"id": "pending"}, amount=0, description="Free", expires_in="30m"))
    ended(client, ok(calls.update(client, {"id": "extended"}, amount=1, expires_in=0)))
    [refund] = calls.refunds(client, {"id": "overpaid"})
    ok(client.post(f"/v1/refunds/{refund['id']}/keep", json={"note": "A tip"}))
    [stray] = listed(client, "/v1/payments", outcome="unmatched")
    ok(client.post(f"/v1/payments/{stray['id']}/dismiss"))
    assert (
        ok(calls.update(client, {"id": "nearly-paid"}, expires_in=0))["held_by"]
        == "payment_mismatch"
    )
    [nearly] = calls.payments(client, {"id": "nearly-paid"})
    ok(client.post(f"/v1/payments/{nearly['id']}/accept"), 201)
    [foreign] = calls.payments(client, {"id": "foreign"})
    ok(
        client.post(f"/v1/payments/{foreign['id']}/refunds", json={"amount": 1, "reference": "r"}),
        201,
    )


def check_the_money_report(client):
    """It has every payment and settled refund that the release stored."""
    rows = ok(client.get("/v1/reports/money"))["data"]
    ours = [each for each in listed(client, "/v1/payments") if each["outcome"] != "dismissed"]
    settled = listed(client, "/v1/refunds", status="settled")
    for column, records in (("received", ours), ("refunded", settled)):
        assert sum(row[column] for row in rows) == sum(each["amount"] for each in records) > 0


def test_what_a_release_stored_opens_whole_and_carries_on(
    version, release, database_url, redis_server, receiver, fake, shop, tmp_path
):
    receiver.answer = lambda _: web.Response(status=400)
    servers, has_hook = (tmp_path, database_url, redis_server.url), version != "0.1.0"
    hook = {"confirm_url": shop.url} if has_hook else {}
    settings = fake.settings("stripe") | {
        "webhook_urls": receiver.url,
        "webhook_secrets": SECRET,
        "public_url": "https://clock.a.example",
        "grace_seconds": 0,
    }
    with Deployment(*servers, release, **settings) as before:
        assert before.run("migrate").returncode == 0
        api, worker = before.api(), before.worker()
        fake.send_callbacks_to(api.url)
        keyed = store_every_kind(api.client, fake, version)
        wait_for(fake.is_quiet)
        wait_for(lambda: listed(api.client, "/v1/deliveries", status="retrying"))
        worker.stop()
        worker = before.worker(grace_seconds=3600, **hook)
        waiting = leave_waiting(api.client, fake, shop, has_hook)
        worker.stop()
        due = calls.overdue(api.client, id="due")
        answers = {path: ok(api.client.get(path)) for path in requests_to_repeat(api.client)}
        feed = listed(api.client, "/v1/events")
        delivery = listed(api.client, "/v1/deliveries", status="retrying")[-1]
        api.stop()
    assert any(event["type"] == "payment.dismissed" for event in feed) == (version != "0.1.0")

    with Deployment(*servers, **settings, **hook) as today:
        assert today.run("migrate").returncode == 0
        client = today.api().client
        for path, answer in answers.items():
            assert as_released(ok(client.get(path)), answer) == as_released(answer, answer), path
        assert ok(keyed_create(client))["id"] == keyed["id"]
        check_the_money_report(client)
        check_still_waiting(client, waiting)

        assert ok(client.post(f"/v1/deliveries/{delivery['id']}/replay")) == {"replayed": 1}
        assert delivery["id"] in [
            d["id"] for d in listed(client, "/v1/deliveries", status="sending")
        ]
        again = {"status": "retrying", "receiver_id": delivery["receiver_id"]}
        assert ok(client.post("/v1/deliveries/replay", json=again))["replayed"]

        receiver.answer = lambda _: None
        refused = len(receiver.received)
        today.worker()
        # The grace is over for each, and today's worker has had no answer either.
        wait_for(lambda: all("order.held" in calls.event_types(client, {"id": i}) for i in waiting))
        check_still_waiting(client, waiting)
        fake.api_faults, shop.is_down = Faults(), False
        for id_, (_, ending) in waiting.items():
            order = ended(client, {"id": id_})
            assert (order["status"], order["attempts_unverified"], order["unconfirmed"]) == (
                ending,
                False,
                False,
            )
        assert ended(client, due)["cancel_reason"] == "timeout"

        def accepted():
            return {each.body["id"]: each.body for each in receiver.received[refused:]}

        wait_for(lambda: all(event["id"] in accepted() for event in feed), 60)
        assert [as_released(accepted()[event["id"]], event) for event in feed] == feed
        receipt = ok(calls.report(client, {"id": "part-paid"}, amount=600), 201)
        assert receipt["order"]["status"] == "paid"

        ok(calls.update(client, {"id": "pending"}, amount=950))
        told = listed(client, "/v1/events")
        change_what_was_stored(client)
        now_told = listed(client, "/v1/events")
        assert len(now_told) > len(told) > len(feed)
        assert now_told[: len(told)] == told
        assert as_released(now_told[: len(feed)], feed) == feed
        audit = today.run("audit", "--json")
        assert (audit.returncode, json.loads(audit.stdout)["breaches"]) == (0, [])
