"""Queueing a look-up. Anyone can send a hint, so there is one row for each payment named.

Hints about a checkout or a payment that orderclock knows wait apart from the rest, of which only
so many are kept.
"""

from app.db.base import Database
from app.db.sql import Sql
from app.orders.models import Hint, Name
from app.orders.store import aliases, lookups

MOST_UNKNOWN = 1000
MOST_FOR_A_PAYMENT = 3

_ADD = Sql(f"""
    INSERT INTO look_ups (
        id, party, provider, reference, topic, order_id, hints, queued_at, next_at, tries
    )
    SELECT :id, :party, :provider, :reference, :topic, :order_id, 1, now_ms(), now_ms(), 0
    WHERE (SELECT count(*) FROM (
        SELECT 1 FROM look_ups WHERE party = :party AND NOT :is_known LIMIT :most
    ) AS waiting) < :most AND (
        SELECT count(*) FROM look_ups WHERE id > :about || ' ' AND id < :about || '!' AND id <> :id
    ) < {MOST_FOR_A_PAYMENT} + CASE WHEN :topic = '' THEN 1 ELSE 0 END
    ON CONFLICT (id) DO UPDATE SET hints = look_ups.hints + 1,
        party = CASE WHEN :is_known THEN excluded.party ELSE look_ups.party END,
        order_id = coalesce(look_ups.order_id, excluded.order_id)
    RETURNING 1
""")


def party(provider: str, is_known: bool) -> str:
    return provider if is_known else f"{provider} unknown"


async def add_if_room(database: Database, hint: Hint) -> bool:
    async with database.reading() as session:
        named = Name(hint.provider, hint.payment or hint.reference)
        main = await aliases.main_name(session, named)
        is_known = bool(
            await lookups.attempts.find_named(session, [main])
            or await aliases.find_payment(session, main)
        )
    reference = hint.reference if hint.topic else main.reference
    wanted = Hint(hint.provider, reference, hint.topic, main.reference)
    return await _add(database, wanted, None, is_known)


async def add_own(database: Database, hint: Hint, order_id: str) -> None:
    """The shop has named this payment, and says which order it is for."""
    await _add(database, hint, order_id, is_known=True)


async def _add(database: Database, hint: Hint, order_id: str | None, is_known: bool) -> bool:
    about = f"{hint.provider} {hint.payment or hint.reference}"
    added = await database.write(
        _ADD,
        about=about,
        id=f"{about} {hint.topic} {hint.reference}",
        party=party(hint.provider, is_known),
        provider=hint.provider,
        reference=hint.reference,
        topic=hint.topic,
        order_id=order_id,
        is_known=is_known,
        most=MOST_UNKNOWN,
    )
    return bool(added)
