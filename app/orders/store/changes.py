"""Locking orders for the rules, and saving what the rules decide."""

from collections import defaultdict
from collections.abc import Sequence

from app.db.base import Session, Write
from app.db.connect import RULES
from app.db.sql import Sql, columns, records, upsert
from app.orders.models import (
    CHANGEABLE_TERMS,
    Attempt,
    Change,
    HoldLimits,
    Order,
    PastTerms,
    Reminder,
)
from app.orders.store import accounts, journal, reminder_queries
from app.orders.store.gates import read_gates
from app.orders.store.overdue import ORDER_COLUMNS

_LOCK = f"SELECT {ORDER_COLUMNS} FROM orders WHERE id = ANY(:ids) FOR NO KEY UPDATE"
_LOCK_WAITING = Sql(_LOCK)
_LOCK_FREE = Sql(f"{_LOCK} SKIP LOCKED")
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


_SAVE_REMINDERS = upsert(
    "reminders", Reminder, "state", "due_at", "check_at", "fired_at", "replaced"
)
_SAVE_ATTEMPTS = upsert(
    "attempts",
    Attempt,
    "status",
    "closed_at",
    "calls",
    "said_open",
    "progress",
    "last_word",
    "close_asked",
    "reference",
    "former_reference",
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
    attempts: dict[str, list[Attempt]] = defaultdict(list)
    if ids := [order.id for order in orders if order.open_attempts]:
        for row in await session.run(_ATTEMPTS, ids=ids):
            if (attempt := Attempt(*row)).status == "open":
                attempts[attempt.order_id].append(attempt)
    reminders = await reminder_queries.of_orders(session, orders)
    now, gates = await read_gates(session, holds)
    starts = [
        Change(now, o, (), tuple(attempts[o.id]), gates=gates, reminders=reminders.get(o.id, ()))
        for o in orders
    ]
    return await reminder_queries.with_time_paid(
        session, await accounts.with_money(session, starts)
    )


async def save_new_reminders(session: Session, reminders: Sequence[Reminder]) -> None:
    await session.run(_SAVE_REMINDERS, rows=reminders)


async def save(session: Session, changes: Sequence[Change]) -> None:
    """Write changes to orders that this transaction has locked, with their events."""
    if not changes:
        return
    await journal.keep_as_told(session, changes)
    payments = [change.payment for change in changes if change.payment]
    refunds = [refund for change in changes for refund in change.refunds]
    reversals = [reversal for change in changes for reversal in change.reversals]
    writes: list[Write] = [
        (_UPDATE_ORDERS, [change.order for change in changes]),
        (_SAVE_PAST_TERMS, [change.past_terms for change in changes if change.past_terms]),
        (_SAVE_REMINDERS, [each for change in changes for each in change.reminders_to_save]),
        *accounts.writes(payments, refunds, reversals),
        (_SAVE_ATTEMPTS, [attempt for change in changes for attempt in change.attempts]),
    ]
    await session.run_together([(sql, rows) for sql, rows in writes if rows])
    if with_new_terms := [change.order for change in changes if change.past_terms]:
        await session.run(_UPDATE_TERMS, rows=with_new_terms)
    await accounts.plan_sends(session, refunds)
    await journal.append(session, changes)
