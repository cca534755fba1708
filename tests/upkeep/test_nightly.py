"""The nightly run: once, on one worker, and on record."""

import asyncio
from datetime import UTC, datetime, time

import pytest

from app.db.base import DatabaseDown
from app.kit.loops import running
from app.kit.times import DAY, parse_time
from app.upkeep import nightly
from app.upkeep.full_sweep import Swept
from app.upkeep.nightly import Nightly, last_due
from tests.support.inprocess import create, execute, read
from tests.support.waiting import eventually


@pytest.fixture
async def at(service):
    """A time of day that is twelve hours past, on an installation that has missed three."""
    await execute(service, f"UPDATE installation SET created_at = created_at - {3 * DAY}")
    return time((datetime.now(UTC).hour + 12) % 24)


async def runs(service):
    columns = "job, tries, ok, summary"
    rows = await execute(service, f"SELECT {columns} FROM nightly_runs ORDER BY due_at, job DESC")
    return [tuple(row) for row in rows]


async def finished(service, count):
    async def on_record():
        found = await runs(service)
        return len(found) == count and all(row[2] is not None for row in found) and found

    return await eventually(on_record)


async def sound():
    return Swept()


async def endless():
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    ("now", "due"),
    [("02T02:59:59.999", "01T03:00"), ("02T03:00", "02T03:00"), ("02T23:59", "02T03:00")],
)
def test_the_last_due_time_is_in_utc(now, due):
    assert last_due(time(3), parse_time(f"2026-03-{now}Z")) == parse_time(f"2026-03-{due}Z")


async def test_a_fresh_installation_waits_for_its_first_night(service, run):
    twelve_hours_ago = time((datetime.now(UTC).hour + 12) % 24)
    await Nightly(service.database, twelve_hours_ago, {"sweep": sound}).run_once()
    assert await runs(service) == []

    soon = await service.database.now() // 1000 + 1
    await run(Nightly(service.database, datetime.fromtimestamp(soon, UTC).time(), {"sweep": sound}))
    await finished(service, 1)
    assert (await execute(service, "SELECT started_at FROM nightly_runs"))[0][0] >= soon * 1000


async def test_missed_nights_are_made_up_once_by_one_worker(
    service, at, open_on, database_url, run
):
    await create(service, "forgotten", "damaged")
    # No timer and no sweeper would ever look at this one.
    await execute(
        service, "UPDATE orders SET created_at = 0, expires_at = 1 WHERE id = 'forgotten'"
    )
    await execute(service, "UPDATE events SET expires_at = 1 WHERE order_seq = 1")
    await execute(service, "UPDATE orders SET version = 2 WHERE id = 'damaged'")
    workers = [await open_on(database_url, nightly_at=at) for _ in range(3)]
    await run(*(loop for each in workers for loop in each.worker_loops() if loop.name == "nightly"))

    sweep, audit = record = await finished(service, 2)
    assert (sweep[:3], audit[:3]) == (("sweep", 1, True), ("audit", 1, False))
    assert sweep[3].startswith("cancelled: 1,")
    assert audit[3].endswith("breaches: a change has no event (1: damaged)")
    assert (await read(service, "forgotten")).status == "cancelled"
    await Nightly(service.database, at, {"sweep": sound, "audit": sound}).run_once()
    assert await runs(service) == record


async def test_a_run_is_taken_over_only_once_its_lease_has_lapsed(service, at, run):
    stalled = Nightly(service.database, at, {"sweep": endless})
    other = Nightly(service.database, at, {"sweep": sound})
    await stalled.run_once()
    await execute(service, "UPDATE nightly_runs SET leased_until = 0")
    await stalled.run_once()  # renews
    await other.run_once()
    assert await runs(service) == [("sweep", 1, None, "")]

    await execute(service, "UPDATE nightly_runs SET leased_until = 0")
    await run(other)
    assert (await finished(service, 1))[0][:3] == ("sweep", 2, True)
    await stalled.finish()


async def test_a_worker_that_stops_hands_its_run_over(service, at, run):
    async with running([Nightly(service.database, at, {"sweep": endless})]):
        await eventually(lambda: runs(service))
    await run(Nightly(service.database, at, {"sweep": sound}))
    assert (await finished(service, 1))[0][:3] == ("sweep", 2, True)


async def test_an_outage_is_retried_and_a_bug_is_recorded(service, at, run, monkeypatch):
    monkeypatch.setattr(nightly, "LEASE", 0)
    troubles = [ZeroDivisionError("oops"), DatabaseDown("away")]

    async def troubled():
        raise troubles.pop()

    await execute(
        service,
        """INSERT INTO nightly_runs (job, due_at, tries, leased_until, started_at, summary)
        VALUES ('sweep', 0, 1, 0, 0, '')""",
    )
    await run(Nightly(service.database, at, {"sweep": troubled}))
    assert await finished(service, 2) == [
        ("sweep", 1, False, "never finished"),
        ("sweep", 2, False, "broke down: ZeroDivisionError: oops"),
    ]
