"""During a pause no order times out, whatever looks at it."""

import asyncio

import asyncpg
import pytest

from app.db.trust import Trust
from app.kit import metrics
from app.orders.models import Deadline
from app.orders.money import Money
from app.orders.pause import pause, read_pause, resume
from app.orders.store.overdue import count_overdue
from app.timeouts.finish import BARE
from app.upkeep.audit import audit
from app.upkeep.extension import extend_all, select_pending
from app.upkeep.full_sweep import Shard
from tests.support.inprocess import create, ended, execute, past, read

HOUR = 3_600_000


@pytest.mark.parametrize("timer", ["redis", "heap", "wheel", "poll"])
@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
async def test_a_pause_holds_every_timer_until_it_runs_out_and_is_no_lateness(
    open_on, database_url, run, redis_server, timer
):
    service = await open_on(database_url, timer=timer, redis_url=redis_server.url)
    await run(*service.worker_loops())
    period = await pause(service.database, Deadline(1800), None)
    await create(service, "plain", "part-paid", expires_in=50)
    await service.payment_service.report("part-paid", Money("bank", "txn", 1, "USD"))
    rescued = metrics.REGISTRY.get_sample_value("orderclock_orders_rescued_total")

    orders = await ended(service, "plain", "part-paid")

    assert all(order.cancelled_at >= period.ends_at for order in orders)
    assert metrics.REGISTRY.get_sample_value("orderclock_orders_rescued_total") == rescued


async def test_overdue_orders_can_be_paid_and_extended_and_no_sweep_ends_them(service):
    orders = await create(service, "reported", "asked", "checkout", "extended", expires_in=1)
    await past(service, orders[0].expires_at + 20)
    await pause(service.database, Deadline(HOUR), "Back from an outage")

    swept = await service.sweep_alone(Shard())
    assert (swept.paused, swept.ok, swept.cancelled, swept.still_pending) == (True, True, 0, 4)
    assert await service.schedule.overdue_by(0, 10) == []
    assert (await count_overdue(service.database, 0)).orders == 0
    payments = service.payment_service
    assert (await payments.report("reported", Money("bank", "1", 1000, "USD"))).order.paid_at
    assert (await payments.pay_in_full("asked", "bank", "2")).order.paid_at
    assert (await service.attempt_service.open("checkout", "bank", "3"))[1]
    ids = await select_pending(service.ledger, None, None)
    result = await extend_all(service.ledger, ids, lambda order: order.expires_at + HOUR, False)
    assert sorted(result.extended) == ["checkout", "extended"]
    assert (await audit(service.database)).breaches == []


async def test_lateness_counts_from_the_end_of_the_pause(service):
    await create(service, "plain", "part-paid", expires_in=HOUR)
    await service.payment_service.report("part-paid", Money("bank", "txn", 1, "USD"))
    await execute(service, "UPDATE orders SET expires_at = 1, created_at = 0, check_at = 1")
    await pause(service.database, Deadline(HOUR), None)
    await resume(service.database)
    ended_at = (await read_pause(service.database)).ends_at
    late = (await service.expiry.check(["plain", "part-paid"], by="sweeper")).cancelled
    orders = await ended(service, *late)
    assert late == {order.id: order.cancelled_at - ended_at for order in orders}
    assert len(late) == 2


async def test_a_pause_is_answered_only_after_a_timeout_that_is_under_way(open_on, postgres_url):
    service = await open_on(postgres_url)
    [order] = await create(service, "a", expires_in=1)
    await past(service, order.expires_at)
    async with service.database.transaction() as session:
        assert (await session.run_chain(BARE.quiet, keys=["a"], **Trust().parameters()))[0]
        pausing = asyncio.create_task(pause(service.database, Deadline(HOUR), None))
        done, _ = await asyncio.wait([pausing], timeout=0.3)
        assert not done
    await pausing
    assert (await read(service, "a")).status == "cancelled"
    assert (await audit(service.database)).breaches == []


async def test_a_backup_that_reads_the_tables_does_not_hold_up_a_pause(open_on, postgres_url):
    service, backup = await open_on(postgres_url), await asyncpg.connect(postgres_url)
    try:
        await backup.execute("BEGIN; LOCK TABLE orders, gates IN ACCESS SHARE MODE")
        assert (await pause(service.database, Deadline(HOUR), None)).is_on
    finally:
        await backup.close()


async def test_an_order_whose_checkout_closes_in_a_pause_does_not_wait_out_its_grace(service):
    await create(service, "a", expires_in=HOUR)
    attempt, _ = await service.attempt_service.open("a", "bank", "checkout")
    await execute(service, "UPDATE orders SET expires_at = created_at, check_at = created_at")
    await service.expiry.check(["a"], by="timer")
    await pause(service.database, Deadline(HOUR), None)
    await service.attempt_service.close("a", attempt.id)
    await resume(service.database)
    assert await service.schedule.overdue_by(0, 10) == ["a"]
