"""The servers that every contender shares, and the sizes of a run."""

import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, Self, TypeVar

import asyncpg
import psutil

from tests.support.processes import Process, clean_environment
from tests.support.servers import ROOT, Postgres, RedisServer, free_port

T = TypeVar("T")

_numbers = count()


class WrongRun(Exception):
    """A run broke a promise or did not finish. A fast wrong run counts for nothing."""


class TooLate(WrongRun):
    """Orders were not ready before their deadline, so there is nothing to measure."""


@dataclass(frozen=True)
class Sizes:
    burst: int = 20_000
    large_burst: int = 200_000
    stored: tuple[int, int] = (100_000, 1_000_000)
    busy_rate: int = 5000
    seconds: float = 10
    repeats: int = 3
    turns: int = 7
    short_turns: int = 5
    workers: tuple[int, ...] = (1, 2, 4)
    hook_burst: int = 4000
    sales: int = 2500
    polls: int = 500
    batch: int = 1000
    path_burst: int = 2500
    path_rate: int = 40
    lone_orders: int = 50
    # The loads that follow are also measured at a tenth of their size.
    waiting_calls: int = 60_000
    held: int = 100_000
    sold_in_a_dump: int = 30_000
    exported_from_sqlite: int = 100_000
    archive: int = 3_000_000
    lead_ms: int = 1000  # how long before their deadline orders are meant to be ready


TINY = Sizes(
    burst=300,
    large_burst=1200,
    stored=(500, 1500),
    busy_rate=300,
    seconds=0.5,
    repeats=1,
    turns=1,
    short_turns=1,
    workers=(2,),
    hook_burst=40,
    sales=80,
    polls=20,
    batch=20,
    path_burst=40,
    path_rate=20,
    lone_orders=3,
    waiting_calls=200,
    held=200,
    sold_in_a_dump=100,
    exported_from_sqlite=500,
    archive=5000,
    lead_ms=500,
)


def now_ms() -> float:
    return time.time() * 1000


def order_ids(how_many: int) -> list[str]:
    return [f"order-{next(_numbers):010}" for _ in range(how_many)]


def cpu_seconds(pid: int) -> float:
    times = psutil.Process(pid).cpu_times()
    return times.user + times.system


async def _database_cpu_seconds(connection: Any) -> dict[int, float]:
    """Return the CPU time of each other server process on this connection's database."""
    rows = await connection.fetch("""
        SELECT pid FROM pg_stat_activity WHERE datname = current_database()
            AND backend_type = 'client backend' AND pid <> pg_backend_pid()
    """)
    return {pid: cpu_seconds(pid) for (pid,) in rows}


async def database_load(connection: Any, work: Awaitable[T]) -> tuple[T, float]:
    """Return the work's result, and how much of a core this database used meanwhile, in %."""
    before, began = await _database_cpu_seconds(connection), time.monotonic()
    result = await work
    after = await _database_cpu_seconds(connection)
    used = sum(seconds - before.get(pid, 0) for pid, seconds in after.items())
    return result, used / (time.monotonic() - began) * 100


def megabytes(pid: int) -> float:
    return psutil.Process(pid).memory_info().rss / 1e6


@dataclass(frozen=True)
class Rig:
    postgres: Postgres
    redis: RedisServer
    folder: Path
    sizes: Sizes

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    @contextmanager
    def with_own_redis(self) -> Iterator[Self]:
        """For a contender that runs while another does."""
        with RedisServer(self.folder) as redis:
            yield replace(self, redis=redis)

    def empty_stores(self, sqlite: bool = False) -> AbstractAsyncContextManager[str]:
        self.redis.flush()
        return self.new_database(sqlite)

    @asynccontextmanager
    async def new_database(self, sqlite: bool = False) -> AsyncIterator[str]:
        """Yield its URL, and drop it after, so that its vacuum slows no later run."""
        if sqlite:
            yield f"sqlite:///{self.new_folder() / 'orders.db'}"
            return
        url: str = self.postgres.create_database()
        yield url
        server, _, name = url.rpartition("/")
        connection = await asyncpg.connect(f"{server}/postgres")
        await connection.execute(f"DROP DATABASE {name} WITH (FORCE)")
        await connection.close()

    def environment(self, database_url: str = "") -> dict[str, str]:
        given = {"DATABASE_URL": database_url, "REDIS_URL": self.redis.url, "PYTHONPATH": str(ROOT)}
        return {**clean_environment(), **given}

    def server(self, module: str, database_url: str = "") -> Process:
        """Return one of the benchmark's own HTTP servers, to enter with `with`."""
        port, log = free_port(), self.new_folder() / f"{module}.log"
        command = [sys.executable, "-m", f"bench.{module}", port]
        return Process(command, port=port, log=log, environment=self.environment(database_url))

    def redis_bytes(self) -> int:
        with self.redis.client() as client:
            memory = client.info("memory")
        return int(memory["used_memory"] - memory["mem_clients_normal"])


@contextmanager
def start_rig(sizes: Sizes, *postgres_flags: str) -> Iterator[Rig]:
    with tempfile.TemporaryDirectory(prefix="orderclock-bench-") as name:
        folder = Path(name)
        postgres = Postgres(folder, "--track_commit_timestamp=on", *postgres_flags)
        with postgres, RedisServer(folder) as redis:
            yield Rig(postgres, redis, folder, sizes)
