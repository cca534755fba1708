"""Named keys, and the console's sessions. Only their hashes are stored."""

import hashlib
import re
import secrets
from typing import Literal

from msgspec import Struct

from app.db.base import Database
from app.db.sql import Sql
from app.kit import actor
from app.kit.times import HOUR
from app.orders.errors import Invalid
from app.providers.registry import KEYS_FOR_CALLS

Role = Literal["read", "support", "finance", "shop", "admin"]

KEY_PREFIX, SESSION_PREFIX = "ock_", "ocs_"
SESSION_LASTS = 12 * HOUR
MOST_SESSIONS = 20  # of one key. A further one ends the oldest

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}")
_RESERVED = {actor.TIMER, actor.CONFIRM_HOOK, actor.DELAY_SERVER, *KEYS_FOR_CALLS}

_CREATE = Sql("""
    INSERT INTO api_keys (hash, name, role, created_at) VALUES (:hash, :name, :role, now_ms())
    ON CONFLICT DO NOTHING RETURNING 1
""")
_REVOKE = Sql("""
    UPDATE api_keys SET revoked_at = now_ms() WHERE name = :name AND revoked_at IS NULL RETURNING 1
""")
_LIST = Sql("SELECT name, role, created_at, revoked_at FROM api_keys ORDER BY name, created_at")
_START_SESSION = Sql(f"""
    INSERT INTO sessions (hash, key_id, ends_at) VALUES (:hash, :key_id, now_ms() + {SESSION_LASTS})
""")
_END_OLD_SESSIONS = Sql(f"""
    DELETE FROM sessions WHERE ends_at <= now_ms() OR key_id = :key_id AND NOT hash = ANY(ARRAY(
        SELECT hash FROM sessions WHERE key_id = :key_id
        ORDER BY ends_at DESC LIMIT {MOST_SESSIONS - 1}
    ))
""")
_END_SESSION = Sql("DELETE FROM sessions WHERE hash = :hash")


class NamedKey(Struct):
    name: str
    role: Role
    created_at: int
    revoked_at: int | None


def hash_of(secret: str) -> str:
    """Each secret is 192 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode()).hexdigest()


async def create_key(database: Database, name: str, role: Role) -> str:
    if not _NAME.fullmatch(name):
        raise Invalid("name", "must be 1 to 64 letters, digits and _ . @ -, and start with no sign")
    if name.lower() in _RESERVED or re.match("(api|read|sweep)-key-", name):
        raise Invalid("name", "is one that orderclock gives its own actors: choose another")
    key = KEY_PREFIX + secrets.token_hex(24)
    if not await database.write(_CREATE, hash=hash_of(key), name=name, role=role):
        raise Invalid("name", "has a key already: revoke that first, or choose another")
    return key


async def revoke_key(database: Database, name: str) -> bool:
    return bool(_NAME.fullmatch(name) and await database.write(_REVOKE, name=name))


async def list_keys(database: Database) -> list[NamedKey]:
    return [NamedKey(*row) for row in await database.read(_LIST)]


async def start_session(database: Database, key_id: str) -> str:
    token = SESSION_PREFIX + secrets.token_hex(24)
    async with database.transaction() as session:
        await session.run(_END_OLD_SESSIONS, key_id=key_id)
        await session.run(_START_SESSION, hash=hash_of(token), key_id=key_id)
    return token


async def end_session(database: Database, token: str) -> None:
    await database.write(_END_SESSION, hash=hash_of(token))
