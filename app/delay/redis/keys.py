"""The name of every Redis key and channel.

Each carries the installation's id, so that two installations can share a Redis, and a hash tag,
so that one shard's keys stay together on a Redis Cluster.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

# As they are in Redis, in the order of ShardKeys. Workers of every release must agree on them.
_NAMES = ("delayed", "ready", "leases", "claims", "locks", "ready_at", "counts", "shelf")


@dataclass(frozen=True)
class ShardKeys:
    delayed: str  # zset: id -> when it is due
    ready: str  # list: ids that are due
    leases: str  # zset: claim's token -> when its lease runs out
    claims: str  # hash: claim's token -> its ids, joined by spaces
    locks: str  # hash: id -> the token of the claim that holds it
    ready_at: str  # hash, for a moment: `ms` -> when the ids that are ready early come due
    counts: str  # hash: `shelved` -> how many timers are in the buckets
    bucket: str  # and a number. zset: id -> when it is due, for timers that are far off

    @property
    def all(self) -> tuple[str, ...]:
        return (self.delayed, self.ready, self.leases, self.claims, self.locks, self.ready_at)

    def with_buckets(self, numbers: Iterable[int]) -> tuple[str, ...]:
        return (self.delayed, self.counts, *(f"{self.bucket}:{number}" for number in numbers))


class Keys:
    def __init__(self, installation: str, shards: int) -> None:
        prefix = f"orderclock:{installation}"
        self.wake_ups = f"{prefix}:wake"  # channel: the number of a shard with a new soonest timer
        self.filled = f"{prefix}:filled"  # string: there if the timers were loaded from the source
        self.shards = [
            ShardKeys(*(f"{prefix}:{{{tag}}}:{name}" for name in _NAMES))
            for tag in _spread_tags(shards)
        ]


def _spread_tags(shards: int) -> list[str]:
    """Return one hash tag in each equal part of the slots, so that every node gets its share."""

    def part(tag: str) -> int:
        return key_slot(tag.encode()) * shards // REDIS_CLUSTER_HASH_SLOTS

    return [
        next(tag for n in count() if part(tag := f"{shard}.{n}") == shard)
        for shard in range(shards)
    ]
