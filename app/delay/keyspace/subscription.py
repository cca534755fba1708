"""A subscription to Redis's expiry notifications, and the proof that they are being sent."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from app.delay.base import TimersDown
from app.delay.keyspace.keys import BATCH, ExpiringKeys
from app.delay.redis.address import SOCKET_SECONDS
from app.delay.redis.queue import bounded

SWITCH_ON = "add Ex to notify-keyspace-events in its configuration, or use the redis timer"


class NotificationsOff(TimersDown):
    def __init__(self) -> None:
        super().__init__("Redis sends no expiry notifications")


class Subscription:
    def __init__(self, keys: ExpiringKeys, on_fired: Callable[[str], None]) -> None:
        self._keys = keys
        self._on_fired = on_fired
        self._pubsub: Any = keys.client.pubsub()

    async def open(self) -> None:
        async with bounded():
            await self._pubsub.subscribe(self._keys.channel)
        await self._answer()
        await self.prove()

    async def read(self, seconds: float) -> None:
        """Wait for a notification, and take those that came with it."""
        async with bounded():
            for count in range(BATCH):
                if await self._next(0 if count else seconds) is None:
                    return

    async def prove(self) -> None:
        """Let a key expire, and expect word of it ahead of the answer to a ping.

        This is surer than CONFIG GET, which managed servers refuse.
        """
        probe, heard = await self._keys.expire_a_probe(), False
        async with bounded():
            await self._pubsub.ping()
        while (message := await self._answer())["type"] != "pong":
            heard = heard or message["data"] == probe
        if not heard:
            raise NotificationsOff

    async def close(self) -> None:
        with suppress(TimersDown):
            async with bounded():
                await self._pubsub.aclose()

    async def _answer(self) -> Any:
        async with bounded():
            message = await self._next(2 * SOCKET_SECONDS)
        if message is None:
            raise TimersDown("Redis: the subscription to expiries went silent")
        return message

    async def _next(self, seconds: float) -> Any:
        message = await self._pubsub.get_message(timeout=seconds)
        if message and message["type"] == "message" and (id_ := self._keys.id_of(message["data"])):
            self._on_fired(id_)
        return message


async def check_notifications(url: str) -> None:
    """Raise NotificationsOff if a server sends none, or TimersDown if it is away."""
    keys = ExpiringKeys(url, "check")
    subscription = Subscription(keys, lambda _: None)
    try:
        await subscription.open()
    finally:
        await subscription.close()
        await keys.close()
