"""Connecting to the primary, among the hosts that a PostgreSQL URL names.

asyncpg would try them in order, and wait for ever for one that accepts and never answers.
"""

import asyncio
from contextlib import suppress
from typing import Any

import asyncpg

from app.db.address import connect_arguments, hosts_of

ROUND_SECONDS = 0.5

_FAILURES = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)
# The first eight digits of a log file's name. It goes up by one with each promotion.
_TIMELINE = "SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)"

Host = tuple[str, int]


class Primary:
    def __init__(self, url: str) -> None:
        self._arguments = connect_arguments(url)
        self._hosts = hosts_of(url)
        self._known: Host | None = None
        if len(self._hosts) > 1 and "target_session_attrs=" not in url:
            self._arguments["target_session_attrs"] = "read-write"

    def doubt(self) -> None:
        """Look at every host again for the next connection."""
        self._known = None

    async def connect(self, *_: object, **options: Any) -> Any:
        """It takes asyncpg's options, and its caller limits its time."""
        if len(self._hosts) < 2:
            return await asyncpg.connect(**self._arguments, **options)
        if self._known is None:
            self._known, connection = await self._search(options)
            return connection
        try:
            return await self._connect_to(self._known, options)
        except BaseException:
            self.doubt()
            raise

    async def _connect_to(self, host: Host, options: dict[str, Any]) -> Any:
        return await asyncpg.connect(**self._arguments, host=host[0], port=host[1], **options)

    async def _search(self, options: dict[str, Any]) -> tuple[Host, Any]:
        """Ask all at once. While one is silent, ask the others again: one may be promoted."""
        tries: dict[Host, asyncio.Task[Any]] = {}
        chosen = None
        try:
            while True:
                for host in self._hosts:
                    if host not in tries or _has_failed(tries[host]):
                        tries[host] = asyncio.create_task(self._connect_to(host, options))
                _, silent = await asyncio.wait(tries.values(), timeout=ROUND_SECONDS)
                if found := {h: t.result() for h, t in tries.items() if _has_connected(t)}:
                    chosen = await _newest(found)
                    return chosen, found[chosen]
                if not silent:
                    raise _most_telling([each.exception() for each in tries.values()])
        finally:
            for host, each in tries.items():
                each.cancel()
                if _has_connected(each) and host != chosen:
                    each.result().terminate()


def _has_failed(attempt: asyncio.Task[Any]) -> bool:
    return attempt.done() and not attempt.cancelled() and attempt.exception() is not None


def _has_connected(attempt: asyncio.Task[Any]) -> bool:
    return attempt.done() and not attempt.cancelled() and attempt.exception() is None


async def _newest(found: dict[Host, Any]) -> Host:
    """A primary that froze and woke again does not know that it has been replaced."""
    timelines = dict.fromkeys(found, "")
    for host, connection in found.items() if len(found) > 1 else ():
        with suppress(*_FAILURES):
            timelines[host] = await connection.fetchval(_TIMELINE)
    return max(timelines, key=timelines.__getitem__)


def _most_telling(errors: list[BaseException | None]) -> BaseException:
    """A wrong password says more than a refused connection, which says more than a standby."""

    def rank(error: BaseException) -> tuple[bool, bool]:
        return isinstance(error, asyncpg.PostgresError), isinstance(error, OSError)

    return max(filter(None, errors), key=rank)
