"""An order that can't be written fails alone, and holds no other up."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from app.db.base import Collision, TooSlow
from app.kit.errors import Outage

K = TypeVar("K")
V = TypeVar("V")


def is_outage(error: BaseException) -> bool:
    """Say whether an error is the database's, and so would meet any other order too."""
    return isinstance(error, Outage) and not isinstance(error, TooSlow | Collision)


async def leaving_out_bad(
    write: Callable[[Sequence[K]], Awaitable[dict[str, V]]], keys: Sequence[K]
) -> dict[str, V]:
    """Halve a batch that fails. The caller takes what is left out through the ledger."""
    try:
        return await write(keys) if keys else {}
    except Exception as error:
        if is_outage(error):
            raise
    if not (half := len(keys) // 2):
        return {}
    return await leaving_out_bad(write, keys[:half]) | await leaving_out_bad(write, keys[half:])
