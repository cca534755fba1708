"""Long polls with a filter share one look at the feed, and still miss nothing.

Most tests make the sequencer's passes themselves, so that they can count its queries.
"""

import asyncio

import pytest

from app.db.base import DatabaseDown
from app.db.sql import Sql
from app.events.feed import CursorExpired
from app.kit.times import HOUR
from app.orders.rules import lifecycle
from tests.support.inprocess import create, execute, past
from tests.support.waiting import eventually


@pytest.fixture
def reads(service, monkeypatch):
    """Gains an item whenever a session is opened to read the feed."""
    # On a busy machine the sequencer also times a trivial query, whenever the wall clock says so.
    monkeypatch.setattr(service.sequencer._cost, "timing", lambda poll: poll)
    opened, reading = [], service.database.reading
    monkeypatch.setattr(service.database, "reading", lambda: opened.append(1) or reading())
    return opened


@pytest.fixture
async def start_polls(service):
    tasks = []

    async def start(*filters, after=None, wait=60):
        expected = len(service.sequencer.polls) + len(filters)
        polls = [service.feed.read_page(after, 100, wait=wait, **each) for each in filters]
        tasks.extend(started := [asyncio.create_task(poll) for poll in polls])
        await eventually(lambda: len(service.sequencer.polls) == expected)
        return started

    yield start
    service.sequencer.release_watchers()
    await asyncio.gather(*tasks, return_exceptions=True)


async def grow(service, *ids):
    await past(service, await service.database.now())
    await create(service, *ids, expires_in=HOUR)
    return await service.sequencer.catch_up()


async def cancel(service, order_id):
    await service.ledger.apply(order_id, lambda start: lifecycle.cancel_on_request(start, None))


async def told(poll):
    events, _ = await asyncio.wait_for(poll, 10)
    return [(event.type, event.order.id) for event in events]


async def test_events_for_others_cost_the_same_queries_however_many_polls_wait(
    service, start_polls, reads, monkeypatch
):
    monkeypatch.setattr("app.events.sequencer.GATHER", 0)

    async def cost(name):
        reads.clear()
        for n in range(5):
            await create(service, f"{name}-{n}", expires_in=HOUR)
            await service.sequencer.run_once()
        await service.sequencer.run_once()
        return len(reads)

    alone = await cost("alone")
    polls = await start_polls({"order_id": "awaited"})
    with_one = await cost("one")
    polls += await start_polls(
        *({"order_id": f"awaited-{n}"} for n in range(100)),
        *[{"types": ["order.paid", "refund.due"]}] * 50,
        *[{"order_id": "many-0", "types": ["order.paid"]}] * 50,
    )
    assert await cost("many") == with_one <= 2 * alone
    assert not any(poll.done() for poll in polls)


async def test_nothing_is_asked_for_polls_once_they_have_gone(service, start_polls, reads):
    [poll] = await start_polls({"order_id": "a"})
    poll.cancel()
    await asyncio.wait([poll])
    reads.clear()
    assert await service.sequencer.polls.look() is None
    assert reads == []


@pytest.mark.parametrize("placed", [True, False])
async def test_an_event_wakes_just_the_polls_that_it_concerns(service, start_polls, placed):
    await grow(service, "a", "b")
    _, end = await service.feed.read_page(None, 10)
    concerned = await start_polls(
        {"order_id": "a"},
        {"types": ["order.paid", "order.cancelled"]},
        {"order_id": "a", "types": ["order.cancelled"]},
        after=end,
    )
    others = await start_polls(
        {"order_id": "b"},
        {"types": ["order.created"]},
        {"order_id": "a", "types": ["order.paid"]},
        {"order_id": "b", "types": ["order.cancelled"]},
        after=end,
    )
    await cancel(service, "a")
    if placed:
        await service.sequencer.catch_up()
    await service.sequencer.polls.look()
    assert len(service.sequencer.polls) == len(others)
    for poll in concerned:
        assert await told(poll) == [("order.cancelled", "a")]


@pytest.mark.parametrize("filters", [{"order_id": "a"}, {"types": ["order.created"]}])
@pytest.mark.parametrize("placed", [True, False])
async def test_a_poll_answers_at_once_with_what_was_written_before_it(service, filters, placed):
    await create(service, "a", expires_in=HOUR)
    if placed:
        await service.sequencer.catch_up()
    poll = service.feed.read_page(None, 10, wait=60, **filters)
    assert await told(poll) == [("order.created", "a")]


async def test_polls_that_began_at_different_places_come_to_share_one_query(
    service, start_polls, reads
):
    for n in range(3):
        await start_polls({"order_id": f"awaited-{n}"})
        await grow(service, f"other-{n}")
    await service.sequencer.polls.look()
    reads.clear()
    await service.sequencer.polls.look()
    assert (len(reads), len(service.sequencer.polls)) == (1, 3)


async def test_an_empty_answer_has_a_cursor_past_the_events_of_others_and_before_its_own(
    service, start_polls, reads, monkeypatch
):
    monkeypatch.setattr("app.events.polls.TRUSTED_FOR", 3600)
    [poll] = await start_polls({"order_id": "a"})
    await grow(service, "other")
    await service.sequencer.polls.look()
    await grow(service, "a")
    reads.clear()
    service.sequencer.release_watchers()
    events, cursor = await poll
    assert (events, cursor.position, reads) == ([], 1, [])
    assert await told(service.feed.read_page(cursor, 10)) == [("order.created", "a")]


async def test_a_poll_that_nobody_has_looked_for_reads_for_itself_as_it_ends(
    service, start_polls, monkeypatch
):
    monkeypatch.setattr("app.events.polls.TRUSTED_FOR", 0)
    [poll] = await start_polls({"order_id": "a"})
    await grow(service, "a")
    service.sequencer.release_watchers()
    assert await told(poll) == [("order.created", "a")]


async def test_a_burst_hides_no_event_and_wakes_no_other_poll(service, start_polls):
    await grow(service, "old")
    first, last, by_type, *others = await start_polls(
        {"order_id": "n0"},
        {"order_id": "n19999"},
        {"types": ["order.cancelled"]},
        {"order_id": "other"},
        {"types": ["order.paid"]},
    )
    await grow(service, *(f"n{n}" for n in range(20_000)))
    await cancel(service, "old")
    await service.sequencer.polls.look()
    assert len(service.sequencer.polls) == len(others)
    assert await told(first) == [("order.created", "n0")]
    assert await told(last) == [("order.created", "n19999")]
    assert await told(by_type) == [("order.cancelled", "old")]


@pytest.mark.parametrize("regrown", [[], ["x"], ["x", "y"]])
async def test_a_restore_expires_the_cursor_of_a_waiting_poll_and_of_a_new_one(
    service, start_polls, regrown
):
    await grow(service, "lost")
    _, cursor = await service.feed.read_page(None, 10)
    [poll] = await start_polls({"order_id": "a"}, after=cursor)
    async with service.database.transaction() as session:
        for statement in ("DELETE FROM events", "DELETE FROM event_batches"):
            await session.run(Sql(statement))
        await session.run(Sql("UPDATE feed SET head = 0"))
    if regrown:
        await grow(service, *regrown)
    await service.sequencer.polls.look()
    for each in (poll, service.feed.read_page(cursor, 10, order_id="a", wait=60)):
        with pytest.raises(CursorExpired):
            await told(each)


async def test_pruning_expires_a_poll_only_if_it_takes_events_that_were_not_looked_at(
    service, start_polls
):
    [poll] = await start_polls({"order_id": "a"})
    await grow(service, "seen")
    await service.sequencer.polls.look()
    await execute(service, "UPDATE feed SET pruned = head")
    await service.sequencer.polls.look()
    assert len(service.sequencer.polls) == 1

    await grow(service, "a")
    await execute(service, "UPDATE feed SET pruned = head")
    await execute(service, "DELETE FROM events")
    await service.sequencer.polls.look()
    with pytest.raises(CursorExpired):
        await told(poll)


async def test_a_poll_waits_out_an_outage_and_hears_of_what_was_written_meanwhile(
    service, start_polls, run, monkeypatch
):
    [poll] = await start_polls({"order_id": "a"})
    refused = []

    def refuse():
        refused.append(1)
        raise DatabaseDown("down for this test")

    with monkeypatch.context() as outage:
        outage.setattr(service.database, "reading", refuse)
        await run(service.sequencer)
        await create(service, "a", expires_in=HOUR)
        await eventually(lambda: len(refused) > 1)
        assert not poll.done()
    assert await told(poll) == [("order.created", "a")]


async def test_polls_that_race_the_writes_of_another_process_each_hear_every_event_once(
    service, open_on, database_url, run
):
    other = await open_on(database_url)
    await run(service.sequencer, other.sequencer)

    async def follow(order_id):
        heard, cursor = [], None
        while "order.cancelled" not in heard:
            events, cursor = await service.feed.read_page(cursor, 10, None, order_id, wait=0.03)
            heard += [event.type for event in events]
        return heard

    ids = [f"o{n}" for n in range(20)]
    following = asyncio.gather(*map(follow, ids))
    for order_id in ids:
        await create(other, order_id, expires_in=HOUR)
        await cancel(other, order_id)
    assert await asyncio.wait_for(following, 20) == [["order.created", "order.cancelled"]] * 20
