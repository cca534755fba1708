"""Creating orders and firing reminders in bursts, each decided by its own guard in SQL."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractAsyncContextManager

import msgspec

from app.db.base import Database, Session
from app.db.chain import Chain
from app.db.sql import declared
from app.kit.actor import current_actor
from app.orders.models import Attempt, Change, Draft, HeldBy, HoldLimits, Order, Reminder
from app.orders.rules.reminders import put as put_reminder
from app.orders.store import changes, journal
from app.orders.store.gates import PAUSE_ENDS
from app.orders.store.overdue import HELD_BY

_DEADLINE = "coalesce(expires_at, now_ms() + coalesce(expires_in, :default_hold))"
_COLUMNS = """
    id, amount, currency, description, metadata_json, payment_url,
    created_at, expires_at, check_at, status, version, open_attempts, attempts_unverified,
    amount_received, amount_kept, amount_refund_due, amount_refunded, stamped_link, has_reminders
"""
# The drafts are sent as bytes. As a string, one emoji would make all of them four times as large.
_DRAFTS = f"json_to_recordset(CAST(convert_from(:drafts, 'UTF8') AS json)) AS t({declared(Draft)})"
_DRAFTS_FOR_SQLITE = "(SELECT {} FROM json_each(CAST(:drafts AS text))) AS t".format(
    ", ".join(f"json_extract(value, '$.{name}') AS {name}" for name in Draft.__struct_fields__)
)
_IS_ALLOWED = f"""
    {_DEADLINE} <= now_ms() + :longest_hold
    AND ({_DEADLINE} > now_ms() OR (allow_overdue OR :all_overdue) AND {_DEADLINE} >= 0)
"""
_HELD_AT_ONCE = f"""CASE WHEN expires_at <= created_at THEN
    CASE WHEN created_at < {PAUSE_ENDS} THEN 'pause' ELSE 'worker' END
END"""
_IF_NEW = (
    f"ON CONFLICT (id) DO NOTHING RETURNING id, created_at, {journal.returning(_HELD_AT_ONCE)}"
)


def _creating(open_attempts: str = "0", only_if: str = "true", **then: str) -> Chain:
    values = f"""
        id, amount, currency, description, metadata_json, payment_url,
        now_ms(), {_DEADLINE}, greatest({_DEADLINE}, now_ms()),
        'pending', 1, {open_attempts}, false, 0, 0, 0, 0, true, reminders <> '[]'
    """
    where = f"WHERE {_IS_ALLOWED} AND {only_if}"
    # Numbered as they were sent, but inserted by id: two batches that share ids then take their
    # locks in one order, and can't deadlock. SQLite has one writer, and needs neither step.
    insert = f"""
        INSERT INTO orders (seq, {_COLUMNS})
        SELECT * FROM (SELECT nextval('orders_seq_seq'), {values} FROM {_DRAFTS} {where})
            AS numbered
        ORDER BY id COLLATE "C" {_IF_NEW}
    """
    for_sqlite = f"""
        INSERT INTO orders ({_COLUMNS}) SELECT {values} FROM {_DRAFTS_FOR_SQLITE} {where} {_IF_NEW}
    """
    told = journal.telling("order.created", "created_at", order="ORDER BY seq", actor=":actor")
    return Chain(
        {"written": (insert, for_sqlite), **told, **then},
        ["SELECT id, seq, created_at, expires_at, held_by FROM written"],
    )


_OF_ATTEMPT = ("id", "order_id", "provider", "reference", "amount")
_ATTEMPTS = f"json_to_recordset(:attempts) AS a({declared(Attempt, _OF_ATTEMPT)})"
_CREATE = _creating()
_CREATE_WITH_ATTEMPTS = _creating(
    open_attempts="CASE WHEN id = ANY(:with_attempt) THEN 1 ELSE 0 END",
    only_if=f"""NOT id = ANY(ARRAY(
        SELECT order_id FROM {_ATTEMPTS}
        WHERE (SELECT 1 FROM attempts WHERE provider = a.provider AND reference = a.reference) = 1
    ))""",
    registered=f"""
        INSERT INTO attempts ({", ".join(_OF_ATTEMPT)}, status, calls, created_at)
        SELECT {", ".join(_OF_ATTEMPT)}, 'open', 0, (SELECT max(created_at) FROM written)
        FROM {_ATTEMPTS} WHERE order_id = ANY(ARRAY(SELECT id FROM written))
    """,
)

_NOW = "(SELECT now_ms())"  # as a subquery, it is read once and not for each row
_FIRE = Chain(
    {
        "written": f"""
            UPDATE reminders SET state = 'fired', fired_at = {_NOW}, check_at = NULL
            FROM (
                SELECT id AS locked_id, {journal.returning(HELD_BY)} FROM orders
                WHERE id = ANY(ARRAY(SELECT order_id FROM reminders WHERE id = ANY(:ids)))
                FOR NO KEY UPDATE SKIP LOCKED
            ) AS locked
            WHERE order_id = locked_id AND id || '' = ANY(:ids)
                AND state = 'waiting' AND due_at <= {_NOW} AND CASE kind
                    WHEN 'before_expiry'
                    THEN status = 'pending' AND {_NOW} < expires_at AND due_at = expires_at - ms
                    ELSE status <> 'cancelled'
                END
            RETURNING id, fired_at, locked.{journal.returning("held_by")}
        """,
        **journal.telling("order.reminder", at="fired_at", about="id"),
    },
    ["SELECT id FROM written"],
)


async def insert_if_new(
    session: Session,
    drafts: Sequence[Draft],
    holds: HoldLimits,
    allow_overdue: bool = False,
    attempts: Sequence[Attempt] = (),
) -> dict[str, Order]:
    """Return the orders that this call created: those with a new id, an allowed deadline, and no
    attempt that is registered already.

    The caller passes each id, and each attempt's name, only once. If any draft has reminders, the
    session must be a whole transaction: `session_for` opens the right kind.
    """
    with_attempt = {each.order_id for each in attempts}
    [rows] = await session.run_chain(
        _CREATE_WITH_ATTEMPTS if attempts else _CREATE,
        actor=current_actor(),
        attempts=attempts,
        with_attempt=list(with_attempt),
        drafts=msgspec.json.encode(drafts),
        default_hold=holds.default,
        all_overdue=allow_overdue,
        longest_hold=holds.longest,
    )
    stored = {id_: rest for id_, *rest in rows}
    new = {d.id: _order(d, d.id in with_attempt, *stored[d.id]) for d in drafts if d.id in stored}
    reminders: list[Reminder] = []
    for draft in (each for each in drafts if each.reminders and each.id in new):
        change = Change(new[draft.id].created_at, new[draft.id])
        for asked in draft.reminders:
            change, _ = put_reminder(change, asked)
        reminders += change.reminders
    if reminders:
        await changes.save_new_reminders(session, reminders)
    return new


def session_for(
    database: Database, drafts: Iterable[Draft]
) -> AbstractAsyncContextManager[Session]:
    return database.transaction() if any(d.reminders for d in drafts) else database.single_write()


async def fire_if_due_and_current(session: Session, ids: Sequence[str]) -> list[str]:
    """Fire reminders that are due as they are stored, and return their ids.

    SQLite can't return a joined table's columns, so there the rules fire them all.
    """
    [rows] = await session.run_chain(_FIRE, ids=ids) if session.chains_writes else [()]
    return [row[0] for row in rows]


def _order(
    draft: Draft,
    has_attempt: bool,
    seq: int,
    created_at: int,
    expires_at: int,
    held_by: HeldBy | None,
) -> Order:
    return Order(
        seq=seq,
        id=draft.id,
        amount=draft.amount,
        currency=draft.currency,
        description=draft.description,
        metadata_json=draft.metadata_json,
        payment_url=draft.payment_url,
        created_at=created_at,
        expires_at=expires_at,
        check_at=max(expires_at, created_at),
        open_attempts=int(has_attempt),
        stamped_link=True,
        has_reminders=bool(draft.reminders),
        held_by=held_by,
    )
