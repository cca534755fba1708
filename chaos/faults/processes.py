"""Killing, freezing and restarting APIs and workers, and skewing their clocks."""

import asyncio
import time
from email.utils import parsedate_to_datetime
from functools import partial
from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTERM, Signals

import httpx

from chaos.faults.base import ROLES, Fault, Scene
from chaos.traps import Moment

VERBS = {SIGKILL: "kill", SIGSTOP: "freeze", SIGTERM: "restart"}
WHEN = {
    None: "",
    Moment.MID_BATCH: " in the middle of a batch",
    Moment.MID_TRANSACTION: " in the middle of a transaction",
    Moment.AFTER_COMMIT: " just after COMMIT",
}


async def _signal(number: Signals, moment: Moment | None, scene: Scene) -> bool:
    member = scene.member

    def send() -> bool:
        scene.rig.check_pulses()  # or this would hide a death
        member.send(number)
        return number != SIGKILL

    if moment is None:
        send()
    elif not await scene.trap(moment, send):
        return False

    if number == SIGSTOP:
        await scene.linger(2.5, 5)  # past its leases, and the database's patience
        member.send(SIGCONT)
        return True
    code = await asyncio.to_thread(member.process.stop)
    if number == SIGTERM and code != 0:
        scene.rig.deaths.append(f"{member.name} answered SIGTERM with exit code {code}")
    await scene.linger(0, 1.5)
    await scene.rig.revive(member)
    return True


async def _skew(scene: Scene) -> bool:
    """Stay within the five minutes that signatures allow, so that a bad one is still a bug."""
    seconds = scene.random.choice((-1, 1)) * scene.random.uniform(30, 240)
    scene.member.skew_clock(seconds)
    try:
        await scene.linger(3, 6)
        reply = await asyncio.to_thread(scene.member.process.client.get, "/healthz")
    except httpx.TransportError:
        return False
    finally:
        scene.member.skew_clock(0)
    return abs(parsedate_to_datetime(reply.headers["date"]).timestamp() - time.time()) > 20


_AIMS = [
    *((n, role, m) for n in VERBS for role in ROLES for m in (None, Moment.MID_TRANSACTION)),
    *((n, "worker", Moment.MID_BATCH) for n in VERBS),
    (SIGKILL, "api", Moment.AFTER_COMMIT),
]
FAULTS = [
    *(
        Fault(f"{VERBS[n]} {ROLES[role]}{WHEN[m]}", role, partial(_signal, n, m), n != SIGSTOP)
        for n, role, m in _AIMS
    ),
    Fault(
        "kill a worker between a batch's commit and its ack",
        "worker",
        partial(_signal, SIGKILL, Moment.AFTER_AUTOCOMMIT),
        restarts=True,
    ),
    *(Fault(f"skew {whose}'s clock", role, _skew) for role, whose in ROLES.items()),
]
