"""Locking orders for the rules, and saving what the rules decide."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from app.db.base import Collision, Session, Write
from app.db.connect import RULES
from app.db.sql import Sql, columns, records
from app.orders.models import (
    CHANGEABLE_TERMS,
    Attempt,
    Change,
    HoldLimits,
    Order,
    PastTerms,
    Payment,
    Refund,
    Reminder,
)
from app.orders.store import journal, reminder_queries
from app.orders.store.gates import read_gates
from app.orders.store.overdue import ORDER_COLUMNS

_LOCK = f"SELECT {ORDER_COLUMNS} FROM orders WHERE id = ANY(:ids) FOR NO KEY UPDATE"
_LOCK_WAITING = Sql(_LOCK)
_LOCK_FREE = Sql(f"{_LOCK} SKIP LOCKED")
_PAYMENTS = Sql(f"SELECT {columns(Payment)} FROM payments WHERE order_id = ANY(:ids)")
_ATTEMPTS = Sql(f"SELECT {columns(Attempt)} FROM attempts WHERE order_id = ANY(:ids)")

# Every other field of Order is saved with each change. Terms are large, and are saved only if new.
_FIXED = {"seq", "id", "currency", "created_at", "held_by", *CHANGEABLE_TERMS}
_CHANGING = [name for name in Order.__struct_fields__ if name not in _FIXED]


def _update_orders(names: Sequence[str], also: str = "") -> Sql:
    return Sql(f"""
        UPDATE orders SET {", ".join(f"{name} = t.{name}" for name in names)} {also}
        FROM {records(Order, only=("seq", *names))}
        WHERE orders.seq = t.seq
    """)


_UPDATE_ORDERS = _update_orders(
    _CHANGING, f", rules = CASE WHEN t.status <> orders.status THEN {RULES} ELSE rules END"
)
_UPDATE_TERMS = _update_orders(CHANGEABLE_TERMS)
_SAVE_PAST_TERMS = Sql(f"""
    INSERT INTO past_terms ({columns(PastTerms)})
    SELECT {columns(PastTerms)} FROM {records(PastTerms)}
""")


def upsert(table: str, record: type[Struct], *changing: str, only_if: str = "true") -> Sql:
    """The record's first field is its key."""
    # SQLite needs the first WHERE to tell ON CONFLICT from the ON of a join.
    return Sql(f"""
        INSERT INTO {table} ({columns(record)})
        SELECT {columns(record)} FROM {records(record)} WHERE true
        ON CONFLICT ({record.__struct_fields__[0]})
        DO UPDATE SET {", ".join(f"{c} = excluded.{c}" for c in changing)}
        WHERE {only_if} RETURNING 1
    """)


# An unmatched payment can be given an order, once.
_SAVE_PAYMENTS = upsert(
    "payments",
    Payment,
    "order_id",
    "outcome",
    "amount",
    "currency",
    only_if="payments.order_id IS NULL",
)
_SAVE_REFUNDS = upsert("refunds", Refund, "status", "settled_at", "kept_at", "reference", "note")
_SAVE_REMINDERS = upsert(
    "reminders", Reminder, "state", "due_at", "check_at", "fired_at", "replaced"
)
_SAVE_ATTEMPTS = upsert(
    "attempts", Attempt, "status", "closed_at", "calls", "said_open", "progress", "last_word"
)


async def lock(session: Session, order_id: str, holds: HoldLimits | None = None) -> Change | None:
    """Wait for one order's row, and hold it until the transaction ends."""
    orders = [Order(*row) for row in await session.run(_LOCK_WAITING, ids=[order_id])]
    return (await _with_facts(session, orders, holds))[0] if orders else None


async def lock_if_free(
    session: Session, ids: Sequence[str], holds: HoldLimits | None = None
) -> list[Change]:
    """Lock many orders, skipping those that another transaction holds: it may be frozen."""
    orders = [Order(*row) for row in await session.run(_LOCK_FREE, ids=ids)]
    return await _with_facts(session, orders, holds)


async def _with_facts(
    session: Session, orders: Sequence[Order], holds: HoldLimits | None
) -> list[Change]:
    """Read the clock, gates and child rows anew: the statement that waited for a lock can't."""
    partials: dict[str | None, list[Payment]] = defaultdict(list)
    attempts: dict[str, list[Attempt]] = defaultdict(list)
    if ids := [order.id for order in orders if order.status == "pending" and order.amount_kept]:
        for row in await session.run(_PAYMENTS, ids=ids):
            if (payment := Payment(*row)).outcome == "partial":
                partials[payment.order_id].append(payment)
    if ids := [order.id for order in orders if order.open_attempts]:
        for row in await session.run(_ATTEMPTS, ids=ids):
            if (attempt := Attempt(*row)).status == "open":
                attempts[attempt.order_id].append(attempt)
    reminders = await reminder_queries.of_orders(session, orders)
    now, gates = await read_gates(session, holds)
    starts = [
        Change(
            now,
            o,
            tuple(partials[o.id]),
            tuple(attempts[o.id]),
            gates=gates,
            reminders=reminders.get(o.id, ()),
        )
        for o in orders
    ]
    return await reminder_queries.with_time_paid(session, starts)


async def save_new_reminders(session: Session, reminders: Sequence[Reminder]) -> None:
    await session.run(_SAVE_REMINDERS, rows=reminders)


async def save(session: Session, changes: Sequence[Change]) -> None:
    """Write changes to orders that this transaction has locked, with their events."""
    if not changes:
        return
    payments = [change.payment for change in changes if change.payment]
    writes: list[Write] = [
        (_SAVE_PAYMENTS, payments),  # first, since only these rows are not under the orders' locks
        (_UPDATE_ORDERS, [change.order for change in changes]),
        (_SAVE_PAST_TERMS, [change.past_terms for change in changes if change.past_terms]),
        (_SAVE_REMINDERS, [each for change in changes for each in change.reminders_to_save]),
        (_SAVE_REFUNDS, [refund for change in changes for refund in change.refunds]),
        (_SAVE_ATTEMPTS, [attempt for change in changes for attempt in change.attempts]),
    ]
    written = await session.run_together([(sql, rows) for sql, rows in writes if rows])
    if len(written) < len(payments):
        raise Collision("another transaction has changed a row that this one had read")
    if with_new_terms := [change.order for change in changes if change.past_terms]:
        await session.run(_UPDATE_TERMS, rows=with_new_terms)
    await journal.append(session, changes)
