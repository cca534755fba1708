"""The trail of what people did. An act is written just after it is done."""

import structlog
from msgspec import Struct

from app.db.base import Database
from app.db.sql import Sql, columns, records
from app.kit.errors import Outage
from app.orders.store.listing import Listing

log = structlog.get_logger()


class Act(Struct, frozen=True):
    """It holds no free text, so erasing an order leaves it as it is."""

    actor: str
    action: str
    order_id: str | None = None
    subject: str | None = None
    amount: int | None = None
    currency: str | None = None
    count: int | None = None
    ends_at: int | None = None
    done_at: int = 0


_GIVEN = columns(Act).removesuffix(", done_at")
_RECORD = Sql(
    f"INSERT INTO activity ({columns(Act)}) SELECT {_GIVEN}, now_ms() FROM {records(Act)}"
)
_FORGET = Sql("""
    DELETE FROM activity WHERE seq = ANY(ARRAY(
        SELECT seq FROM activity WHERE done_at < :cutoff ORDER BY done_at LIMIT :limit
    )) RETURNING 1
""")

acts = Listing("activity", Act, "done_at")


async def record(database: Database, act: Act) -> None:
    """The act itself has succeeded, and must not look as if it had failed."""
    try:
        await database.write(_RECORD, rows=[act])
    except Outage:
        log.error("an act is missing from the activity", act=repr(act))


async def forget(database: Database, cutoff: int, limit: int) -> int:
    return len(await database.write(_FORGET, cutoff=cutoff, limit=limit))
