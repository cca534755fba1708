"""Typed calls to Redis. Each is bounded in size and time, and raises TimersDown if it fails."""

import asyncio
import time
import zlib
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from importlib.resources import files
from itertools import pairwise
from typing import Any

from redis.asyncio import RedisCluster
from redis.exceptions import RedisClusterException, RedisError, ResponseError

from app.delay.base import LARGEST_CLAIM, Claim, TimersDown
from app.delay.redis.address import SOCKET_SECONDS, make_client
from app.delay.redis.keys import Keys
from app.kit.tls import with_remedy

BATCH = 1000  # timers that one script call sets, moves or forgets: about 2 ms of Redis's time
LOCKED_RETRY_MS = 20
LEAD_MS = 3  # about what it takes to wake, promote and claim
CLUSTER_SHARDS = 16
BUCKETS = 16_384  # over all shards: they stay packed up to about 1,700,000 timers
BUCKETS_AT_ONCE = 256
CROWD = 10_000  # timers in `delayed`. With fewer, buckets would save next to nothing
NEAR_MS = 60_000

_SCRIPTS = ("add", "remove", "scan_buckets", "count_buckets", "promote", "claim", "renew", "ack")


class Queue:
    """One installation's timers. A single server gains nothing from shards, so it gets one."""

    def __init__(self, url: str, installation: str, shards: int | None = None) -> None:
        self.client: Any = make_client(url)
        self.shards = shards or (CLUSTER_SHARDS if isinstance(self.client, RedisCluster) else 1)
        self.keys = Keys(installation, self.shards)
        self._buckets = BUCKETS // self.shards
        folder = files(__package__) / "scripts"
        self._scripts = {
            name: self.client.register_script((folder / f"{name}.lua").read_text())
            for name in _SCRIPTS
        }

    async def add(self, timers: Mapping[str, int]) -> None:
        for shard, ids in self._in_batches(timers):
            pairs = [part for id_ in ids for part in (timers[id_], id_)]
            arguments = (self.keys.wake_ups, shard, CROWD, NEAR_MS, *pairs)
            await self._run("add", self._keys_for(shard, ids), arguments)

    async def remove(self, ids: Iterable[str]) -> None:
        for shard, batch in self._in_batches(ids):
            await self._run("remove", self._keys_for(shard, batch), batch)

    async def scan_buckets(self, shard: int, first: int) -> int | None:
        """Take near timers out of some buckets. Return the bucket to go on from, if any is left."""
        keys = self.keys.shards[shard].with_buckets(range(self._buckets)[first:][:BUCKETS_AT_ONCE])
        done: int = await self._run("scan_buckets", keys, (BATCH, NEAR_MS))
        return first + done if 0 <= done < self._buckets - first else None

    async def far_count_looks_wrong(self, shard: int) -> bool:
        """Compare the count of far timers with the buckets, in steps that keep no one waiting."""
        total, counts = 0, []
        for first in range(0, self._buckets, BUCKETS_AT_ONCE):
            keys = self.keys.shards[shard].with_buckets(
                range(self._buckets)[first:][:BUCKETS_AT_ONCE]
            )
            found, recorded = await self._run("count_buckets", keys, (0,))
            total += found
            counts.append(int(recorded))
        # Timers that came or went between the steps explain a difference of that size.
        changes = sum(abs(after - before) for before, after in pairwise(counts))
        return abs(total - counts[-1]) > changes

    async def recount_far(self, shard: int) -> tuple[int, int]:
        """Set the count of far timers from the buckets. Return what it is, and what it was.

        This is one call over every bucket, which makes it exact but holds Redis up meanwhile.
        """
        keys = self.keys.shards[shard].with_buckets(range(self._buckets))
        found, recorded = await self._run("count_buckets", keys, (1,))
        return found, recorded

    async def promote_due(self, shard: int) -> tuple[int, float | None]:
        """Return how many ids are ready, and the seconds until more will be, if any will."""
        ready, wait_us = await self._call("promote", shard, LARGEST_CLAIM, LEAD_MS)
        return ready, None if wait_us < 0 else wait_us / 1e6

    async def claim(self, shard: int, token: str, limit: int, lease_ms: int) -> tuple[Claim, int]:
        """Return a claim, which may be empty, once it is due, and how many ids are still ready."""
        limit = min(limit, LARGEST_CLAIM)
        arguments = (token, limit, lease_ms, LOCKED_RETRY_MS)
        ids, ready, early_us = await self._call("claim", shard, *arguments)
        due = time.monotonic() + min(early_us / 1e6, LEAD_MS / 1000)
        while (left := due - time.monotonic()) > 0:  # noqa: ASYNC110 - a sleep can end early
            await asyncio.sleep(max(left, 0.001))
        return Claim(ids.split(), token, shard), ready

    async def renew(self, shard: int, tokens: Sequence[str], lease_ms: int) -> None:
        await self._call("renew", shard, lease_ms, *tokens)

    async def ack(self, claim: Claim, again: Mapping[str, int]) -> None:
        pairs = [part for id_, wait_ms in again.items() for part in (wait_ms, id_)]
        await self._call("ack", claim.shard, claim.token, *pairs)

    async def ask_masters(self, section: str, field: str) -> set[str]:
        """Return the values that a field of INFO has, or none if an ACL withholds INFO."""
        async with bounded():
            targets: list[dict[str, object]] = [{}]
            if isinstance(self.client, RedisCluster):
                await self.client.initialize()
                targets = [{"target_nodes": node} for node in self.client.get_primaries()]
            try:
                answers = [await self.client.info(section, **target) for target in targets]
            except ResponseError:
                return set()
        return {str(answer[field]) for answer in answers if field in answer}

    async def depths(self) -> dict[str, int]:
        depths = dict.fromkeys(("delayed", "ready", "claimed"), 0)
        async with bounded():
            for shard in self.keys.shards:
                depths["delayed"] += await self.client.zcard(shard.delayed)
                depths["delayed"] += int(await self.client.hget(shard.counts, "shelved") or 0)
                depths["ready"] += await self.client.llen(shard.ready)
                depths["claimed"] += await self.client.hlen(shard.locks)
        return depths

    async def discard(self) -> None:
        """Delete every key."""
        for shard in self.keys.shards:
            async with bounded():
                await self.client.delete(*shard.all, *shard.with_buckets(range(self._buckets)))
        async with bounded():
            await self.client.delete(self.keys.filled)

    async def close(self) -> None:
        await close_client(self.client)

    async def _call(self, script: str, shard: int, *arguments: str | int) -> Any:
        return await self._run(script, self.keys.shards[shard].all, arguments)

    async def _run(self, script: str, keys: Sequence[str], arguments: Sequence[str | int]) -> Any:
        async with bounded():
            return await self._scripts[script](keys, arguments)

    def _keys_for(self, shard: int, ids: Iterable[str]) -> tuple[str, ...]:
        buckets = (zlib.crc32(id_.encode()) // self.shards % self._buckets for id_ in ids)
        return self.keys.shards[shard].with_buckets(buckets)

    def _in_batches(self, ids: Iterable[str]) -> list[tuple[int, list[str]]]:
        by_shard: dict[int, list[str]] = defaultdict(list)
        for id_ in ids:
            by_shard[zlib.crc32(id_.encode()) % self.shards].append(id_)
        return [
            (shard, members[start : start + BATCH])
            for shard, members in by_shard.items()
            for start in range(0, len(members), BATCH)
        ]


async def close_client(client: Any) -> None:
    manager = getattr(getattr(client, "connection_pool", None), "sentinel_manager", None)
    for each in (client, *(manager.sentinels if manager else ())):
        with suppress(TimersDown):
            async with bounded():
                await each.aclose()


@asynccontextmanager
async def bounded(seconds: float = 3 * SOCKET_SECONDS) -> AsyncIterator[None]:
    """Limit a whole call, which may first have to find a master or follow a redirect."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except (RedisError, RedisClusterException, OSError) as error:
        cause = with_remedy(str(error), "ssl_ca_certs") or "no answer in time"
        raise TimersDown(f"Redis: {cause}") from error
