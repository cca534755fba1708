"""The rest of an import: check every order against the database, then store the new ones."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from app.db.base import despite_collisions
from app.kit.errors import Outage
from app.kit.loops import running
from app.kit.times import format_time
from app.orders.errors import Invalid
from app.orders.models import Order, PastTerms
from app.orders.rules import terms
from app.orders.store import bulk, erasure, lookups
from app.orders.store.reminder_queries import timers_of
from app.service import Service
from app.tools.transfer.faults import Faults, TransferError, counted, quoted
from app.tools.transfer.progress import Progress
from app.tools.transfer.staging import Staging
from app.tools.transfer.summary import Summary
from app.tools.transfer.values import Entry


@dataclass
class Tally:
    new: int = 0
    stored: int = 0  # before this run
    overdue: int = 0  # of the new


class _Stored(NamedTuple):
    order: Order
    past: Sequence[PastTerms]
    is_erased: bool


class Importer:
    def __init__(self, service: Service, staging: Staging, progress: Progress) -> None:
        self._service = service
        self._holds = service.ledger.holds
        self._staging = staging
        self._progress = progress
        self.summary = Summary(self._holds.default)

    async def check(self, faults: Faults, allow_overdue: bool) -> Tally:
        """Count what storing would do, and add a fault for each thing that forbids it."""
        tally = Tally()
        advance = self._progress.step("Checking", self._staging.count)
        for batch in self._staging.batches():
            stored = await self._find(batch)
            now = await self._service.database.now()
            for entry in batch:
                self.summary.add_amount(entry.draft)
                if known := stored.get(entry.draft.id):
                    tally.stored += 1
                    _check_repeat(entry, known, faults)
                    continue
                tally.new += 1
                self.summary.add_deadline(entry.draft, now)
                if not _is_fresh(entry):
                    _refuse_history(entry, "only pending orders with no money can be added", faults)
                elif (deadline := entry.draft.expires_at) is not None and deadline <= now:
                    tally.overdue += 1
                    if not allow_overdue:
                        _refuse_overdue(entry.row, deadline, faults)
                else:
                    self._check_deadline(entry, now, faults)
            advance(len(batch))
        return tally

    async def store(self) -> int:
        """Store what was checked, and return how many orders this run created."""
        advance = self._progress.step("Storing", self._staging.count)
        created, faults = 0, Faults()
        try:
            async with running(self._service.timers.producer_loops()):
                for batch in self._staging.batches():
                    started = time.monotonic()
                    created += await despite_collisions(partial(self._store_batch, batch, faults))
                    faults.raise_if_any(f"stopped after storing {counted(created, 'order')}")
                    advance(len(batch))
                    # SQLite has one writer and no queue: without a gap, a running service starves.
                    await asyncio.sleep((time.monotonic() - started) / 2)
        except Outage as outage:
            raise TransferError(
                f"stopped after storing {counted(created, 'order')} ({outage}): "
                "run the same command again to store the rest"
            ) from None
        return created

    async def _store_batch(self, batch: Sequence[Entry], faults: Faults) -> int:
        drafts = [entry.draft for entry in batch if _is_fresh(entry)]
        async with bulk.session_for(self._service.database, drafts) as session:
            # A deadline that has passed since the check must not stop the run halfway.
            new = await bulk.insert_if_new(session, drafts, self._holds, allow_overdue=True)
        others = [entry for entry in batch if entry.draft.id not in new]
        stored = await self._find(others) if others else {}
        for entry in others:
            if known := stored.get(entry.draft.id):
                _check_repeat(entry, known, faults)  # the shop may have taken the id meanwhile
            elif _is_fresh(entry):
                faults.add(entry.row, None, "changed in the database meanwhile: import again")
        # For repeats too: the first run may have died between its commit and its timers.
        orders = [*new.values(), *(each.order for each in stored.values())]
        async with self._service.database.reading() as session:
            self._service.timers.add(await timers_of(session, orders))
        return len(new)

    async def _find(self, entries: Sequence[Entry]) -> Mapping[str, _Stored]:
        async with self._service.database.reading() as session:
            found = await lookups.orders.find_all(session, "id", [e.draft.id for e in entries])
            past = await lookups.past_terms(session, found)
            erased = await erasure.erased_among(session, found)
        return {order.id: _Stored(order, past[order.id], order.id in erased) for order in found}

    def _check_deadline(self, entry: Entry, now: int, faults: Faults) -> None:
        try:
            terms.resolve_deadline(entry.draft, now, now, self._holds)
        except Invalid as error:
            faults.add(entry.row, error.field, error.message)


def _is_fresh(entry: Entry) -> bool:
    return entry.status == "pending" and not entry.received


def _check_repeat(entry: Entry, known: _Stored, faults: Faults) -> None:
    """The stored order may have moved on since the file was written, but may not lag behind it."""
    stored, past, is_erased = known
    draft = terms.without_text(entry.draft) if is_erased else entry.draft
    for field in terms.differing_terms(stored, draft, past):
        value = stored.metadata_json if field == "metadata" else getattr(stored, field)
        shown = "none" if value is None else quoted(value)
        message = f"order {stored.id} is already stored with {shown}: match it, or use another id"
        faults.add(entry.row, field, message)
    if entry.status not in ("pending", stored.status) or entry.received > stored.amount_received:
        why = f"the stored order is {stored.status} with {stored.amount_received} received"
        _refuse_history(entry, why, faults)


def _refuse_history(entry: Entry, why: str, faults: Faults) -> None:
    if entry.status == "pending":
        column, fact = "amount_received", f"{entry.received} has been received"
    else:
        column, fact = entry.status_column, f"the order is {entry.status}"
    remedy = "remove the row, or leave it out with --where; payments and cancels go through the API"
    faults.add(entry.row, column, f"{fact}, but {why}: {remedy}")


def _refuse_overdue(row: int, deadline: int, faults: Faults) -> None:
    remedy = (
        "correct it, check --timezone and --hold, "
        "or pass --allow-overdue to have the order cancelled at once"
    )
    faults.add(row, "expires_at", f"{format_time(deadline)} is overdue: {remedy}")
