"""Finding anything by the one string that a buyer, a provider or a bank quotes."""

from typing import Literal, NamedTuple

from app.db.base import Database
from app.db.sql import Sql
from app.orders.models import Name
from app.orders.store import aliases

Kind = Literal["order", "payment", "attempt", "refund"]

MOST_ORDERS = 20


class Match(NamedTuple):
    kind: Kind
    id: str
    order_id: str | None


def _with_providers(table: str) -> str:
    """The index starts with the provider, so step through the few providers that there are."""
    return f"""
        WITH RECURSIVE providers (name) AS (
            SELECT min(provider) FROM {table}
            UNION ALL SELECT (SELECT min(provider) FROM {table} WHERE provider > name)
            FROM providers WHERE name IS NOT NULL
        )
    """


def _by_reference(table: str) -> str:
    """Given a join, PostgreSQL may read the whole index first."""
    return f"""
        {_with_providers(table)} SELECT id, order_id FROM {table}
        WHERE provider = ANY(ARRAY(SELECT name FROM providers)) AND reference = :q
    """


def _by_id(table: str) -> str:
    return f"SELECT id, order_id FROM {table} WHERE id = :q"


# In id order, so that an exact match comes before those that only start alike.
_ORDERS = Sql(
    f"SELECT id, id FROM orders WHERE id >= :q AND id < :end ORDER BY 1 LIMIT {MOST_ORDERS}"
)
_OTHERS: dict[Kind, Sql] = {
    "payment": Sql(f"{_by_reference('payments')} UNION {_by_id('payments')}"),
    "attempt": Sql(f"{_by_reference('attempts')} UNION {_by_id('attempts')}"),
    "refund": Sql(f"""
        SELECT id, order_id FROM refunds WHERE reference = :q
        UNION ALL {_by_id("refunds")} LIMIT {MOST_ORDERS}
    """),
}
_WITH_ALIASES = Sql(
    f"{_with_providers('payment_aliases')} SELECT name FROM providers WHERE name IS NOT NULL"
)


async def search(database: Database, text: str) -> list[Match]:
    """Return exact matches first, and then the orders whose ids start with the text."""
    async with database.reading() as session:
        # Every character of an order's id comes before the tilde.
        found = [Match("order", *row) for row in await session.run(_ORDERS, q=text, end=f"{text}~")]
        for kind, sql in _OTHERS.items():
            found += [Match(kind, *row) for row in await session.run(sql, q=text)]
        names = [Name(provider, text) for (provider,) in await session.run(_WITH_ALIASES)]
        renamed = await aliases.find_payments(session, await aliases.all_names(session, names))
        found += [
            Match("payment", p.id, p.order_id) for p in renamed.values() if p.reference != text
        ]
    return sorted(found, key=lambda match: match.kind == "order" and match.id != text)
