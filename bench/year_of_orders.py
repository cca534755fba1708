"""Installations that are filled with a year of orders by SQL, and timing requests to them."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import asyncpg

from bench.contenders import Orderclock, orderclock
from bench.rig import Rig, WrongRun

FILL = Path(__file__).with_suffix(".sql")


class Stocked(NamedTuple):
    size: int
    running: Orderclock
    connection: Any


@asynccontextmanager
async def install(shared: Rig, size: int) -> AsyncIterator[Stocked]:
    """No worker runs yet, so that the overdue orders stay overdue."""
    with shared.with_own_redis() as rig:
        async with orderclock(rig, workers=0, audited=False) as running:
            connection = await asyncpg.connect(running.deployment.database_url)
            try:
                yield Stocked(size, running, connection)
            finally:
                await connection.close()


async def fill(stocked: Stocked, then: str = "") -> None:
    # The rows are consistent as written, and checking each foreign key would double the time.
    await stocked.connection.execute("SET session_replication_role = replica")
    await stocked.connection.execute(
        (FILL.read_text() + then).replace(":orders", str(stocked.size))
    )
    await stocked.connection.execute("VACUUM ANALYZE")


def time_requests(both: Sequence[Stocked], paths: Sequence[str], turns: int) -> list[float]:
    """Return each one's median in milliseconds, after a turn that is not counted."""
    times: list[list[float]] = [[] for _ in both]
    for _ in range(turns + 1):
        for each, path, taken in zip(both, paths, times, strict=True):
            response = each.running.api.client.get(path)
            if not response.is_success or not response.json()["data"]:
                raise WrongRun(f"{path} answered {response.text}")
            taken.append(response.elapsed.total_seconds() * 1000)
    return [median(taken[1:]) for taken in times]
