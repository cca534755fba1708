"""The feed."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

from tests.support.calls import (
    cancel,
    create,
    ended,
    events,
    extend,
    listed,
    ok,
    overdue,
    pages,
    refunds,
    report,
    stored,
)


def feed(client, **query):
    return ok(client.get("/v1/events", params=query))


def present_end(client):
    return list(pages(client, "/v1/events"))[-1]["next_cursor"]


def test_each_event_shows_the_order_as_its_change_left_it(client):
    created = create(client, metadata={"cart": 7})
    extended = ok(extend(client, created, expires_in=2000))
    paid = ok(report(client, created, amount=1200), 201)
    [due] = refunds(client, created)
    settled = ok(client.post(f"/v1/refunds/{due['id']}/settle"))
    last = ended(client, created)

    story = events(client, created)
    assert [(event["type"], event["data"]) for event in story] == [
        ("order.created", {"order": stored(created)}),
        ("order.extended", {"order": stored(extended)}),
        ("payment.recorded", {"order": stored(paid["order"]), "payment": paid["payment"]}),
        ("order.paid", {"order": stored(paid["order"])}),
        ("refund.due", {"order": stored(paid["order"]), "refund": due}),
        ("refund.settled", {"order": stored(last), "refund": settled}),
    ]
    assert [event["data"]["order"]["version"] for event in story] == [1, 2, 3, 3, 3, 4]
    assert len({event["id"] for event in story}) == len(story)
    assert story[0]["timestamp"] == created["created_at"]
    assert events(client, created) == story


def test_every_way_of_cancelling_writes_one_event_of_one_shape(client, unattended):
    by_timer = ended(client, overdue(client))
    by_request = ok(cancel(client, create(client)))
    by_report = ok(report(unattended, overdue(unattended)), 201)["order"]
    for api, order in [(client, by_timer), (client, by_request), (unattended, by_report)]:
        [event] = listed(api, "/v1/events", order_id=order["id"], type="order.cancelled")
        assert event.keys() == {"id", "type", "timestamp", "actor", "data"}
        assert event["timestamp"] == order["cancelled_at"]
        assert event["data"] == {"order": stored(order)}


def test_a_reader_resumes_from_its_cursor_and_sees_each_event_once(client):
    start = present_end(client)
    ids = [create(client)["id"] for _ in range(5)]
    paged = list(pages(client, "/v1/events", after=start, type="order.created", limit=2))
    assert [len(page["data"]) for page in paged] == [2, 2, 1, 0]
    assert [event["data"]["order"]["id"] for page in paged for event in page["data"]] == ids
    assert all(re.fullmatch(r"[A-Za-z0-9._~-]+", page["next_cursor"]) for page in paged)


def test_an_empty_page_has_a_cursor_to_poll_with(client):
    order = create(client)
    query = {"order_id": order["id"], "type": "order.cancelled"}
    empty = feed(client, **query)
    assert empty["data"] == []
    ok(cancel(client, order))
    assert len(feed(client, **query, after=empty["next_cursor"])["data"]) == 1


def test_a_long_poll_sits_through_other_events_and_answers_with_its_own(client):
    order = create(client, expires_in=1)
    with ThreadPoolExecutor(1) as pool:
        # This is longer than the client's own time limit, so only an early answer passes.
        poll = pool.submit(feed, client, order_id=order["id"], type="order.cancelled", wait=60)
        ended(client, overdue(client))
        [event] = poll.result()["data"]
    assert event["data"]["order"]["id"] == order["id"]


def test_a_long_poll_with_nothing_to_tell_answers_empty_after_its_wait(client):
    order = create(client)
    started = time.monotonic()
    page = feed(client, order_id=order["id"], type="order.paid", wait=1)
    assert time.monotonic() - started >= 0.95
    assert page["data"] == []
    assert page["next_cursor"]
