"""The database's clock jumps ahead, and nobody has noticed yet."""

import pytest

from app.db.trust import Trust
from app.kit.errors import Outage
from app.kit.times import HOUR
from app.monitoring.database_watch import DatabaseWatch
from app.orders.models import Deadline
from app.orders.pause import pause, read_pause
from app.upkeep.retention import Pruner
from tests.support.calls import TERMS, problem


@pytest.fixture
async def oc(installation):
    return await installation.start("api", without=["heartbeat"])


@pytest.fixture
async def watch(oc):
    watch = DatabaseWatch(oc.service.database, oc.service.trust, "this")
    await watch.look()
    return watch


async def minutes_paused(oc):
    period = await read_pause(oc.service.database)
    return round(max(period.ends_at - period.now, 0) / 60_000)


async def test_until_the_watch_has_looked_nothing_ends_or_counts_as_late(oc, watch):
    await oc.create("bare", "checkout", "paid")
    await oc.register("checkout", "bank", "session")
    oc.clock.stepped_ms = HOUR
    with pytest.raises(Outage, match="clock has jumped"):
        await oc.service.expiry.check(["bare", "checkout"], by="sweeper")
    payment = {"provider": "bank", "reference": "in-time", **TERMS}
    problem(
        await oc.client.post("/v1/orders/paid/payments", json=payment), 503, "database_unavailable"
    )
    assert await oc.execute("SELECT 1 FROM timeouts") == []

    await watch.look()
    assert (await oc.post("orders/paid/payments", 201, **payment))["payment"]["outcome"] == "paid"
    await oc.service.expiry.check(["bare"], by="sweeper")
    assert (await oc.order("bare"))["held_by"] == "pause"
    oc.clock.skip(3601)
    assert [*(await oc.service.expiry.check(["bare"], by="sweeper")).cancelled] == ["bare"]


async def test_the_pause_lasts_as_long_as_the_step_whoever_sees_it_and_if_it_is_undone(oc, watch):
    others = DatabaseWatch(oc.service.database, Trust(oc.clock), "other")
    await others.look()
    await pause(oc.service.database, Deadline(90 * 60_000), None)
    for stepped in (HOUR, 0):
        oc.clock.stepped_ms = stepped
        for each in (watch, others):
            await each.look()
            assert await minutes_paused(oc) == 90


@pytest.mark.parametrize(("slept", "stepped"), [(3600, 0), (0, 50_000), (0, -HOUR)])
async def test_a_sleep_a_small_step_and_a_step_back_pause_nothing(oc, watch, slept, stepped):
    oc.clock.skip(slept)
    oc.clock.stepped_ms = stepped
    await watch.look()
    assert await minutes_paused(oc) == 0


async def test_a_pause_that_has_run_out_stays_ended_when_the_clock_is_put_right(oc, watch):
    others = DatabaseWatch(oc.service.database, Trust(oc.clock), "other")
    await others.look()
    for stepped, passed in ((HOUR, 3700), (0, 0)):
        oc.clock.stepped_ms = stepped
        for each in (watch, others):
            await each.look()
        oc.clock.skip(passed)
        for each in (watch, others):
            await each.look()
        assert await minutes_paused(oc) == 0


async def test_retention_deletes_nothing_by_a_clock_that_has_jumped(oc, watch):
    await oc.create("a")
    await oc.post("orders/a/cancel")
    told = await oc.listed("events")
    pruner = Pruner(oc.service.database, HOUR, [], oc.service.trust)
    oc.clock.stepped_ms = 2 * HOUR
    with pytest.raises(Outage, match="clock has jumped"):
        await pruner.prune_some()
    await watch.look()
    while await pruner.prune_some():
        pass
    assert await oc.listed("events") == told
