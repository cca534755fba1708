"""A pause stops a burst of timeouts at once, however many workers are in the middle of it."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from app.db.connect import open_database
from app.db.sql import Sql
from app.schemas.requests import LARGEST_BATCH
from app.timeouts.sweeper import SLACK_MS
from tests.support.audit import summary
from tests.support.inprocess import settings_for
from tests.support.load import Shop
from tests.support.processes import API_KEY, Deployment
from tests.support.waiting import eventually

BURST = 20_000
CANCELLED = Sql("SELECT count(*) FROM orders WHERE status = 'cancelled'")


@pytest.mark.slow
async def test_no_timeout_commits_after_a_pause_is_answered_and_all_do_after_the_resume(
    migrated, database_url, redis_server, tmp_path, stack
):
    deployment = stack.enter_context(Deployment(tmp_path, database_url, redis_server.url))
    deployment.workers(3)
    shop = await stack.enter_async_context(Shop([deployment.api().url], API_KEY))
    database = await stack.enter_async_context(
        open_database(settings_for(database_url).database, 2)
    )

    async def cancelled():
        return (await database.read(CANCELLED))[0][0]

    # This pause keeps the burst from starting before it has all been created.
    assert (await shop.pause(600)).ok
    deadline = datetime.now(UTC) + timedelta(seconds=4)
    for start in range(0, BURST, LARGEST_BATCH):
        # Half come due at once. The rest follow within 3 s, or the burst could outrun the pause.
        behind = timedelta(seconds=6 * max(start / BURST - 0.5, 0))
        due = max(deadline, datetime.now(UTC) + timedelta(seconds=2)) + behind
        ids = (f"order-{n}" for n in range(start, start + LARGEST_BATCH))
        assert (await shop.create(dict.fromkeys(ids, due))).ok
    await shop.resume()

    await eventually(cancelled, 20)
    assert (await shop.pause(600)).ok
    at_the_answer = await cancelled()
    print(f"the pause was answered after {at_the_answer} timeouts")
    assert 0 < at_the_answer < BURST
    await asyncio.sleep(SLACK_MS / 1000 + 1)  # nothing must happen, even once sweepers take over
    assert await cancelled() == at_the_answer

    await shop.resume()
    listing, breaches = await shop.audit()
    assert not breaches, summary(breaches)
    assert [order.cancel_reason for order in listing.orders] == ["timeout"] * BURST
    audited = deployment.run("audit")
    assert audited.returncode == 0, audited.stdout
