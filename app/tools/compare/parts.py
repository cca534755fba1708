"""Orders and one timer, wired with nothing else: no sweeper, webhook, provider or topic."""

import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Any, NamedTuple

from app.db.connect import open_database, read_installation
from app.delay.base import Source, Timers
from app.events.sequencer import Sequencer
from app.events.webhooks.dispatcher import Dispatcher
from app.kit.times import DAY
from app.orders.ledger import Ledger
from app.orders.models import HoldLimits
from app.orders.store.schedule import Schedule
from app.service import make_timers
from app.settings import Settings
from app.timeouts.expiry import Expiry
from app.timeouts.finish import Finisher
from app.timeouts.waits import Waits

Chosen = dict[str, Any]  # the few settings that a timer needs, by name


class Parts(NamedTuple):
    installation: str
    timers: Timers
    ledger: Ledger
    expiry: Expiry


def only(chosen: Chosen) -> Settings:
    """Return settings that take nothing from the environment or a .env file."""
    return Settings.model_construct(**chosen)


async def open_parts(
    chosen: Chosen, stack: AsyncExitStack, seen_through: Callable[[Source], Source] = lambda s: s
) -> Parts:
    settings = only(chosen)
    database = await stack.enter_async_context(open_database(settings.database, 4))
    installation, schedule = await read_installation(database), Schedule(database)
    timers = make_timers(settings, installation, seen_through(schedule))
    stack.push_async_callback(timers.close)
    holds = HoldLimits(default=DAY, longest=DAY, grace=0)
    ledger = Ledger(database, timers, holds, Waits(holds))
    idle = Dispatcher(database, Sequencer(database, ledger.events_written), 1, time.monotonic)
    expiry = Expiry(ledger, schedule, Finisher(ledger, idle, 1))
    return Parts(installation.id, timers, ledger, expiry)
