"""Which cursors the feed accepts. tests/e2e/test_restore.py restores real backups."""

import asyncio

import pytest

from app.db.sql import Sql
from app.events.cursors import Cursor
from app.events.feed import CursorExpired
from app.kit.times import HOUR
from app.upkeep.retention import Pruner
from tests.support.inprocess import create, execute, past
from tests.support.waiting import eventually


async def grow(service, *ids):
    """Write one batch of events, in a millisecond of its own, and return the feed's end."""
    await past(service, await service.database.now())
    await create(service, *ids, expires_in=HOUR)
    return (await service.feed.read_page(None, 1000))[1]


async def after(service, cursor):
    return [event.order.id for event in (await service.feed.read_page(cursor, 1000))[0]]


async def lose_the_feed(service):
    async with service.database.transaction() as session:
        for table in ("events", "event_batches"):
            await session.run(Sql(f"DELETE FROM {table}"))
        await session.run(Sql("UPDATE feed SET head = 0"))


async def prune(service):
    await past(service, await service.database.now())
    pruner = Pruner(service.database, 0, [])
    while await pruner.prune_some():
        pass
    await execute(service, "DELETE FROM event_batches")  # as when their orders have ended


async def test_a_cursor_of_an_empty_feed_always_works(service):
    _, start = await service.feed.read_page(None, 10)
    await grow(service, "lost")
    await lose_the_feed(service)
    await grow(service, "new")
    assert await after(service, start) == ["new"]


async def test_a_cursor_inside_a_batch_works_until_another_batch_is_there(service):
    await grow(service, "a", "b", "c")
    _, inside = await service.feed.read_page(None, 1)
    assert await after(service, inside) == ["b", "c"]
    await lose_the_feed(service)
    await grow(service, "x", "y", "z")
    with pytest.raises(CursorExpired):
        await after(service, inside)


async def test_a_cursor_expires_if_its_batch_was_given_another_place(service):
    await grow(service, "a", "b", "c")
    _, inside = await service.feed.read_page(None, 2)
    await execute(service, "UPDATE event_batches SET last_position = 4")
    await execute(service, "UPDATE feed SET head = 4")
    with pytest.raises(CursorExpired):
        await after(service, inside)


async def test_a_cursor_is_still_checked_when_its_batch_is_pruned(service):
    lost = await grow(service, "lost")
    await lose_the_feed(service)
    genuine = await grow(service, "kept")
    await prune(service)
    assert lost.position == genuine.position
    assert await service.feed.read_page(None, 10) == ([], genuine)
    assert await after(service, genuine) == []
    with pytest.raises(CursorExpired):
        await after(service, lost)


async def test_a_cursor_works_where_the_old_release_has_pruned(service):
    await grow(service, "a")
    await prune(service)
    cursor = await grow(service, "b")
    await execute(service, "UPDATE feed SET pruned = head")
    await execute(service, "DELETE FROM event_batches")
    await grow(service, "c")
    assert await after(service, cursor) == ["c"]


@pytest.mark.parametrize("regrown", [[], ["x", "y"]])
async def test_a_long_poll_ends_when_its_cursor_is_lost(service, regrown):
    cursor = await grow(service, "lost")
    poll = asyncio.create_task(service.feed.read_page(cursor, 10, wait=60))
    await eventually(lambda: service.sequencer._watchers)
    await lose_the_feed(service)
    if regrown:
        await grow(service, *regrown)
    await service.sequencer.catch_up()
    with pytest.raises(CursorExpired):
        await asyncio.wait_for(poll, 10)


@pytest.mark.parametrize(("stopped_before", "accepted"), [(0, True), (1, False), (None, True)])
async def test_an_unstamped_cursor_works_if_the_first_release_can_have_handed_it_out(
    service, stopped_before, accepted
):
    unstamped = Cursor((await grow(service, "a")).position)
    [(written_at,)] = await execute(service, "SELECT written_at FROM event_batches")
    await grow(service, "b")
    if stopped_before is not None:
        await execute(service, f"UPDATE feed SET unstamped_until = {written_at - stopped_before}")
    if accepted:
        assert await after(service, unstamped) == ["b"]
    else:
        with pytest.raises(CursorExpired):
            await after(service, unstamped)
