"""Timers as a chain of delay levels. An installation has its own tag and its own group.

The group's workers share the queues out among themselves. A queue's stored offset never passes an
unsettled message, so whoever gets the queue next reads that again.
"""

import asyncio
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from uuid import uuid4

import msgspec

from app.delay.broker.base import Broker, Delayed, Message
from app.integrations.brokers.base import BrokerDown
from app.integrations.brokers.rocketmq.address import Address, parse_address
from app.integrations.brokers.rocketmq.bundles import emptied_by, pack, unpack
from app.integrations.brokers.rocketmq.levels import SHORTEST_MS, level_for
from app.integrations.brokers.rocketmq4 import remoting
from app.integrations.brokers.rocketmq4.remoting import OK, Remoting, stored_messages
from app.integrations.brokers.rocketmq4.route import READABLE, WRITABLE, Queue, Route
from app.kit.loops import Every

POLL_SECONDS = 1
_WAITS_AND_SUBSCRIBES = 2 | 4  # a pull's flags
_PULLED = (OK, remoting.NOTHING_NEW, remoting.NOTHING_FOR_US, remoting.OFFSET_MOVED)


def make(url: str, installation: str) -> Broker:
    return Delays(parse_address(url), installation)


@dataclass
class _Reading:
    """One queue that is this worker's."""

    next_offset: int
    unsettled: set[int] = field(default_factory=set)
    pull: asyncio.Task[remoting.Answer] | None = None


class Delays(Broker):
    shortest_ms = SHORTEST_MS

    def __init__(self, address: Address, installation: str) -> None:
        self._address = address
        self._tag, self._group = installation, f"orderclock-{installation}"
        self._id = f"orderclock@{uuid4().hex}"
        # The broker knows a group's members by their connections.
        self._sender, self._reader = Remoting(address), Remoting(address)
        self._route = Route(self._sender, address)
        self._readings: dict[Queue, _Reading] = {}
        self._time_to_share = Every(POLL_SECONDS)

    async def send(self, messages: Sequence[Delayed]) -> None:
        queues, longest = await self._route.queues(WRITABLE), self._address.longest_delay_ms
        # A bundle holds the timers of one second, so each level poses as one.
        for body, at_ms in pack((m.body, level_for(m.wait_ms, longest) * 1000) for m in messages):
            queue, level = random.choice(queues), (at_ms or 0) // 1000
            fields = {
                **self._about(queue),
                "producerGroup": self._group,
                "properties": f"TAGS\x01{self._tag}\x02DELAY\x01{level}\x02",
                "bornTimestamp": int(time.time() * 1000),
                "defaultTopic": "TBW102",
                **dict.fromkeys(("defaultTopicQueueNums", "sysFlag", "flag"), 0),
            }
            await self._sender.ask(queue.broker, remoting.SEND, fields, body)

    async def receive(self) -> Sequence[Message]:
        try:
            if self._time_to_share():
                await self._take_share()
            return await self._pull()
        except BrokerDown:
            await self.hang_up()
            raise

    async def settle(self, messages: Sequence[Message]) -> None:
        touched = {}
        for queue, offset in emptied_by(messages):
            if reading := self._readings.get(queue):
                reading.unsettled.discard(offset)
                touched[queue] = min(reading.unsettled, default=reading.next_offset)
        for queue, offset in touched.items():
            fields = {**self._about(queue), "commitOffset": offset}
            await self._sender.ask(queue.broker, remoting.SAVE_OFFSET, fields)

    async def hang_up(self) -> None:
        await self._drop(list(self._readings))
        await self._reader.close()
        self._time_to_share = Every(POLL_SECONDS)

    async def ping(self) -> None:
        queue, *_ = await self._route.queues(WRITABLE)
        await self._stored_offset(queue)

    async def discard(self) -> None:
        """Only mqadmin can delete the group. Messages that nobody reads expire."""

    async def close(self) -> None:
        await self.hang_up()
        await self._sender.close()

    def _about(self, queue: Queue) -> dict[str, object]:
        return {"topic": self._address.topic, "queueId": queue.number, "consumerGroup": self._group}

    async def _take_share(self) -> None:
        queues = await self._route.queues(READABLE)
        group = {"groupName": self._group, "consumeType": "CONSUME_ACTIVELY"}
        beat = {"clientID": self._id, "consumerDataSet": [{**group, "messageModel": "CLUSTERING"}]}
        for broker in {queue.broker for queue in queues}:
            await self._reader.ask(broker, remoting.HEARTBEAT, {}, msgspec.json.encode(beat))
        asked: dict[str, object] = {"consumerGroup": self._group}
        listed = await self._reader.ask(queues[0].broker, remoting.MEMBERS, asked)
        members = sorted({self._id, *msgspec.json.decode(listed.body)["consumerIdList"]})
        share = queues[members.index(self._id) :: len(members)]
        await self._drop([queue for queue in self._readings if queue not in share])
        for queue in (each for each in share if each not in self._readings):
            self._readings[queue] = _Reading(await self._stored_offset(queue))

    async def _stored_offset(self, queue: Queue) -> int:
        answer = await self._sender.ask(
            queue.broker, remoting.READ_OFFSET, self._about(queue), accept=(OK, remoting.NO_OFFSET)
        )
        return int(answer.fields.get("offset", 0))

    async def _drop(self, queues: Sequence[Queue]) -> None:
        pulls = [pull for queue in queues if (pull := self._readings.pop(queue).pull)]
        for pull in pulls:
            pull.cancel()
        await asyncio.gather(*pulls, return_exceptions=True)

    async def _pull(self) -> list[Message]:
        pulls = []
        for queue, reading in self._readings.items():
            reading.pull = reading.pull or asyncio.create_task(self._ask_from(queue, reading))
            pulls.append(reading.pull)
        if not pulls:  # there are more workers than queues
            await asyncio.sleep(POLL_SECONDS)
            return []
        await asyncio.wait(pulls, timeout=POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        received = []
        for queue, reading in self._readings.items():
            if reading.pull and reading.pull.done():
                answer, reading.pull = reading.pull.result(), None
                reading.next_offset = int(answer.fields["nextBeginOffset"])
                for offset, bundle in stored_messages(answer.body):
                    reading.unsettled.add(offset)
                    received += unpack(bundle, (queue, offset))
        return received

    async def _ask_from(self, queue: Queue, reading: _Reading) -> remoting.Answer:
        """The broker holds the pull until a message comes, and ends it up to 5 s past its time."""
        fields = {
            **self._about(queue),
            "queueOffset": reading.next_offset,
            "maxMsgNums": 32,
            "sysFlag": _WAITS_AND_SUBSCRIBES,
            "suspendTimeoutMillis": 1000,
            "subscription": self._tag,
            "expressionType": "TAG",
            **dict.fromkeys(("subVersion", "commitOffset"), 0),
        }
        return await self._reader.ask(queue.broker, remoting.PULL, fields, b"", _PULLED, 12)
