"""Reading and writing payments with their refunds and reversals.

A payment that has an order changes only under that order's lock, and any other under its own.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from app.db.base import Database, Session, Write
from app.db.sql import Sql, columns, records, upsert
from app.orders.models import Change, Name
from app.orders.money import Account, Payment, Refund, Reversal
from app.orders.store import aliases, lookups

_LOCK = Sql(f"SELECT {columns(Payment)} FROM payments WHERE id = :id FOR NO KEY UPDATE")
_REFUNDS = Sql(
    f"SELECT {columns(Refund)} FROM refunds WHERE payment_id = ANY(:ids) ORDER BY seq + 0"
)
_REVERSALS = Sql(f"""
    SELECT {columns(Reversal)} FROM reversals
    WHERE provider = ANY(:providers) AND payment_reference = ANY(:references)
""")


def _earlier(column: str) -> str:
    old, new = f"reversals.{column}", f"excluded.{column}"
    return f"{column} = CASE WHEN {new} < {old} THEN {new} ELSE coalesce({old}, {new}) END"


_SAID_ONCE = ("amount", "total", "captured", "failure", "send_key")
_HEAR = Sql(f"""
    INSERT INTO reversals ({columns(Reversal)})
    SELECT {columns(Reversal)} FROM {records(Reversal)} WHERE true
    ON CONFLICT (provider, payment_reference, reference) DO UPDATE
    SET {", ".join(f"{each} = coalesce(reversals.{each}, excluded.{each})" for each in _SAID_ONCE)},
        {_earlier("moved_at")}, {_earlier("failed_at")},
        is_revoked = reversals.is_revoked OR excluded.is_revoked
""")
_BOOK = Sql(f"""
    UPDATE reversals
    SET payment_id = t.payment_id, counted = t.counted, booked = t.booked, is_undone = t.is_undone
    FROM {records(Reversal)} WHERE reversals.provider = t.provider
        AND reversals.payment_reference = t.payment_reference AND reversals.reference = t.reference
""")
_SAVE_PAYMENTS = upsert(
    "payments", Payment, *Payment.__struct_fields__[1:2], *Payment.__struct_fields__[4:]
)
_SAVE_REFUNDS = upsert("refunds", Refund, "order_id", *Refund.__struct_fields__[3:])


_QUEUE_SENDS = Sql(f"""
    INSERT INTO refund_calls (refund_id, provider, queued_at, next_at, tries)
    SELECT t.id, (SELECT provider FROM payments WHERE id = t.payment_id), now_ms(), now_ms(), 0
    FROM {records(Refund, ("id", "payment_id"))} WHERE true ON CONFLICT DO NOTHING
""")
_DROP_SENDS = Sql("DELETE FROM refund_calls WHERE refund_id = ANY(:rows)")


def writes(
    payments: Sequence[Payment], refunds: Sequence[Refund], reversals: Sequence[Reversal]
) -> list[Write]:
    return [(_SAVE_PAYMENTS, payments), (_SAVE_REFUNDS, refunds), (_BOOK, reversals)]


async def plan_sends(session: Session, refunds: Sequence[Refund]) -> None:
    """Call it once they are saved. A refund has a call for as long as it is on its way."""
    if sent := [each for each in refunds if each.is_on_its_way]:
        await session.run(_QUEUE_SENDS, rows=sent)
    if over := [each.id for each in refunds if each.send_key and not each.is_on_its_way]:
        await session.run(_DROP_SENDS, rows=over)


async def lock(session: Session, payment_id: str) -> Account | None:
    rows = await session.run(_LOCK, id=payment_id)
    return await read(session, Payment(*rows[0])) if rows else None


async def read(session: Session, payment: Payment) -> Account:
    name = Name(payment.provider, payment.reference)
    reversals = (await reversals_of(session, await aliases.all_names(session, [name])))[name]
    return Account(payment, await refunds_of(session, [payment]), reversals)


async def save(session: Session, before: Account, after: Account) -> None:
    """Write the account of a payment that has no order."""
    changed = writes(
        [after.payment] if after.payment != before.payment else [],
        [each for each in after.refunds if each not in before.refunds],
        [each for each in after.reversals if each not in before.reversals],
    )
    if changed := [(sql, rows) for sql, rows in changed if rows]:
        await session.run_together(changed)


async def refunds_of(session: Session, payments: Sequence[Payment]) -> tuple[Refund, ...]:
    rows = await session.run(_REFUNDS, ids=[each.id for each in payments]) if payments else ()
    return tuple(Refund(*row) for row in rows)


async def reversals_of(
    session: Session, groups: dict[Name, list[Name]]
) -> dict[Name, tuple[Reversal, ...]]:
    """Return what has been said under any name of each payment, given `aliases.all_names`."""
    if not (names := [name for group in groups.values() for name in group]):
        return {}
    providers, references = list({n.provider for n in names}), [n.reference for n in names]
    rows = await session.run(_REVERSALS, providers=providers, references=references)
    said = [Reversal(*row) for row in rows]
    return {
        name: tuple(each for each in said if Name(each.provider, each.payment_reference) in group)
        for name, group in groups.items()
    }


async def with_money(session: Session, starts: list[Change]) -> list[Change]:
    """Give each pending order the money that it has so far. Most have none, and cost no query."""
    pending = [start.order for start in starts if start.order.status == "pending"]
    if not (orders := {o.id: o for o in pending if o.amount_kept or o.mismatches}):
        return starts
    own = await lookups.payments.find_all(session, "order_id", list(orders))
    ids = {id_ for order in orders.values() for id_ in order.mismatch_ids} - {p.id for p in own}
    strays = await lookups.payments.find_all(session, "id", list(ids)) if ids else []
    refunds = await refunds_of(session, own)
    return [
        replace(
            start,
            partials=tuple(each for each in own if each.order_id == id_),
            strays=tuple(s for s in strays if (s.mismatch_for, s.order_id) == (id_, None)),
            known_refunds=tuple(
                r for r in refunds if r.payment_id in {p.id for p in own if p.order_id == id_}
            ),
        )
        if (id_ := start.order.id) in orders
        else start
        for start in starts
    ]


async def hear(database: Database, reversals: Sequence[Reversal]) -> None:
    """Store what a provider has said. A failure is never unsaid, and the earliest time counts."""
    now = await database.now()
    for each in reversals:
        moved_at = min(each.moved_at or now, now)
        failed_at = max(min(each.failed_at or now, now), moved_at) if each.failure else None
        await database.write(_HEAR, rows=[replace(each, moved_at=moved_at, failed_at=failed_at)])
