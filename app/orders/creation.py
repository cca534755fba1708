"""Registering orders. An id that is sent again never makes a second order."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from app.db.base import Collision, Session, despite_collisions
from app.db.trust import Written
from app.kit import metrics
from app.kit.actor import current_actor
from app.kit.group_commit import GroupCommit
from app.orders.errors import Invalid, Refused
from app.orders.ledger import Ledger
from app.orders.models import Attempt, Draft, Name, Order, PastTerms
from app.orders.rules import terms
from app.orders.store import bulk, erasure, lookups
from app.orders.store.reminder_queries import timers_of


class Registered(NamedTuple):
    order: Order
    is_new: bool
    now: int


class _Request(NamedTuple):
    draft: Draft
    keyed: bool = False
    attempt: Attempt | None = None


_Result = Registered | Refused | Invalid | Collision


class OrderCreator:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._groups: dict[tuple[str, bool], GroupCommit[_Request, Registered]] = {}

    async def register(
        self,
        draft: Draft,
        keyed: bool = False,
        allow_overdue: bool = False,
        attempt: Attempt | None = None,
    ) -> Registered:
        """`keyed`: the id stands for an Idempotency-Key. Only a new order gets the `attempt`."""
        alike = (current_actor(), allow_overdue)  # a group runs in its first caller's context
        if (group := self._groups.get(alike)) is None:
            group = self._groups[alike] = GroupCommit(partial(self._commit_each, allow_overdue))
        return await despite_collisions(lambda: group.submit(_Request(draft, keyed, attempt)))

    async def register_all(self, drafts: Sequence[Draft]) -> list[Registered]:
        """Register all of the orders, or none."""

        async def attempt() -> list[Registered]:
            registered = []
            async with self._ledger.database.transaction() as session:
                results = await self._write(session, [_Request(draft) for draft in drafts])
                for index, result in enumerate(results):
                    if isinstance(result, Invalid):
                        raise Invalid(f"orders.{index}.{result.field}", result.message)
                    if isinstance(result, Exception):
                        raise result
                    registered.append(result)
                timers = await _timers(session, registered)
            self._start(registered, timers)
            return registered

        return await despite_collisions(attempt)

    async def _commit_each(
        self, allow_overdue: bool, requests: Sequence[_Request]
    ) -> Sequence[_Result]:
        drafts = (request.draft for request in requests)
        async with bulk.session_for(self._ledger.database, drafts) as session:
            results = await self._write(session, requests, allow_overdue)
            timers = await _timers(session, results)
        self._start(results, timers)
        return results

    async def _write(
        self, session: Session, requests: Sequence[_Request], allow_overdue: bool = False
    ) -> list[_Result]:
        """Insert first and ask why not afterwards, so that the usual case is one statement."""
        metrics.batch_size.labels("create").observe(len(requests))
        firsts: dict[str, Draft] = {}
        attempts: dict[Name | None, Attempt] = {}
        for draft, _, attempt in requests:
            if draft.id not in firsts and _name(attempt) not in attempts:
                firsts[draft.id] = draft
                if attempt:
                    attempts[_name(attempt)] = attempt
        new = await bulk.insert_if_new(
            session, [*firsts.values()], self._ledger.holds, allow_overdue, [*attempts.values()]
        )
        stored, now = dict(new), 0
        past: dict[str, list[PastTerms]] = {}
        known: dict[Name | None, Attempt] = {}
        if len(new) < len(requests):
            known = await lookups.attempts.find_named(session, [*filter(None, attempts)])
            ids = {request.draft.id for request in requests} - new.keys()
            others = await lookups.orders.find_all(session, "id", list(ids))
            stored |= {order.id: order for order in others}
            now, past = await session.now(), await lookups.past_terms(session, others)
            if erased := await erasure.erased_among(session, others):
                requests = [
                    r._replace(draft=terms.without_text(r.draft)) if r.draft.id in erased else r
                    for r in requests
                ]
        return [
            Registered(order, True, order.created_at)
            if firsts.get(id_ := request.draft.id) is request.draft
            and (order := new.pop(id_, None))
            else self._explain(request, stored.get(id_), past, known, now, allow_overdue)
            for request in requests
        ]

    def _explain(
        self,
        request: _Request,
        stored: Order | None,
        past: Mapping[str, Sequence[PastTerms]],
        known: Mapping[Name | None, Attempt],
        now: int,
        allow_overdue: bool,
    ) -> _Result:
        try:
            if stored is not None:
                terms.check_repeat(
                    stored, request.draft, now, request.keyed, past.get(stored.id, ())
                )
                return Registered(stored, False, now)
            deadline = request.draft.expires_at
            if not (allow_overdue and deadline is not None and deadline <= now):
                terms.resolve_deadline(request.draft, now, now, self._ledger.holds)
        except (Refused, Invalid) as refusal:
            return refusal
        if taken := known.get(_name(request.attempt)):
            detail = (
                f"This attempt is registered for order {taken.order_id}. If this is a retry, use "
                "that order. To take the attempt over, register it once the new order exists."
            )
            return Refused("attempt_conflict", detail)
        return Collision("the order was neither stored nor refused")  # as behind an invalid twin

    def _start(self, results: Sequence[_Result], timers: Mapping[str, int]) -> None:
        if last := next((r.order for r in results if isinstance(r, Registered) and r.is_new), None):
            self._ledger.trust.written.append(Written(last.id, last.version, last.status, 0))
        self._ledger.timers.add(timers)
        self._ledger.events_written.wake()


def _name(attempt: Attempt | None) -> Name | None:
    return Name(attempt.provider, attempt.reference) if attempt else None


async def _timers(session: Session, results: Sequence[_Result]) -> dict[str, int]:
    # For repeats too: the first try may have died between its commit and its timer.
    return await timers_of(session, [r.order for r in results if isinstance(r, Registered)])
