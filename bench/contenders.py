"""orderclock, its peers and the poller, each started and fed in its own way."""

import asyncio
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import asyncpg

from app.upkeep.audit import audit_at
from bench.commits import Commits, PostgresCommits, SqliteCommits
from bench.peers import Peer
from bench.rig import Rig, TooLate, WrongRun, now_ms
from tests.support.audit import summary
from tests.support.load import Shop
from tests.support.processes import API_KEY, Deployment, Process
from tests.support.releases import RELEASES, installed
from tests.support.servers import ROOT

PEER_TABLES = """
    CREATE TABLE peer_orders (
        id text COLLATE "C" PRIMARY KEY, status text NOT NULL, expires_at bigint NOT NULL,
        cancelled_at bigint, version integer NOT NULL
    );
    CREATE TABLE peer_events (id bigserial PRIMARY KEY, order_id text NOT NULL, type text NOT NULL)
"""
_NOT_TOLD_ONCE = """
    SELECT count(*) FROM peer_orders
    FULL JOIN (SELECT order_id, count(*) AS n FROM peer_events GROUP BY 1) e ON order_id = id
    WHERE (n, version) IS DISTINCT FROM (1, 2) AND ($1 OR n IS NOT NULL OR version <> 1)
"""
_REGISTER = """
    WITH pending AS (
        UPDATE orders SET open_attempts = 1 WHERE id = ANY($2) AND status = 'pending'
        RETURNING id, created_at
    )
    INSERT INTO attempts (id, order_id, provider, reference, status, created_at, calls)
    SELECT 'att_' || md5(id), id, $1, reference, 'open', created_at, 0
    FROM pending JOIN unnest($2::text[], $3::text[]) AS given (id, reference) USING (id)
    RETURNING 1
"""
US, POLLER = "orderclock", "SQL poller, 20 ms"
_EPOCH = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True)
class Contender:
    schedule: Callable[[Mapping[str, int]], Awaitable[None]]
    commits: Commits
    lead_ms: int


@dataclass(frozen=True)
class Orderclock(Contender):
    deployment: Deployment
    api: Process
    workers: list[Process]
    shop: Shop

    async def audit(self) -> None:
        if breaches := (await self.shop.audit())[1]:
            raise WrongRun(summary(breaches))


@asynccontextmanager
async def orderclock(
    rig: Rig,
    workers: int = 1,
    sqlite: bool = False,
    audited: bool = True,
    source: Path = ROOT,
    serve: bool = False,
    **settings: str,
) -> AsyncIterator[Orderclock]:
    """Run an API, or `serve`, and workers as shipped, and audit the promises on the way out."""
    async with rig.empty_stores(sqlite) as url, AsyncExitStack() as stack:
        deployment = Deployment(rig.new_folder(), url, rig.redis.url, source, **settings)
        stack.enter_context(deployment)
        if source == ROOT:
            deployment.migrate()
        else:
            deployment.run("migrate").check_returncode()
        api = deployment.serve() if serve else deployment.api()
        shop = await stack.enter_async_context(Shop([api.url], API_KEY))
        commits: Commits = SqliteCommits(Path(url.removeprefix("sqlite:///")))
        if not sqlite:
            commits = PostgresCommits(await connect(stack, url), "orders")

        schedule = partial(create_orders, shop)
        running = Orderclock(
            schedule, commits, rig.sizes.lead_ms, deployment, api, deployment.workers(workers), shop
        )
        yield running
        if audited:
            await running.audit()


async def today_and_release(rig: Rig, stack: AsyncExitStack) -> list[Orderclock]:
    """Start both, each with its own Redis. The caller checks their work."""
    started = []
    for source in (ROOT, installed(list(RELEASES)[-1])):
        apart = stack.enter_context(rig.with_own_redis())
        running = orderclock(apart, audited=False, source=source)
        started.append(await stack.enter_async_context(running))
    return started


@asynccontextmanager
async def rival(rig: Rig, peer: Peer | None, to_the_end: bool = True) -> AsyncIterator[Contender]:
    """Run a peer, or with None the poller, and check that each order was cancelled once."""
    async with rig.empty_stores() as url, AsyncExitStack() as stack:
        connection = await connect(stack, url)
        await connection.execute(PEER_TABLES)
        producer = None
        if peer is None:
            await _start(stack, rig, url, sys.executable, "-m", "bench.baselines.poller")
        else:
            _, producer = await start_peer(stack, rig, url, peer)

        async def schedule(deadlines: Mapping[str, int]) -> None:
            await insert_peer_orders(connection, deadlines)
            if producer is not None and producer.stdin is not None:
                lines = "".join(f"{id_} {at}\n" for id_, at in deadlines.items())
                producer.stdin.write(f"{lines}\n".encode())
                await _expect(producer, b"ok")

        yield Contender(schedule, PostgresCommits(connection, "peer_orders"), rig.sizes.lead_ms)
        await check_peer_orders(connection, to_the_end)


async def create_orders(shop: Shop, deadlines: Mapping[str, int], **fields: object) -> None:
    due = [(id_, _EPOCH + timedelta(milliseconds=at)) for id_, at in deadlines.items()]
    for start in range(0, len(due), 1000):
        if not (answer := await shop.create(dict(due[start : start + 1000]), **fields)).ok:
            problem = TooLate if now_ms() > min(deadlines.values()) else WrongRun
            raise problem(f"creating orders answered {answer}")


async def register_checkouts(connection: Any, provider: str, references: Mapping[str, str]) -> None:
    """Give each order an attempt, in one statement. A request for each would take many seconds."""
    ids = list(references)
    if len(await connection.fetch(_REGISTER, provider, ids, [*references.values()])) < len(ids):
        raise WrongRun("orders ended before their checkouts were registered")


async def audit_in_place(database_url: str) -> None:
    """For orders that are too many to read through the API, or that stay pending."""
    if not (found := await audit_at(database_url)).ok:
        raise WrongRun(str(found))


async def connect(stack: AsyncExitStack, url: str) -> Any:
    connection = await asyncpg.connect(url, server_settings={"enable_seqscan": "off", "jit": "off"})
    stack.push_async_callback(connection.close)
    return connection


async def insert_peer_orders(connection: Any, deadlines: Mapping[str, int]) -> None:
    rows = [(id_, "pending", at, None, 1) for id_, at in deadlines.items()]
    await connection.copy_records_to_table("peer_orders", records=rows)


async def check_peer_orders(connection: Any, to_the_end: bool = True) -> None:
    if wrong := await connection.fetchval(_NOT_TOLD_ONCE, to_the_end):
        raise WrongRun(f"{wrong} orders were not cancelled and told exactly once")


async def start_peer(
    stack: AsyncExitStack, rig: Rig, url: str, peer: Peer, **settings: str
) -> list[asyncio.subprocess.Process]:
    """Start a process for each of its modes."""
    command = peer.install(ROOT / ".peers" / peer.name.lower())
    redis = rig.redis.client()
    for name, value in peer.redis_config.items():
        stack.callback(redis.config_set, name, redis.config_get(name)[name])
        redis.config_set(name, value)
    return [await _start(stack, rig, url, *command, mode, **settings) for mode in peer.modes]


async def _start(
    stack: AsyncExitStack, rig: Rig, url: str, *command: str, **settings: str
) -> asyncio.subprocess.Process:
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *command, stdin=pipe, stdout=pipe, env=rig.environment(url) | settings, cwd=rig.folder
    )

    async def end() -> None:
        with suppress(ProcessLookupError):
            process.kill()
        await process.communicate()

    stack.push_async_callback(end)
    await _expect(process, b"ready")
    return process


async def _expect(process: asyncio.subprocess.Process, word: bytes) -> None:
    assert process.stdout is not None
    if (line := await asyncio.wait_for(process.stdout.readline(), 600)).strip() != word:
        raise WrongRun(f"a contender said {line!r}, not {word!r}")
