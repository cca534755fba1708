"""The rows of orders that wait. The ledger passes every change by here, with its order locked.

So whatever ends or extends a held order ends its wait too, in the same transaction.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

from app.db.base import Session, Write
from app.db.incidents import count_incidents
from app.db.sql import Sql, columns, upsert
from app.db.trust import Trust
from app.orders.models import Change, HoldLimits
from app.timeouts.metrics import lateness_of, note_timeouts_among
from app.timeouts.steps import Call, Case, Close, Wait, advance

CANCELLED_UNVERIFIED = "cancelled_unverified"  # a kind of incident

_OF_ORDERS = "WHERE order_id = ANY(:ids)"
_WAITS = Sql(f"SELECT {columns(Wait)} FROM timeouts {_OF_ORDERS} FOR NO KEY UPDATE")
_CLOSES = Sql(f"SELECT {columns(Close)} FROM closes {_OF_ORDERS} FOR NO KEY UPDATE")
_SAVE_WAITS = upsert("timeouts", Wait, *Wait.__struct_fields__[1:])
_SAVE_CLOSES = upsert("closes", Close, "live", "asked_at", *Call.__struct_fields__)
_DROP_WAITS = Sql("DELETE FROM timeouts WHERE order_id = ANY(:rows)")
_DROP_CLOSES = Sql("DELETE FROM closes WHERE attempt_id = ANY(:rows)")
_FORGET_FAILURES = Sql("DELETE FROM order_failures WHERE order_id = ANY(:rows)")


class Waits:
    def __init__(self, holds: HoldLimits, trust: Trust | None = None) -> None:
        self._trust = trust or Trust()
        self._holds = holds
        self.on_calls_planned: list[Callable[[], None]] = []

    async def decide(
        self, session: Session, starts: Sequence[Change], changes: Sequence[Change]
    ) -> Sequence[Change]:
        pairs = zip(starts, changes, strict=True)
        if ours := [change for start, change in pairs if needs_a_step(start, change)]:
            before = await read_cases(session, ours)
            after = [advance(case, self._holds) for case in before]
            await _save(session, before, after)
            decided = {case.change.order.id: case.change for case in after}
            changes = [decided.get(change.order.id, change) for change in changes]
        if any(lateness_of(change) is not None for change in changes):
            await self._trust.check_before_timeout(session)
        return changes

    def note_committed(self, changes: Sequence[Change]) -> None:
        note_timeouts_among(changes)
        if any(
            each.order.is_held
            or _has_early_close(each)
            or (each.open_attempts and _has_ended(each))
            for each in changes
        ):
            for wake in self.on_calls_planned:
                wake()


def _has_ended(change: Change) -> bool:
    return change.order.status != "pending"


def _has_early_close(change: Change) -> bool:
    return any(each.close_asked for each in change.attempts)


def needs_a_step(start: Change, change: Change) -> bool:
    if start.order.is_held or change.heard or _has_early_close(change):
        return True
    if _has_ended(start):
        return bool(change.attempts)
    if _has_ended(change):
        return bool(change.open_attempts)
    return change.cause is not None and change.now >= change.order.expires_at


async def read_cases(session: Session, changes: Sequence[Change]) -> list[Case]:
    ids = [change.order.id for change in changes]
    waits = {
        row[0]: Wait(**dict(zip(Wait.__struct_fields__, row, strict=True)))
        for row in await session.run(_WAITS, ids=ids)
    }
    closes: dict[str, dict[str, Close]] = defaultdict(dict)
    for row in await session.run(_CLOSES, ids=ids):
        close = Close(**dict(zip(Close.__struct_fields__, row, strict=True)))
        closes[close.order_id][close.attempt_id] = close
    return [Case(each, waits.get(each.order.id), closes[each.order.id]) for each in changes]


async def _save(session: Session, before: Sequence[Case], after: Sequence[Case]) -> None:
    pairs = list(zip(before, after, strict=True))
    closes = [(old.closes, new.closes) for old, new in pairs]
    writes: list[Write] = [
        (_SAVE_WAITS, [new.wait for old, new in pairs if new.wait and new.wait != old.wait]),
        (_DROP_WAITS, [old.wait.order_id for old, new in pairs if old.wait and not new.wait]),
        (_SAVE_CLOSES, [c for old, new in closes for id_, c in new.items() if c != old.get(id_)]),
        (_DROP_CLOSES, [id_ for old, new in closes for id_ in old.keys() - new.keys()]),
        (_FORGET_FAILURES, [case.change.order.id for case in after]),
    ]
    await session.run_together([(sql, rows) for sql, rows in writes if rows])
    if blind := [case.change.order.id for case in after if _ends_unanswered(case.change)]:
        await count_incidents(session, CANCELLED_UNVERIFIED, blind[-1], len(blind))


def _ends_unanswered(change: Change) -> bool:
    if lateness_of(change) is None:
        return False
    words = {each.last_word for each in change.open_attempts}
    return change.order.unconfirmed or bool(words - {"open", "not_begun"})
