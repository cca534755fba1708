"""Filtered lists of orders, payments, refunds and attempts, in either direction.

Each list walks the one index that its filters narrow the most, and checks the other filters on
the rows that it meets. `|| ''` and `+ 0` hide a filter from the planners.
"""

from collections.abc import Mapping
from functools import cache
from typing import Generic, TypeVar, get_args

from msgspec import Struct

from app.db.base import Session
from app.db.sql import Sql
from app.kit.times import END_OF_TIME
from app.orders.models import Attempt, HeldBy, Order
from app.orders.money import Payment, Refund
from app.orders.store.gates import PAUSE_ENDS
from app.orders.store.lookups import selected
from app.orders.store.overdue import HELD_BY

R = TypeVar("R", bound=Struct)

_PAST_EVERY_SEQ = 2**63 - 1
_FLAGGED = "(attempts_unverified OR unconfirmed)"
_OVERDUE = "(check_at + 0 IS NOT NULL AND expires_at <= now_ms())"
# The times at which a row ends, or is paid. It has one at most, by its status.
_ENDS = {
    "orders": {"paid": "paid_at", "cancelled": "cancelled_at"},
    "refunds": {"settled": "settled_at", "kept": "kept_at"},
    "payments": {"": "paid_at"},
}
_NOT_STORED = {
    ("orders", "held_by"): HELD_BY,
    ("refunds", "provider"): "(SELECT provider FROM payments WHERE id = refunds.payment_id)",
}
# The walks in order of time, each with the condition that selects its index.
_BY_TIME = {
    "time": "",
    "flagged": f"{_FLAGGED} AND",
    "requested": "cancel_reason = 'requested' AND",
    "unusual": "outcome <> 'paid' AND outcome = :outcome AND",
    "pending": "status = 'pending' AND",
    "unsettled": "status <> 'settled' AND status = :status AND",
}
_BY_STATUS_AND_TIME = {"pending": "pending", "due": "unsettled", "kept": "unsettled"}
_WAITING = [each for each in get_args(HeldBy) if each not in ("pause", "worker")]


class Filters(Struct, frozen=True):
    equal: Mapping[str, str | None]  # by columns that the code names, never a user
    since: int | None = None
    until: int | None = None  # not included
    flagged: bool | None = None
    overdue: bool | None = None
    newest_first: bool = False
    ended_since: int | None = None  # when an order or a refund ended, or a payment was made
    ended_until: int | None = None
    id_prefix: str | None = None

    @property
    def has_end(self) -> bool:
        return (self.ended_since, self.ended_until) != (None, None)


class Listing(Generic[R]):
    def __init__(self, table: str, record: type[R], time: str) -> None:
        self.name = table
        self._record = record
        self._time = time

    async def page(
        self, session: Session, filters: Filters, after: int | None, limit: int
    ) -> tuple[list[R], int | None]:
        """Return records, and the `after` of the next page if there is one.

        `after` is a seq, as in the first release. A walk by time has the time above its 64 bits.
        """
        equal = {column: value for column, value in filters.equal.items() if value is not None}
        if "cancel_reason" in equal and equal.setdefault("status", "cancelled") != "cancelled":
            return [], None  # which a walk would learn only at the end of its index
        ends = _ends(self.name, equal.get("status")) if filters.has_end else ()
        if filters.has_end and not ends:
            return [], None
        walk = _choose_walk(filters, equal, after)
        since, until = _period(filters.since, filters.until)
        ended_since, ended_until = _period(filters.ended_since, filters.ended_until)
        first, last = (ended_since, ended_until) if walk == "end" else (since, until)
        at, seq = (last, _PAST_EVERY_SEQ) if filters.newest_first else (first, 0)
        if after is not None:
            at, seq = after >> 64 or at, after & _PAST_EVERY_SEQ
        flags = (filters.flagged, filters.overdue, filters.newest_first, ends)
        sql = _statement(self.name, self._record, self._time, walk, tuple(equal), *flags)
        bounds = {"since": since, "until": until, "at": at, "after": seq, "limit": limit + 1}
        bounds |= {"ended_since": ended_since, "ended_until": ended_until}
        rows = await session.run(sql, **bounds, **equal, prefix=filters.id_prefix)
        found = [self._record(*row[2:]) for row in rows[:limit]]
        if len(rows) <= limit:
            return found, None
        at, seq = rows[limit - 1][:2]
        return found, at << 64 | seq if walk in (*_BY_TIME, "end") else seq

    async def of_order(self, session: Session, order_id: str) -> list[R]:
        return (await self.page(session, Filters({"order_id": order_id}), None, 2**30))[0]


def _period(since: int | None, until: int | None) -> tuple[int, int]:
    return since or 0, END_OF_TIME + 1 if until is None else until


def _ends(table: str, status: str | None) -> tuple[str, ...]:
    return tuple(end for its, end in _ENDS[table].items() if not its or status in (None, its))


def _choose_walk(filters: Filters, equal: Mapping[str, str], after: int | None) -> str:
    if "order_id" in equal:
        return "order_id"
    if filters.id_prefix:
        return "prefix"
    if filters.flagged or filters.overdue or "held_by" in equal:
        return "flagged" if filters.flagged else "overdue"
    if filters.has_end:
        return "end"
    if equal.get("cancel_reason") == "requested":
        return "requested"
    has_dates = filters.since is not None or filters.until is not None
    if has_dates and equal.get("outcome", "paid") != "paid":
        return "unusual"
    key = next((column for column in ("status", "outcome") if column in equal), None)
    if not has_dates:
        return key or "seq"
    if walk := _BY_STATUS_AND_TIME.get(equal.get("status", "")):
        return walk if after is None or after >> 64 else "status"  # a cursor of 0.2.0 is a seq
    return "time"


@cache
def _statement(
    table: str,
    record: type[Struct],
    time: str,
    walk: str,
    equal: tuple[str, ...],
    flagged: bool | None,
    overdue: bool | None,
    newest_first: bool,
    ends: tuple[str, ...],
) -> Sql:
    beyond, within, way = ("<", ">=", "DESC") if newest_first else (">", "<=", "ASC")
    values = {column: _NOT_STORED.get((table, column), column) for column in equal}
    checks = [f"{value} || '' = :{name}" for name, value in values.items() if name != walk]
    checks += [f"{time} + 0 >= :since", f"{time} + 0 < :until"]
    if ends and walk != "end":
        ended_at = f"coalesce({', '.join(ends)}, -1)"
        checks += [f"{ended_at} >= :ended_since", f"{ended_at} < :ended_until"]
    checks += [
        condition if wanted else f"NOT {condition}"
        for condition, wanted in ((_FLAGGED, flagged), (_OVERDUE, overdue))
        if wanted is not None
    ]

    def select(where: str, *order: str, at: str = time) -> str:
        # Data of 0.2.0 can have a row with seq 0, which is no order.
        return f"""
            SELECT {at} AS at, seq AS place, {selected(record)} FROM {table}
            WHERE {where} AND {" AND ".join(checks)} AND seq + 0 > 0
            ORDER BY {", ".join(f"{table}.{each} {way}" for each in order)} LIMIT :limit
        """

    def held_in(state: str) -> str:
        shown_as = f"CASE WHEN now_ms() < {PAUSE_ENDS} THEN 'pause' ELSE '{state}' END"
        return f"""
            SELECT seq FROM timeouts t CROSS JOIN orders
            WHERE {f":held_by = {shown_as} AND" if "held_by" in equal else ""}
                t.state = '{state}' AND taken_at > 0 AND order_seq {beyond} :after
                AND seq = order_seq + 0 AND {" AND ".join(checks)}
            ORDER BY order_seq {way} LIMIT :limit
        """

    def ended(column: str) -> str:
        end = f"{column} >= :ended_since" if newest_first else f"{column} < :ended_until"
        start = f"{column} {beyond}= :at AND ({column} + 0, seq + 0) {beyond} (:at, :after)"
        page = select(
            f"{start} AND {end} AND {column} + 0 < :ended_until", column, "seq", at=column
        )
        return f"SELECT * FROM ({page}) AS by_{column}"

    onward = f"seq {beyond} :after"
    if walk == "end":
        return Sql(f"{' UNION ALL '.join(map(ended, ends))} ORDER BY 1 {way}, 2 {way} LIMIT :limit")
    if walk == "prefix":  # every character of an order's id comes before the tilde
        past = "(SELECT id FROM orders WHERE seq = :after)"
        start = f"""id {beyond} coalesce({past}, {"'~'" if newest_first else "''"})"""
        return Sql(select(f"id >= :prefix AND id < :prefix || '~' AND {start}", "id"))
    if walk in _BY_TIME:
        end = f"{time} >= :since" if newest_first else f"{time} < :until"
        where = f"{_BY_TIME[walk]} ({time}, seq) {beyond} (:at, :after) AND {end}"
        return Sql(select(where, time, "seq"))
    if walk in equal:
        # Given `=`, PostgreSQL may walk the primary key through a million rows that don't match.
        paired = f"({walk}, seq) {beyond} (:{walk}, :after) AND {walk} {within} :{walk}"
        return Sql(
            select(paired, walk, "seq"), for_sqlite=select(f"{walk} = :{walk} AND {onward}", "seq")
        )
    if walk == "overdue":
        pages = (f"SELECT * FROM ({held_in(state)}) AS {state}" for state in _WAITING)
        onward += f""" AND seq = ANY(ARRAY(
            SELECT seq FROM orders WHERE check_at <= now_ms() UNION ALL {" UNION ALL ".join(pages)}
        ))"""
    return Sql(select(onward, "seq"))


orders = Listing("orders", Order, "created_at")
payments = Listing("payments", Payment, "recorded_at")
refunds = Listing("refunds", Refund, "created_at")
attempts = Listing("attempts", Attempt, "created_at")
