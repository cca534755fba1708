"""The pause and late registrations, over HTTP."""

from unittest.mock import ANY

import pytest

from tests.support.calls import (
    TERMS,
    create,
    ended,
    extend,
    from_now,
    invalid,
    ok,
    problem,
    read,
    unique,
)
from tests.support.processes import READ_KEY

NOT_PAUSED = {"paused": False, "expires_at": None, "note": None, "version": ANY}


@pytest.fixture
def client(served):
    yield served.client
    served.client.delete("/v1/pause")


def test_a_pause_is_set_read_replaced_and_ended(client):
    assert ok(client.get("/v1/pause")) == NOT_PAUSED
    first = ok(client.post("/v1/pause", json={"expires_in": "24h", "note": "Bank <down>"}))
    assert (first["paused"], first["note"]) == (True, "Bank <down>")
    second = ok(client.post("/v1/pause", json={"expires_at": from_now(600)}))
    assert second["expires_at"] < first["expires_at"]
    reader = {"Authorization": f"Bearer {READ_KEY}"}
    assert ok(client.get("/v1/pause", headers=reader)) == second
    problem(client.delete("/v1/pause", headers=reader), 403, "read_only_key")

    late = {"expires_at": from_now(-60), "allow_overdue": True}
    held, extended = create(client, **late), create(client, **late)
    assert ok(client.post("/v1/sweeps"))["paused"]
    ok(extend(client, extended, expires_in="1h"))
    assert ok(client.delete("/v1/pause")) == ok(client.delete("/v1/pause")) == NOT_PAUSED
    assert ended(client, held)["cancel_reason"] == "timeout"
    assert read(client, extended)["status"] == "pending"


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({}, "expires_in"),
        ({"expires_in": 0}, "expires_in"),
        ({"expires_in": "24h1s"}, "expires_in"),
        ({"expires_at": "2020-01-01T00:00:00Z"}, "expires_at"),
        ({"expires_in": 5, "reason": "x"}, "reason"),
    ],
)
def test_a_bad_pause_names_its_field_and_pauses_nothing(client, body, field):
    invalid(client.post("/v1/pause", json=body), field)
    assert ok(client.get("/v1/pause")) == NOT_PAUSED


def test_allow_overdue_takes_a_deadline_that_has_passed_and_is_none_of_the_terms(client):
    order = {"id": unique(), **TERMS, "expires_at": from_now(-3600)}
    other = order | {"id": unique(), "allow_overdue": True}
    invalid(client.post("/v1/orders", json=order), "expires_at")
    invalid(client.post("/v1/orders", json=order | {"allow_overdue": "yes"}), "allow_overdue")
    invalid(client.post("/v1/orders/batch", json={"orders": [other, order]}), "orders.1.expires_at")
    invalid(
        client.post("/v1/orders", json=TERMS | {"expires_in": -1e11, "allow_overdue": True}),
        "expires_in",
    )

    ok(client.post("/v1/pause", json={"expires_in": 60}))
    ok(client.post("/v1/orders", json=order | {"allow_overdue": True}), 201)
    ok(client.post("/v1/orders/batch", json={"orders": [other, order]}))
    ok(client.delete("/v1/pause"))
    assert [ended(client, each)["cancel_reason"] for each in (order, other)] == ["timeout"] * 2
