"""What the pruner deletes, what it keeps, and what readers of the feed see of it."""

import pytest

from app.events import reader
from app.events.cursors import Cursor
from app.events.feed import CursorExpired
from app.events.webhooks import store
from app.events.webhooks.dispatcher import queue_from_feed
from app.events.webhooks.receivers import parse_receiver
from app.events.webhooks.registration import note_seen
from app.kit.errors import StartupError
from app.kit.times import DAY
from app.orders.models import ReminderDraft, Update
from app.orders.money import Money
from app.orders.rules import lifecycle, updates
from app.orders.store import lookups
from app.settings import load_settings
from app.upkeep import retention
from app.upkeep.audit import audit
from app.upkeep.history import read_history
from app.upkeep.retention import Pruner
from tests.support.inprocess import create, events, execute, listed
from tests.support.waiting import eventually

UNFINISHED = {"pending", "extended", "paying", "part-paid", "owed", "foreign"}
RECEIVER = parse_receiver("http://127.0.0.1:9/hook")  # never called


async def age(service, days=8):
    await service.sequencer.catch_up()
    await execute(service, f"UPDATE orders SET created_at = created_at - {days * DAY}")
    await execute(service, f"UPDATE event_batches SET written_at = written_at - {days * DAY}")


async def prune(service, configured=()):
    pruner = Pruner(service.database, 7 * DAY, list(configured))
    while await pruner.prune_some():
        pass
    assert (await audit(service.database, service.ledger.holds.grace)).breaches == []
    return await stored(service)


async def stored(service):
    return {order.id for order in await listed(service, lookups.orders)}


async def test_only_old_orders_that_are_finished_go(shop, monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 2)
    await age(shop, days=6)
    assert len(await prune(shop)) == 9
    assert len(await events(shop)) == shop.sequencer.head

    await age(shop, days=2)
    await create(shop, "recent")
    await shop.payment_service.pay_in_full("recent", "bank", "recent")
    assert await prune(shop) == UNFINISHED | {"recent"}
    assert {event.order.id for event in await events(shop)} == {"recent"}
    payments = {payment.reference for payment in await listed(shop, lookups.payments)}
    assert payments == {"part", "too-much", "euros", "stray", "recent"}
    empty = "SELECT id FROM event_batches WHERE id NOT IN (SELECT batch_id FROM events)"
    assert await execute(shop, empty) == []
    history = await read_history(shop.database, shop.sequencer, "extended")
    assert [event.type for event in history.events] == ["order.created", "order.extended"]


async def test_a_late_payment_or_a_call_to_make_keeps_an_old_order(shop):
    await shop.ledger.apply("paying", lambda start: lifecycle.cancel_on_request(start, None))
    await age(shop)
    await shop.payment_service.report("paid", Money("bank", "again", 1000, "USD"))
    await shop.refund_service.settle((await listed(shop, lookups.refunds, order_id="paid"))[0].id)
    assert await prune(shop) == UNFINISHED | {"paid"}

    await shop.attempt_service.close("paying", (await listed(shop, lookups.attempts))[0].id)
    assert "paying" not in await prune(shop)


async def test_a_waiting_reminder_keeps_an_old_order_until_it_is_dropped(shop):
    await shop.reminder_service.put("paid", ReminderDraft("review", "after_paid", 30 * DAY))
    await age(shop)
    assert await prune(shop) == UNFINISHED | {"paid"}
    await shop.reminder_service.drop("paid", "review")
    assert await prune(shop) == UNFINISHED


async def test_fired_reminders_past_terms_and_kept_refunds_go_with_their_order(service):
    await create(service, "a")
    cheaper = Update({"amount": 900})
    await service.ledger.apply("a", lambda c: updates.update(c, cheaper, service.ledger.holds))
    await service.payment_service.report("a", Money("bank", "1", 1000, "USD"))
    await service.refund_service.keep((await listed(service, lookups.refunds))[0].id, None)
    due = await service.reminder_service.put("a", ReminderDraft("thanks", "after_paid", 0))
    assert await service.reminder_service.fire_due([due.id])
    await age(service)
    tables = ("reminders", "past_terms", "refunds", "payments", "events", "event_batches")
    assert all([await execute(service, f"SELECT 1 FROM {table}") for table in tables])

    assert await prune(service) == set()
    assert [table for table in tables if await execute(service, f"SELECT 1 FROM {table}")] == []


async def test_an_undelivered_event_is_kept_until_it_is_discarded(shop):
    await note_seen(shop.database, RECEIVER, 0)
    await age(shop)
    assert len(await prune(shop)) == 9
    assert len(await events(shop)) == shop.sequencer.head

    async with shop.database.transaction() as session:
        await queue_from_feed(session, RECEIVER.id, None, shop.sequencer.head, 1000)
    [kept] = await events(shop, order_id="paid", types=["payment.recorded"])
    await execute(shop, "DELETE FROM deliveries WHERE batch_id <> :id", id=kept.batch_id)
    assert await prune(shop) == UNFINISHED | {"paid"}
    [(_, undelivered)] = await store.list_deliveries(shop.database, None, (0, ""), 10)
    assert undelivered == kept

    await execute(shop, f"UPDATE receivers SET seen_at = seen_at - {8 * DAY}")
    assert "paid" in await prune(shop)
    assert await store.discard(shop.database, RECEIVER.id) == 1
    assert await prune(shop, configured=[RECEIVER.id]) == UNFINISHED
    assert len(await execute(shop, "SELECT 1 FROM receivers")) == 1
    await prune(shop)
    assert await execute(shop, "SELECT 1 FROM deliveries UNION SELECT 1 FROM receivers") == []


@pytest.mark.parametrize("step", ["read_runs", "_events"])
@pytest.mark.parametrize("after", [0, None])
async def test_a_reader_that_races_the_pruner_sees_no_gap(shop, monkeypatch, step, after):
    await age(shop)
    await create(shop, "recent")
    real = getattr(reader, step)

    async def pruned_meanwhile(*args):
        monkeypatch.setattr(reader, step, real)
        await prune(shop)
        return await real(*args)

    monkeypatch.setattr(reader, step, pruned_meanwhile)
    if after is None:
        assert [event.order.id for event in await events(shop)] == ["recent"]
    else:
        with pytest.raises(CursorExpired):
            await shop.feed.read_page(after if after is None else Cursor(after), 1000)


async def test_workers_prune_by_the_setting(shop, open_on, database_url, run):
    assert not any(isinstance(loop, Pruner) for loop in shop.worker_loops())
    await age(shop)
    for _ in range(2):
        await run(*(await open_on(database_url, retention_days=7)).worker_loops())

    async def pruned():
        return await stored(shop) == UNFINISHED

    await eventually(pruned)


@pytest.mark.parametrize(
    ("name", "value"),
    [("RETENTION_DAYS", "6"), ("NIGHTLY_AT", "24:00"), ("NIGHTLY_AT", "03:00+08:00")],
)
def test_a_wrong_setting_is_named(monkeypatch, tmp_path, name, value):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(f"ORDERCLOCK_{name}", value)
    with pytest.raises(StartupError, match=name):
        load_settings()
