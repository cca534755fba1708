"""Carrying events to a topic. The webhooks' queue retries each until the broker has stored it."""

import msgspec

from app.brokers.base import BrokerDown, Letter, Topics
from app.events.models import Event, event_view
from app.events.webhooks.courier import Refusal


class Publisher:
    def __init__(self, topics: Topics) -> None:
        self._topics = topics

    async def deliver(self, event: Event) -> Refusal | None:
        headers = {"event-id": event.id, "event-type": event.type}
        letter = Letter(msgspec.json.encode(event_view(event)), headers, event.order.id)
        try:
            await self._topics.publish(self._topics.names.events, letter)
        except BrokerDown as error:
            return Refusal(str(error))
        return None

    async def close(self) -> None:
        await self._topics.close()
