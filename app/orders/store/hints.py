"""Queueing a look-up. Anyone can send a hint, so there is one row for each payment named.

Hints about a checkout or a payment that orderclock knows wait apart from the rest, of which only
so many are kept.
"""

from app.db.base import Database
from app.db.sql import Sql
from app.orders.models import Hint, Name
from app.orders.store import aliases, lookups

MOST_UNKNOWN = 1000

_ADD = Sql("""
    INSERT INTO look_ups (
        id, party, provider, reference, topic, order_id, hints, queued_at, next_at, tries
    )
    SELECT :id, :party, :provider, :reference, :topic, :order_id, 1, now_ms(), now_ms(), 0
    WHERE (SELECT count(*) FROM (
        SELECT 1 FROM look_ups WHERE party = :party AND NOT :is_known LIMIT :most
    ) AS waiting) < :most
    ON CONFLICT (id) DO UPDATE SET hints = look_ups.hints + 1,
        party = CASE WHEN :is_known THEN excluded.party ELSE look_ups.party END,
        order_id = coalesce(look_ups.order_id, excluded.order_id)
    RETURNING 1
""")


def party(provider: str, is_known: bool) -> str:
    return provider if is_known else f"{provider} unknown"


async def add_if_room(database: Database, hint: Hint) -> bool:
    async with database.reading() as session:
        main = await aliases.main_name(session, Name(hint.provider, hint.reference))
        is_known = not hint.topic and bool(
            await lookups.attempts.find_named(session, [main])
            or await aliases.find_payment(session, main)
        )
    return await _add(database, Hint(hint.provider, main.reference, hint.topic), None, is_known)


async def add_own(database: Database, hint: Hint, order_id: str) -> None:
    """The shop has named this payment, and says which order it is for."""
    await _add(database, hint, order_id, is_known=True)


async def _add(database: Database, hint: Hint, order_id: str | None, is_known: bool) -> bool:
    added = await database.write(
        _ADD,
        id=f"{hint.provider} {hint.topic} {hint.reference}",
        party=party(hint.provider, is_known),
        provider=hint.provider,
        reference=hint.reference,
        topic=hint.topic,
        order_id=order_id,
        is_known=is_known,
        most=MOST_UNKNOWN,
    )
    return bool(added)
