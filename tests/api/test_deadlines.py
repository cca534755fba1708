"""Timing out, extending and cancelling."""

import pytest

from tests.support.calls import (
    cancel,
    create,
    ended,
    event_types,
    extend,
    from_now,
    invalid,
    listed,
    ok,
    overdue,
    pay,
    problem,
    read,
    report,
    seconds_between,
    stored,
    unique,
)

LONGEST_HOLD = 90 * 86_400


def test_an_unpaid_order_times_out_and_a_paid_one_never_does(client):
    paid = create(client, expires_in=1)
    unpaid = create(client, expires_in=1)
    ok(pay(client, paid), 201)
    order = ended(client, unpaid)
    assert (order["status"], order["cancel_reason"]) == ("cancelled", "timeout")
    assert (order["version"], order["remaining_ms"], order["paid_at"]) == (2, 0, None)
    assert seconds_between(unpaid["expires_at"], order["cancelled_at"]) >= 0
    assert read(client, paid)["status"] == "paid"
    assert listed(client, "/v1/failing-orders") == []


def test_an_extended_order_times_out_at_its_new_deadline(client):
    order = create(client, expires_in=1)
    extended = ok(extend(client, order, expires_in=1.5))
    assert seconds_between(extended["expires_at"], ended(client, order)["cancelled_at"]) >= 0
    assert event_types(client, order) == ["order.created", "order.extended", "order.cancelled"]


def test_an_extension_counts_from_now(client):
    order = create(client, expires_in=600)
    before = from_now(0)
    extended = ok(extend(client, order, expires_in="20m"))
    assert 1199.99 <= seconds_between(before, extended["expires_at"]) < 1260
    assert extended["version"] == 2
    assert stored(read(client, order)) == stored(extended)


def test_an_extension_sent_again_or_to_an_earlier_time_changes_nothing(client):
    order, later = create(client), from_now(2000)
    extended = ok(extend(client, order, expires_at=later))
    assert 0 <= seconds_between(later, extended["expires_at"]) < 0.001
    for again in ({"expires_at": later}, {"expires_at": from_now(1000)}, {"expires_in": 1}):
        assert stored(ok(extend(client, order, **again))) == stored(extended)
    assert event_types(client, order) == ["order.created", "order.extended"]


def test_no_extension_reaches_past_the_longest_hold_from_creation(client):
    order = create(client)
    ended(client, create(client, expires_in=0.01))  # so that now is later than its creation
    message = invalid(extend(client, order, expires_in=LONGEST_HOLD), "expires_in")
    assert str(LONGEST_HOLD) in message or "90 days" in message
    invalid(extend(client, order, expires_at=from_now(LONGEST_HOLD)), "expires_at")
    assert stored(read(client, order)) == stored(order)


@pytest.mark.parametrize("end", [cancel, pay])
def test_an_ended_order_cannot_be_extended(client, end):
    order = create(client)
    end(client, order).raise_for_status()
    problem(extend(client, order, expires_in=2000), 409, "order_closed")


def test_an_overdue_order_is_neither_revived_nor_ended_by_reads_and_refusals(unattended):
    order = overdue(unattended)
    problem(extend(unattended, order, expires_in=2000), 409, "deadline_passed")
    problem(pay(unattended, order), 409, "deadline_passed")
    assert read(unattended, order)["remaining_ms"] == 0
    assert stored(read(unattended, order)) == stored(order) | {"held_by": "worker"}
    assert event_types(unattended, order) == ["order.created"]


def test_a_cancel_is_final_and_safe_to_send_again(client):
    order = create(client)
    cancelled = ok(cancel(client, order, note="Out of stock"))
    assert (cancelled["status"], cancelled["cancel_reason"]) == ("cancelled", "requested")
    assert (cancelled["cancel_note"], cancelled["version"]) == ("Out of stock", 2)
    assert 0 <= seconds_between(order["created_at"], cancelled["cancelled_at"]) < 60
    assert stored(ok(cancel(client, order, note="Another note"))) == stored(cancelled)
    assert event_types(client, order) == ["order.created", "order.cancelled"]


def test_a_cancel_needs_no_body(client):
    cancelled = ok(client.post(f"/v1/orders/{create(client)['id']}/cancel"))
    assert (cancelled["status"], cancelled["cancel_note"]) == ("cancelled", None)


def test_cancelling_an_order_that_timed_out_keeps_its_reason(client):
    order = ended(client, overdue(client))
    assert stored(ok(cancel(client, order, note="Too late"))) == stored(order)


def test_a_paid_order_cannot_be_cancelled(client):
    paid = ok(pay(client, create(client)), 201)["order"]
    problem(cancel(client, paid), 409, "already_paid")
    assert stored(read(client, paid)) == stored(paid)


def test_every_write_to_an_unknown_order_is_a_404(client):
    ghost = {"id": unique()}
    for write in (cancel, pay, report):
        problem(write(client, ghost), 404, "order_not_found")
    problem(extend(client, ghost, expires_in=60), 404, "order_not_found")
