"""Settling and keeping refunds, and assigning and dismissing unmatched payments."""

import pytest

from tests.support.calls import (
    cancel,
    create,
    event_types,
    events,
    invalid,
    listed,
    ok,
    problem,
    read,
    refunds,
    report,
    sums,
)
from tests.support.fake_provider import FakeProvider
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def shop(new_deployment):
    with FakeProvider() as fake, new_deployment(**fake.settings("stripe")) as deployment:
        served = deployment.serve()
        fake.send_callbacks_to(served.url)
        yield served.client, fake
        wait_for(fake.is_quiet)
        audit = deployment.run("audit")
        assert audit.returncode == 0, audit.stdout


@pytest.fixture
def client(shop):
    return shop[0]


@pytest.fixture
def owed(client):
    """A cancelled order, and the path of the refund of its late payment."""
    order = ok(cancel(client, create(client)))
    ok(report(client, order), 201)
    return order, f"/v1/refunds/{refunds(client, order)[0]['id']}"


@pytest.fixture
def stray(shop):
    """The path of an unmatched payment."""
    client, fake = shop
    fake.pay(fake.open("stripe", None, 1000, "USD").reference)
    [payment] = wait_for(lambda: listed(client, "/v1/payments", outcome="unmatched"))
    return f"/v1/payments/{payment['id']}"


def test_a_settlement_keeps_its_reference_and_takes_no_other_field(client, owed):
    order, refund = owed
    told = events(client, order)
    invalid(client.post(f"{refund}/settle", json={"currency": "EUR"}), "currency")
    settled = ok(client.post(f"{refund}/settle", json={"reference": "re_1", "note": "By hand"}))
    assert (settled["status"], settled["reference"], settled["note"]) == (
        "settled",
        "re_1",
        "By hand",
    )
    again = client.post(f"{refund}/settle", json=[])
    assert (ok(again), again.headers["idempotent-replayed"]) == (settled, "true")
    problem(client.post(f"{refund}/keep"), 409, "refund_closed")
    *earlier, last = events(client, order)
    assert (earlier, last["data"]["refund"]) == (told, settled)


def test_money_that_is_kept_moves_to_amount_kept(client, owed):
    order, refund = owed
    told = events(client, order)
    kept = ok(client.post(f"{refund}/keep", json={"note": "Shipped after all"}))
    assert ok(client.post(f"{refund}/keep")) == kept == refunds(client, order, status="kept")[0]
    problem(client.post(f"{refund}/settle"), 409, "refund_closed")
    assert (read(client, order)["status"], sums(read(client, order))) == (
        "cancelled",
        (1000, 1000, 0, 0),
    )
    *earlier, last = events(client, order)
    assert (earlier, last["type"], last["data"]["refund"]) == (told, "refund.kept", kept)


def test_unmatched_money_is_assigned_once(client, stray):
    order, other = create(client), create(client)
    problem(client.post(f"{stray}/assign", json={"order_id": "none"}), 404, "order_not_found")
    for _ in range(2):
        receipt = ok(client.post(f"{stray}/assign", json={"order_id": order["id"]}))
        assert (receipt["payment"]["outcome"], receipt["order"]["status"]) == ("paid", "paid")
    assert event_types(client, order) == ["order.created", "payment.recorded", "order.paid"]
    problem(client.post(f"{stray}/assign", json={"order_id": other["id"]}), 409, "payment_conflict")
    problem(client.post(f"{stray}/dismiss"), 409, "payment_conflict")


def test_a_dismissal_is_told_once_with_no_order_and_a_report_undoes_it(client, stray):
    order, orders = create(client), listed(client, "/v1/orders")
    payment = ok(client.post(f"{stray}/dismiss", json={"note": "The other shop's"}))
    assert ok(client.post(f"{stray}/dismiss")) == payment
    assert (payment["outcome"], payment["note"]) == ("dismissed", "The other shop's")
    [event] = listed(client, "/v1/events", type="payment.dismissed")
    assert event["data"] == {"order": None, "payment": payment}
    assert [each["id"] for each in listed(client, "/v1/orders")] == [each["id"] for each in orders]
    problem(client.post(f"{stray}/assign", json={"order_id": order["id"]}), 409, "payment_conflict")

    receipt = ok(report(client, order, provider="stripe", reference=payment["reference"]), 201)
    assert receipt["order"]["status"] == "paid"
    assert listed(client, "/v1/events", type="payment.dismissed") == [event]
