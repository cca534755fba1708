"""Where a topic's queues are, as the name server tells it."""

import re
from typing import NamedTuple

import msgspec

from app.integrations.brokers.base import BrokerDown
from app.integrations.brokers.rocketmq.address import Address
from app.integrations.brokers.rocketmq4.remoting import NO_TOPIC, OK, ROUTE, Remoting
from app.kit.loops import Every

WRITABLE, READABLE = 2, 4
_MASTER = "0"


class Queue(NamedTuple):
    broker: str  # its host and port
    number: int


class Route:
    def __init__(self, remoting: Remoting, address: Address) -> None:
        self._remoting = remoting
        self._address = address
        self._queues: dict[int, list[Queue]] = {}
        self._is_stale = Every(2)

    async def queues(self, use: int) -> list[Queue]:
        """Return those that are WRITABLE or READABLE, in an order that all workers share."""
        if self._is_stale() or not self._queues.get(use):
            self._queues = await self._read()
        if not self._queues[use]:
            raise BrokerDown(f"RocketMQ has no broker for the topic {self._address.topic}")
        return self._queues[use]

    async def _read(self) -> dict[int, list[Queue]]:
        address = self._address
        server, asked = f"{address.host}:{address.port}", {"topic": address.topic}
        answer = await self._remoting.ask(server, ROUTE, {**asked}, accept=(OK, NO_TOPIC))
        if answer.code == NO_TOPIC:
            raise BrokerDown(
                f"RocketMQ has no topic {address.topic}: create it with "
                f"mqadmin updateTopic -n {server} -c CLUSTER -t {address.topic}"
            )
        route = msgspec.json.decode(re.sub(rb"([{,])(\d+):", rb'\1"\2":', answer.body))  # bare keys
        masters = {b["brokerName"]: b["brokerAddrs"].get(_MASTER) for b in route["brokerDatas"]}
        return {
            use: sorted(
                Queue(master, number)
                for each in route["queueDatas"]
                if each["perm"] & use and (master := masters.get(each["brokerName"]))
                for number in range(each[count])
            )
            for use, count in ((WRITABLE, "writeQueueNums"), (READABLE, "readQueueNums"))
        }
