"""The ledger owns each transaction on an order: lock, apply a rule, save, then move the timer."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from copy import copy
from typing import NamedTuple, Protocol, Self

from msgspec.structs import replace

from app.db.base import Collision, Database, Session, despite_collisions
from app.db.trust import Trust, Written
from app.delay.base import Timers
from app.kit import metrics
from app.kit.actor import current_actor
from app.kit.group_commit import GroupCommit
from app.kit.loops import Wakeup
from app.orders.errors import Invalid, Refused, order_not_found
from app.orders.models import HELD, Change, Gates, HoldLimits, Name, Order, Reminder
from app.orders.money import Account
from app.orders.refund_policy import NO_ADAPTERS, RefundPolicy, send_as_they_arise
from app.orders.store import accounts, aliases, changes, lookups
from app.orders.store.gates import read_gates

Rule = Callable[[Change], Change]

CONNECTIONS_FOR_LOOPS = 3


class _Request(NamedTuple):
    order_id: str
    rule: Rule
    payment: Name | None
    attempt: Name | None
    actor: str


class Follower(Protocol):
    """Has the last word on each change, as app/timeouts does for an overdue order."""

    async def decide(
        self, session: Session, starts: Sequence[Change], changes: Sequence[Change]
    ) -> Sequence[Change]:
        """Return the changes as they are to be saved. The orders are locked."""

    def note_committed(self, changes: Sequence[Change]) -> None: ...


class Ledger:
    def __init__(
        self,
        database: Database,
        timers: Timers,
        holds: HoldLimits,
        follower: Follower,
        policy: RefundPolicy = NO_ADAPTERS,
        trust: Trust | None = None,
    ) -> None:
        self.trust = trust or Trust()
        self.policy = policy
        self.on_refund_sent: list[Callable[[], None]] = []
        self.database = database
        self.timers = timers
        self.holds = holds
        self.events_written = Wakeup()
        self._follower = follower
        self._group: GroupCommit[_Request, Change | None] = GroupCommit(self._apply_together)
        self._own_connection: AbstractAsyncContextManager[object] = nullcontext()

    def for_loops(self) -> Self:
        """Return this ledger for a loop that has hundreds of changes under way at once.

        It has a group of its own, since one that a request has started waits for that request's
        turn at the database. Changes that need a transaction each take turns, and leave the pool
        to the cancels.
        """
        limited = copy(self)
        limited._group = GroupCommit(limited._apply_together)
        limited._own_connection = asyncio.Semaphore(CONNECTIONS_FOR_LOOPS)
        return limited

    async def apply(
        self, order_id: str, rule: Rule, payment: Name | None = None, attempt: Name | None = None
    ) -> Change:
        """Commit what a rule makes of an order, given what is on record under the two names.

        Requests that arrive together share a transaction, which waits for no lock. One that
        can't be settled there gets a transaction of its own, so the rule may be run again.
        """
        request = _Request(order_id, rule, payment, attempt, current_actor())
        with suppress(Collision):
            if change := await self._group.submit(request):
                return change
        return await self._apply_alone(request)

    async def apply_if_free(self, order_id: str, rule: Rule) -> Change | None:
        """As `apply`, but return None for an order that is locked: its holder may be frozen."""
        request = _Request(order_id, rule, None, None, current_actor())
        try:
            return await self._group.submit(request)
        except Collision:
            return await self._apply_alone(request)

    async def transact(
        self, order_id: str, decide: Callable[[Session, Change], Awaitable[Change]]
    ) -> Change:
        """Commit what `decide` returns. It may read more under the lock, and may be run again."""

        async def decide_one(session: Session, starts: Sequence[Change]) -> list[Change]:
            return [await decide(session, starts[0])]

        return (await self.transact_many([order_id], decide_one))[0]

    async def transact_many(
        self,
        order_ids: Sequence[str],
        decide: Callable[[Session, Sequence[Change]], Awaitable[Sequence[Change]]],
    ) -> Sequence[Change]:
        """As `transact`, for what passes from one order to another."""

        async def attempt() -> Sequence[Change]:
            async with self._own_connection, self.database.transaction() as session:
                locked = {}
                for order_id in sorted(order_ids):  # so that two such never wait for each other
                    if (start := await changes.lock(session, order_id, self.holds)) is None:
                        raise order_not_found(order_id)
                    locked[order_id] = start
                self.trust.check_clock(now := max(each.now for each in locked.values()))
                starts = [replace(locked[id_], now=now, actor=current_actor()) for id_ in order_ids]
                saved = await self._save(session, starts, await decide(session, starts))
            self._follow_up(starts, saved)
            return saved

        return await despite_collisions(attempt)

    async def read_gates(self) -> tuple[int, Gates]:
        async with self.database.reading() as session:
            return await read_gates(session, self.holds)

    def move_timers(self, timed: Iterable[Order | Reminder]) -> None:
        checks = {each.id: each.check_at for each in timed}
        if checks:
            self.timers.remove(id_ for id_, at in checks.items() if at in (None, HELD))
            self.timers.add({id_: at for id_, at in checks.items() if at is not None and at < HELD})

    async def _apply_alone(self, request: _Request) -> Change:
        async def decide(session: Session, start: Change) -> Change:
            start = (await self._read_known(session, [request]))(start, request)
            known = start.known_payment
            if known and not known.order_id and (account := await accounts.lock(session, known.id)):
                start = with_account(start, account)
            return request.rule(start)

        return await self.transact(request.order_id, decide)

    async def _apply_together(
        self, requests: Sequence[_Request]
    ) -> list[Change | Exception | None]:
        """Return None for an order that is locked, unknown, or changed earlier in this group.

        So too if the request names an unmatched payment, which has a lock of its own.
        """
        metrics.batch_size.labels("change").observe(len(requests))
        results: list[Change | Exception | None] = []
        starts, ruled = [], []
        async with self.database.transaction() as session:
            ids = [each.order_id for each in requests]
            locked = {s.order.id: s for s in await changes.lock_if_free(session, ids, self.holds)}
            self.trust.check_clock(max((each.now for each in locked.values()), default=0))
            with_known = await self._read_known(session, requests)
            for request in requests:
                if start := locked.pop(request.order_id, None):
                    start = with_known(start, request)
                    start = (
                        None if start.known_payment and not start.known_payment.order_id else start
                    )
                try:
                    results.append(change := start and request.rule(start))
                except (Refused, Invalid) as refusal:
                    results.append(refusal)
                    continue
                if start and change:
                    starts.append(start)
                    ruled.append(change)
            saved = await self._save(session, starts, ruled)
        self._follow_up(starts, saved)
        in_order = iter(saved)
        return [next(in_order) if isinstance(each, Change) else each for each in results]

    async def _save(
        self, session: Session, starts: Sequence[Change], ruled: Sequence[Change]
    ) -> Sequence[Change]:
        decided = await self._follower.decide(session, starts, ruled)
        if self.policy.send_reasons:
            decided = [await send_as_they_arise(session, each, self.policy) for each in decided]
        pairs = zip(starts, decided, strict=True)
        await changes.save(session, [new for start, new in pairs if new.differs_from(start)])
        return decided

    def _follow_up(self, starts: Sequence[Change], committed: Sequence[Change]) -> None:
        """Wake this process's loops that have work now. Other processes find it by polling."""
        pairs = zip(starts, committed, strict=True)
        self.move_timers(c.order for start, c in pairs if c.order.check_at != start.order.check_at)
        self.move_timers(each for change in committed for each in change.reminders_to_save)
        if changed := [change.order for change in committed if change.events]:
            self.trust.written += (
                Written(each.id, each.version, each.status, each.amount_received)
                for each in changed
            )
            self.events_written.wake()
        self._follower.note_committed(committed)
        if any(refund.is_on_its_way for change in committed for refund in change.refunds):
            for wake in self.on_refund_sent:
                wake()

    async def _read_known(
        self, session: Session, requests: Sequence[_Request]
    ) -> Callable[[Change, _Request], Change]:
        """Look up all that the requests name. Return a function that gives each its own."""
        names = [each.payment for each in requests if each.payment]
        payments = await lookups.payments.find_named(session, names)
        new = [n for n in names if n not in payments and n.provider in self.policy.adapters]
        groups = await aliases.all_names(session, new)
        renamed = {name: group for name, group in groups.items() if len(group) > 1}
        payments.update((await aliases.find_payments(session, renamed)).items())
        reversals = await accounts.reversals_of(session, groups)
        attempts = await lookups.attempts.find_named(
            session, [each.attempt for each in requests if each.attempt]
        )
        return lambda start, request: replace(
            start,
            actor=request.actor,
            known_payment=payments.get(request.payment),
            known_reversals=reversals.get(request.payment, ()) if request.payment else (),
            known_attempt=attempts.get(request.attempt),
        )


def with_account(start: Change, account: Account) -> Change:
    others = (each for each in start.known_refunds if each.payment_id != account.payment.id)
    return replace(
        start,
        known_payment=account.payment,
        known_refunds=(*others, *account.refunds),
        known_reversals=account.reversals,
    )
