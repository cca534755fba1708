"""The pruner deletes what is older than the retention, a small batch at a time.

First the start of the feed moves on, which deletes nothing. Then an order goes whole, with its
events, money and attempts, once the feed has left all of its events behind. So a stored order
always has its full history, and one that must be kept holds up no other.
"""

import time
from itertools import takewhile

import structlog

from app.db.base import Database
from app.db.sql import Sql
from app.db.trust import Trust
from app.events.cursors import STAMP
from app.events.webhooks.receivers import circuit_name
from app.kit.loops import Every, Loop
from app.orders.store import gates, pruning
from app.outbound.circuit import close_circuit
from app.people import activity

log = structlog.get_logger()

BATCH = 200
ROUND_EVERY = 600.0
REST = 20.0  # short of what the health check takes for a stalled loop
SHORTEST_REST = 0.02

# One that still has deliveries stays, and holds the feed, until someone discards them.
_FORGET_LAPSED_RECEIVERS = Sql("""
    DELETE FROM receivers WHERE seen_at < :cutoff AND NOT id = ANY(:configured)
        AND (SELECT 1 FROM deliveries WHERE receiver_id = receivers.id LIMIT 1) IS NULL
    RETURNING id
""")

_OLDEST_BATCHES = Sql(f"""
    SELECT last_position, written_at, {STAMP} FROM event_batches
    WHERE last_position > (SELECT pruned FROM feed WHERE id = 1) AND last_position <= coalesce(
        (SELECT min(position) FROM receivers), (SELECT head FROM feed WHERE id = 1)
    )
    ORDER BY last_position LIMIT :limit
""")
_MOVE_START = Sql("""
    UPDATE feed SET pruned = :position, stamped_position = :position, stamp = :stamp
    WHERE id = 1 AND pruned < :position
""")


class Pruner(Loop):
    def __init__(
        self, database: Database, keep_ms: int, receiver_ids: list[str], trust: Trust | None = None
    ) -> None:
        super().__init__("pruner")
        self._database = database
        self._trust = trust or Trust()
        self._keep_ms = keep_ms
        self._configured = receiver_ids
        self._time_for_a_round = Every(ROUND_EVERY)
        self._in_round = False
        self._after = self._pruned = 0

    async def run_once(self) -> float:
        if not self._in_round and not self._time_for_a_round():
            return REST
        started, self._in_round = time.monotonic(), True
        self._in_round = await self.prune_some()
        took = time.monotonic() - started
        # On SQLite it mostly rests, since cancels wait for the same writer.
        return min(
            max(SHORTEST_REST, 3 * took) if self._database.has_one_writer else took / 2, REST
        )

    async def prune_some(self) -> bool:
        """Do one batch of a round, and say whether the round goes on."""
        self._trust.check_clock(now := await self._database.now())
        if (
            await gates.read_period(self._database, gates.PAUSE)
        ).is_on:  # as after the clock has jumped
            return False
        cutoff = now - self._keep_ms
        if not self._after:
            await self._forget_lapsed_receivers(cutoff)
        if not self._after and await activity.forget(self._database, cutoff, BATCH) == BATCH:
            return True
        if await self._move_feed_start(cutoff):
            return True
        if await self._prune_orders(cutoff):
            return True
        if self._pruned:
            log.info("orders pruned", count=self._pruned)
        self._after = self._pruned = 0
        return False

    async def _forget_lapsed_receivers(self, cutoff: int) -> None:
        """Drop receivers that no process has had for the whole retention."""
        lapsed = {"cutoff": cutoff, "configured": self._configured}
        for (id_,) in await self._database.write(_FORGET_LAPSED_RECEIVERS, **lapsed):
            await close_circuit(self._database, circuit_name(id_))
            log.warning("forgot a webhook receiver that is no longer configured", receiver=id_)

    async def _move_feed_start(self, cutoff: int) -> bool:
        """Pass old events that every receiver has taken up. Say whether there may be more."""
        batches = await self._database.read(_OLDEST_BATCHES, limit=5 * BATCH)
        if old := list(takewhile(lambda batch: batch[1] < cutoff, batches)):
            await self._database.write(_MOVE_START, position=old[-1][0], stamp=old[-1][2])
        return len(old) == 5 * BATCH

    async def _prune_orders(self, cutoff: int) -> bool:
        rows = await pruning.oldest_orders(self._database, self._after, BATCH)
        old = [(seq, status) for seq, created_at, status in rows if created_at < cutoff]
        if not old:
            return False
        ended = [seq for seq, status in old if status != "pending"]
        deleted = await pruning.delete_if_finished(self._database, ended, cutoff) if ended else 0
        if deleted is None:
            return False  # another worker is at it
        self._pruned += deleted
        self._after = rows[-1][0]
        return True
