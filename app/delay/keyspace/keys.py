"""One expiring key for each timer. Each call is bounded, and raises TimersDown if it fails."""

import asyncio
import secrets
from collections.abc import Iterable, Iterator, Mapping
from importlib.resources import files
from itertools import islice
from typing import Any
from urllib.parse import urlsplit

from app.delay.redis.address import make_client
from app.delay.redis.queue import bounded, close_client

BATCH = 1000


def check_not_cluster(url: str) -> None:
    if urlsplit(url).scheme.endswith("+cluster"):
        raise ValueError(
            "the keyspace timer does not work on Redis Cluster, where each node announces only "
            "its own keys: set ORDERCLOCK_TIMER=redis"
        )


class ExpiringKeys:
    def __init__(self, url: str, installation: str) -> None:
        client: Any = make_client(url)
        self.client = client
        options = client.connection_pool.connection_kwargs
        options["encoding_errors"] = "replace"  # the channel names other programs' keys too
        self.channel = f"__keyevent@{options.get('db', 0)}__:expired"
        self._ours = f"orderclock:{installation}:expiring:"
        self._timer = f"{self._ours}timer:"
        self._set = self.client.register_script((files(__package__) / "set.lua").read_text())

    def id_of(self, key: str) -> str | None:
        return key.removeprefix(self._timer) if key.startswith(self._timer) else None

    async def add(self, timers: Mapping[str, int]) -> None:
        for ids in _in_batches(timers):
            async with bounded():
                await self._set([self._timer + id_ for id_ in ids], [timers[id_] for id_ in ids])

    async def add_if_absent(self, waits: Mapping[str, int]) -> None:
        """Set timers for that many milliseconds from now."""
        async with bounded(), self.client.pipeline(transaction=False) as pipeline:
            for id_, wait_ms in waits.items():
                pipeline.set(self._timer + id_, 1, px=max(wait_ms, 1), nx=True)
            await pipeline.execute()

    async def remove(self, ids: Iterable[str]) -> None:
        for batch in _in_batches(ids):
            async with bounded():
                await self.client.delete(*(self._timer + id_ for id_ in batch))

    async def expire_a_probe(self) -> str:
        """Return the name of a key that has just expired. Asking for a key expires it at once."""
        probe = f"{self._ours}probe:{secrets.token_hex(8)}"
        async with bounded():
            await self.client.set(probe, 1, px=1)
            while await self.client.get(probe):  # noqa: ASYNC110 - nothing else can tell
                await asyncio.sleep(0.002)
        return probe

    async def ping(self, seconds: float) -> None:
        async with bounded(seconds):
            # A write that changes nothing, since a Redis that is full still answers PING.
            await self.client.set(f"{self._ours}ping", 1, xx=True)

    async def discard(self) -> None:
        cursor = None
        while cursor != 0:
            async with bounded():
                cursor, found = await self.client.scan(cursor or 0, f"{self._ours}*", BATCH)
                if found:
                    await self.client.delete(*found)

    async def close(self) -> None:
        await close_client(self.client)


def _in_batches(ids: Iterable[str]) -> Iterator[list[str]]:
    remaining = iter(ids)
    while batch := list(islice(remaining, BATCH)):
        yield batch
