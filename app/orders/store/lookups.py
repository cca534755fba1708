"""Finding orders, payments and refunds. Reading never changes anything."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Generic, Literal, TypeVar

from msgspec import Struct

from app.db.base import Database, Session
from app.db.sql import Sql, columns
from app.orders.models import Attempt, Name, Order, PastTerms, Reminder
from app.orders.money import Payment, Refund
from app.orders.store.overdue import ORDER_COLUMNS

R = TypeVar("R", bound=Struct)


def selected(record: type[Struct]) -> str:
    return ORDER_COLUMNS if record is Order else columns(record)


class Table(Generic[R]):
    """Reads one table's records by columns that the code names, never a user."""

    def __init__(self, name: str, record: type[R]) -> None:
        self.name = name
        self._record = record

    async def find(self, session: Session, **key: object) -> R | None:
        rows = await session.run(_find(self.name, self._record, tuple(key)), **key)
        return self._record(*rows[0]) if rows else None

    async def find_all(self, session: Session, column: str, values: Sequence[object]) -> list[R]:
        sql = _find_all(self.name, self._record, column)
        return [self._record(*row) for row in await session.run(sql, values=values)]

    async def find_named(self, session: Session, names: Sequence[Name]) -> dict[Name | None, R]:
        """Return the records with these names, and perhaps others of the same providers."""
        if not names:
            return {}
        providers, references = list({n.provider for n in names}), [n.reference for n in names]
        sql = _find_named(self.name, self._record)
        rows = await session.run(sql, providers=providers, references=references)
        return {Name(*row[:2]): self._record(*row[2:]) for row in rows}


@cache
def _find(table: str, record: type[Struct], key: tuple[str, ...]) -> Sql:
    where = " AND ".join(f"{column} = :{column}" for column in key)
    return Sql(f"SELECT {selected(record)} FROM {table} WHERE {where}")


@cache
def _find_all(table: str, record: type[Struct], column: str) -> Sql:
    return Sql(f"SELECT {selected(record)} FROM {table} WHERE {column} = ANY(:values)")


@cache
def _find_named(table: str, record: type[Struct]) -> Sql:
    where = "provider = ANY(:providers) AND reference = ANY(:references)"
    return Sql(f"SELECT provider, reference, {selected(record)} FROM {table} WHERE {where}")


_ORDER_AND_CLOCK = {
    key: Sql(f"SELECT now_ms(), {ORDER_COLUMNS} FROM orders WHERE {key} = :value")
    for key in ("id", "seq")
}


async def order_and_now(
    database: Database, key: Literal["id", "seq"], value: str | int
) -> tuple[Order, int] | None:
    """Read an order and the clock in one round trip."""
    rows = await database.read(_ORDER_AND_CLOCK[key], value=value)
    return (Order(*rows[0][1:]), rows[0][0]) if rows else None


async def payments_of(session: Session, owed: Sequence[Refund]) -> dict[str, Payment]:
    found = await payments.find_all(session, "id", [refund.payment_id for refund in owed])
    return {payment.id: payment for payment in found}


async def past_terms(session: Session, orders: Iterable[Order]) -> dict[str, list[PastTerms]]:
    """Return each order's earlier terms, oldest first. Most have none, and cost no query."""
    found: dict[str, list[PastTerms]] = defaultdict(list)
    if ids := list({order.id for order in orders if order.terms_since > 1}):
        terms = await Table("past_terms", PastTerms).find_all(session, "order_id", ids)
        for each in sorted(terms, key=lambda each: each.until_version):
            found[each.order_id].append(each)
    return found


orders = Table("orders", Order)
payments = Table("payments", Payment)
refunds = Table("refunds", Refund)
attempts = Table("attempts", Attempt)
reminders = Table("reminders", Reminder)
