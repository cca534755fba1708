"""The Redis scripts, and faults that other queues have had."""

import asyncio
import time

import pytest
from redis.crc import key_slot

from app.delay.base import LARGEST_CLAIM, TimersDown
from app.delay.redis.address import check_redis_url
from app.delay.redis.keys import Keys
from app.delay.redis.rebuild import Rebuilder
from app.delay.redis.timers import RedisTimers
from app.kit.loops import Wakeup
from tests.support.proxy import Proxy
from tests.support.waiting import eventually

LONG = 60_000


@pytest.fixture
def proxy(redis_server):
    with Proxy(redis_server.port) as proxy:
        yield proxy


async def claim_due(queue, token, lease_ms=LONG):
    await queue.promote_due(0)
    return (await queue.claim(0, token, LARGEST_CLAIM, lease_ms))[0]


async def test_a_timer_is_scored_by_its_deadline(queue):
    await queue.add({"a": 1_800_000_000_123})
    assert await queue.client.zscore(queue.keys.shards[0].delayed, "a") == 1_800_000_000_123


async def test_the_soonest_timers_are_locked_ahead_and_handed_over_when_due(queue, monkeypatch):
    monkeypatch.setattr("app.delay.redis.queue.LEAD_MS", 60_000)
    due = int(time.time() * 1000) + 500
    await queue.add({"a": due, "b": due, "later": due + 30_000})
    assert [(await queue.promote_due(0))[0] for _ in range(2)] == [2, 2]
    claim, _ = await queue.claim(0, "token", LARGEST_CLAIM, LONG)
    assert time.time() * 1000 >= due
    assert claim.ids == ["a", "b"]


async def test_equal_deadlines_drain_in_batches_and_leave_no_key(queue):
    """redisson 5104."""
    await queue.add(dict.fromkeys(map(str, range(100_000)), 1))
    drained = set()
    for n in range(100_000 // LARGEST_CLAIM):
        assert (await queue.promote_due(0))[0] == LARGEST_CLAIM
        claim, _ = await queue.claim(0, f"t{n}", 10 * LARGEST_CLAIM, LONG)
        drained.update(claim.ids)
        await queue.ack(claim, {})
    assert len(drained) == 100_000
    assert await queue.client.keys() == []


async def test_many_leases_that_run_out_at_once_are_all_recovered_in_batches(queue):
    """bullmq 422."""
    timers = 20 * LARGEST_CLAIM
    await queue.add(dict.fromkeys(map(str, range(timers)), 1))
    tokens = [(await claim_due(queue, f"dead{n}")).token for n in range(20)]
    await queue.renew(0, tokens, lease_ms=-1)
    ready = [(await queue.promote_due(0))[0] for _ in tokens]
    assert ready == [n * LARGEST_CLAIM for n in range(1, 21)]
    claims = [await claim_due(queue, f"live{n}") for n in range(20)]
    assert len({id_ for claim in claims for id_ in claim.ids}) == timers


async def test_a_locked_id_waits_for_its_holder(queue):
    await queue.add({"a": 1})
    first = await claim_due(queue, "first")
    await queue.add({"a": 1})
    assert (await claim_due(queue, "second")).ids == []
    await queue.ack(first, {})

    async def claimed():
        return (await claim_due(queue, "third")).ids

    assert await eventually(claimed) == ["a"]


async def test_a_slow_worker_cannot_free_anothers_lock_or_revive_its_own_lease(queue):
    await queue.add({"a": 1})
    slow = await claim_due(queue, "slow", lease_ms=-1)
    assert (await claim_due(queue, "quick")).ids == ["a"]
    await queue.renew(0, ["slow"], LONG)
    assert await queue.client.zrange(queue.keys.shards[0].leases, 0, -1) == ["quick"]
    await queue.ack(slow, {"a": 0})
    assert await queue.client.hgetall(queue.keys.shards[0].locks) == {"a": "quick"}
    assert await queue.client.zcard(queue.keys.shards[0].delayed) == 0


async def test_a_claim_sent_twice_takes_one_batch(queue):
    await queue.add({"a": 1, "b": 2})
    await queue.promote_due(0)
    claims = [await queue.claim(0, "same", 1, LONG) for _ in range(2)]
    assert [(claim.ids, ready) for claim, ready in claims] == [(["a"], 1)] * 2


async def test_two_installations_never_take_each_others_timers(make_queue):
    staging, production = make_queue(installation="one"), make_queue(installation="two")
    await production.add({"a": 1})
    assert (await claim_due(staging, "t")).ids == []
    assert (await claim_due(production, "t")).ids == ["a"]


def test_a_shards_keys_share_a_slot_and_shards_cover_the_cluster():
    slots = [{key_slot(key.encode()) for key in shard.all} for shard in Keys("x", 16).shards]
    assert [[slot // 1024 for slot in each] for each in slots] == [[n] for n in range(16)]


@pytest.mark.parametrize("seconds", [-1, 0, 0.0001])
async def test_the_shortest_waits_end(seconds):
    """bullmq 2466."""
    done, _ = await asyncio.wait([asyncio.create_task(Wakeup().wait(seconds))], timeout=5)
    assert done


async def test_every_loop_ends_its_pass_when_redis_goes_silent(make_queue, proxy, truth):
    """bullmq 2466."""
    timers = RedisTimers(make_queue(f"redis://127.0.0.1:{proxy.port}"), truth)
    loops = [loop for loop in timers.worker_loops() if loop.name != "leases"]
    for loop in loops:
        await loop.run_once()
    proxy.silent = True

    async def until_it_fails(loop):
        with pytest.raises(TimersDown):  # noqa: PT012
            while True:
                await loop.run_once()

    await asyncio.wait_for(asyncio.gather(*map(until_it_fails, loops)), 20)
    assert not timers.working
    assert not await timers.ping()


async def test_a_cancelled_calls_reply_never_goes_to_the_next_call(make_queue, queue, proxy):
    """redis-py 2624."""
    slow = make_queue(f"redis://127.0.0.1:{proxy.port}")
    await slow.claim(0, "loads the script", 1, LONG)
    await queue.add({"a": 1, "b": 2})
    await slow.promote_due(0)
    proxy.delay = 0.5
    call = asyncio.create_task(slow.claim(0, "cancelled", 1, LONG))
    await eventually(lambda: queue.client.hexists(queue.keys.shards[0].claims, "cancelled"))
    call.cancel()
    await asyncio.wait([call])
    proxy.delay = 0
    assert (await slow.claim(0, "next", 1, LONG))[0].ids == ["b"]


async def test_timers_added_while_redis_is_down_arrive_when_it_is_back(
    queue, redis_server, truth, run
):
    timers = RedisTimers(queue, truth)
    await run(*timers.producer_loops())
    redis_server.kill()
    timers.add({"a": 5})
    assert not await timers.ping()
    redis_server.start()
    client = redis_server.client()
    assert await eventually(lambda: client.zscore(queue.keys.shards[0].delayed, "a")) == 5


async def test_a_rebuild_goes_soonest_first_and_starts_over_if_redis_is_emptied(queue, truth):
    truth.timers = {f"t{n}": n for n in range(2500)}
    rebuilder, delayed = Rebuilder(queue, truth), queue.keys.shards[0].delayed
    await rebuilder.run_once()
    assert await queue.client.zrange(delayed, 0, -1) == [f"t{n}" for n in range(1000)]
    await queue.client.flushall()
    for _ in range(4):
        await rebuilder.run_once()
    assert await queue.client.zcard(delayed) == 2500
    assert await queue.client.ttl(queue.keys.filled) == -1


async def test_a_stale_redis_is_rebuilt_only_once_it_is_suspected(queue, truth):
    await Rebuilder(queue, truth).run_once()
    truth.timers = {"missed": 7}
    rebuilder, delayed = Rebuilder(queue, truth), queue.keys.shards[0].delayed
    await rebuilder.run_once()
    assert await queue.client.zcard(delayed) == 0
    rebuilder.suspect()
    await rebuilder.run_once()
    assert await queue.client.zscore(delayed, "missed") == 7


@pytest.mark.parametrize(
    "url",
    [
        "http://h",
        "redis://:secret#1@h",
        "redis+cluster://",
        "redis+sentinel://h:1",
        "redis://h?x=1",
    ],
)
def test_a_wrong_url_is_refused_without_being_shown(url):
    with pytest.raises(ValueError, match=r"^write redis://"):
        check_redis_url(url)


async def test_a_full_redis_is_reported_as_down(queue, truth, run):
    timers = RedisTimers(queue, truth)
    await run(*timers.worker_loops())
    assert await timers.ping()
    await queue.client.config_set("maxmemory", 1)
    assert not await timers.ping()
    await eventually(lambda: not timers.working)
