"""Extending many orders at once, each by the rule and with the event of a single extension."""

import asyncio
from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from app.kit.errors import Outage
from app.kit.times import END_OF_TIME
from app.orders.errors import Invalid, Refused, order_not_found
from app.orders.ledger import Ledger, Rule
from app.orders.models import Change, Deadline, Order
from app.orders.rules import lifecycle
from app.orders.store import lookups
from app.orders.store.schedule import Schedule
from app.timeouts.held import held_ids

AT_ONCE = 200

SKIPS = {
    "already_later": "the deadline is already that late",
    "order_not_found": "there is no such order",
    "order_closed": "already paid or cancelled",
    "deadline_passed": "the deadline has passed: run `orderclock pause` first, and then this again",
    "past_longest_hold": "that would go past MAX_HOLD_SECONDS",
    "outcome_unknown": "the database failed, and these may or may not be extended",
    "not_tried": "not tried, since the database had failed",
}


class Extended(Struct):
    dry_run: bool
    extended: list[str] = []
    skipped: dict[str, list[str]] = {}  # by a key of SKIPS

    @property
    def ok(self) -> bool:
        return self.skipped.keys() <= {"already_later"}


async def select_pending(ledger: Ledger, due_within: int | None, provider: str | None) -> list[str]:
    """Return ids, soonest first. All are read before any moves, or it would be met again."""
    schedule, chosen = Schedule(ledger.database), list[str]()
    until = END_OF_TIME if due_within is None else await schedule.now() + due_within
    bookmark, ids = None, await held_ids(ledger.database)
    while True:
        page = await schedule.checks(bookmark, until)
        ids += page.timers
        if provider is not None:
            async with ledger.database.reading() as session:
                attempts = await lookups.attempts.find_all(session, "order_id", ids)
            paying = {a.order_id for a in attempts if (a.provider, a.status) == (provider, "open")}
            ids = [id_ for id_ in ids if id_ in paying]
        chosen += ids
        ids = []
        if (bookmark := page.next) is None:
            return chosen


async def extend_all(
    ledger: Ledger, ids: Sequence[str], deadline_of: Callable[[Order], int], dry_run: bool
) -> Extended:
    def rule(start: Change) -> Change:
        order = start.order
        # An order that is held or paused gets its extra time from now.
        asked = deadline_of(replace(order, expires_at=max(order.expires_at, start.now)))
        if start.order.status == "pending" and asked <= start.now < start.order.expires_at:
            return start  # `asked` has gone by during this run
        return lifecycle.extend(start, Deadline(expires_at=asked), ledger.holds)

    result, ids = Extended(dry_run), list(dict.fromkeys(ids))
    for first in range(0, len(ids), AT_ONCE):
        batch = ids[first : first + AT_ONCE]
        if "outcome_unknown" in result.skipped:
            result.skipped["not_tried"] = ids[first:]
            break
        outcomes = await (_rehearse if dry_run else _apply)(ledger, batch, rule)
        for id_, outcome in zip(batch, outcomes, strict=True):
            skip = _why_skipped(outcome)
            (result.skipped.setdefault(skip, []) if skip else result.extended).append(id_)
    return result


async def _apply(ledger: Ledger, ids: Sequence[str], rule: Rule) -> list[Change | BaseException]:
    return await asyncio.gather(*(ledger.apply(id_, rule) for id_ in ids), return_exceptions=True)


async def _rehearse(ledger: Ledger, ids: Sequence[str], rule: Rule) -> list[Change | BaseException]:
    async with ledger.database.reading() as session:
        orders = {order.id: order for order in await lookups.orders.find_all(session, "id", ids)}
    now, gates = await ledger.read_gates()
    outcomes: list[Change | BaseException] = []
    for id_ in ids:
        try:
            outcomes.append(
                rule(Change(now, orders[id_], gates=gates))
                if id_ in orders
                else order_not_found(id_)
            )
        except (Refused, Invalid) as refusal:
            outcomes.append(refusal)
    return outcomes


def _why_skipped(outcome: Change | BaseException) -> str | None:
    match outcome:
        case Change():
            return None if outcome.events else "already_later"
        case Refused():
            return outcome.code
        case Invalid():
            return "past_longest_hold"
        case Outage():
            return "outcome_unknown"
    raise outcome
