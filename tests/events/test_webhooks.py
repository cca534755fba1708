import asyncio
import base64
import time
from email.utils import formatdate

import asyncpg
import msgspec
import pytest
from aiohttp import web
from standardwebhooks import Webhook
from structlog.testing import capture_logs

from app.db.sql import Sql
from app.events.webhooks import store
from app.events.webhooks.sending import Deliveries
from app.outbound.http import parse_retry_after
from app.schemas import answers
from tests.support.calls import ok
from tests.support.inprocess import create, ended, events
from tests.support.installation import HOLD
from tests.support.receiver import SECRET, Receiver
from tests.support.waiting import eventually, wait_for

HOUR = 3_600_000


@pytest.fixture
def start(migrated, open_on, database_url, receiver, run):
    async def start_(*urls, secrets=(SECRET,)):
        urls = list(urls or [receiver.url])
        service = await open_on(database_url, webhook_urls=urls, webhook_secrets=list(secrets))
        await run(*service.worker_loops())
        return service

    return start_


async def undelivered(service, status=None):
    await service.sequencer.catch_up()
    return [each for each, _ in await store.list_deliveries(service.database, status, (0, ""), 99)]


async def is_all_delivered(service):
    return not await undelivered(service)


def hang(received):
    return asyncio.sleep(60)


async def test_a_webhook_is_the_feeds_event_signed_with_every_secret(start, receiver):
    older = "whsec_" + base64.b64encode(b"the secret that is being retired").decode()
    service = await start(secrets=[older, SECRET])
    await create(service, "a", expires_in=50)
    await eventually(lambda: len(receiver.received) == 2)

    feed = msgspec.json.decode(
        msgspec.json.encode([answers.Event.of(e) for e in await events(service)])
    )
    assert sorted((each.body for each in receiver.received), key=lambda e: e["id"]) == feed
    for each in receiver.received:
        assert Webhook(older).verify(each.raw, each.headers)["id"] == each.headers["webhook-id"]
    await eventually(lambda: is_all_delivered(service))


async def test_workers_share_a_burst_and_send_each_event_once(installation, receiver):
    """The database's clock stands still, so no lease lapses however slow this machine is."""
    hooks = {"webhook_urls": [receiver.url], "webhook_secrets": [SECRET]}
    oc = await installation.start(**hooks)
    await installation.start("worker", **hooks)
    oc.clock.stopped_at = await oc.service.database.now() + 1000
    places = sum(Deliveries.at_once.values())

    async def once_both_workers_are_sending(_):
        await eventually(lambda: len(receiver.received) > places, 30)

    receiver.answer = once_both_workers_are_sending
    for batch in range(2):
        await oc.create(*(f"o{batch}-{n}" for n in range(600)))
    await eventually(lambda: len(receiver.received) >= 1200, 30)
    await eventually(lambda: is_all_delivered(oc.service), 30)
    oc.clock.skip(HOLD)
    await eventually(lambda: len({each.body["id"] for each in receiver.received}) == 2400, 30)
    await eventually(lambda: is_all_delivered(oc.service), 30)
    assert len(receiver.received) == 2400


async def test_a_new_receiver_starts_from_when_it_was_first_configured(
    open_on, database_url, start, receiver
):
    await create(await open_on(database_url), "before", expires_in=HOUR)
    api = await open_on(database_url, webhook_urls=[receiver.url], webhook_secrets=[SECRET])
    await create(api, "while-no-worker-ran", expires_in=HOUR)
    await create(await start(), "after", expires_in=HOUR)
    await eventually(lambda: receiver.about("while-no-worker-ran") and receiver.about("after"))
    assert receiver.about("before") == []


async def test_a_process_starts_while_a_frozen_worker_holds_its_receivers_row(
    open_on, postgres_url, receiver
):
    hooks = {"webhook_urls": [receiver.url], "webhook_secrets": [SECRET]}
    first = await open_on(postgres_url, **hooks)
    frozen = await asyncpg.connect(postgres_url)
    await frozen.execute("BEGIN; UPDATE receivers SET position = 0")
    second = await open_on(postgres_url, **hooks)
    await frozen.close()
    assert second.receivers == first.receivers


async def test_delivery_goes_on_after_the_database_is_restored(start, receiver):
    service = await start()
    await create(service, "a", "b", "c", expires_in=HOUR)

    async def all_accepted():
        return len(receiver.received) == 3 and not await undelivered(service)

    await eventually(all_accepted)
    async with service.database.transaction() as session:
        for table in ("deliveries", "events", "event_batches"):
            await session.run(Sql(f"DELETE FROM {table}"))
        await session.run(Sql("UPDATE feed SET head = 0"))
        await session.run(Sql("UPDATE receivers SET position = 0"))
    await create(service, "after", expires_in=HOUR)
    assert await eventually(lambda: receiver.about("after"))


async def test_a_receiver_can_be_limited_to_some_types(start, receiver):
    service = await start(f"{receiver.url}#order.paid+order.cancelled")
    await create(service, "paid", expires_in=HOUR)
    await service.payment_service.pay_in_full("paid", "wallet", "1")
    await create(service, "unpaid", expires_in=300)
    await eventually(lambda: receiver.about("paid") and receiver.about("unpaid"))
    assert sorted(each.body["type"] for each in receiver.received) == [
        "order.cancelled",
        "order.paid",
    ]


@pytest.mark.parametrize(
    ("status", "headers", "least_pause"),
    [
        (500, {}, 1),
        pytest.param(307, {"Location": "/elsewhere"}, 1, marks=pytest.mark.slow),
        pytest.param(429, {"Retry-After": "2"}, 2, marks=pytest.mark.slow),
    ],
)
async def test_a_refused_event_is_retried_under_its_id_and_delays_no_other(
    start, receiver, status, headers, least_pause
):
    def refuse_once(received):
        if receiver.about("refused") == [received]:
            return web.Response(status=status, headers=headers)
        return None

    receiver.answer = refuse_once
    service = await start()
    await create(service, "refused", expires_in=HOUR)
    await eventually(lambda: receiver.received)
    await create(service, "other", expires_in=HOUR)
    await eventually(lambda: len(receiver.received) == 3)

    first, other, second = receiver.received
    assert receiver.about("other") == [other]
    assert (second.raw, second.headers["webhook-id"]) == (first.raw, first.headers["webhook-id"])
    assert second.at - first.at >= least_pause
    assert second.path == "/hook"


async def test_a_hung_receiver_delays_no_other_and_no_cancel(start, receiver):
    with Receiver() as hung:
        hung.answer = hang
        service = await start(hung.url, receiver.url)
        orders = await create(service, *(f"o{n}" for n in range(400)), expires_in=200)
        await ended(service, *(order.id for order in orders))
        await eventually(lambda: len(receiver.received) == 800)
        assert 0 < len(hung.received) <= 2 * 64


async def test_an_endless_reply_is_not_read_to_its_end(start, receiver):
    async def endless():
        while True:
            yield b"x" * 65_536

    receiver.answer = lambda received: web.Response(body=endless())
    service = await start()
    await create(service, "a", expires_in=HOUR)

    async def accepted():
        return receiver.received and not await undelivered(service)

    await eventually(accepted, seconds=8)  # sooner than the request's own time limit


async def test_a_urls_secrets_reach_no_log_and_no_list(start):
    with capture_logs() as logs:
        service = await start(f"http://shop:hunter2@127.0.0.1:{Receiver().port}/hook?token=hunter2")
        await create(service, "a", expires_in=HOUR)
        [delivery] = await eventually(lambda: undelivered(service, "retrying"))
        await eventually(lambda: any(line["event"] == "a call failed" for line in logs))
    assert delivery.last_error == "cannot connect: Connection refused"
    assert "hunter2" not in f"{logs} {delivery}"


def test_what_a_removed_receiver_never_got_stays_in_sight_until_it_is_discarded(deployment):
    old = deployment.serve(webhook_urls=Receiver().url, webhook_secrets=SECRET)
    old.client.post("/v1/orders", json={"amount": 1, "currency": "USD"})
    [delivery] = wait_for(lambda: ok(old.client.get("/v1/deliveries?status=retrying"))["data"])
    old.stop()
    client = deployment.api().client
    assert ok(client.get("/v1/stats"))["webhooks_retrying"] == 1
    for receiver_id, discarded in (("0" * 16, 0), (delivery["receiver_id"], 1)):
        answer = client.post("/v1/deliveries/discard", json={"receiver_id": receiver_id})
        assert ok(answer) == {"discarded": discarded}
    assert ok(client.get("/v1/deliveries"))["data"] == []


@pytest.mark.slow
def test_what_a_killed_worker_was_delivering_is_taken_up_within_20_s(deployment, receiver):
    hooks = {"webhook_urls": receiver.url, "webhook_secrets": SECRET}
    receiver.answer = hang
    doomed = deployment.serve(**hooks)
    doomed.client.post("/v1/orders", json={"amount": 1, "currency": "USD"})
    wait_for(lambda: receiver.received)
    doomed.kill()
    receiver.answer = lambda received: None
    deployment.worker(**hooks)
    first, second = wait_for(lambda: len(receiver.received) == 2 and receiver.received, 25)
    assert (second.raw, second.at - first.at < 20) == (first.raw, True)


def test_retry_after_is_seconds_or_a_date_or_ignored():
    assert parse_retry_after("120") == 120_000
    assert 3_000_000 < parse_retry_after(formatdate(time.time() + 3600, usegmt=True)) <= HOUR
    assert [parse_retry_after(text) for text in ("soon", "-1", "", formatdate(0))] == [0] * 4
