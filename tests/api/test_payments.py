"""Asking to pay, reporting money that has moved, and what becomes of it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.calls import (
    cancel,
    create,
    ended,
    event_types,
    from_now,
    listed,
    ok,
    overdue,
    pay,
    payments,
    problem,
    read,
    refunds,
    report,
    seconds_between,
    stored,
    sums,
    unique,
)


def part_paid(client):
    return ok(report(client, create(client), amount=400), 201)["order"]


def paid(client):
    return ok(pay(client, create(client)), 201)["order"]


def cancelled(client):
    return ok(cancel(client, create(client)))


def timed_out(client):
    return ended(client, overdue(client))


def owed(client, order):
    return [(r["amount"], r["currency"], r["reason"]) for r in refunds(client, order)]


@pytest.mark.parametrize(("start", "amount"), [(create, 1000), (part_paid, 600)])
def test_pay_pays_all_that_is_owed(client, start, amount):
    order, reference = start(client), unique()
    answer = ok(pay(client, order, reference=reference), 201)
    expected = {"order_id": order["id"], "provider": "wallet", "reference": reference}
    expected |= {"amount": amount, "currency": "USD", "outcome": "paid"}
    assert {name: answer["payment"][name] for name in expected} == expected
    assert (answer["order"]["status"], sums(answer["order"])) == ("paid", (1000, 1000, 0, 0))
    assert seconds_between(order["created_at"], answer["order"]["paid_at"]) >= 0
    assert stored(read(client, order)) == stored(answer["order"])
    assert payments(client, order)[-1] == answer["payment"]


@pytest.mark.parametrize(
    ("start", "code"),
    [(paid, "already_paid"), (cancelled, "order_closed"), (timed_out, "order_closed")],
)
def test_a_refused_pay_records_nothing(client, start, code):
    order, reference = start(client), unique()
    problem(pay(client, order, reference=reference), 409, code)
    assert stored(read(client, order)) == stored(order)
    ok(pay(client, create(client), reference=reference), 201)


EUROS = {"amount": 700, "currency": "eur"}
EUROS_BACK = [(700, "EUR", "wrong_currency")]


@pytest.mark.parametrize(
    ("start", "money", "outcome", "status", "totals", "due"),
    [
        (create, {}, "paid", "paid", (1000, 1000, 0, 0), []),
        (create, {"currency": "usd"}, "paid", "paid", (1000, 1000, 0, 0), []),
        (create, {"amount": 1001}, "paid", "paid", (1001, 1000, 1, 0), [(1, "USD", "excess")]),
        (create, {"amount": 999}, "partial", "pending", (999, 999, 0, 0), []),
        (part_paid, {"amount": 100}, "partial", "pending", (500, 500, 0, 0), []),
        (part_paid, {"amount": 600}, "paid", "paid", (1000, 1000, 0, 0), []),
        (part_paid, {}, "paid", "paid", (1400, 1000, 400, 0), [(400, "USD", "excess")]),
        (paid, {}, "duplicate", "paid", (2000, 1000, 1000, 0), [(1000, "USD", "duplicate")]),
        (cancelled, {}, "late", "cancelled", (1000, 0, 1000, 0), [(1000, "USD", "late")]),
        (timed_out, {}, "late", "cancelled", (1000, 0, 1000, 0), [(1000, "USD", "late")]),
        (create, EUROS, "wrong_currency", "pending", (0, 0, 0, 0), EUROS_BACK),
        (paid, EUROS, "wrong_currency", "paid", (1000, 1000, 0, 0), EUROS_BACK),
        (cancelled, EUROS, "wrong_currency", "cancelled", (0, 0, 0, 0), EUROS_BACK),
    ],
)
def test_a_report_says_what_became_of_the_money(client, start, money, outcome, status, totals, due):
    order = start(client)
    answer = ok(report(client, order, **money), 201)
    assert answer["payment"]["outcome"] == outcome
    assert (answer["order"]["status"], sums(answer["order"])) == (status, totals)
    assert answer["order"]["version"] == order["version"] + 1
    assert owed(client, order) == due
    assert stored(read(client, order)) == stored(answer["order"])
    assert payments(client, order)[-1] == answer["payment"]


@pytest.mark.parametrize(("start", "reason"), [(timed_out, "reported_late"), (cancelled, "late")])
def test_money_paid_before_the_deadline_does_not_revive_a_cancelled_order(client, start, reason):
    order = start(client)
    answer = ok(report(client, order, paid_at=order["created_at"]), 201)
    assert (answer["payment"]["outcome"], answer["order"]["status"]) == ("late", "cancelled")
    assert owed(client, order) == [(1000, "USD", reason)]


def test_money_paid_on_the_deadline_pays_an_order_that_is_still_pending(unattended):
    order = overdue(unattended)
    answer = ok(report(unattended, order, paid_at=order["expires_at"]), 201)
    assert (answer["payment"]["outcome"], answer["order"]["status"]) == ("paid", "paid")
    assert answer["payment"]["paid_at"] == order["expires_at"]


def test_a_late_report_ends_an_overdue_order_there_and_then(unattended):
    order = overdue(unattended)
    answer = ok(report(unattended, order), 201)
    assert (answer["payment"]["outcome"], answer["order"]["cancel_reason"]) == ("late", "timeout")
    assert owed(unattended, order) == [(1000, "USD", "late")]
    assert event_types(unattended, order).count("order.cancelled") == 1


@pytest.mark.parametrize("paid_at", [{}, {"paid_at": "2999-01-01T00:00:00Z"}], ids=str)
def test_paid_at_is_now_by_default_and_at_the_latest(client, paid_at):
    order = create(client)
    payment = ok(report(client, order, **paid_at), 201)["payment"]
    assert payment["outcome"] == "paid"
    assert 0 <= seconds_between(order["created_at"], payment["paid_at"]) < 60


@pytest.mark.parametrize("send", [pay, report])
def test_a_payment_sent_many_times_at_once_is_recorded_once(client, send):
    order, reference = create(client), unique()
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: send(client, order, reference=reference), range(8)))
    assert sorted(answer.status_code for answer in answers) == [200] * 7 + [201]
    [payment] = payments(client, order)
    assert [answer.json()["payment"] for answer in answers] == [payment] * 8
    assert (sums(read(client, order)), read(client, order)["version"]) == ((1000, 1000, 0, 0), 2)


def test_a_pay_that_the_provider_then_reports_is_one_payment(client):
    order, name = create(client), {"provider": "card", "reference": unique()}
    first = ok(pay(client, order, **name), 201)
    assert ok(report(client, order, **name, paid_at=from_now(-1)))["payment"] == first["payment"]


def test_a_payment_sent_again_with_another_order_or_amount_is_a_conflict(client):
    order, other = create(client), create(client)
    name = {"provider": "card", "reference": unique()}
    ok(report(client, order, **name), 201)
    problem(report(client, order, **name, amount=999), 409, "payment_conflict")
    problem(report(client, order, **name, currency="EUR"), 409, "payment_conflict")
    problem(report(client, other, **name), 409, "payment_conflict")
    problem(pay(client, other, **name), 409, "payment_conflict")
    assert stored(read(client, other)) == stored(other)
    ok(report(client, other, **name | {"provider": "another"}), 201)


def test_one_payment_sent_to_many_orders_at_once_pays_one(client):
    orders, reference = [create(client) for _ in range(8)], unique()
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda order: report(client, order, reference=reference), orders))
    assert sorted(answer.status_code for answer in answers) == [201] + [409] * 7
    assert sum(read(client, order)["amount_received"] for order in orders) == 1000


def test_payments_are_listed_oldest_first_by_order_and_outcome(client):
    order = create(client)
    sent = [ok(report(client, order, amount=400), 201)["payment"] for _ in range(4)]
    assert [payment["outcome"] for payment in sent] == ["partial", "partial", "paid", "duplicate"]
    assert listed(client, "/v1/payments", order_id=order["id"], limit=1) == sent
    assert listed(client, "/v1/payments", order_id=order["id"], outcome="partial") == sent[:2]
    duplicates = listed(client, "/v1/payments", outcome="duplicate")
    assert duplicates[-1] == sent[-1]
    assert {payment["outcome"] for payment in duplicates} == {"duplicate"}


def test_a_payment_can_be_read_by_its_id(client):
    payment = ok(report(client, create(client)), 201)["payment"]
    assert ok(client.get(f"/v1/payments/{payment['id']}")) == payment
    for unknown in ("pay_" + "0" * 32, "%00"):
        problem(client.get(f"/v1/payments/{unknown}"), 404, "payment_not_found")


def test_a_provider_whose_adapter_is_off_keeps_the_name_that_the_shop_gives_it(client):
    payment = ok(report(client, create(client), provider="PayPal"), 201)["payment"]
    assert payment["provider"] == "PayPal"
