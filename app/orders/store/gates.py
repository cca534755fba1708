"""The pause, and whom the installation asks. Both are in SQL, so every process obeys them."""

from msgspec import Struct

from app.db.base import Database, Session
from app.db.sql import Sql
from app.orders.errors import Refused
from app.orders.models import Gates, HoldLimits

# The kinds of gate. A provider's name follows PROVIDER.
PAUSE, CONFIRM_HOOK, CLOSE_HOOK, PROVIDER = "pause", "confirm_hook", "close_hook", "provider:"
# The notes of the two pauses that orderclock starts by itself, by which they are known.
CLOCK_JUMPED = "The database's clock has jumped ahead."
DATA_LOST = "The database has lost writes that it had acknowledged."


def _latest(kind: str, columns: str) -> str:
    return f"SELECT {columns} FROM gates WHERE kind = {kind} ORDER BY number DESC LIMIT 1"


def is_on(kind: str) -> str:
    """Return a condition on the gate that an expression names."""
    return f"coalesce(({_latest(kind, 'ends_at')}) > now_ms(), false)"


# For statements that decide in SQL.
PAUSE_ENDS = f"""({_latest(f"'{PAUSE}'", "ends_at")})"""
HAS_CONFIRM_HOOK = is_on(f"'{CONFIRM_HOOK}'")
DUE_AT = f"greatest(expires_at, created_at, {PAUSE_ENDS})"  # as Gates.due_at

_READ = Sql(f"SELECT now_ms(), {PAUSE_ENDS}, {HAS_CONFIRM_HOOK}")
_PERIOD = Sql(_latest(":kind", "now_ms(), number, started_at, ends_at, note"))
_KINDS_ON = Sql("SELECT kind FROM gates WHERE ends_at > now_ms() ORDER BY kind")
_IS_ON = Sql(f"SELECT {is_on(':kind')}")
_ADD_KIND = Sql("""
    INSERT INTO gates (kind, number, started_at, ends_at, earlier_ms) VALUES (:kind, 0, 0, 0, 0)
    ON CONFLICT DO NOTHING
""")
_TAKE_TURN = Sql("SELECT 1 FROM gates WHERE kind = :kind AND number = 0 FOR NO KEY UPDATE")
_THIS = "kind = :kind AND number = :number"
_END = Sql(f"UPDATE gates SET ends_at = :now WHERE {_THIS} AND ends_at > :now")
_START = Sql("""
    INSERT INTO gates (kind, number, started_at, ends_at, earlier_ms, note)
    VALUES (:kind, :number, :now, :ends_at, 0, :note)
""")
_IN_FORCE = Sql(f"UPDATE gates SET in_force_at = now_ms() WHERE {_THIS}")


class Period(Struct, frozen=True):
    """The latest period of a gate, as it stood at `now`."""

    now: int
    number: int
    started_at: int
    ends_at: int
    note: str | None

    @property
    def is_on(self) -> bool:
        return self.now < self.ends_at


async def read_gates(session: Session, holds: HoldLimits | None = None) -> tuple[int, Gates]:
    """Return the clock that decides, and the gates as they stand by it."""
    [(now, pause_ends, has_hook)] = await session.run(_READ)
    return now, Gates(pause_ends, bool(has_hook or (holds and holds.confirms)))


async def read_period(database: Database, kind: str) -> Period:
    return Period(*(await database.read(_PERIOD, kind=kind))[0])


async def kinds_on(database: Database) -> list[str]:
    return [kind for (kind,) in await database.read(_KINDS_ON)]


async def has_key_for(session: Session, provider: str) -> bool:
    """Say whether the workers can call a provider, whatever this process's own settings are."""
    return bool((await session.run(_IS_ON, kind=PROVIDER + provider))[0][0])


async def has_close_hook(session: Session) -> bool:
    return bool((await session.run(_IS_ON, kind=CLOSE_HOOK))[0][0])


async def start(
    database: Database, kind: str, ends_at: int, note: str | None = None, seen: int | None = None
) -> Period:
    """Start a period in place of any that is on. From the return on, every timeout obeys it."""
    async with database.transaction() as session:
        last = await _end(session, kind, seen)
        if seen and not last.is_on:
            raise Refused("version_conflict", f"That {kind} has ended: read it, and decide again.")
        new = Period(last.now, last.number + 1, last.now, ends_at, note)
        this = {"kind": kind, "number": new.number}
        await session.run(_START, now=new.now, ends_at=ends_at, note=note, **this)
    await database.wait_for_writers("orders")  # a timeout that is under way has not seen it
    await database.write(_IN_FORCE, **this)
    return new


async def stop(database: Database, kind: str, seen: int | None = None) -> bool:
    """Say whether it was on."""
    async with database.transaction() as session:
        return (await _end(session, kind, seen)).is_on


async def _end(session: Session, kind: str, seen: int | None) -> Period:
    """`seen` is the number of the period that the caller takes to be on, or 0 for none."""
    await session.run(_ADD_KIND, kind=kind)
    await session.run(_TAKE_TURN, kind=kind)
    last = Period(*(await session.run(_PERIOD, kind=kind))[0])
    if last.is_on and seen not in (None, last.number):
        detail = f"The {kind} is at version {last.number}: read it, and decide again."
        raise Refused("version_conflict", detail)
    await session.run(_END, kind=kind, number=last.number, now=last.now)
    return last
