"""Carrying events to a topic. The webhooks' queue retries each until the broker has stored it."""

import msgspec

from app.events.models import Event
from app.integrations.brokers.base import BrokerDown, TopicMessage, Topics
from app.outbound.calls import CallFailed
from app.schemas import answers


class Publisher:
    def __init__(self, topics: Topics) -> None:
        self._topics = topics

    async def deliver(self, event: Event) -> None:
        headers = {"event-id": event.id, "event-type": event.type}
        message = TopicMessage(
            msgspec.json.encode(answers.Event.of(event)), headers, event.order_id
        )
        try:
            await self._topics.publish(self._topics.names.events, message)
        except BrokerDown as error:
            raise CallFailed(str(error)) from None

    async def close(self) -> None:
        await self._topics.close()
