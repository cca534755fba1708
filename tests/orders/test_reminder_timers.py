"""Reminders ride every kind of timer, with no sweeper behind it."""

import pytest

from app.orders.models import Deadline, Draft, ReminderDraft, Update
from app.orders.pause import pause
from app.orders.rules.updates import update
from app.upkeep.audit import audit
from tests.support.inprocess import events, without_sweeper
from tests.support.waiting import eventually

HOUR = 3_600_000
BROKERS = {"rabbitmq": "rabbitmq_4", "rocketmq": "rocketmq"}


@pytest.fixture(
    params=[
        *("redis", "heap", "wheel", "poll", "keyspace"),
        *(pytest.param(name, marks=pytest.mark.broker) for name in BROKERS),
    ]
)
def timer_settings(request):
    settings = {"timer": (timer := request.param), "poll_seconds": 0.05}
    if timer in BROKERS:
        settings[f"{timer}_url"] = request.getfixturevalue(BROKERS[timer]).url
    if timer in ("redis", "keyspace"):
        redis = request.getfixturevalue("redis_server")
        redis.client().config_set("notify-keyspace-events", "Ex")
        settings["redis_url"] = redis.url
    return settings


@pytest.mark.parametrize("paused", [False, True], ids=["running", "paused"])
async def test_each_kind_fires_once_by_its_timer(
    migrated, timer_settings, postgres_url, open_on, run, paused
):
    async def order(id_, kind, ms):
        reminders = (ReminderDraft("r", kind, ms),)
        await service.creator.register(Draft(id_, 1, "USD", expires_in=HOUR, reminders=reminders))

    async def fired():
        return [event for event in await events(service) if event.reminder]

    async def have_fired(count):
        return len(await fired()) >= count

    service = await open_on(postgres_url, **timer_settings)
    if paused:
        await pause(service.database, Deadline(HOUR), None)
    await order("before-the-start", "at", await service.database.now())
    await run(*without_sweeper(service))
    await eventually(lambda: have_fired(1), 30)

    await order("nudged", "before_expiry", HOUR - 200)
    await order("paid", "after_paid", 200)
    await service.payment_service.pay_in_full("paid", "bank", "1")
    await order("shortened", "before_expiry", 60_000)
    sooner = Update({}, Deadline(60_200))
    await service.ledger.apply("shortened", lambda c: update(c, sooner, service.ledger.holds))
    await order("replaced", "before_expiry", 1)
    soon = ReminderDraft("r", "at", await service.database.now() + 200)
    await service.reminder_service.put("replaced", soon)
    await eventually(lambda: have_fired(5), 30)

    told = await fired()
    ids = sorted(event.order.id for event in told)
    assert ids == ["before-the-start", "nudged", "paid", "replaced", "shortened"]
    assert all(event.reminder.fired_at >= event.reminder.due_at for event in told)
    assert (await audit(service.database)).breaches == []
