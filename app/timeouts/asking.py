"""What closes and confirms share: the plainest answers end in bulk, and the rest one by one."""

import asyncio
from abc import abstractmethod
from collections.abc import Collection, Sequence
from typing import Generic

from msgspec.structs import replace

from app.kit.actor import acting_as
from app.orders.ledger import Ledger, Rule
from app.orders.models import Cause, Heard, Said
from app.orders.store.overdue import STORED_COLUMNS
from app.orders.store.schedule import Schedule
from app.outbound.calls import A, Failure, Result, T
from app.outbound.queue import Queue
from app.timeouts.bad_orders import is_outage
from app.timeouts.finish import Finisher

ITS_ORDERS = f"""
    SELECT {STORED_COLUMNS} FROM orders WHERE id = ANY(ARRAY(SELECT order_id FROM leased))
"""


class Asking(Queue[T, A], Generic[T, A]):
    cause: Cause

    def __init__(
        self, ledger: Ledger, finisher: Finisher, worker: int, parties: Collection[str]
    ) -> None:
        super().__init__(ledger.database, worker, parties=list(parties))
        self._ledger = ledger
        self._finisher = finisher

    @abstractmethod
    def order_id(self, item: T) -> str: ...

    @abstractmethod
    def actor(self, item: T) -> str: ...

    @abstractmethod
    async def finish_plainest(self, results: Sequence[Result[T, A]]) -> Collection[str]:
        """Return the ids of the orders that need no more."""

    @abstractmethod
    async def take(self, result: Result[T, A]) -> bool:
        """Take a result through the ledger. Return False if its order is locked."""

    async def record(self, results: Sequence[Result[T, A]]) -> list[Result[T, A]]:
        done = await self.finish_plainest([each for each in results if not each.was_held_up])
        rest = [each for each in results if self.order_id(each.job.item) not in done]
        taken = await asyncio.gather(*map(self._take_or_list, rest))
        return [each for each, is_taken in zip(rest, taken, strict=True) if not is_taken]

    async def _take_or_list(self, result: Result[T, A]) -> bool:
        """An order that can't be written is listed as failing, and its party is not blamed."""
        try:
            with acting_as(self.actor(result.job.item)):
                return await self.take(result)
        except Exception as error:
            if is_outage(error):
                return False
            pause = await Schedule(self.database).back_off(self.order_id(result.job.item), error)
        await self.put_off([result.job.key], pause)
        return True

    async def _hear(
        self,
        result: Result[T, A],
        attempt_id: str | None,
        said: Said,
        failure: Failure | None = None,
        first: Rule = lambda start: start,
    ) -> bool:
        job = result.job
        heard = Heard(attempt_id, said, job.leased_at, self.worker, failure, result.was_held_up)
        change = await self._ledger.apply_if_free(
            self.order_id(job.item),
            lambda start: replace(first(start), heard=heard, cause=self.cause),
        )
        return change is not None
