"""What a broker must do to hold timers: keep a message for a while, and then hand it to a worker.

Every call is bounded in time, connects if need be, and raises an Outage if the broker is away.
A fault that only an operator can mend, such as a missing topic, is an Outage that says what to do.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class Delayed(NamedTuple):
    body: bytes
    wait_ms: int


class Message(NamedTuple):
    body: bytes
    receipt: Any  # whatever the broker needs to settle it


class Broker(ABC):
    shortest_ms: int  # a worker itself waits out what is due sooner than this

    @abstractmethod
    async def send(self, messages: Sequence[Delayed]) -> None:
        """Return once the broker has stored these: 1,000 at most.

        Each comes back after its wait or sooner, and at once if the wait is under `shortest_ms`.
        The worker sends an early one on, for the time that remains.
        """

    @abstractmethod
    async def receive(self) -> Sequence[Message]:
        """Return what has come back, or nothing after a few seconds at most."""

    @abstractmethod
    async def settle(self, messages: Sequence[Message]) -> None:
        """Have the broker forget these. One with a lapsed receipt is passed over, and returns."""

    @abstractmethod
    async def hang_up(self) -> None:
        """Stop receiving, so that what is unsettled goes to another worker. Never fails."""

    @abstractmethod
    async def ping(self) -> None:
        """Return if the broker would take a message."""

    async def depths(self) -> Mapping[str, int]:
        """Count the messages that are `delayed` and `ready`, if the broker can."""
        return {}

    @abstractmethod
    async def discard(self) -> None:
        """Delete whatever this installation has made on the broker."""

    @abstractmethod
    async def close(self) -> None:
        """Let go of every connection. Never fails."""
