"""The helpers for webhooks and hooks, given what a real server posts."""

import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from aiohttp import web
from standardwebhooks import Webhook

from orderclock_client import Hooks, Paid, UnreadableMessage, VerificationError
from tests.support.receiver import SECRET
from tests.support.waiting import wait_for

PRICE = {"amount": 1000, "currency": "USD"}
HALF = {"amount": 500, "currency": "USD"}
OTHER_SECRET = "whsec_" + "b3RoZXIh" * 4
hooks = Hooks(SECRET)


def signed(body, age=timedelta(0)):
    moment = datetime.now(UTC) - age
    return body, {
        "Webhook-Id": "1",
        "Webhook-Timestamp": str(int(moment.timestamp())),
        "Webhook-Signature": Webhook(SECRET).sign("1", moment, body),
    }


def awaitable(function):
    async def call(*arguments):
        return function(*arguments)

    return call


@pytest.fixture(params=["sync", "async"])
def answer(request):
    """Return a function that answers a hook through its sync or its async helper."""

    async def answer(hook, body, headers, function):
        if request.param == "sync":
            return getattr(hooks, hook)(body, headers, function)
        return await getattr(hooks, f"a{hook}")(body, headers, awaitable(function))

    return answer


def test_the_server_acts_on_each_answer_of_both_hooks(clock, shop, answer):
    def decide(order):
        halves = [Paid(provider="bank", reference=order.id + n, **HALF) for n in "12"]
        return halves if order.description == "paid twice" else "unpaid"

    def close(order, attempt):
        paid = Paid(reference=attempt.reference, paid_at=order.created_at, **PRICE)
        return paid if order.description == "paid at the checkout" else "closed"

    async def respond(received):
        hook = received.path.split("/")[-1]
        function = decide if hook == "confirm" else close
        return web.json_response(await answer(hook, received.raw, received.headers, function))

    shop.answer = respond
    expected = {"paid twice": "paid", "paid at the checkout": "paid", "unpaid": "cancelled"}
    ids = [clock.orders.create(**PRICE, description=each).id for each in expected]
    for id in ids:
        clock.attempts.create(id, provider="bank", reference=id)
        clock.orders.update(id, expires_in=0)
    wait_for(lambda: all(clock.orders.get(id).status != "pending" for id in ids), seconds=30)
    assert {each.description: each.status for each in map(clock.orders.get, ids)} == expected


def test_a_payment_that_is_processing_holds_its_order_until_it_is_released(clock, shop):
    shop.answer = lambda r: web.json_response(
        hooks.close(r.raw, r.headers, lambda *_: "processing")
    )
    id = clock.orders.create(**PRICE).id
    clock.attempts.create(id, provider="bank", reference=id)
    clock.orders.update(id, expires_in=0)
    [held] = wait_for(lambda: list(clock.orders.list_held(held_by="payment_processing")), 30)
    assert [each.id for each in clock.orders.list(held_by=held.order.held_by)] == [id]
    assert clock.orders.history(id).held_since == held.held_since
    [event] = clock.events.list(order_id=id, type="attempt.processing")
    assert event.data.attempt.processing
    assert clock.orders.release(order_ids=[id], note="Recalled").released == 1
    assert clock.orders.get(id).cancel_note == "Recalled"


async def test_a_probe_of_the_confirm_hook_is_answered_with_nothing_decided(answer):
    assert await answer("confirm", *signed(b'{"orders": []}'), pytest.fail) == {"orders": []}


@pytest.fixture
def order_json(clock, served):
    return served.client.get(f"/v1/orders/{clock.orders.create(**PRICE).id}").json()


@pytest.mark.parametrize(
    "fault",
    [
        lambda: 1 / 0,
        lambda: None,
        lambda: "paid",
        list,
        lambda: Paid(reference="has no provider", **PRICE),
        lambda: Paid(provider="bank", reference="1", amount=Decimal("19.99"), currency="USD"),
    ],
)
async def test_a_fault_makes_one_order_wait_and_is_logged(answer, order_json, fault, caplog):
    body = json.dumps({"orders": [order_json | {"id": id} for id in "ABC"]}).encode()
    said = await answer("confirm", *signed(body), lambda o: fault() if o.id == "B" else "unpaid")
    statuses = [(each["id"], each["status"]) for each in said["orders"]]
    assert statuses == [("A", "unpaid"), ("B", "wait"), ("C", "unpaid")]
    assert "could not confirm order B" in caplog.text


def test_a_webhook_is_read_with_any_of_the_secrets_and_keeps_every_digit(clock, shop):
    shop.answer = lambda received: None
    metadata = {"rate": Decimal("0.12345678901234567890123")}
    reminders = [{"name": "now", "before_expiry": "1h"}]
    order = clock.orders.create(**PRICE, metadata=metadata, reminders=reminders)
    received = wait_for(lambda: [e for e in shop.received if "event" in e.path], seconds=30)[0]
    event = Hooks(f"{OTHER_SECRET}, {SECRET}").event(received.raw, received.headers)
    assert (event.data.order.id, event.data.reminder.name) == (order.id, "now")
    assert event.data.order.metadata == metadata
    with pytest.raises(VerificationError):
        Hooks(OTHER_SECRET).event(received.raw, received.headers)


@pytest.mark.parametrize("hook", ["confirm", "close"])
async def test_a_changed_old_or_unsigned_request_is_refused(answer, hook):
    changed = (b"{ }", signed(b"{}")[1])
    for request in (changed, signed(b"{}", age=timedelta(hours=1)), (b"{}", {})):
        with pytest.raises(VerificationError):
            await answer(hook, *request, pytest.fail)


def test_a_request_that_was_meant_for_another_route_is_named():
    with pytest.raises(UnreadableMessage, match="no Event"):
        hooks.event(*signed(b'{"orders": []}'))


def test_an_empty_secret_is_refused():
    with pytest.raises(ValueError, match="WEBHOOK_SECRETS"):
        Hooks("")
