"""Finding the stored row of each receiver in the settings, so that its backlog follows it."""

import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from app.db.base import Database
from app.db.sql import Sql
from app.events.sequencer import Sequencer
from app.events.webhooks.receivers import Receiver, address_of
from app.kit.urls import without_secrets

_KNOWN = Sql("SELECT id, url, coalesce(url_hash, id) FROM receivers ORDER BY seen_at DESC, id")
_REGISTER = Sql("""
    INSERT INTO receivers (id, url, url_hash, position, first_position, seen_at)
    VALUES (:id, :url, :hash, :head, :head, now_ms())
    ON CONFLICT (id) DO UPDATE SET url_hash = excluded.url_hash, seen_at = excluded.seen_at
""")


async def identify(database: Database, named: Sequence[Receiver]) -> list[Receiver]:
    """Give each its stored id. Two that differ only in their queries are told apart by those."""
    if not named:
        return []
    known = await database.read(_KNOWN)
    by_hash, taken = {row[2]: row[0] for row in known}, {row[0] for row in known}
    sharing = Counter(address_of(each.url) for each in named)

    def id_of(receiver: Receiver) -> str:
        if receiver.url_hash in by_hash:
            return str(by_hash[receiver.url_hash])
        address = address_of(receiver.url)
        alike = [str(row[0]) for row in known if address_of(row[1]) == address]
        if alike and sharing[address] == 1:
            return alike[0]
        return secrets.token_hex(8) if receiver.id in taken else receiver.id

    return [replace(each, id=id_of(each)) for each in named]


async def register(
    database: Database, sequencer: Sequencer, named: Sequence[Receiver]
) -> list[Receiver]:
    """Start a new receiver at the feed's head. A known one goes on from where it was."""
    receivers = await identify(database, named)
    # Ask first: a write could wait for a frozen worker's lock, and fail the start.
    known = {(row[0], row[2]) for row in await database.read(_KNOWN)} if named else set()
    for receiver in receivers:
        if (receiver.id, receiver.url_hash) not in known:
            await note_seen(database, receiver, (await sequencer.catch_up()).head)
    return receivers


async def note_seen(database: Database, receiver: Receiver, head: int) -> None:
    about = {"id": receiver.id, "url": without_secrets(receiver.url), "hash": receiver.url_hash}
    await database.write(_REGISTER, head=head, **about)
