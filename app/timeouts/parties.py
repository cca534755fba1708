"""Whom an installation asks before a timeout: the two hooks, and each provider with a key.

It remembers them, so a deploy that loses a setting can't make orders time out unasked.
"""

from collections.abc import Collection

from app.db.base import Database
from app.kit.errors import StartupError
from app.kit.times import END_OF_TIME
from app.orders.store import gates
from app.orders.store.gates import CLOSE_HOOK, CONFIRM_HOOK, PROVIDER, is_on
from app.providers.registry import KEYS_FOR_CALLS

# The setting behind each. The value `off` gives the party up.
SETTINGS = {
    CONFIRM_HOOK: "confirm_url",
    CLOSE_HOOK: "close_url",
    **{PROVIDER + name: setting for name, setting in KEYS_FOR_CALLS.items()},
}

# Whether a worker may take a call, given the list `:parties` that it has the settings for. If
# nobody is to be asked, any worker can say so.
_HAS_CLOSE_HOOK = is_on(f"'{CLOSE_HOOK}'")
MAY_CONFIRM = f"('{CONFIRM_HOOK}' = ANY(:parties) OR NOT {gates.HAS_CONFIRM_HOOK})"
MAY_CLOSE = f"""(
    '{PROVIDER}' || {{party}} = ANY(:parties)
    OR NOT {is_on(f"'{PROVIDER}' || {{party}}")}
        AND ('{CLOSE_HOOK}' = ANY(:parties) OR NOT {_HAS_CLOSE_HOOK})
)"""


async def remember(database: Database, parties: Collection[str]) -> None:
    for kind in set(parties).difference(await gates.kinds_on(database)):
        await gates.start(database, kind, END_OF_TIME)


async def insist_on_all(
    database: Database, parties: Collection[str], given_up: Collection[str]
) -> None:
    """Refuse to start a worker that lacks a setting, unless that is `off`."""
    asked = [kind for kind in await gates.kinds_on(database) if kind in SETTINGS]
    if missing := [kind for kind in asked if kind not in parties and kind not in given_up]:
        names = " and ".join(f"ORDERCLOCK_{SETTINGS[kind]}".upper() for kind in missing)
        raise StartupError(
            f"this installation has had {names}, so it asks there before an order times out: "
            "set it again, or give that up with the value `off`"
        )
    for kind in set(asked).intersection(given_up):
        await gates.stop(database, kind)
