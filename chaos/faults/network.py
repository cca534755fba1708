"""Dropping, delaying and silencing one process's connections."""

import asyncio
from functools import partial

from chaos.faults.base import ROLES, Fault, Scene
from chaos.rig import TOPOLOGIES
from chaos.traps import Moment


async def _drop(server: str, scene: Scene) -> bool:
    for _ in range(3):
        for proxy in scene.member.proxies[server]:
            await asyncio.to_thread(proxy.cut)
        await scene.linger(0.05, 0.5)
    return True


async def _delay(server: str, scene: Scene) -> bool:
    delay = scene.random.uniform(*{"database": (0.05, 0.2), "Redis": (0.3, 1.2)}[server])
    for proxy in scene.member.proxies[server]:
        proxy.delay = delay
    await scene.linger(2, 4)
    for proxy in scene.member.proxies[server]:
        proxy.delay = 0
    return True


async def _silence(server: str, scene: Scene) -> bool:
    for proxy in scene.member.proxies[server]:
        proxy.silent = True
    await scene.linger(2, 5)
    for proxy in scene.member.proxies[server]:
        proxy.silent = False
    return True


async def _lose_reply(moment: Moment, scene: Scene) -> bool:
    return await scene.trap(moment, lambda: False)


FAULTS = [
    *(
        Fault(f"{verb} {whose}'s {server}", role, partial(strike, server), topologies=topologies)
        for verb, strike in (("drop", _drop), ("delay", _delay), ("silence", _silence))
        for server, topologies in (("database", TOPOLOGIES), ("Redis", ("single",)))
        for role, whose in ROLES.items()
    ),
    *(
        Fault(f"lose the reply to {what}", role, partial(_lose_reply, moment))
        for what, role, moment in (
            ("an API's COMMIT", "api", Moment.AFTER_COMMIT),
            ("a worker's COMMIT", "worker", Moment.AFTER_COMMIT),
            ("a create", "api", Moment.AFTER_AUTOCOMMIT),
            ("a batch of timeouts", "worker", Moment.AFTER_AUTOCOMMIT),
        )
    ),
]
