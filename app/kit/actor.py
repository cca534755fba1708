"""Who is causing the changes that this task makes: a key's name, a provider, or a loop."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

TIMER = "timer"  # of every timeout that no person has released, and of reminders
CONFIRM_HOOK = "confirm_hook"
DELAY_SERVER = "delay_server"

_actor = ContextVar("actor", default=TIMER)

current_actor = _actor.get


@contextmanager
def acting_as(name: str) -> Iterator[None]:
    before = _actor.set(name)
    try:
        yield
    finally:
        _actor.reset(before)
