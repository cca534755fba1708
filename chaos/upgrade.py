"""The changelog's steps from the last release to today's code, taken under load and faults."""

import asyncio
import sys
import time
from datetime import UTC, datetime

from chaos.dealer import Dealer
from chaos.members import Member
from chaos.rig import Rig
from tests.support.load import Shop

PART_OF_RUN = 0.4  # for which a process of the release is running, unless the steps take longer


class Upgrade:
    def __init__(self, rig: Rig, shop: Shop, dealer: Dealer) -> None:
        self.steps: list[tuple[str, datetime]] = []  # each with the time when it was done
        self._rig = rig
        self._shop = shop
        self._dealer = dealer

    async def run(self, seconds: float) -> None:
        """Space the steps out over their part of a run that lasts so long."""
        rig, began = self._rig, time.monotonic()

        async def wait_until(part: float) -> None:
            await asyncio.sleep(began + part * PART_OF_RUN * seconds - time.monotonic())

        await wait_until(0.25)
        await self._migrate()
        pairs = zip(rig.serving("worker"), rig.todays("worker"), strict=True)
        for number, (old, new) in enumerate(pairs):
            await wait_until(0.4 + 0.2 * number)
            await self._retire(old)
            await rig.enlist(new)
            self._note(f"replaced {old.name}")
        await wait_until(1)
        await self._switch_apis()
        rig.is_upgraded, rig.inbox.hears_from_release = True, False
        self._dealer.shuffle()

    async def _migrate(self) -> None:
        """It may fail when PostgreSQL does, and only then. An operator would run it again."""
        while True:
            outages = await self._rig.wait_for_database()
            done = await asyncio.to_thread(self._rig.commands.run, "migrate")
            if done.returncode == 0:
                self._rig.migrated_at = datetime.now(UTC)
                return self._note("migrated")
            if outages == self._rig.database_outages:
                raise RuntimeError(f"migrate failed:\n{done.stdout}{done.stderr}")
            self._note("lost the database while migrating")

    async def _switch_apis(self) -> None:
        rig = self._rig
        old, new = rig.serving("api"), rig.todays("api")
        await asyncio.gather(*map(rig.enlist, new))
        urls = [member.process.url for member in new]
        self._shop.move_to(urls)
        rig.provider.send_callbacks_to(*urls)
        await asyncio.gather(*map(self._retire, old))
        self._note("switched the APIs")

    async def _retire(self, member: Member) -> None:
        async with self._dealer.sparing(member.name):
            await self._rig.stop(member)
            del self._rig.members[member.name]

    def _note(self, step: str) -> None:
        self.steps.append((step, now := datetime.now(UTC)))
        print(f"{now:%H:%M:%S}         upgrade: {step}", file=sys.stderr)
