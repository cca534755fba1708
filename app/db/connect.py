"""Opening the database at the start of a process, or saying in one line why it can't be."""

import sqlite3
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field

import asyncpg

from app.db.address import describe_database, sqlite_path
from app.db.base import Database, DatabaseDown
from app.db.postgres import Postgres
from app.db.sql import Sql
from app.db.sqlite import Sqlite
from app.kit.errors import StartupError
from app.kit.tls import with_remedy
from app.kit.urls import without_secrets

SCHEMA = "0009"  # the newest migration that this code needs; a later schema is fine
RULES = int(SCHEMA)  # stored with each timeout, for the fence

_REVISION = Sql("SELECT version_num FROM orderclock_schema")
_INSTALLATION = Sql("SELECT id, secret FROM installation")


class NotMigrated(StartupError):
    """The schema is missing, or older than this code."""


@dataclass(frozen=True)
class Installation:
    """What tells this database from every other: staging and production can share a Redis."""

    id: str
    secret: bytes = field(repr=False)


@asynccontextmanager
async def open_database(url: str, connections: int = 10) -> AsyncIterator[Database]:
    """Connect to a database whose schema is up to date."""
    path = sqlite_path(url)
    database: Database
    with explaining_failure(url):
        if path is None:
            database = await Postgres.open(url, connections)
        elif path.exists():
            database = await Sqlite.open(path)
        else:
            raise _unmigrated(url)
    try:
        with explaining_failure(url):
            if await _revision(database) < SCHEMA:
                raise _unmigrated(url)
        yield database
    finally:
        await database.close()


async def read_installation(database: Database) -> Installation:
    [(id_, secret)] = await database.read(_INSTALLATION)
    return Installation(id_, bytes.fromhex(secret))


@contextmanager
def explaining_failure(url: str) -> Iterator[None]:
    try:
        yield
    except (
        OSError,
        UnicodeError,  # a host's name that DNS cannot hold
        DatabaseDown,
        sqlite3.Error,
        asyncpg.PostgresError,
        asyncpg.InterfaceError,
        asyncpg.InternalClientError,
    ) as error:
        cause = (str(error) or "no answer in time").splitlines()[0]
        cause = with_remedy(cause, "sslrootcert")
        if "PEM lib" in cause:
            cause += ": sslcert and sslkey are the client's, and an authority goes in sslrootcert"
        raise StartupError(
            f"cannot use the database at {without_secrets(url)} ({cause}): "
            "check ORDERCLOCK_DATABASE_URL, and that its server is up"
        ) from None


async def _revision(database: Database) -> str:
    try:
        return max((row[0] for row in await database.read(_REVISION)), default="")
    except (asyncpg.UndefinedTableError, sqlite3.OperationalError):
        return ""


def _unmigrated(url: str) -> NotMigrated:
    return NotMigrated(
        f"the database at {describe_database(url)} is not migrated: run `orderclock migrate`"
    )
