"""Both clients against a real server."""

import pickle
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from types import MappingProxyType
from uuid import uuid4

import pytest

from orderclock_client import AsyncClient, Client, errors
from tests.support.processes import API_KEY, READ_KEY
from tests.support.proxy import Proxy

PRICE = {"amount": 1000, "currency": "USD"}


def test_an_order_is_changed_extended_and_paid(clock):
    order = clock.orders.create(id=uuid4(), **PRICE, expires_in="15m", description="Two seats")
    changed = clock.orders.update(order.id, amount=900, version=order.version)
    assert (changed.amount, changed.description) == (900, "Two seats")
    assert clock.orders.update(order.id, description=None).description is None
    assert clock.orders.extend(order.id, expires_in=3600).expires_at > order.expires_at
    receipt = clock.orders.pay(order.id, provider="wallet", reference=order.id)
    assert receipt.order.status == "paid"
    assert clock.orders.history(order.id).payments == [clock.payments.get(receipt.payment.id)]


def test_refunds_are_listed_settled_and_kept(clock):
    order = clock.orders.cancel(clock.orders.create(**PRICE).id, note="Gone")
    for reference in ("late-1", "late-2"):
        clock.payments.report(order.id, provider="bank", reference=reference, **PRICE)
    first, second = clock.refunds.list(order_id=order.id, status="due", limit=1)
    assert clock.refunds.settle(first.id, reference="re-1").reference == "re-1"
    assert clock.refunds.keep(second.id).status == "kept"
    assert [each.outcome for each in clock.payments.list(order_id=order.id)] == ["late", "late"]


def test_attempts_and_reminders_are_set_listed_and_ended(clock):
    nudge = {"name": "nudge", "before_expiry": timedelta(minutes=5)}
    order = clock.orders.create(**PRICE, reminders=[nudge])
    attempt = clock.attempts.create(order.id, provider="bank", reference=order.id)
    assert [clock.attempts.close(order.id, attempt.id)] == list(clock.attempts.list(order.id))
    assert clock.reminders.set(order.id, "ask", after_paid=timedelta(days=7)).status == "waiting"
    dropped = clock.reminders.drop(order.id, "ask")
    due = {each.name: each.due_at for each in clock.reminders.list(order.id)}
    assert dropped.status == "dropped"
    assert due == {"nudge": order.expires_at - timedelta(minutes=5), "ask": None}


def test_the_calls_for_an_operator_reach_their_routes(clock):
    assert clock.pause.start(expires_in="1m", note="Bank") == clock.pause.get()
    assert clock.sweeps.run(shard=1, shards=2).paused
    assert not clock.pause.end().paused
    assert list(clock.orders.list_failing()) == list(clock.deliveries.list()) == []
    assert clock.deliveries.replay_all(status="failed").replayed == 0
    with pytest.raises(errors.ReceiverNotConfigured):
        clock.deliveries.replay_all(receiver_id="0" * 16, to_receiver_id="1" * 16)
    assert clock.deliveries.discard(receiver_id="0" * 16).discarded == 0


def test_metadata_keeps_every_digit(clock):
    metadata = {"long": 10**40 + 1, "fine": [Decimal("0.12345678901234567890123")], "名": "票"}
    order = clock.orders.create(**PRICE, metadata=metadata)
    assert order.metadata == metadata
    assert clock.orders.history(order.id).events[0].data.order.metadata == metadata


def test_a_frameworks_own_strings_and_mappings_are_sent(clock):
    text = type("SafeString", (str,), {})("Two seats")
    order = clock.orders.create(**PRICE, description=text, metadata=MappingProxyType({"a": 1}))
    assert (order.description, order.metadata) == ("Two seats", {"a": 1})


def test_a_timedelta_and_an_aware_datetime_are_exact_and_a_naive_one_is_refused(clock):
    span = timedelta(days=2, milliseconds=50)
    order = clock.orders.create(**PRICE, expires_in=span)
    assert order.expires_at - order.created_at == span
    moment = datetime.now(timezone(timedelta(hours=8))).replace(microsecond=0) + span
    assert clock.orders.create(**PRICE, expires_at=moment).expires_at == moment
    with pytest.raises(errors.InvalidRequest, match="UTC offset") as refusal:
        clock.orders.create(**PRICE, expires_at=datetime.now(UTC).replace(tzinfo=None) + span)
    assert [each.field for each in refusal.value.errors] == ["expires_at"]


def test_an_error_has_its_class_and_its_order_also_after_pickling(clock):
    order = clock.orders.cancel(clock.orders.create(**PRICE).id)
    with pytest.raises(errors.OrderClosed) as refusal:
        clock.orders.create(id=order.id, **PRICE)
    error = pickle.loads(pickle.dumps(refusal.value))
    assert (error.status, error.code, error.order) == (409, "order_closed", order)


def test_a_read_key_is_refused_a_write(served):
    with Client(served.url, READ_KEY, trust_env=False) as clock, pytest.raises(errors.ReadOnlyKey):
        clock.orders.create(**PRICE)


@pytest.mark.parametrize("ending", ["?x", "#x", " ", "%2Fhistory"])
def test_an_odd_id_never_finds_another_order(clock, ending):
    with pytest.raises(errors.OrderNotFound):
        clock.orders.get(clock.orders.create(**PRICE).id + ending)


@pytest.mark.parametrize("id", ["", ".", "..", "A-1/history", None])
def test_an_id_that_would_lead_to_another_route_is_refused(clock, id):
    with pytest.raises(ValueError, match="cannot be an id"):
        clock.orders.get(id)


def test_a_list_gives_every_item_or_one_page(clock):
    ids = [f"batch:{number}" for number in range(5)]
    batch = clock.orders.create_batch({"id": id, **PRICE} for id in ids)
    assert [each.id for each in batch.data] == ids
    everything = [each.id for each in clock.orders.list(limit=2)]
    assert [id for id in everything if id in ids] == ids
    cursor = clock.orders.list(limit=2).page().next_cursor
    assert [each.id for each in clock.orders.list(after=cursor)] == everything[2:]


def test_the_feed_goes_on_from_a_stored_cursor_and_is_empty_while_idle(clock):
    order = clock.orders.create(**PRICE)
    pages = clock.events.follow(order_id=order.id, wait=timedelta(milliseconds=10))
    assert [each.type for each in next(pages).data] == ["order.created"]
    idle = next(pages)
    assert idle.data == []
    clock.orders.cancel(order.id)
    resumed = next(clock.events.follow(order_id=order.id, after=idle.next_cursor))
    assert [each.type for each in resumed.data] == ["order.cancelled"]
    both = clock.events.list(order_id=order.id, type=["order.created", "order.cancelled"], limit=1)
    assert len(list(both)) == 2


def test_a_create_with_no_id_whose_response_is_lost_makes_one_order(served):
    with (
        Proxy(served.port) as proxy,
        Client(f"http://127.0.0.1:{proxy.port}", API_KEY, trust_env=False) as clock,
    ):
        proxy.drop_reply_to(b"lost response")
        order = clock.orders.create(**PRICE, description="lost response")
        assert proxy.dropped == 1
        assert [e.id for e in clock.orders.list() if e.description == "lost response"] == [order.id]


async def test_the_async_client_calls_lists_follows_and_raises(served):
    async with AsyncClient(served.url, API_KEY, trust_env=False) as clock:
        order = await clock.orders.create(**PRICE)
        pages = clock.events.follow(order_id=order.id)
        assert [each.type for each in (await anext(pages)).data] == ["order.created"]
        await clock.orders.cancel(order.id)
        assert [each.type for each in (await anext(pages)).data] == ["order.cancelled"]
        await pages.aclose()
        events = clock.events.list(order_id=order.id, limit=1)
        assert [each.data.order.version async for each in events] == [1, 2]
        assert len((await events.page()).data) == 1
        with pytest.raises(errors.OrderClosed):
            await clock.orders.extend(order.id, expires_in="1h")
