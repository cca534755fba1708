"""Everything that a run breaks: the servers, two APIs, three workers, and the outside world."""

import asyncio
import math
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from signal import SIGTERM
from urllib.parse import urlsplit

from app.kit.times import DAY, END_OF_TIME
from app.orders.rules.reminders import RECHECK_UNPAID
from chaos.confirm_hook import ConfirmHook
from chaos.inbox import Inbox
from chaos.members import Member, Role, start_fork_server
from chaos.redis_view import RedisView
from tests.support.audit import Span
from tests.support.fake_provider import FakeProvider, Faults
from tests.support.processes import API_KEY, Deployment
from tests.support.proxy import Proxy
from tests.support.receiver import Receiver
from tests.support.servers import RedisServer
from tests.support.topologies import RedisCluster, ReplicatedPostgres, SentinelGroup

_REDIS = {"single": RedisServer, "sentinel": SentinelGroup, "cluster": RedisCluster}
TOPOLOGIES = tuple(_REDIS)
CREW: dict[Role, int] = {"api": 2, "worker": 3}
GRACE_SECONDS = 1


class Rig:
    """Runs the copy of app/ in `directory`/source. Closing `stack` ends all that it started.

    Given the folder of a `release`, it starts on that, and leaves today's processes to an upgrade.
    """

    def __init__(
        self,
        stack: ExitStack,
        directory: Path,
        topology: str,
        seed: int,
        has_hook: bool,
        release: Path | None,
        rate: int,
    ) -> None:
        self.rate = rate  # of orders, a second
        self.deaths: list[str] = []
        self.database_outages = 0
        self._database_is_down = False
        self.has_hook = has_hook
        self.is_upgraded = release is None  # no process of the release is left
        self.migrated_at = datetime.now(UTC)  # until then, the release may time orders out blind
        self.near_misses: set[str] = set()  # orders whose checkout took a little too little
        self.silences: list[Span] = []  # of the shop or the provider, which hold orders up
        self.shop_is_up = asyncio.Event()
        self.shop_is_up.set()

        source = directory / "source"
        start_fork_server(source)
        self.postgres = stack.enter_context(ReplicatedPostgres(directory))
        # An `after_paid` reminder gets a distant timer. If its removal is lost, it stays until it
        # fires, which is later than a run can wait for.
        uncounted_ms = RECHECK_UNPAID if has_hook else 0
        # A worker of 0.2.0 that looks at a held order gives it a timer that never comes due.
        latest = END_OF_TIME - DAY if release else math.inf
        redis = stack.enter_context(_REDIS[topology](directory))
        self.redis = RedisView(redis, uncounted_ms, latest)
        self.provider = stack.enter_context(FakeProvider(seed))
        self.provider.outside_the_api += ("/close",)  # the close hook is the shop's
        outside = self.provider.settings("stripe", "hook")
        self.inbox = Inbox(stack.enter_context(Receiver(outside["webhook_secrets"])))
        self.inbox.hears_from_release = release is not None
        self.hook = ConfirmHook(stack.enter_context(Receiver(outside["webhook_secrets"])), seed)
        # The fake provider serves the close hook, but its address is the shop's, and can go away.
        self._close_hook = stack.enter_context(Proxy(urlsplit(self.provider.url).port))
        outside["close_url"] = f"http://127.0.0.1:{self._close_hook.port}/close"
        if self.has_hook:
            outside["confirm_url"] = self.hook.receiver.url

        self.database_url: str = self.postgres.create_database()
        self.commands = Deployment(directory, self.database_url, None, source)
        if release:
            Deployment(directory, self.database_url, None, release).run(
                "migrate"
            ).check_returncode()
        else:
            self.commands.migrate()

        settings = {
            "database_url": self.database_url,
            "redis_url": self.redis.servers.url,
            "api_keys": API_KEY,
            "webhook_urls": self.inbox.receiver.url,
            "grace_seconds": str(GRACE_SECONDS),
            **outside,
        }

        def crew(prefix: str, code: Path | None) -> list[Member]:
            return [
                Member(stack, directory, role, f"{prefix}{role}-{number}", code, settings)
                for role, count in CREW.items()
                for number in range(1, count + 1)
            ]

        self._todays = crew("", None)
        released = crew("old-", release) if release else []
        self.all_members = [*released, *self._todays]
        self.members = {member.name: member for member in released or self._todays}  # in service
        self.api_urls = [member.process.url for member in self.serving("api")]
        with ThreadPoolExecutor(len(self.members)) as starters:
            list(starters.map(Member.start, self.members.values()))
        self.provider.send_callbacks_to(*self.api_urls)
        self.provider.callback_faults = Faults(drop=0.2, repeat=0.2, delay=0.5)

    def serving(self, role: str) -> list[Member]:
        return [member for member in self.members.values() if member.role == role]

    def todays(self, role: str) -> list[Member]:
        return [member for member in self._todays if member.role == role]

    @contextmanager
    def database_outage(self) -> Iterator[None]:
        self._database_is_down = True
        self.database_outages += 1
        try:
            yield
        finally:
            self._database_is_down = False

    async def wait_for_database(self) -> int:
        """Return, once it is up, how many outages it has had."""
        while True:
            outages = self.database_outages
            if not self._database_is_down:
                return outages
            await asyncio.sleep(0.1)

    @asynccontextmanager
    async def shop_outage(self) -> AsyncIterator[None]:
        """Close the ports of the receiver and both hooks, and open them again afterwards."""
        servers = (self.inbox.receiver, self.hook.receiver, self._close_hook)
        self.shop_is_up.clear()
        for server in servers:
            server.__exit__()
        try:
            yield
        finally:
            for server in servers:
                server.__enter__()
            self.shop_is_up.set()

    async def enlist(self, member: Member) -> None:
        await self.revive(member)
        self.members[member.name] = member

    async def stop(self, member: Member) -> None:
        self.check_pulses()  # or this would hide a death
        member.send(SIGTERM)
        if code := await asyncio.to_thread(member.process.stop):
            self.deaths.append(f"{member.name} answered SIGTERM with exit code {code}")

    async def revive(self, member: Member) -> None:
        """Start a member again. It may refuse to start without its database, and only then."""
        while True:
            outages = await self.wait_for_database()
            try:
                return await asyncio.to_thread(member.start)
            except RuntimeError:
                if outages == self.database_outages:
                    raise

    def check_pulses(self) -> None:
        for member in self.all_members:
            if not member.process.running and member.should_run:
                member.should_run = False
                code = member.process.stop()
                self.deaths.append(f"{member.name} exited with {code}: see {member.log.name}")
