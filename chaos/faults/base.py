"""What a fault is, and what it has to work with."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from random import Random

from chaos.members import Member
from chaos.rig import TOPOLOGIES, Rig
from chaos.stream import ORDER_PREFIX
from chaos.traps import Moment, Trap
from tests.support.load import Shop

ROLES = {"api": "an API", "worker": "a worker"}
TRAP_SECONDS = 3.0


@dataclass(frozen=True)
class Scene:
    rig: Rig
    shop: Shop
    random: Random
    number: int
    target: str

    @property
    def member(self) -> Member:
        return self.rig.members[self.target]

    async def linger(self, least: float = 1, most: float = 4) -> None:
        await asyncio.sleep(self.random.uniform(least, most))

    async def trap(self, moment: Moment, act: Callable[[], bool]) -> bool:
        """Act at a moment of one of the member's writes. Return whether such a moment came."""
        needs_bait = moment in (Moment.MID_BATCH, Moment.AFTER_AUTOCOMMIT)
        # Any transaction of a worker's will do: most hold the feed's row, or a receiver's.
        usual = ORDER_PREFIX if self.member.role == "api" else None
        trap = Trap(moment, self._bait_prefix if needs_bait else usual, act)
        for proxy in self.member.proxies["database"]:
            proxy.tap = trap
        if needs_bait:
            await self._lay_bait()
        await asyncio.to_thread(trap.sprung.wait, TRAP_SECONDS)
        for proxy in self.member.proxies["database"]:
            proxy.tap = None
        return trap.disarm()

    @property
    def _bait_prefix(self) -> str:
        return f"bait-{self.number}-"

    async def _lay_bait(self) -> None:
        """Make many small writes, so that the member is all but sure to get one."""
        if self.member.role == "api":
            for n in range(8):
                await self.shop.create_one(f"{self._bait_prefix}{n}", 1.0)
        else:
            await self.shop.create(
                {f"{self._bait_prefix}{n}": (3 + n // 4) / 10 for n in range(48)}
            )


@dataclass(frozen=True)
class Fault:
    """`strike` breaks something, mends it, and says whether it really hit what it aimed at."""

    name: str
    target: str  # a role, or a server. Each takes one fault at a time
    strike: Callable[[Scene], Awaitable[bool]]
    restarts: bool = False
    topologies: tuple[str, ...] = TOPOLOGIES
    needs_hook: bool = False
    rest: float = 0  # seconds before it may come again, so that a quick pace leaves time to work
    comes_first: bool = False
