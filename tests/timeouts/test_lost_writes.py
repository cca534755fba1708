"""The database's server has changed. tests/e2e/test_bad_days.py promotes a real standby."""

import asyncio

import pytest

from app.db.trust import SETTLING, note_server
from app.kit.errors import Outage
from app.monitoring.database_watch import DatabaseWatch
from app.orders.pause import read_pause
from app.orders.store.gates import DATA_LOST
from app.upkeep.full_sweep import full_sweep
from tests.support.calls import TERMS, problem
from tests.support.installation import HOLD
from tests.support.waiting import eventually


@pytest.fixture
async def oc(installation):
    return await installation.start("api", without=["heartbeat"])


async def look_at_a_new_server(oc, last_beat=None):
    watch = DatabaseWatch(oc.service.database, oc.service.trust, "this")
    if last_beat:
        watch.note_beat(last_beat)
    oc.service.trust.server = -1
    await watch.look()
    return await read_pause(oc.service.database)


async def test_a_process_that_starts_after_a_failover_waits_for_the_others_to_look(oc):
    await oc.create("a")
    oc.clock.skip(HOLD + 1)
    await oc.execute("UPDATE installation SET server = -1")
    for _ in range(2):
        with pytest.raises(Outage, match="is being checked"):
            await oc.service.expiry.check(["a"], by="sweeper")
        await note_server(oc.service.database)
    oc.clock.skip(SETTLING / 1000 + 1)
    assert [*(await oc.service.expiry.check(["a"], by="sweeper")).cancelled] == ["a"]


async def test_a_payment_that_looks_late_waits_too(oc):
    """It may be the repeat of one that was on time, and that the database has lost."""
    await oc.create("a")
    oc.clock.skip(HOLD + 1)
    await oc.execute("UPDATE installation SET server = -1")
    report = {"provider": "bank", "reference": "1", **TERMS}
    problem(await oc.client.post("/v1/orders/a/payments", json=report), 503, "database_unavailable")
    assert (await oc.order("a"))["status"] == "pending"


async def test_a_sweep_with_no_process_beside_it_waits_and_then_ends_orders(oc):
    await oc.create("a")
    oc.clock.stopped_at = await oc.service.database.now()
    oc.clock.skip(HOLD + 1)
    await oc.execute("UPDATE installation SET server = -1")
    sweep = asyncio.create_task(full_sweep(oc.service.ledger, oc.service.expiry))
    await eventually(lambda: oc.execute("SELECT 1 FROM installation WHERE server <> -1"))
    assert (await oc.order("a"))["status"] == "pending"
    oc.clock.skip(SETTLING / 1000 + 1)
    assert (await sweep).cancelled == 1


async def test_a_running_process_notes_its_server_over_one_that_a_restore_brought_back(oc):
    watch = DatabaseWatch(oc.service.database, oc.service.trust, "this")
    await watch.look()
    await oc.execute("UPDATE installation SET server = -1")
    await watch.look()
    assert await oc.execute("SELECT 1 FROM installation WHERE server = server_id()")


async def test_a_lost_payment_is_noticed_although_a_timeout_has_taken_its_version(oc):
    await oc.create("a")
    await oc.post("orders/a/payments", 201, provider="bank", reference="1", **TERMS)
    assert not (await look_at_a_new_server(oc)).is_on
    await oc.execute(
        "UPDATE orders SET status = 'cancelled', cancel_reason = 'requested',"
        " cancelled_at = paid_at, paid_at = NULL, amount_received = 0, amount_kept = 0"
    )
    lost = await look_at_a_new_server(oc)
    assert (lost.is_on, lost.note) == (True, DATA_LOST)

    await oc.post("pause", expires_in=60, note="A shorter one")
    still = await read_pause(oc.service.database)
    assert (still.ends_at, still.note) == (lost.ends_at, DATA_LOST)


@pytest.mark.parametrize(("hours_ago", "is_lost"), [(23, True), (25, False)])
async def test_a_missing_beat_is_a_loss_unless_it_was_old_enough_to_be_deleted(
    oc, hours_ago, is_lost
):
    beat = await oc.service.database.now() - hours_ago * 3_600_000
    assert (await look_at_a_new_server(oc, beat)).is_on == is_lost
