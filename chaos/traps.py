"""Traps read PostgreSQL's protocol in a proxy, and spring at an exact moment of a write.

A trap acts before the chunk that sprang it is passed on, so the process cannot get ahead of it.
"""

import re
import threading
from collections.abc import Callable
from enum import Enum, auto

_IDLE = b"Z\0\0\0\x05I"  # ReadyForQuery, outside a transaction
_IN_TRANSACTION = b"Z\0\0\0\x05T"
_COMMITTED = b"COMMIT\0" + _IDLE
_WROTE_ROWS = re.compile(rb"C\0\0\0.(?:INSERT 0|UPDATE) [1-9]\d*\0", re.DOTALL)


class Moment(Enum):
    MID_BATCH = auto()  # a worker has taken up orders, and the database has yet to hear of it
    MID_TRANSACTION = auto()  # rows are written and locked, and not committed
    AFTER_COMMIT = auto()  # they are committed, and the process has yet to hear of it
    AFTER_AUTOCOMMIT = auto()  # the same for a create, a claim or a cancel: each is one statement


class Trap:
    """Springs once, on a write that names an order whose id is `prefix` and a number.

    With no prefix any transaction will do. `act` says whether the connection lives on.
    """

    def __init__(self, moment: Moment, prefix: str | None, act: Callable[[], bool]) -> None:
        self.sprung = threading.Event()
        self._moment = moment
        self._ids = re.compile(re.escape(prefix).encode() + rb"\d+" if prefix else b"")
        self._act = act
        self._named: set[bytes] = set()
        self._watched: set[object] = set()
        self._wrote: set[object] = set()
        self._armed = True
        self._lock = threading.Lock()

    def __call__(self, connection: object, chunk: bytes, is_reply: bool) -> bool:
        with self._lock:
            springs = self._on_reply if is_reply else self._on_request
            if not (self._armed and springs(connection, chunk)):
                return True
            self._armed = False
            lives_on = self._act()
            self.sprung.set()
            return lives_on

    def disarm(self) -> bool:
        """Return whether it has sprung. If not, it never will."""
        with self._lock:
            self._armed = False
            return self.sprung.is_set()

    def _on_request(self, connection: object, chunk: bytes) -> bool:
        ids = set(self._ids.findall(chunk))
        if self._moment is Moment.AFTER_AUTOCOMMIT:
            ids -= self._named  # the first statement to name an order writes; later ones may read
            self._named |= ids
        if ids:
            self._watched.add(connection)
        return bool(ids) and self._moment is Moment.MID_BATCH

    def _on_reply(self, connection: object, chunk: bytes) -> bool:
        if connection not in self._watched:
            return False
        if chunk.endswith(_IN_TRANSACTION) and _WROTE_ROWS.search(chunk):
            self._wrote.add(connection)
            return self._moment is Moment.MID_TRANSACTION
        if not chunk.endswith(_IDLE):
            return False
        wrote = connection in self._wrote
        self._watched.discard(connection)
        self._wrote.discard(connection)
        if self._moment is Moment.AFTER_AUTOCOMMIT:
            return self._ids.search(chunk) is not None  # it returns the orders that it wrote
        return self._moment is Moment.AFTER_COMMIT and wrote and chunk.endswith(_COMMITTED)
