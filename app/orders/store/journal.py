"""Writing events, always in the transaction of the change that they tell of."""

from collections.abc import Mapping, Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from app.db.base import Row, Session
from app.db.sql import Sql, declared
from app.kit.actor import TIMER, current_actor
from app.orders.models import EVENT_TYPES, NO_ORDER, Change, EventType, Order
from app.orders.money import Refund


class _Batch(Struct):
    type: EventType
    size: int


# The fields of an order that can change again, and so are stored with each event.
KEPT = (
    "version",
    "status",
    "expires_at",
    "amount_received",
    "amount_kept",
    "amount_refund_due",
    "amount_refunded",
    "held_by",
)
_FROM_ORDER = ("seq", *KEPT)
_INTO_EVENTS = f"INSERT INTO events (batch_id, n, payment_id, actor, order_seq, {', '.join(KEPT)})"
_EVENT_COLUMNS = ("n", "payment_id", "actor", *_FROM_ORDER)

_BATCHES = f"""
    INSERT INTO event_batches (type, size, written_at)
    SELECT type, size, CAST(:now AS bigint)
    FROM json_to_recordset(:batches) AS t({declared(_Batch)})
    RETURNING type, id
"""


def _events_of(batches: str) -> str:
    return f"""
        {_INTO_EVENTS} SELECT batches.id, {", ".join(_EVENT_COLUMNS)}
        FROM {batches} CROSS JOIN json_to_recordset(:rows) AS t(
            type text, n bigint, payment_id text, actor text, {declared(Order, _FROM_ORDER)}
        )
        WHERE t.type = batches.type
    """


_INSERT_BOTH = Sql(f"WITH batches AS ({_BATCHES}) {_events_of('batches')}")
_INSERT_BATCHES = Sql(_BATCHES)
_INSERT_EVENTS = Sql(_events_of("json_to_recordset(:batches) AS batches(type text, id bigint)"))


_KEEP_AS_TOLD = Sql("""
    UPDATE events SET as_told = :json
    WHERE order_seq = :seq AND payment_id = :subject AND as_told IS NULL
        AND (SELECT type FROM event_batches WHERE id = batch_id) LIKE :types
""")


async def keep_as_told(session: Session, changes: Sequence[Change]) -> None:
    """An event shows its payment or refund from that row, so it keeps a copy if the row changes.

    The note stays out, and so can be erased in one place.
    """
    for change in changes:
        for record in change.replaced:
            is_refund = isinstance(record, Refund)
            await session.run(
                _KEEP_AS_TOLD,
                json=msgspec.json.encode(replace(record, note=None)).decode(),
                seq=change.order.seq,
                subject=record.subject if isinstance(record, Refund) else record.id,
                types="refund.%" if is_refund else "payment.%",
            )


async def append(session: Session, changes: Sequence[Change]) -> None:
    """Write the events of changes that were made at one time, each to a different order."""
    by_type: dict[EventType, list[Row]] = {}
    for change in changes:
        kept = [getattr(change.order, name) for name in _FROM_ORDER]
        for type_, payment_id in change.events:
            by_type.setdefault(type_, []).append((payment_id, _actor(change, type_), *kept))
    if by_type:
        await _insert(session, changes[0].now, by_type)


async def append_without_order(session: Session, type_: EventType, payment_id: str) -> None:
    """Write an event about money that belongs to no order."""
    blank = dict.fromkeys(_FROM_ORDER, 0) | {"seq": NO_ORDER, "status": "", "held_by": None}
    row = (payment_id, current_actor(), *blank.values())
    await _insert(session, await session.now(), {type_: [row]})


def _actor(change: Change, type_: EventType) -> str:
    """Whatever news has let an order time out or be held, it was the deadline that did it."""
    is_timeout = type_ == "order.cancelled" and change.order.cancel_reason == "timeout"
    is_by_deadline = type_ == "order.held" or (is_timeout and change.cause != "release")
    return TIMER if is_by_deadline else change.actor


async def _insert(session: Session, now: int, by_type: Mapping[EventType, Sequence[Row]]) -> None:
    batches = [_Batch(type_, len(by_type[type_])) for type_ in EVENT_TYPES if type_ in by_type]
    events = [
        dict(zip(("type", *_EVENT_COLUMNS), (type_, n, *fields), strict=True))
        for type_, rows in by_type.items()
        for n, fields in enumerate(rows, start=1)
    ]
    if session.chains_writes:
        await session.run(_INSERT_BOTH, batches=batches, now=now, rows=events)
    else:
        written = await session.run(_INSERT_BATCHES, batches=batches, now=now)
        ids = [{"type": type_, "id": id_} for type_, id_ in written]
        await session.run(_INSERT_EVENTS, batches=ids, rows=events)


def returning(held_by: str = "CAST(NULL AS text)") -> str:
    """List what a write of many orders returns for `telling`."""
    return f"{', '.join(_FROM_ORDER[:-1])}, {held_by} AS held_by"


def telling(
    event: EventType,
    at: str,
    about: str = "NULL",
    order: str = "",
    queued_for: str = "NULL",
    actor: str = f"'{TIMER}'",
) -> dict[str, str]:
    """Return the steps of a Chain that write an event for each row of its step `written`.

    The others are SQL: the event's time, the id that it is about, and the order of the events.
    """
    return {
        "batch": f"""
            INSERT INTO event_batches (type, size, written_at, queued_for)
            SELECT '{event}', size, at, {queued_for}
            FROM (SELECT count(*) AS size, max({at}) AS at FROM written) AS counted
            WHERE size > 0 RETURNING id
        """,
        "told": f"""
            {_INTO_EVENTS}
            SELECT (SELECT id FROM batch), row_number() OVER ({order}), {about}, {actor},
                {", ".join(_FROM_ORDER)}
            FROM written
        """,
    }
