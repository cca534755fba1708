"""The loop that keeps every valid key and session in memory.

So checking one takes no query, and keys go on working while the database is down.
"""

import asyncio
import hmac
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from app.db.base import Database
from app.db.sql import Sql
from app.kit.loops import Loop
from app.people.keys import KEY_PREFIX, SESSION_PREFIX, Role, hash_of

REST = 1.0
LEAST_REST = 0.05  # however many unknown keys are tried

_VALID = Sql("""
    SELECT hash, hash, name, role FROM api_keys WHERE revoked_at IS NULL
    UNION ALL SELECT hash, key_id, NULL, NULL FROM sessions WHERE ends_at > now_ms()
""")

Setting = Literal["api", "read", "sweep"]
_ROLES: dict[Setting, Role | Literal["sweep"]] = {"api": "admin", "read": "read", "sweep": "sweep"}


class Caller(NamedTuple):
    key_id: str
    name: str
    role: Role | Literal["sweep"]
    is_named: bool = False  # or else its key is one of the settings
    in_console: bool = False


class Keyring(Loop):
    def __init__(
        self, database: Database, secret: bytes, in_settings: Mapping[Setting, Sequence[str]]
    ) -> None:
        """A key that is in several settings has the rights of the first."""
        super().__init__("keys")
        self._database = database
        self._fixed: dict[str, Caller] = {}
        for setting, keys in in_settings.items():
            for key in keys:
                id_ = hmac.digest(secret, key.encode(), "sha256").hex()[:16]
                caller = Caller(id_, f"{setting}-key-{id_[:6]}", _ROLES[setting])
                self._fixed.setdefault(hash_of(key), caller)
        self._keys = self._fixed
        self._sessions: dict[str, Caller] = {}
        self._next_read = asyncio.Event()

    async def run_once(self) -> float:
        read, self._next_read = self._next_read, asyncio.Event()
        try:
            rows = await self._database.read(_VALID)
            named = {row[0]: Caller(row[1], row[2], row[3], True) for row in rows if row[2]}
            self._keys = named | self._fixed
            by_id = {each.key_id: each._replace(in_console=True) for each in self._keys.values()}
            self._sessions = {r[0]: by_id[r[1]] for r in rows if not r[2] and r[1] in by_id}
        finally:
            read.set()
        await asyncio.sleep(LEAST_REST)
        return REST

    async def with_key(self, key: str) -> Caller | None:
        if (hashed := hash_of(key)) not in self._keys and key.startswith(KEY_PREFIX):
            await self.catch_up()
        return self._keys.get(hashed)

    async def in_session(self, token: str) -> Caller | None:
        if (hashed := hash_of(token)) not in self._sessions and token.startswith(SESSION_PREFIX):
            await self.catch_up()
        return self._sessions.get(hashed)

    async def catch_up(self) -> None:
        """Wait a moment to learn of what another process has just made or ended."""
        self.wakeup.wake()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._next_read.wait(), 2 * REST)
