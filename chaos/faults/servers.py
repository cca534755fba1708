"""Faults of Redis and PostgreSQL themselves. Each waits for servers, so it runs in a thread."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from redis import ReadOnlyError

from chaos.faults.base import Fault, Scene
from chaos.redis_view import ask
from chaos.rig import TOPOLOGIES
from tests.support.waiting import wait_for


def _flush(scene: Scene) -> bool:
    for master in scene.rig.redis.masters():
        with suppress(ReadOnlyError):  # demoted just now
            ask(master, "FLUSHALL")
    return True


def _restart_empty(scene: Scene) -> bool:
    server = scene.rig.redis.servers
    server.kill()
    time.sleep(scene.random.uniform(0, 3))
    server.start()
    return True


def _restart_stale(scene: Scene) -> bool:
    server = scene.rig.redis.servers
    snapshot = Path(ask(server, "CONFIG GET", "dir")["dir"], "dump.rdb")
    ask(server, "SAVE")
    time.sleep(scene.random.uniform(0.5, 2))
    server.kill()
    server.start()
    snapshot.unlink()
    return True


def _freeze(scene: Scene) -> bool:
    """In a group this is often long enough for a failover, and then two nodes think they lead."""
    redis = scene.rig.redis
    masters = redis.masters()
    with redis.frozen([scene.random.choice(masters)]):
        time.sleep(scene.random.uniform(1, 4))
    wait_for(lambda: len(redis.masters()) == len(masters), seconds=60)
    return True


def _fill(scene: Scene) -> bool:
    """Lower the memory limit to below what Redis holds, and see that it refuses writes."""
    masters = scene.rig.redis.masters()
    for master in masters:
        ask(master, "CONFIG RESETSTAT")
        ask(master, "CONFIG SET", "maxmemory", 1)
    time.sleep(scene.random.uniform(1, 4))
    for master in masters:
        ask(master, "CONFIG SET", "maxmemory", 0)
    return any("errorstat_OOM" in ask(master, "INFO", "errorstats") for master in masters)


def _fail_over(scene: Scene) -> bool:
    scene.rig.redis.servers.fail_over()
    return True


def _move_slots(scene: Scene) -> bool:
    return bool(scene.rig.redis.servers.move_slots())


def _crash(scene: Scene) -> bool:
    with scene.rig.database_outage():
        scene.rig.postgres.primary.crash()
        time.sleep(scene.random.uniform(0, 2))
        scene.rig.postgres.primary.start()
    return True


def _promote(scene: Scene) -> bool:
    with scene.rig.database_outage():
        scene.rig.postgres.promote()
    return True


def _freeze_and_promote(scene: Scene) -> bool:
    postgres = scene.rig.postgres
    with scene.rig.database_outage():
        postgres.primary.freeze()
        time.sleep(scene.random.uniform(0, 2))
        postgres.swap()
        time.sleep(scene.random.uniform(0, 6))
        postgres.standby.crash()
        postgres.standby.follow(postgres.primary)
    return True


def _stop_standby(scene: Scene) -> bool:
    with scene.rig.database_outage():
        scene.rig.postgres.standby.crash()
        time.sleep(scene.random.uniform(2, 8))
        scene.rig.postgres.standby.start()
        scene.rig.postgres.standby.wait_until_following(scene.rig.postgres.primary)
    return True


def _fault(
    name: str, target: str, strike: Callable[[Scene], bool], *only_on: str, rest: float = 0
) -> Fault:
    async def in_a_thread(scene: Scene) -> bool:
        return await asyncio.to_thread(strike, scene)

    return Fault(name, target, in_a_thread, topologies=only_on or TOPOLOGIES, rest=rest)


FAULTS = [
    _fault("flush Redis", "Redis", _flush),
    _fault("freeze Redis", "Redis", _freeze),
    _fault("fill Redis", "Redis", _fill),
    _fault("restart Redis empty", "Redis", _restart_empty, "single"),
    _fault("restart Redis from an old snapshot", "Redis", _restart_stale, "single"),
    _fault("fail over a Sentinel master", "Redis", _fail_over, "sentinel"),
    _fault("fail over a Cluster node", "Redis", _fail_over, "cluster"),
    _fault("move slots", "Redis", _move_slots, "cluster"),
    _fault("crash PostgreSQL", "database", _crash, rest=90),
    _fault("promote the standby", "database", _promote, rest=180),
    _fault(
        "freeze the primary, and promote the standby", "database", _freeze_and_promote, rest=180
    ),
    _fault("stop the synchronous standby", "database", _stop_standby, rest=120),
]
