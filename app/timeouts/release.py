"""A person ends the wait: held orders time out now, flagged if someone had not answered."""

import asyncio
from collections.abc import AsyncIterator, Sequence

from msgspec.structs import replace

from app.db.base import Database
from app.orders.errors import Refused
from app.orders.ledger import Ledger
from app.orders.models import Change, HeldBy
from app.orders.store import listing
from app.orders.store.schedule import Schedule
from app.timeouts.bad_orders import is_outage
from app.timeouts.metrics import lateness_of

AT_ONCE = 500


async def release(
    ledger: Ledger,
    order_ids: Sequence[str] | None,
    held_by: HeldBy | None,
    provider: str | None,
    note: str | None,
) -> list[str]:
    """Return the orders that this call ended. None ends before its deadline, or during a pause."""

    def rule(start: Change) -> Change:
        is_chosen = held_by in (None, start.order.held_by) and (
            provider is None or any(each.provider == provider for each in start.open_attempts)
        )
        if not (start.is_due and is_chosen):
            return start
        return replace(start.with_order(cancel_note=note), cause="release")

    async def try_one(order_id: str) -> bool:
        try:
            return lateness_of(await ledger.apply(order_id, rule)) is not None
        except Refused:  # there is no such order
            return False
        except Exception as error:
            if is_outage(error):
                raise
            await Schedule(ledger.database).back_off(order_id, error)
            return False

    released = []
    async for ids in _chosen(ledger.database, order_ids, held_by):
        ended = await asyncio.gather(*map(try_one, ids))
        released += [id_ for id_, has_ended in zip(ids, ended, strict=True) if has_ended]
    return released


async def _chosen(
    database: Database, order_ids: Sequence[str] | None, held_by: HeldBy | None
) -> AsyncIterator[list[str]]:
    if order_ids is not None:
        distinct = list(dict.fromkeys(order_ids))
        for first in range(0, len(distinct), AT_ONCE):
            yield distinct[first : first + AT_ONCE]
        return
    filters, after = listing.Filters({"held_by": held_by}), None
    while True:
        async with database.reading() as session:
            orders, after = await listing.orders.page(session, filters, after, AT_ONCE)
        yield [order.id for order in orders]
        if after is None:
            return
