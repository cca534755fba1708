"""The intake makes orders of the messages on a topic, and acknowledges them after the commit."""

import asyncio
from collections.abc import Sequence

import structlog

from app.integrations.brokers.base import TopicMessage, Topics
from app.integrations.delay_server.messages import Unusable, dead_letter, invalid, read_order
from app.kit import metrics
from app.kit.actor import DELAY_SERVER, acting_as
from app.kit.errors import Outage
from app.kit.loops import Loop
from app.kit.tokens import Tokens
from app.orders.creation import OrderCreator
from app.orders.errors import Invalid, Refused, RepeatOfEnded

log = structlog.get_logger()


class Intake(Loop):
    def __init__(self, topics: Topics, creator: OrderCreator, tokens: Tokens) -> None:
        super().__init__("intake")
        self._topics = topics
        self._creator = creator
        self._tokens = tokens
        self._received: Sequence[TopicMessage] = ()
        self._undone: Sequence[TopicMessage] = ()  # of those received; kept through an outage
        self.error: str | None = None  # why the last pass failed, for the heartbeat to report

    async def run_once(self) -> float:
        try:
            await self._take_batch()
        except Outage as outage:
            self.error = str(outage)
            raise
        self.error = None
        return 0

    async def finish(self) -> None:
        await self._topics.close()

    async def _take_batch(self) -> None:
        """Take one batch. Its orders share a commit, and a bad one fails alone."""
        if not self._received:
            self._received = self._undone = await self._topics.receive()
        failures = await asyncio.gather(*map(self._take, self._undone), return_exceptions=True)
        self._undone = [each for each, failed in zip(self._undone, failures, strict=True) if failed]
        for failure in filter(None, failures):
            raise failure
        done, self._received = self._received, ()
        if done:
            await self._topics.acknowledge(done)

    async def _take(self, message: TopicMessage) -> None:
        try:
            outcome = "created" if await self._register(message) else "repeat"
        except Unusable as why:
            await self._topics.publish(self._topics.names.dead_letters, dead_letter(message, why))
            log.warning("an order went to the dead letters", code=why.code)
            outcome = "dead_letter"
        metrics.topic_orders.labels(outcome).inc()

    async def _register(self, message: TopicMessage) -> bool:
        """Say whether the order is new."""
        try:
            draft, keyed = read_order(message, self._tokens)
            # The deadline may have passed while the message waited, and the shop needs its release.
            with acting_as(DELAY_SERVER):
                return (await self._creator.register(draft, keyed, allow_overdue=True)).is_new
        except Invalid as error:
            raise invalid([error]) from None
        except RepeatOfEnded:
            return False
        except Refused as refusal:
            raise Unusable(refusal.code, detail=refusal.detail) from None
        except (Unusable, Outage):
            raise
        except Exception:
            # Ending the process would hand this message to the next worker, and end that too.
            log.exception("an order from the topic could not be stored")
            detail = "The order could not be stored: see the worker's log, and send it again."
            raise Unusable("internal_error", detail=detail) from None
