"""One Redis, a Sentinel group or a Cluster, seen alike: as nodes, some of which are masters."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from redis import Redis
from redis.backoff import ConstantBackoff
from redis.exceptions import ConnectionError
from redis.retry import Retry

from tests.support.servers import RedisServer

_SIZE_OF = {"zset": "ZCARD", "list": "LLEN", "hash": "HLEN", "set": "SCARD"}


def ask(node: RedisServer, *words: str | float) -> Any:
    # A sentinel drops every client of a node whose role it changes.
    retry = Retry(ConstantBackoff(0.1), 3, supported_errors=(ConnectionError,))
    with Redis("127.0.0.1", node.port, socket_timeout=5, retry=retry, decode_responses=True) as it:
        return it.execute_command(*words)


class RedisView:
    """Timers due within the next `uncounted_ms`, or after `latest`, are left out of the counts."""

    def __init__(self, servers: Any, uncounted_ms: int = 0, latest: float = math.inf) -> None:
        self._uncounted_ms = uncounted_ms
        self._latest = latest
        self.servers = servers
        self.nodes: list[RedisServer] = getattr(servers, "nodes", [servers])

    def masters(self) -> list[RedisServer]:
        return [node for node in self.nodes if node.running and ask(node, "ROLE")[0] == "master"]

    def contents(self) -> dict[str, int]:
        """Return each key with its number of entries."""
        return {
            key: self._count(node, key) for node in self.masters() for key in ask(node, "KEYS", "*")
        }

    @contextmanager
    def frozen(self, nodes: Sequence[RedisServer] | None = None) -> Iterator[None]:
        for node in nodes or self.nodes:
            node.freeze()
        try:
            yield
        finally:
            for node in nodes or self.nodes:
                node.thaw()

    def _count(self, node: RedisServer, key: str) -> int:
        if not key.endswith(":delayed"):
            return _size(node, key)
        now = int(time.time() * 1000)
        ranges = (("-inf", now), (f"({now + self._uncounted_ms}", self._latest))
        return sum(ask(node, "ZCOUNT", key, *scores) for scores in ranges)


def _size(node: RedisServer, key: str) -> int:
    command = _SIZE_OF.get(ask(node, "TYPE", key), "EXISTS")
    return int(ask(node, command, key))
