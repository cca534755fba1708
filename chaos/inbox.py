"""The shop's webhook receiver, which ships or releases stock, and notes what it was sent."""

from collections import Counter
from typing import Any

from aiohttp import web

from tests.support.cross_checks import digest
from tests.support.receiver import Received, Receiver

NEW_FIELDS = {
    "order": ("held_by",),
    "payment": ("mismatch_for",),
    "refund": ("sent_at", "failed_at", "failure", "moved_to", "closed_by"),
}


def as_released(event: dict[str, Any]) -> dict[str, Any]:
    """Return an event without the fields that the release does not know."""
    data = {
        name: part and {k: v for k, v in part.items() if k not in NEW_FIELDS.get(name, ())}
        for name, part in event["data"].items()
        if name != "attempt"
    }
    return {name: part for name, part in event.items() if name != "actor"} | {"data": data}


class Inbox:
    def __init__(self, receiver: Receiver) -> None:
        self.receiver = receiver
        self.sent: set[tuple[str, bytes]] = set()
        self.sent_by_release: set[tuple[str, bytes]] = set()
        self.accepted: set[str] = set()
        self.shipped: Counter[str] = Counter()  # by order id
        self.released: Counter[str] = Counter()
        self.requests = 0
        self.refusing = False
        self.hears_from_release = False
        receiver.answer = self._answer  # type: ignore[assignment]  # it has no annotations

    def _answer(self, received: Received) -> web.Response:
        self.receiver.received.clear()
        self.requests += 1
        event_id, event = received.headers["webhook-id"], received.body
        is_old = self.hears_from_release and event == as_released(event)
        (self.sent_by_release if is_old else self.sent).add((event_id, digest(event)))
        if self.refusing:
            return web.Response(status=503)
        if event_id not in self.accepted:
            self._act_on(event)
            self.accepted.add(event_id)
        return web.Response()

    def _act_on(self, event: dict[str, Any]) -> None:
        if event["type"] == "order.paid":
            self.shipped[event["data"]["order"]["id"]] += 1
        elif event["type"] == "order.cancelled":
            self.released[event["data"]["order"]["id"]] += 1
