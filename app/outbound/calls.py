"""A call as the runner knows it, how it can end, and when it is tried again."""

import random
from collections.abc import Sequence
from typing import Generic, Literal, NamedTuple, TypeVar

from msgspec import Struct

T = TypeVar("T")
A = TypeVar("A")

Key = int | str
FailureKind = Literal[
    "unreachable",  # no connection, which is never the item's fault
    "failing",  # no answer, or a 5xx: either the party is down, or this item upsets it
    "throttled",  # the same, and it wants fewer calls
    "declined",  # it is up and would not do this, which a person should hear of
    "refused",  # it is up and would not do this, which is its right
    "gone",  # the same, and it wants no retry
]


class CallFailed(Exception):
    """Anyone with a key can read the cause, so it holds no secret and no path."""

    def __init__(self, cause: str, kind: FailureKind = "failing", retry_after: int = 0) -> None:
        super().__init__(cause)
        self.kind = kind
        self.retry_after = retry_after  # in milliseconds, if the party asked for a pause


class Job(Struct, Generic[T], frozen=True):
    """A row that this worker has leased. Times are by the database's clock."""

    key: Key
    tries: int
    queued_at: int
    leased_at: int
    item: T


class Failure(Struct, frozen=True):
    cause: str
    kind: FailureKind = "failing"
    retry_after: int = 0
    is_its_own: bool = True  # or else the party seems to be down
    was_tried: bool = True  # or else a probe has failed in its place


class Result(Struct, Generic[T, A], frozen=True):
    job: Job[T]
    outcome: A | Failure
    was_held_up: bool = False  # it has waited behind an open circuit


class Retry(NamedTuple):
    """Milliseconds until the next try, and how far the party's return may shorten them."""

    pause: int
    least: int


def plan_retry(schedule: Sequence[int], tries: int, failure: Failure | None = None) -> Retry:
    """`schedule` has the pause after each try, and its last one repeats."""
    if failure and not failure.was_tried:
        return Retry(0, 0)
    usual = schedule[min(max(tries, 1), len(schedule)) - 1]
    asked = failure.retry_after if failure else 0
    # Jitter, so that a party that comes back is not met by all of its retries at once.
    pause = round(max(usual, asked) + usual * random.uniform(0, 0.25))
    return Retry(pause, max(schedule[0], asked) if failure and not failure.is_its_own else pause)
