"""How often a party that is down is probed, on a clock that moves only when it is told to."""

from itertools import pairwise

from app.outbound.circuit import Circuit, failing_parties
from tests.support.clock import MovableClock


async def test_two_workers_together_leave_the_whole_gap_between_probes(service):
    clock = MovableClock()
    clock.stopped_at = await service.database.now()
    database = clock.on(service.database)
    workers = [Circuit(database, "confirm", clock) for _ in range(2)]
    workers[0].note_failure("order", True, "failing", "HTTP 503")
    await workers[0].save()

    probed_at = [0]
    while len(probed_at) < 7:
        clock.skip(0.25)
        row = (await failing_parties(database))["confirm"]  # both read it before either acts
        for each in workers:
            each.see(row)
            probed_at += [clock.ahead_ms] * await each.take_probe()
    assert [later - at for at, later in pairwise(probed_at)] == [1000] * 5 + [2000]
