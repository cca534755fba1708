"""The writes that SQL decides alone: they save every field, and survive each other."""

import asyncio

import asyncpg
from msgspec.structs import replace

from app.orders.models import Draft, Order
from app.orders.store import bulk, lookups
from tests.support.inprocess import create, events, execute, listed, past, read
from tests.support.waiting import eventually


async def test_every_field_that_is_not_fixed_at_creation_is_saved(service):
    [order] = await create(service, "a")
    fixed = ("seq", "id", "amount", "currency", "description", "metadata_json", "payment_url")
    others = set(Order.__struct_fields__) - {*fixed, "created_at", "held_by"}
    values = dict.fromkeys(others, 1) | {
        "amount_received": 3,
    }
    values |= dict.fromkeys((name for name in others if Order.__annotations__[name] is bool), True)
    values |= {
        "status": "pending",
        "cancel_reason": "requested",
        "cancel_note": "note",
        "overruled_by": "limit",
        "mismatches": "pay_1",
    }
    await service.ledger.apply("a", lambda start: start.with_order(**values))
    assert await read(service, "a") == replace(order, **values, held_by="worker")


async def test_an_order_whose_cancel_hits_a_unique_key_fails_alone_and_is_listed(service):
    orders = await create(service, *"abcdef", expires_in=1)
    await past(service, orders[0].expires_at)
    clash = "ON orders ((1 + 0 * seq)) WHERE status = 'cancelled' AND id IN ('a', 'd')"
    await execute(service, f"CREATE UNIQUE INDEX one_of_two {clash}")

    checked = await service.expiry.check(list("abcdef"), by="timer")

    assert sorted(checked.cancelled) == list("abcef")
    [failure] = await service.schedule.failures(0, 10)
    assert (failure.order_id, failure.error.partition(":")[0]) == ("d", "Collision")


async def test_a_batch_is_listed_and_told_in_the_order_that_it_was_sent(service):
    await create(service, *"cadb")
    assert [order.id for order in await listed(service, lookups.orders)] == list("cadb")
    assert [event.order.id for event in await events(service)] == list("cadb")


async def test_batches_with_the_same_ids_in_opposite_orders_do_not_deadlock(open_on, postgres_url):
    service = await open_on(postgres_url)

    async def insert(session, ids):
        drafts = [Draft(id_, 1000, "USD") for id_ in ids]
        return await bulk.insert_if_new(session, drafts, service.ledger.holds)

    async def batch(ids):
        async with service.database.transaction() as session:
            return await insert(session, ids)

    async def both_wait():
        return await watcher.fetchval("SELECT count(*) = 2 FROM pg_locks WHERE NOT granted")

    watcher = await asyncpg.connect(postgres_url)
    # Each batch gets as far as "m", and in the order sent would by then hold the other's last id.
    async with service.database.transaction() as session:
        await insert(session, "m")
        both = asyncio.gather(batch("amz"), batch("zma"))
        await eventually(both_wait)
    await watcher.close()
    assert sorted(id_ for created in await both for id_ in created) == ["a", "z"]
