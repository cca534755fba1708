"""Attempts, payments and the results of calls that arrive together are written together."""

import asyncio

from app.api.server.admission import Lane
from app.api.server.database_slots import TURN_SECONDS, LimitedDatabase
from app.orders.ledger import CONNECTIONS_FOR_LOOPS, Ledger
from app.orders.rules import lifecycle
from app.orders.store import changes, lookups
from app.timeouts.waits import Waits
from tests.support.inprocess import create, execute, listed
from tests.support.waiting import eventually

IDS = [f"order-{n}" for n in range(100)]


async def open_attempts(service, ids):
    return await asyncio.gather(*(service.attempt_service.open(id_, "bank", id_) for id_ in ids))


async def test_attempts_that_arrive_together_share_a_transaction(service):
    await create(service, *IDS, expires_in=60_000)
    opened = await open_attempts(service, IDS)
    assert [(attempt.order_id, is_new) for attempt, is_new in opened] == [(i, True) for i in IDS]
    assert len({attempt.created_at for attempt, _ in opened}) == 1
    assert await open_attempts(service, IDS) == [(attempt, False) for attempt, _ in opened]


async def test_one_checkout_sent_for_many_orders_at_once_goes_to_one(service):
    await create(service, "a", "b", "c", expires_in=60_000)
    results = await asyncio.gather(
        *(service.attempt_service.open(id_, "bank", "same") for id_ in "ab"),
        *(service.attempt_service.open("c", "bank", "twice") for _ in range(2)),
        return_exceptions=True,
    )
    [refusal] = [each for each in results if isinstance(each, Exception)]
    assert refusal.code == "attempt_conflict"
    assert sorted(is_new for _, is_new in results[2:]) == [False, True]
    assert sorted(a.reference for a in await listed(service, lookups.attempts)) == ["same", "twice"]
    assert sum(order.open_attempts for order in await listed(service, lookups.orders)) == 2


async def test_a_loop_that_waits_for_locked_orders_leaves_connections_for_the_rest(
    migrated, open_on, postgres_url
):
    service = await open_on(postgres_url, database_connections=CONNECTIONS_FOR_LOOPS + 2)
    await create(service, *IDS, expires_in=60_000)
    ledger = service.ledger.for_loops()
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND pid IN (SELECT pid FROM "
    waiting += "pg_stat_activity WHERE datname = current_database())"

    async def some_wait():
        return (await execute(service, waiting))[0][0] == CONNECTIONS_FOR_LOOPS

    async with service.database.transaction() as session:
        await changes.lock_if_free(session, IDS)
        cancels = asyncio.gather(
            *(ledger.apply(id_, lambda s: lifecycle.cancel_on_request(s, None)) for id_ in IDS)
        )
        await eventually(some_wait)
    assert {change.order.status for change in await cancels} == {"cancelled"}


async def test_a_loop_does_not_wait_behind_requests_that_have_no_turn_at_the_database(service):
    await create(service, "a", "b", "c", expires_in=60_000)
    holds = service.ledger.holds
    ledger = Ledger(LimitedDatabase(service.database), service.timers, holds, Waits(holds))
    slots, requests = asyncio.Semaphore(0), []

    def cancel(start):
        return lifecycle.cancel_on_request(start, None)

    async def request(order_id):
        with Lane("requests", 1, slots).place():
            return await ledger.apply(order_id, cancel)

    for order_id in "ab":  # one after the other, so that each starts a group
        requests.append(asyncio.create_task(request(order_id)))
        await service.database.now()

    change = await asyncio.wait_for(ledger.for_loops().apply("c", cancel), TURN_SECONDS / 2)
    assert change.order.status == "cancelled"
    assert not any(each.done() for each in requests)
    slots.release()
    assert {change.order.status for change in await asyncio.gather(*requests)} == {"cancelled"}
