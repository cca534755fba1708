"""During an upgrade, the last release runs on today's schema, and does no harm there."""

import pytest
from aiohttp import web

from tests.support import calls
from tests.support.calls import create, ended, listed, ok, pages
from tests.support.fake_provider import Faults
from tests.support.inprocess import execute
from tests.support.processes import Deployment
from tests.support.receiver import SECRET
from tests.support.releases import LAST, installed
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

# The release would give up on these. Each has its reason for waiting, and its rightful end.
IN_DOUBT = {
    "silent": ("attempts", "paid"),
    "debit": ("payment_processing", "paid"),
    "unconfirmed": ("confirm_hook", "cancelled"),
}


@pytest.fixture
def deployments(database_url, redis_server, fake, tmp_path):
    """The release's and today's."""
    servers = (tmp_path, database_url, redis_server.url)
    settings = fake.settings("stripe") | {"webhook_secrets": SECRET, "grace_seconds": 0.2}
    with (
        Deployment(*servers, installed(LAST), **settings) as old,
        Deployment(*servers, **settings) as today,
    ):
        yield old, today


def check_out(client, fake, order_id):
    checkout = fake.open("stripe", create(client, id=order_id)["id"], 1000, "USD")
    attempt = {"provider": "stripe", "reference": checkout.reference}
    ok(client.post(f"/v1/orders/{order_id}/attempts", json=attempt), 201)
    return checkout.reference


def held(client):
    return {e["order"]["id"]: e["order"]["held_by"] for e in listed(client, "/v1/held-orders")}


def warnings(client):
    return {each["code"] for each in ok(client.get("/v1/stats"))["warnings"]}


def outline(events):
    return [(event["id"], event["type"], event["timestamp"]) for event in events]


async def test_the_releases_worker_times_out_no_order_that_today_would_be_held(
    deployments, database_url, fake, shop, open_on
):
    old, today = deployments
    assert old.run("migrate").returncode == 0
    old_worker = old.worker(confirm_url=shop.url, max_wait_seconds=0.5)
    assert today.run("migrate").returncode == 0
    service, api = await open_on(database_url), today.api()
    client = api.client

    # Each has a twin, due a little later, which a mark of newer rules takes past the fence.
    twins = [f"{id_}-twin" for id_ in IN_DOUBT]
    fake.api_faults = Faults(error=1)
    for suffix in ("", "-twin"):
        fake.send_callbacks_to()
        fake.pay(check_out(client, fake, f"silent{suffix}"))
        wait_for(fake.is_quiet)
        fake.send_callbacks_to(api.url)
        fake.start_slow_payment(check_out(client, fake, f"debit{suffix}"))
        wait_for(fake.is_quiet)
        shop.says[create(client, id=f"unconfirmed{suffix}")["id"]] = {"status": "wait"}
    for id_ in [*IN_DOUBT, *twins]:
        ok(calls.update(client, {"id": id_}, expires_in=0.6 if id_ in twins else 0.1))
    await execute(service, "UPDATE orders SET rules = 999 WHERE id LIKE '%-twin'")
    assert [ended(client, {"id": id_})["cancel_reason"] for id_ in twins] == ["timeout"] * 3
    await execute(service, "UPDATE orders SET rules = NULL")

    assert ended(client, create(client, expires_in=0.05))["cancel_reason"] == "timeout"
    assert held(client) == {id_: why for id_, (why, _) in IN_DOUBT.items()}
    assert "old_worker" in warnings(client)
    assert old_worker.running

    today.worker(confirm_url=shop.url)
    assert old_worker.stop() == 0
    fake.api_faults, shop.says = Faults(), {}
    fake.pay(next(c.reference for c in fake.checkouts.values() if c.order_id == "debit"))
    for id_, (_, ending) in IN_DOUBT.items():
        order = ended(client, {"id": id_})
        assert (order["status"], order["attempts_unverified"], order["unconfirmed"]) == (
            ending,
            False,
            False,
        )
    wait_for(lambda: "old_worker" not in warnings(client))
    audit = today.run("audit")
    assert audit.returncode == 0, audit.stdout


def test_the_release_works_beside_what_only_today_writes(migrated, deployments, fake, receiver):
    old, today = deployments
    hooks = {"webhook_urls": receiver.url}
    old_api, new_api, old_worker = old.api(**hooks), today.api(**hooks), old.worker(**hooks)
    client = new_api.client

    # Only the release's worker runs, so it sends events that it does not know.
    fake.send_callbacks_to(new_api.url)
    fake.start_slow_payment(debit := check_out(client, fake, "debit"))
    assert ended(client, create(client, expires_in=0.05))["cancel_reason"] == "timeout"
    wait_for(lambda: "attempt.processing" in {each.body["type"] for each in receiver.received})

    # Today's worker queues a timeout's webhook itself, and the release then finds it in the feed.
    old_worker.freeze()
    receiver.answer = lambda _: web.Response(status=503)
    new_worker = today.worker(**hooks)
    ok(calls.update(client, {"id": "debit"}, expires_in=0.05))
    ended(client, create(client, expires_in=0.05))
    wait_for(lambda: "order.held" in calls.event_types(client, {"id": "debit"}))
    old_worker.thaw()
    receiver.answer = lambda _: None

    # The release's API ends an order that today's worker holds.
    fake.send_callbacks_to(old_api.url)
    fake.fail(debit)
    assert ended(client, {"id": "debit"})["cancel_reason"] == "timeout"

    feed = listed(client, "/v1/events")
    old_feed = [e for page in pages(old_api.client, "/v1/events", limit=2) for e in page["data"]]
    assert outline(old_feed) == outline(feed)
    ids = [
        [order["id"] for order in listed(api.client, "/v1/orders")] for api in (old_api, new_api)
    ]
    assert ids[0] == ids[1]
    wait_for(lambda: {each.body["id"] for each in receiver.received} == {e["id"] for e in feed}, 30)
    wait_for(lambda: not listed(client, "/v1/deliveries"))
    for worker in (old_worker, new_worker):
        assert worker.running
        assert '"level": "error"' not in worker.output
    audit = today.run("audit")
    assert audit.returncode == 0, audit.stdout
