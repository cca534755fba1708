"""The dealer draws faults from a shuffled deck, so that every kind comes up before any repeats.

The seed fixes the deck and the pauses. A card whose target is busy waits, so timing has a say too.
"""

import asyncio
import itertools
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from random import Random

from chaos.faults.base import ROLES, Fault, Scene
from chaos.rig import Rig
from tests.support.load import Shop


class Dealer:
    def __init__(self, rig: Rig, shop: Shop, kinds: Sequence[Fault], seed: int) -> None:
        self.hits = Counter({kind.name: 0 for kind in kinds})
        self.hit_at: list[datetime] = []
        self.misses = 0
        self.overlaps = 0
        self._rig = rig
        self._shop = shop
        self._kinds = kinds
        self._seed = seed
        self._shuffler = Random(f"deck {seed}")
        self._deck: list[Fault] = []
        self._busy: dict[str, asyncio.Task[None]] = {}  # by target
        self._spared: set[str] = set()
        self._rests_until: dict[str, float] = {}  # by kind
        self.shuffle()

    async def run(self, over: asyncio.Event, mean_pause: float) -> None:
        """Deal until the run is over, and return once all that was broken is mended."""
        pauses = Random(f"pauses {self._seed}")
        await asyncio.sleep(1)  # let there be orders to harm
        async with asyncio.TaskGroup() as tasks:
            for number in itertools.count(1):
                random = Random(f"fault {self._seed} {number}")
                if drawn := self._draw(random):
                    fault, target = drawn
                    scene = Scene(self._rig, self._shop, random, number, target)
                    self._busy[target] = tasks.create_task(self._play(fault, scene))
                pause = mean_pause * pauses.uniform(0.1, 1.9)  # often short enough to overlap
                with suppress(TimeoutError):
                    await asyncio.wait_for(over.wait(), pause)
                if over.is_set():
                    break

    def shuffle(self) -> None:
        """Start on a whole deck, with the kinds on top that even a short run must have."""
        self._deck = self._shuffler.sample(self._kinds, len(self._kinds))
        self._deck.sort(key=lambda kind: not kind.comes_first)
        self._rests_until.clear()

    @asynccontextmanager
    async def sparing(self, target: str) -> AsyncIterator[None]:
        """Wait until a target is mended, and keep new faults away from it meanwhile."""
        self._spared.add(target)
        if fault := self._busy.get(target):
            await asyncio.wait([fault])
        yield
        self._spared.remove(target)

    def _draw(self, random: Random) -> tuple[Fault, str] | None:
        if not any(map(self._free_targets, self._deck)):
            fresh = [kind for kind in self._kinds if kind not in self._deck]
            self._deck += self._shuffler.sample(fresh, len(fresh))
        for fault in self._deck:
            if targets := self._free_targets(fault):
                self._deck.remove(fault)
                return fault, random.choice(targets)
        return None

    def _free_targets(self, fault: Fault) -> list[str]:
        if time.monotonic() < self._rests_until.get(fault.name, 0):
            return []
        targets = [fault.target]
        if fault.target in ROLES:
            members = self._rig.serving(fault.target)
            targets = [m.name for m in members if not (fault.restarts and m.is_elder)]
        return [each for each in targets if each not in self._busy and each not in self._spared]

    async def _play(self, fault: Fault, scene: Scene) -> None:
        overlaps, began = len(self._busy) > 1, datetime.now(UTC)
        hit = await fault.strike(scene)
        del self._busy[scene.target]
        self._rests_until[fault.name] = time.monotonic() + fault.rest
        if hit:
            self.hits[fault.name] += 1
            self.hit_at.append(began)
            self.overlaps += overlaps
        else:
            self.misses += 1
            self._deck.insert(2, fault)
        seconds = (datetime.now(UTC) - began).total_seconds()
        outcome = "" if hit else ", missed"
        line = f"{began:%H:%M:%S} {seconds:4.1f} s  {fault.name} ({scene.target}{outcome})"
        print(line, file=sys.stderr)
