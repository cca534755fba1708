"""What a shop that speaks only to its broker can rely on, whichever broker that is."""

import base64
import json
from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from app.events.webhooks.store import list_deliveries
from app.integrations.delay_server.wiring import delay_server_loops
from app.kit.loops import running
from app.orders.models import Update
from app.orders.money import Money
from app.orders.rules.updates import update
from app.orders.store import lookups
from app.schemas import answers
from tests.support.inprocess import create, ended, events, listed, read
from tests.support.proxy import Proxy
from tests.support.waiting import eventually

pytestmark = pytest.mark.broker

PATIENCE = 60  # a broker may hold a dead worker's messages for a while


class Shop:
    """The shop's side of three fresh topics."""

    def __init__(self, kind, broker):
        self.broker = broker
        self.topics = topics = broker.make_topics()
        self.settings = {
            "delay_server": kind,
            f"{kind}_url": broker.url,
            "orders_topic": topics.orders,
            "events_topic": topics.events,
            "dead_letter_topic": topics.dead_letters,
        }

    async def send(self, *bodies, headers=None):
        for body in bodies:
            await self.broker.send(self.topics.orders, body, headers)

    async def events(self, count):
        """Wait for so many events, and return them by id. Any of them may come twice."""

        async def enough():
            messages = await self.broker.read(self.topics.events)
            found = {json.loads(message.body)["id"]: message for message in messages}
            return len(found) >= count and found

        return await eventually(enough, PATIENCE)

    async def dead_letters(self, count):
        """Wait for so many dead letters, and return them by the body that each holds."""

        async def enough():
            found = {}
            for message in await self.broker.read(self.topics.dead_letters):
                told = json.loads(message.body)
                assert message.headers["code"] == told["code"]
                raw = told.get("body_base64")
                found[base64.b64decode(raw) if raw else told["body"].encode()] = told
            return len(found) >= count and found

        return await eventually(enough, PATIENCE)


@pytest.fixture(params=["kafka", "rabbitmq-3", "rabbitmq-4", "rocketmq"])
def shop(request):
    broker = request.getfixturevalue(request.param.replace("-", "_"))
    return Shop(request.param.partition("-")[0], broker)


def order(id_, **fields):
    return json.dumps({"id": id_, "amount": 1999, "currency": "USD", **fields}).encode()


def worker(service):
    return running([*service.worker_loops(), *delay_server_loops(service)])


async def order_ids(service):
    return {each.id for each in await listed(service, lookups.orders)}


async def test_orders_come_in_and_their_events_go_out_and_repeats_are_harmless(
    shop, open_on, postgres_url
):
    passed = (datetime.now(UTC) - timedelta(minutes=5)).isoformat()
    early, overdue = order("early", expires_in=0.2), order("overdue", expires_at=passed)
    nameless, key = order(None, description="两张票"), {"Idempotency-Key": "cart-7"}
    await shop.send(early, early, overdue)  # no worker has ever run
    await shop.send(nameless, headers=key)

    service = await open_on(postgres_url, **shop.settings)
    async with worker(service):
        await shop.events(5)
        assert [each.cancel_reason for each in await ended(service, "early", "overdue")] == [
            "timeout"
        ] * 2
        await shop.send(early, overdue)
        await shop.send(nameless, headers=key)
        await shop.send(order("last", expires_in=0.5))
        published = await shop.events(7)

    feed = await events(service)
    assert sorted((event.order.id, event.type) for event in feed) == sorted(
        [(id_, "order.created") for id_ in ("early", "overdue", "last")]
        + [(id_, "order.cancelled") for id_ in ("early", "overdue", "last")]
        + [(service.tokens.order_id_for("cart-7"), "order.created")]
    )
    for event in feed:
        message = published[event.id]
        assert message.body == msgspec.json.encode(answers.Event.of(event))
        assert (message.headers["event-id"], message.headers["event-type"]) == (
            event.id,
            event.type,
        )
    assert not await shop.broker.read(shop.topics.dead_letters)


async def test_a_free_order_with_a_reminder_comes_in_and_every_kind_of_event_goes_out(
    shop, migrated, open_on, postgres_url
):
    reminders = [{"name": "nudge", "before_expiry": "1h"}]
    free = order("free", amount=0, metadata=[], reminders=reminders)
    await shop.send(free)
    service = await open_on(postgres_url, **shop.settings)
    payments, holds = service.payment_service, service.ledger.holds
    async with worker(service):
        await shop.events(2)
        await service.ledger.apply("free", lambda c: update(c, Update({"amount": 5}), holds))
        await payments.report("free", Money("bank", "t-1", 5, "EUR"))
        await payments.refunds.keep((await listed(service, lookups.refunds))[0].id, None)
        await payments.keep_unmatched(Money("bank", "t-2", 5, "USD"))
        await payments.dismiss((await listed(service, lookups.payments))[-1].id, None)
        published = {m.headers["event-type"]: m for m in (await shop.events(7)).values()}

    data = {type_: json.loads(message.body)["data"] for type_, message in published.items()}
    created = data["order.created"]["order"]
    assert (created["amount"], created["metadata"]) == (0, {})
    assert data["order.reminder"]["reminder"]["name"] == "nudge"
    assert data["order.updated"]["order"]["amount"] == 5
    assert data["refund.kept"]["refund"]["status"] == "kept"
    assert (data["payment.dismissed"]["order"], published["payment.dismissed"].key) == (None, None)


async def test_a_malformed_message_goes_to_the_dead_letters_and_its_neighbours_go_through(
    shop, open_on, postgres_url
):
    huge = order("huge", description="x" * 100_000)
    reasons = {
        b"{id: 1}": ("invalid_request", "body is not JSON"),
        b"\xff\xfe\x00order": ("invalid_request", "body is not UTF-8"),
        b"": ("invalid_request", "body is not JSON"),
        order("typo", expires="15m"): ("invalid_request", "expires is not a field"),
        order(None): ("invalid_request", "id is needed"),
        order("far", expires_in="9999d"): ("invalid_request", "goes past the longest hold"),
        order("taken", amount=5): ("order_exists", "another amount"),
        huge: ("body_too_large", "64 KiB"),
    }
    service = await open_on(postgres_url, **shop.settings)
    await create(service, "taken", amount=1999)
    good = [f"good-{number}" for number in range(len(reasons))]
    for bad, id_ in zip(reasons, good, strict=True):
        await shop.send(bad, order(id_))

    async with worker(service):
        dead = await shop.dead_letters(len(reasons))
        await shop.events(len(good) + 1)

    for body, (code, words) in reasons.items():
        told = dead[body[: 64 * 1024]]
        assert (told["code"], told["size"]) == (code, len(body))
        assert words in told["detail"]
    assert await order_ids(service) == {"taken", *good}
    assert (await read(service, "taken")).amount == 1999


async def test_a_message_is_acknowledged_after_its_commit_and_not_before(
    shop, open_on, postgres, stack
):
    tries = []

    def lose_the_second_order(_, chunk, is_reply):
        if b"never-stored" in chunk:
            tries.append(chunk)
        return b"never-stored" not in chunk

    proxy = stack.enter_context(Proxy(postgres.port))
    proxy.tap = lose_the_second_order
    url = proxy.reroute(postgres.create_database())
    first = await open_on(url, **shop.settings)
    async with running(delay_server_loops(first)):
        await shop.send(order("stored"))
        await eventually(lambda: read(first, "stored"), PATIENCE)
        await shop.send(order("never-stored"))
        await eventually(lambda: len(tries) >= 2, PATIENCE)
    assert await order_ids(first) == {"stored"}

    # On an empty database, each message that comes again shows as an order.
    second = await open_on(postgres.create_database(), **shop.settings)
    async with running(delay_server_loops(second)):
        await eventually(lambda: read(second, "never-stored"), PATIENCE)
    assert await order_ids(second) == {"never-stored"}


async def test_orders_end_while_the_broker_is_away_and_their_events_arrive_later(
    shop, open_on, postgres_url
):
    service = await open_on(postgres_url, **shop.settings)

    async def deliveries():
        found = await list_deliveries(service.database, None, (0, ""), 100)
        return [delivery for delivery, _ in found]

    async def one_has_failed():
        return any(delivery.last_error for delivery in await deliveries())

    async def none_is_left():
        return not await deliveries()

    loops = delay_server_loops(service)
    intake = loops[0]
    async with running([*service.worker_loops(), *loops]):
        await shop.send(order("before"))
        await shop.events(1)
        shop.broker.freeze()
        try:
            await create(service, "during", expires_in=100)
            await ended(service, "during")
            await eventually(one_has_failed, PATIENCE)
            await eventually(lambda: intake.error, PATIENCE)
        finally:
            shop.broker.thaw()
        await shop.send(order("after"))
        published = await shop.events(4)
        await eventually(none_is_left, PATIENCE)
        await eventually(lambda: intake.error is None, PATIENCE)

    assert published.keys() == {event.id for event in await events(service)}
    assert await order_ids(service) == {"before", "during", "after"}
