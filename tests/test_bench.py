"""The benchmark keeps working. Its figures mean nothing at this size, and none is asserted."""

import subprocess
import sys

import pytest

from bench.loads import ahead_of
from bench.report import Targets
from bench.rig import TINY, TooLate, WrongRun, now_ms, start_rig
from bench.running import parts, run_part
from bench.shop_log import fake_shop
from tests.support.servers import ROOT

pytestmark = pytest.mark.slow

A_TARGET_OF = {
    "hooks": "Burst through the close hook",
    "writes": "Attempts a second",
    "polls": "Queries with long polls",
    "memory": "Memory growth for junk",
    "race": "Burst / bare statement",
    "busy": "Worst lateness",
    "creating": "Creates a second",
    "release": "Lateness p99",
    "reminders": "Reminders' p99",
    "migration": "Longest request",
    "providers": "Throttled",
    "webhooks": "Webhook burst",
    "workers": "Idle worker",
    "scale": "Worker memory",
    "finding": "Memory growth in an export",
    "backlogs": "Idle cost while",
    "dump": "Deadline to shop, p50, ms, in a dump",
    "sqlite-export": "Lateness p99 in an export on SQLite",
    "archive": "Retention / creates",
}


@pytest.fixture(scope="module")
def rig():
    """Shared, since starting Python and PostgreSQL would take longer than most tiny runs."""
    with start_rig(TINY) as started:
        yield started


@pytest.mark.parametrize("name", sorted(parts().keys() - {"path", "trips", "primary"}))
async def test_a_tiny_run_passes_its_audit_and_reports(rig, name, capsys):
    targets = Targets()
    await run_part(parts()[name], rig, targets)
    targets.show()
    assert f"| {A_TARGET_OF[name]}" in capsys.readouterr().out.partition("### Targets")[2]


def test_the_command_measures_the_whole_path():
    command = [sys.executable, "-m", "bench", "--tiny", "--only", "path", "trips", "primary"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "| Ending a burst, orders/s |" in done.stdout
    assert "| CPU time, ms |" in done.stdout
    assert "\n| A bare loop | 2.0 / " in done.stdout


async def test_a_run_is_wrong_if_the_shop_is_told_twice_early_or_of_another_order(rig):
    past, future = {"A": 0}, {"A": now_ms() + 3_600_000}
    cases = [("AA", past, "1 too many"), ("A", future, "before"), ("B", past, "1 missing")]
    async with fake_shop(rig) as log:
        for told, deadlines, complaint in cases:
            for id_ in told:
                event = {"type": "order.cancelled", "data": {"order": {"id": id_}}}
                (await log.http.post("/hook", json=event)).release()
            with pytest.raises(WrongRun, match=complaint):
                await log.told(deadlines)


async def test_a_part_that_is_never_ready_in_time_gets_longer_leads_and_then_fails(rig):
    leads = []

    async def late(rig, targets):
        leads.append(rig.sizes.lead_ms)
        with ahead_of(now_ms() - 1):
            pass

    with pytest.raises(ExceptionGroup) as raised:
        await run_part(late, rig, Targets())
    assert raised.group_contains(TooLate)
    assert leads == [500, 2000, 8000]


async def test_a_part_that_breaks_a_promise_gets_no_second_try(rig):
    tries = []

    async def wrong(rig, targets):
        tries.append(rig)
        with ahead_of(now_ms() + 3_600_000):
            raise WrongRun("a paid order was cancelled")

    with pytest.raises(WrongRun, match="a paid order"):
        await run_part(wrong, rig, Targets())
    assert len(tries) == 1
