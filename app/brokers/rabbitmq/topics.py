"""On RabbitMQ a topic is a durable queue of that name, reached through the default exchange."""

import asyncio
from collections.abc import Sequence

from aiormq import Channel, ChannelNotFoundEntity, spec
from aiormq.abc import DeliveredMessage

from app.brokers.base import Letter, TopicNames, Topics
from app.brokers.rabbitmq.client import PERSISTENT
from app.brokers.rabbitmq.inbox import Inbox
from app.brokers.rabbitmq.link import Link

BATCH = 500


def make(url: str, names: TopicNames) -> Topics:
    return Queues(url, names)


class Queues(Topics):
    def __init__(self, url: str, names: TopicNames) -> None:
        self.names = names
        self._link = Link(url, "publishing", self._declare_missing)
        self._inbox = Inbox(url, names.orders, 2 * BATCH, self._declare_missing)

    async def receive(self) -> Sequence[Letter]:
        return [_letter(delivery) for delivery in await self._inbox.take(BATCH)]

    async def acknowledge(self, letters: Sequence[Letter]) -> None:
        await self._inbox.acknowledge([letter.receipt for letter in letters])

    async def publish(self, topic: str, letter: Letter) -> None:
        properties = spec.Basic.Properties(
            content_type="application/json",
            headers=dict(letter.headers),
            delivery_mode=PERSISTENT,
            correlation_id=letter.key,
        )
        # Without `mandatory`, RabbitMQ confirms a message that no queue took.
        await self._link.call(
            lambda channel: channel.basic_publish(
                letter.body, routing_key=topic, properties=properties, mandatory=True, wait=False
            )
        )

    async def close(self) -> None:
        await asyncio.gather(self._link.close(), self._inbox.close())

    async def _declare_missing(self, channel: Channel) -> None:
        """Look first: declaring a queue that the shop made with other arguments would fail."""
        for queue in self.names:
            probe = await channel.connection.channel(publisher_confirms=False)
            try:
                await probe.queue_declare(queue, passive=True)
            except ChannelNotFoundEntity:  # which has closed the probe
                await channel.queue_declare(queue, durable=True)
            else:
                await probe.close()


def _letter(delivery: DeliveredMessage) -> Letter:
    headers = {
        name: value.decode(errors="replace") if isinstance(value, bytes | bytearray) else str(value)
        for name, value in (delivery.header.properties.headers or {}).items()
        if value is not None
    }
    return Letter(delivery.body, headers, receipt=delivery)
