"""Timers that a broker would deliver in the same second are bundled into one message.

Each timed message takes a call of its own, which is too slow for a burst. A bundle is settled with
the last of its timers: if it comes back before that, the rest are harmless repeats.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import msgspec

from app.delay.broker.base import Message

MOST_TIMERS = 100

Timed = tuple[bytes, int | None]  # a body, and when to deliver it, unless at once


def pack(timers: Iterable[Timed]) -> Iterator[Timed]:
    seconds: dict[int | None, list[Timed]] = defaultdict(list)
    for body, at_ms in timers:
        seconds[None if at_ms is None else (at_ms - 1) // 1000].append((body, at_ms))
    for together in seconds.values():
        for start in range(0, len(together), MOST_TIMERS):
            bodies, times = zip(*together[start : start + MOST_TIMERS], strict=True)
            yield msgspec.msgpack.encode(bodies), min(filter(None, times), default=None)


def unpack(bundle: bytes, receipt: Hashable) -> list[Message]:
    try:
        bodies = msgspec.msgpack.decode(bundle, type=list[bytes])
    except msgspec.DecodeError:
        bodies = []
    bodies = bodies or [b""]  # no worker wrote it, and it must still be settled
    unsettled = set(range(len(bodies)))
    return [Message(body, (receipt, unsettled, place)) for place, body in enumerate(bodies)]


def emptied_by(messages: Iterable[Message]) -> set[Any]:
    """Count these timers as settled, and return the receipts of the bundles that have no more."""
    emptied = set()
    for message in messages:
        receipt, unsettled, place = message.receipt
        unsettled.discard(place)
        if not unsettled:
            emptied.add(receipt)
    return emptied
