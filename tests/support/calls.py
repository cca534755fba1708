"""Short names for the HTTP calls and checks that most API tests make."""

from datetime import UTC, datetime, timedelta
from uuid import uuid4

from tests.support.waiting import wait_for

TERMS = {"amount": 1000, "currency": "USD"}


def unique():
    return f"T-{uuid4().hex}"


def from_now(seconds):
    return (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()


def seconds_between(earlier, later):
    return (datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds()


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def problem(response, status, code):
    """Check that this is an RFC 9457 answer with the given code, and return it."""
    body = ok(response, status)
    assert response.headers["content-type"] == "application/problem+json"
    assert (body["code"], body["status"]) == (code, status)
    assert body["title"]
    assert body["detail"]
    return body


def invalid(response, *fields):
    """Check that this is a 422 that blames one of `fields`, and return what it says of it."""
    errors = problem(response, 422, "invalid_request")["errors"]
    messages = [error["message"] for error in errors if error["field"] in fields]
    assert messages, errors
    assert all(messages), errors
    return " ".join(messages)


def stored(order):
    """Return the order without the fields that depend on when and where it is read."""
    return {name: order[name] for name in order.keys() - {"remaining_ms", "countdown_url"}}


def sums(order):
    """Return the money that the order has received, kept, yet to refund, and refunded."""
    return tuple(order[f"amount_{name}"] for name in ("received", "kept", "refund_due", "refunded"))


def create(client, **fields):
    return ok(client.post("/v1/orders", json={"id": unique(), **TERMS, **fields}), 201)


def read(client, order):
    return ok(client.get(f"/v1/orders/{order['id']}"))


def extend(client, order, **fields):
    return client.post(f"/v1/orders/{order['id']}/extend", json=fields)


def update(client, order, **fields):
    return client.patch(f"/v1/orders/{order['id']}", json=fields)


def cancel(client, order, **fields):
    return client.post(f"/v1/orders/{order['id']}/cancel", json=fields)


def pay(client, order, **fields):
    body = {"provider": "wallet", "reference": unique(), **fields}
    return client.post(f"/v1/orders/{order['id']}/pay", json=body)


def report(client, order, **fields):
    body = {"provider": "bank", "reference": unique(), **TERMS, **fields}
    return client.post(f"/v1/orders/{order['id']}/payments", json=body)


def ended(client, order):
    """Wait for the order to leave `pending`, and return it."""
    wait_for(lambda: read(client, order)["status"] != "pending")
    return read(client, order)


def overdue(client, **fields):
    """Create an order, and return it once its deadline has passed."""
    order = create(client, expires_in=0.05, **fields)
    wait_for(lambda: seconds_between(order["expires_at"], from_now(0)) > 0.005)
    return order


def pages(client, path, **query):
    """Yield each page of a list, or of the feed up to its present end."""
    query = {"limit": 1000, **query}
    while True:
        page = ok(client.get(path, params=query))
        yield page
        if page["next_cursor"] is None or not page["data"]:
            return
        query["after"] = page["next_cursor"]


def listed(client, path, **query):
    return [item for page in pages(client, path, **query) for item in page["data"]]


def events(client, order):
    return listed(client, "/v1/events", order_id=order["id"])


def event_types(client, order):
    return [event["type"] for event in events(client, order)]


def payments(client, order):
    return listed(client, "/v1/payments", order_id=order["id"])


def refunds(client, order, **query):
    return [r for r in listed(client, "/v1/refunds", **query) if r["order_id"] == order["id"]]


def bearer(key):
    return {"Authorization": f"Bearer {key}"}
