"""Reading events by their position in the feed."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from app.db.base import Row, Session
from app.db.sql import Sql
from app.events.models import Event
from app.orders.models import Attempt, EventType, Order, PastTerms
from app.orders.money import Payment, Refund, refund_id_of
from app.orders.store import event_queries, lookups
from app.orders.store.lookups import Table

R = TypeVar("R", bound=Struct)

_BATCHES = """
    SELECT last_position, size, id FROM event_batches
    WHERE last_position > :after AND last_position <= :head {}
        AND coalesce(queued_for NOT LIKE :receiver, true)
    ORDER BY last_position LIMIT :limit
"""
_ALL_BATCHES = Sql(_BATCHES.format(""))
_BATCHES_OF_TYPE = Sql(_BATCHES.format("AND type = :type"))


class Vanished(Exception):
    """Something that an event shows is gone: its order was pruned while it was being read."""


class Run(NamedTuple):
    """Events that follow one another in a batch."""

    batch_id: int
    offset: int  # an event's position is this plus its `n`
    first_n: int
    last_n: int

    @property
    def positions(self) -> range:
        return range(self.offset + self.first_n, self.offset + self.last_n + 1)


async def find_runs(
    session: Session,
    after: int,
    head: int,
    limit: int,
    types: Sequence[EventType] | None,
    receiver_id: str | None = None,
) -> list[Run]:
    """Locate the next `limit` events, of some types or of all, without reading them.

    For a receiver, leave out those that were queued for it as they were written.
    """
    receiver = receiver_id and f"%{receiver_id}%"
    bounds = {"after": after, "head": head, "limit": limit, "receiver": receiver}
    batches: list[Row] = []
    if types is None:
        batches += await session.run(_ALL_BATCHES, **bounds)
    for type_ in types or ():
        batches += await session.run(_BATCHES_OF_TYPE, type=type_, **bounds)
    runs = []
    for last_position, size, batch_id in sorted(map(tuple, batches)):
        offset = last_position - size
        first_n = max(after - offset, 0) + 1
        runs.append(Run(batch_id, offset, first_n, min(size, first_n + limit - 1)))
        if not (limit := limit - len(runs[-1].positions)):
            break
    return runs


async def read_runs(session: Session, runs: Sequence[Run]) -> list[Event]:
    """Return them in the feed's order. A run's `offset` is not read."""
    if not runs:
        return []
    rows = await session.run(event_queries.IN_RUNS, runs=[run._asdict() for run in runs])
    return await _events(session, rows)


async def read_order(
    session: Session, order_id: str, after: int, head: int, limit: int, types: Sequence[EventType]
) -> list[Event]:
    rows = await session.run(
        event_queries.OF_ORDER, order_id=order_id, after=after, head=head, limit=limit, types=types
    )
    return await _events(session, rows)


async def _events(session: Session, rows: Sequence[Row]) -> list[Event]:
    def about(prefix: str) -> list[str]:
        return [row[5] for row in rows if row[3].startswith(prefix)]

    payments = await _find(session, lookups.payments, "id", about("payment."))
    refunds = await _find(session, lookups.refunds, "id", [*map(refund_id_of, about("refund."))])
    copies = await _copies(session, rows)  # after those, since a change to one makes its copy
    reminders = await _find(session, lookups.reminders, "id", about("order.reminder"))
    attempts = await _find(session, lookups.attempts, "id", about("attempt."))
    orders = [None if row[7] is None else Order(*row[7:]) for row in rows]
    past = await lookups.past_terms(session, (o for o in orders if o and o.version < o.terms_since))
    return [
        Event(
            position or 0,
            batch_id,
            n,
            type_,
            at,
            order and _with_terms_of_then(order, past),
            _payment_as_told(payments[id_], type_, copies.get((batch_id, n)))
            if type_.startswith("payment.")
            else None,
            _refund_as_told(refunds[refund_id_of(id_)], type_, copies.get((batch_id, n)))
            if type_.startswith("refund.")
            else None,
            reminders[id_] if type_ == "order.reminder" else None,
            _attempt_as_told(attempts[id_], type_, at) if type_.startswith("attempt.") else None,
            actor,
        )
        for (position, batch_id, n, type_, at, id_, actor, *_), order in zip(
            rows, orders, strict=True
        )
    ]


async def _find(session: Session, table: Table[R], column: str, ids: list[str]) -> dict[str, R]:
    records = await table.find_all(session, column, ids) if ids else []
    found = {getattr(record, column): record for record in records}
    if missing := [id_ for id_ in ids if id_ not in found]:
        raise Vanished(missing[0])
    return found


async def _copies(session: Session, rows: Sequence[Row]) -> dict[tuple[int, int], str]:
    """Return the copies that events keep of payments and refunds which have changed since."""
    of_money = [
        {"batch_id": row[1], "n": row[2]}
        for row in rows
        if row[3].startswith(("payment.", "refund."))
    ]
    found = await session.run(event_queries.COPIES, events=of_money) if of_money else []
    return {(batch_id, n): copy for batch_id, n, copy in found}


def _with_terms_of_then(order: Order, past: Mapping[str, Sequence[PastTerms]]) -> Order:
    """The order has its event's version, and today's terms."""
    if order.version >= order.terms_since:
        return order
    terms = next((each for each in past[order.id] if each.until_version > order.version), None)
    if terms is None:
        raise Vanished(order.id)
    return terms.put_on(order)


def _attempt_as_told(attempt: Attempt, type_: EventType, written_at: int) -> Attempt:
    if type_ == "attempt.failed" and attempt.closed_at == written_at:
        return attempt
    progress = "failed" if type_ == "attempt.failed" else "processing"
    return replace(attempt, status="open", closed_at=None, progress=progress)


def _payment_as_told(payment: Payment, type_: EventType, told: str | None) -> Payment:
    if type_ == "payment.dismissed":  # which a report may since have undone
        return replace(payment, order_id=None, outcome="dismissed")
    return _decode(told, Payment) if told else payment


def _refund_as_told(refund: Refund, type_: EventType, told: str | None) -> Refund:
    note, refund = refund.note, _decode(told, Refund) if told else refund
    if type_ in ("refund.settled", "refund.kept"):
        return replace(refund, note=note)
    # Before 0.3.0, a refund was closed with no copy for its first event.
    closed = dict.fromkeys(("settled_at", "kept_at", "reference", "note", "closed_by"))
    return replace(refund, status="due", **closed)


def _decode(told: str, record: type[R]) -> R:
    return msgspec.json.decode(told, type=record, strict=False)  # SQLite has 0 and 1 for booleans
