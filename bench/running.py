"""The parts by name, and running one of them."""

import sys
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from bench.parts import (
    archive,
    backlogs,
    busy,
    creating,
    dump,
    finding,
    hooks,
    memory,
    migration,
    path,
    polls,
    primary,
    providers,
    race,
    release,
    reminders,
    scale,
    sqlite_export,
    trips,
    webhooks,
    workers,
    writes,
)
from bench.peers import PATH_PEERS, PEERS
from bench.report import Targets
from bench.rig import Rig, TooLate

Part = Callable[[Rig, Targets], Awaitable[None]]
LONGEST_LEAD_MS = 8000


def parts(with_peers: bool = False, chart: Path | None = None) -> dict[str, Part]:
    return {
        "path": partial(path.run, peers=PATH_PEERS if with_peers else []),
        "trips": partial(trips.run, peers=PATH_PEERS if with_peers else []),
        "primary": primary.run,
        "hooks": hooks.run,
        "writes": writes.run,
        "polls": polls.run,
        "memory": memory.run,
        "race": partial(race.run, peers=PEERS if with_peers else [], chart_file=chart),
        "busy": busy.run,
        "creating": creating.run,
        "release": release.run,
        "reminders": reminders.run,
        "migration": migration.run,
        "providers": providers.run,
        "webhooks": webhooks.run,
        "workers": workers.run,
        "scale": scale.run,
        "finding": finding.run,
        "backlogs": backlogs.run,
        "dump": dump.run,
        "sqlite-export": sqlite_export.run,
        "archive": archive.run,
    }


async def run_part(part: Part, rig: Rig, targets: Targets) -> None:
    """Start afresh with a longer lead if the machine was too slow to prepare a load in time."""
    before = len(targets.rows)
    try:
        await part(rig, targets)
    except* TooLate:
        if rig.sizes.lead_ms >= LONGEST_LEAD_MS:
            raise
        print("Orders were not ready by their deadline. The part starts again.", file=sys.stderr)
        del targets.rows[before:]
        patient = replace(rig.sizes, lead_ms=rig.sizes.lead_ms * 4)
        await run_part(part, replace(rig, sizes=patient), targets)
