"""A server that is replaced between two of the rebuilder's looks, so that none of them fails."""

import asyncio

import pytest

from app.delay.base import TimersDown
from app.delay.redis import rebuild
from app.delay.redis.rebuild import Rebuilder
from tests.support.servers import free_port
from tests.support.topologies import RedisCluster, SentinelGroup
from tests.support.waiting import eventually


@pytest.fixture(autouse=True)
def no_gap_between_rebuilds(monkeypatch):
    monkeypatch.setattr(rebuild, "LEAST_GAP", 0)


async def count_timers(queue):
    return sum([await queue.client.zcard(shard.delayed) for shard in queue.keys.shards])


async def is_reachable(queue):
    try:
        for shard in range(queue.shards):
            await queue.promote_due(shard)
    except TimersDown:
        return False
    return True


async def reloads_after(replace_server, queue, truth):
    rebuilder = Rebuilder(queue, truth)
    await rebuilder.run_once()
    truth.timers = dict.fromkeys((f"t{n}" for n in range(100)), await truth.now() + 600_000)
    await asyncio.to_thread(replace_server)
    await eventually(lambda: is_reachable(queue))

    async def reloaded():
        await rebuilder.run_once()
        return await count_timers(queue) == len(truth.timers)

    return await eventually(reloaded)


async def test_timers_are_reloaded_after_a_restart_from_an_old_snapshot(redis_server, queue, truth):
    def restart():
        redis_server.client().save()
        redis_server.kill()
        redis_server.start()

    assert await reloads_after(restart, queue, truth)


@pytest.mark.slow
async def test_timers_are_reloaded_after_any_node_of_a_cluster_fails_over(
    tmp_path, stack, make_queue, truth
):
    cluster = stack.enter_context(RedisCluster(tmp_path))

    def fail_over():
        # Not the node with the mark that says Redis is filled, which is the one that is polled.
        cluster.fail_over(next(node for node in cluster.masters() if not node.ask("DBSIZE")))

    assert await reloads_after(fail_over, make_queue(cluster.url), truth)


@pytest.mark.slow
async def test_a_sentinel_that_is_away_while_many_calls_connect_is_not_forgotten(
    tmp_path, make_queue
):
    with SentinelGroup(tmp_path) as group:
        queue = make_queue(group.url.replace("://", f"://127.0.0.1:{free_port()},"))
        await asyncio.gather(*(queue.promote_due(0) for _ in range(8)))
        known = queue.client.connection_pool.sentinel_manager.sentinels
        assert len(set(map(id, known))) == len(group.sentinels) + 1
