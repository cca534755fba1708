"""What a kind of call gives the runner: how to read its rows, make a call and store a result."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, Generic

from app.db.base import Database, Row
from app.db.chain import Chain
from app.outbound.calls import A, Job, Key, Result, T
from app.outbound.pace import Pace
from app.outbound.table import Line, Table


class Queue(ABC, Generic[T, A]):
    """Its items are of type T, and their answers of type A."""

    name: ClassVar[str]
    table: ClassVar[Table]
    circuit_prefix: ClassVar[str]
    at_once: ClassVar[Mapping[Line, int]]  # calls to one party
    largest_batch: ClassVar[int] = 1  # items in one call
    ahead: ClassVar[int] = 0  # items that are leased before there is room to call
    gather_seconds: ClassVar[float] = 0  # results wait this long for others to share a write
    takes_empty_probe: ClassVar[bool] = False

    def __init__(self, database: Database, worker: int, **parameters: object) -> None:
        """`worker` marks this process's leases. `parameters` are those of the table's SQL."""
        self.database = database
        self.worker = worker
        self.parameters = {"me": worker, **parameters}
        self.is_closing = False  # other loops may still offer it rows, as they finish

    @abstractmethod
    async def items(self, rows: Sequence[Row], *related: Sequence[Row]) -> Sequence[T | None]:
        """Return an item for each leased row, or None if it is gone."""

    @abstractmethod
    async def call(self, party: str, items: Sequence[T]) -> Sequence[A]:
        """Return an answer for each item, in limited time, or raise CallFailed."""

    @abstractmethod
    async def record(self, results: Sequence[Result[T, A]]) -> Sequence[Result[T, A]]:
        """Store results, and return those to try again. Any may come twice, or after its lease."""

    def pace(self, party: str) -> Pace | None:
        return None

    async def close(self) -> None:
        """Let go of connections."""

    async def lease(self, statement: Chain, **values: object) -> list[Job[T]]:
        return await self.jobs(*await self.write(statement, **values))

    async def jobs(self, rows: Sequence[Row], *related: Sequence[Row]) -> list[Job[T]]:
        items = await self.items(rows, *related) if rows else ()
        pairs = zip(rows, items, strict=True)
        return [Job(r[0], r[1], r[2], r[3], item) for r, item in pairs if item is not None]

    async def put_off(self, keys: Sequence[Key], pause: int) -> None:
        await self.write(self.table.put_off, keys=keys, pause=pause)

    async def write(self, statement: Chain, **values: object) -> list[Sequence[Row]]:
        return await self.database.write_chain(statement, **self.parameters, **values)
