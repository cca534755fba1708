"""What the rest of orderclock may ask of a database."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, ClassVar, TypeVar

import msgspec

from app.db.chain import Chain
from app.db.sql import Sql
from app.kit.errors import Outage

Row = Sequence[Any]
Write = tuple[Sql, Sequence[object]]  # a statement, and its only parameter, `rows`
T = TypeVar("T")

_NOW = Sql("SELECT now_ms()")


class DatabaseDown(Outage):
    """No answer in time. A write that was under way may or may not have committed."""


class TooSlow(DatabaseDown):
    """One statement ran past its time limit, and was undone."""


class Collision(Outage):
    """A deadlock or a unique key undid this transaction. The database itself is well."""


class Session(ABC):
    """One connection, for as long as a `with` block lasts."""

    chains_writes: ClassVar[bool]  # whether a WITH clause may hold an INSERT or UPDATE

    @abstractmethod
    async def run(self, sql: Sql, /, **values: object) -> Sequence[Row]: ...

    async def run_together(self, writes: Sequence[Write]) -> None:
        """Run writes in as few round trips as can be.

        None may read what another writes, and no two may change the same row.
        """
        for sql, rows in writes:
            await self.run(sql, rows=rows)

    async def run_chain(self, chain: Chain, /, **values: object) -> list[Sequence[Row]]:
        """Return the rows of each of the chain's results."""
        if self.chains_writes:
            rows = await self.run(chain.as_one, **values)
            if chain.result_count == 1:
                return [rows]
            return [msgspec.json.decode(column or "[]") for column in rows[0]]
        for number, (name, step) in enumerate(chain.steps.items()):
            values[name] = rows = await self.run(step, **values)
            if not (rows or number):
                return [()] * chain.result_count
        return [await self.run(result, **values) for result in chain.results]

    async def now(self) -> int:
        """Read the clock that decides. Read it after taking row locks: they may have waited."""
        return int((await self.run(_NOW))[0][0])


Opener = Callable[[], AbstractAsyncContextManager[Session]]


class Database(ABC):
    """Every call is bounded in time, and raises DatabaseDown when the server is at fault."""

    has_one_writer = False  # so that a long write holds up every other

    @abstractmethod
    def reading(self) -> AbstractAsyncContextManager[Session]:
        """For queries. Each sees all that was committed before it began."""

    @abstractmethod
    def transaction(self) -> AbstractAsyncContextManager[Session]:
        """Commits when the block ends, unless it raises."""

    @abstractmethod
    def single_write(self, durable: bool = True) -> AbstractAsyncContextManager[Session]:
        """A transaction of one write or chain, which spares PostgreSQL the BEGIN and the COMMIT."""

    @abstractmethod
    async def close(self) -> None: ...

    async def end_stalled_transactions(self) -> int:
        """Free the locks of this installation's frozen processes, and say how many there were."""
        return 0

    async def awaited_standby(self) -> str | None:
        """Name the standby for which commits hang, if any. Until the next call, writes fail."""
        return None

    async def check_writable(self) -> None:
        """Raise if the database does not answer, or is known to take no writes."""
        await self.now()

    async def wait_for_writers(self, table: str) -> None:  # noqa: B027 - SQLite has one at a time
        """Return once each transaction that is now writing a table, or locking its rows, has ended.

        Call it after a commit. Whatever writes the table from then on has seen that commit.
        """

    async def give_way(self) -> None:
        """Call between the steps of long work, so that this process's writes don't wait for it."""
        await asyncio.sleep(0)

    async def read(self, sql: Sql, /, **values: object) -> Sequence[Row]:
        async with self.reading() as session:
            return await session.run(sql, **values)

    async def write(self, sql: Sql, /, **values: object) -> Sequence[Row]:
        async with self.single_write() as session:
            return await session.run(sql, **values)

    async def write_chain(self, chain: Chain, /, **values: object) -> list[Sequence[Row]]:
        async with self.single_write(chain.durable) as session:
            return await session.run_chain(chain, **values)

    async def now(self) -> int:
        async with self.reading() as session:
            return await session.now()


class Wrapped(Database):
    """Another database, with something of a subclass's own around each session."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.has_one_writer = database.has_one_writer

    @abstractmethod
    def around(self, opener: Opener) -> AbstractAsyncContextManager[Session]: ...

    def reading(self) -> AbstractAsyncContextManager[Session]:
        return self.around(self._database.reading)

    def transaction(self) -> AbstractAsyncContextManager[Session]:
        return self.around(self._database.transaction)

    def single_write(self, durable: bool = True) -> AbstractAsyncContextManager[Session]:
        return self.around(lambda: self._database.single_write(durable))

    async def end_stalled_transactions(self) -> int:
        return await self._database.end_stalled_transactions()

    async def wait_for_writers(self, table: str) -> None:
        await self._database.wait_for_writers(table)

    async def awaited_standby(self) -> str | None:
        return await self._database.awaited_standby()

    async def check_writable(self) -> None:
        await self._database.check_writable()

    async def give_way(self) -> None:
        await self._database.give_way()

    async def close(self) -> None:
        await self._database.close()


async def despite_collisions(attempt: Callable[[], Awaitable[T]]) -> T:
    """Run a transaction again if it lost a race. The next try sees what the winner wrote."""
    for _ in range(2):
        try:
            return await attempt()
        except Collision:
            continue
    return await attempt()
