"""Deleting finished orders whole, with their events, money, attempts and reminders."""

from collections.abc import Sequence
from itertools import product

from app.db.base import Database, Row, Session
from app.db.sql import Sql
from app.orders.models import Name
from app.orders.store import aliases

_OLDEST_ORDERS = Sql("""
    SELECT seq, created_at, status FROM orders WHERE seq > :after ORDER BY seq LIMIT :limit
""")
# Two pruners that emptied one batch of events between them would each leave its row to the other.
_TAKE_TURN = Sql("SELECT 1 FROM installation FOR NO KEY UPDATE SKIP LOCKED")
_LOCK = Sql("SELECT seq FROM orders WHERE seq = ANY(:seqs) FOR NO KEY UPDATE SKIP LOCKED")
_FINISHED = Sql("""
    SELECT seq, id FROM orders o WHERE seq = ANY(:seqs) AND status || '' <> 'pending'
        AND (SELECT count(*) FROM refunds WHERE order_id = o.id AND status || '' = 'due') = 0
        AND (
            status || '' = 'cancelled'
            OR (SELECT count(check_at) FROM reminders WHERE order_id = o.id) = 0
        )
        AND (
            SELECT count(*) FROM payments p CROSS JOIN refunds r
            WHERE p.order_id = o.id AND r.payment_id = p.id AND r.order_id || '' <> o.id
        ) = 0 -- the order that one of its payments was moved from goes first
        AND (SELECT count(*) FROM closes WHERE order_id = o.id) = 0
        AND (
            SELECT count(*) FROM events e CROSS JOIN event_batches b
            WHERE e.order_seq = o.seq AND b.id = e.batch_id AND (
                b.written_at >= :cutoff OR b.last_position + 0 IS NULL
                OR b.last_position + 0 > (SELECT pruned FROM feed WHERE id = 1)
                OR (SELECT count(*) FROM deliveries WHERE batch_id = b.id AND n = e.n) > 0
            )
        ) = 0
""")
_DROP_EVENTS = Sql("DELETE FROM events WHERE order_seq = ANY(:seqs) RETURNING batch_id")
_DROP_EMPTY_BATCHES = Sql("""
    DELETE FROM event_batches WHERE id = ANY(:ids)
        AND (SELECT n FROM events WHERE batch_id = event_batches.id ORDER BY n DESC LIMIT 1) IS NULL
""")
_PAYMENTS = Sql("SELECT provider, reference FROM payments WHERE order_id = ANY(:ids)")
_DROP_UNDER_NAMES = [
    Sql(f"DELETE FROM {table} WHERE provider = :provider AND {column} = ANY(:references)")
    for table, column in (("reversals", "payment_reference"), ("payment_aliases", "alias"))
]
_DROP_THE_REST = [
    *(
        Sql(f"DELETE FROM {t} WHERE order_id = ANY(:ids)")
        for t in ("refunds", "payments", "attempts")
    ),
    Sql("DELETE FROM orders WHERE id = ANY(:ids)"),
]


async def oldest_orders(database: Database, after: int, limit: int) -> Sequence[Row]:
    """Return the seq, creation time and status of each."""
    return await database.read(_OLDEST_ORDERS, after=after, limit=limit)


async def delete_if_finished(database: Database, seqs: list[int], cutoff: int) -> int | None:
    """Return how many were deleted, or None if it is another pruner's turn."""
    async with database.transaction() as session:
        if not await session.run(_TAKE_TURN):
            return None
        # Lock, and only then look: a late payment may have committed in between.
        locked = [seq for (seq,) in await session.run(_LOCK, seqs=seqs)]
        if finished := await session.run(_FINISHED, seqs=locked, cutoff=cutoff):
            emptied = await session.run(_DROP_EVENTS, seqs=[seq for seq, _ in finished])
            await session.run(_DROP_EMPTY_BATCHES, ids=list({id_ for (id_,) in emptied}))
            ids = [id_ for _, id_ in finished]
            await _drop_what_providers_said(session, ids)
            for statement in _DROP_THE_REST:
                await session.run(statement, ids=ids)
    return len(finished)


async def _drop_what_providers_said(session: Session, order_ids: list[str]) -> None:
    paid = [Name(*row) for row in await session.run(_PAYMENTS, ids=order_ids)]
    names = [name for group in (await aliases.all_names(session, paid)).values() for name in group]
    for provider, statement in product({each.provider for each in names}, _DROP_UNDER_NAMES):
        references = [each.reference for each in names if each.provider == provider]
        await session.run(statement, provider=provider, references=references)
