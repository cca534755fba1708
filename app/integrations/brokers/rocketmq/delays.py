"""Timers as RocketMQ's timed messages, or as a chain of its 18 fixed delay levels.

A client can create no topic, so installations share one. Each tags its messages with its id, and
reads that tag alone, in a group of its own.
"""

import time
from collections.abc import Sequence

from app.delay.broker.base import Broker, Delayed, Message
from app.integrations.brokers.rocketmq.address import Address, parse_address
from app.integrations.brokers.rocketmq.bundles import Timed, emptied_by, pack, unpack
from app.integrations.brokers.rocketmq.client import Client, for_each
from app.integrations.brokers.rocketmq.consumer import Consumer
from app.integrations.brokers.rocketmq.levels import LEVELS_MS, SHORTEST_MS, SPARE_MS, level_for
from app.integrations.brokers.rocketmq.topic_client import Topic

# A broker rounds a time up to the second, and looks every 100 ms. Asking for 2 s sooner leaves it
# most of a second to spare.
ROUNDING_MS = 1000


def make(url: str, installation: str) -> Broker:
    return Delays(parse_address(url), installation)


def timed_delay(wait_ms: int, longest_ms: int) -> int:
    """Return the delay to ask for. With none, a message is delivered at once."""
    if wait_ms < SHORTEST_MS:
        return -60_000  # in the past, even by a slow clock
    return min(wait_ms - ROUNDING_MS - SPARE_MS, longest_ms)


def level_delay(wait_ms: int, longest_ms: int) -> int | None:
    """Return a delay that picks the longest level that fits, or None to send an ordinary message.

    A proxy with useDelayLevel takes the first level above the delay, so this lies between two.
    """
    if not (fitting := level_for(wait_ms, longest_ms)):
        return None
    *_, below, level = (0, *LEVELS_MS[:fitting])
    return (below + level) // 2


class Delays(Broker):
    shortest_ms = SHORTEST_MS

    def __init__(self, address: Address, installation: str) -> None:
        self._client = Client(address)
        self._topic = Topic(self._client, address.topic, "MIXED" if address.levels else "DELAY")
        self._consumer = Consumer(self._topic, f"orderclock-{installation}", tag=installation)
        self._tag = installation
        self._delay = level_delay if address.levels else timed_delay
        self._longest_ms = address.longest_delay_ms

    async def send(self, messages: Sequence[Delayed]) -> None:
        now = int(time.time() * 1000)

        def timed(message: Delayed) -> Timed:
            delay = self._delay(message.wait_ms, self._longest_ms)
            return message.body, None if delay is None else now + delay

        async def send_bundle(bundle: Timed) -> None:
            body, at_ms = bundle
            await self._topic.send(body, {}, at_ms, tag=self._tag)

        await for_each(pack(map(timed, messages)), send_bundle)

    async def receive(self) -> Sequence[Message]:
        bundles = await self._consumer.receive()
        return [timer for bundle, receipt in bundles for timer in unpack(bundle.body, receipt)]

    async def settle(self, messages: Sequence[Message]) -> None:
        await self._consumer.settle(emptied_by(messages))

    async def hang_up(self) -> None:
        await self._consumer.hang_up()

    async def ping(self) -> None:
        await self._topic.brokers()

    async def discard(self) -> None:
        """Leave the group, which only mqadmin can delete. Messages that nobody reads expire."""

    async def close(self) -> None:
        await self.hang_up()
        await self._client.close()
