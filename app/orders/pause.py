"""The pause: for a while, no order times out."""

from app.db.base import Database
from app.kit.times import DAY, format_time
from app.orders.errors import Invalid
from app.orders.models import Deadline
from app.orders.store import gates
from app.orders.store.gates import DATA_LOST, Period

LONGEST_PAUSE = DAY


async def pause(
    database: Database, until: Deadline, note: str | None, version: int | None = None
) -> Period:
    """Start a pause in place of any that is on. Once this returns, no timeout commits."""
    now = await database.now()
    if until.expires_at is not None:
        field, ends_at = "expires_at", until.expires_at
    elif until.expires_in is not None:
        field, ends_at = "expires_in", now + until.expires_in
    else:
        raise Invalid("expires_in", "or expires_at is required")
    if ends_at <= now:
        raise Invalid(field, f"must lie ahead: it is now {format_time(now)}")
    if ends_at > now + LONGEST_PAUSE:
        raise Invalid(field, "is over 24 hours ahead: pause for less, and pause again before then")
    if (last := await read_pause(database)).is_on and last.note == DATA_LOST:
        ends_at, note = max(ends_at, last.ends_at), DATA_LOST  # only `resume` ends that one
    return await gates.start(database, "pause", ends_at, note, version)


async def resume(database: Database, version: int | None = None) -> bool:
    """Say whether there was a pause to end."""
    return await gates.stop(database, "pause", version)


async def read_pause(database: Database) -> Period:
    return await gates.read_period(database, "pause")
