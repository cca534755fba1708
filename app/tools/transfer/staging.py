"""Where a file's orders wait between being read and being stored.

It is a temporary SQLite file, so memory stays flat, repeated ids are found by an index, and what
is stored is what was checked, even if the file was a pipe or has changed since.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

import msgspec

from app.tools.transfer.faults import Faults, TransferError, quoted
from app.tools.transfer.values import Entry

BATCH = 500

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Entry).decode


class Staging:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.count = 0
        self._run = connection.execute
        self._run("CREATE TABLE entries (number INTEGER PRIMARY KEY, id TEXT UNIQUE, entry BLOB)")
        self._run("CREATE TABLE left_out (id TEXT PRIMARY KEY, number INTEGER)")

    def note_left_out(self, row: int, id_: str) -> None:
        """A list of payments has a row for each try, and --where may take only the failed one."""
        self._run("INSERT OR IGNORE INTO left_out VALUES (?, ?)", (id_, row))

    def fill(self, entries: Iterable[Entry], faults: Faults) -> None:
        for entry in entries:
            id_ = entry.draft.id
            try:
                self._run("INSERT INTO entries VALUES (?, ?, ?)", (entry.row, id_, _encode(entry)))
            except sqlite3.IntegrityError:
                [first] = self._run("SELECT number FROM entries WHERE id = ?", (id_,)).fetchone()
                message = f"{quoted(id_)} is also in row {first}: keep one row for each order"
                faults.add(entry.row, "id", message)
            else:
                self.count += 1
        both = "SELECT id, entries.number, left_out.number FROM left_out JOIN entries USING (id)"
        for id_, row, other in self._run(both):
            faults.add(
                row,
                "id",
                f"{quoted(id_)} is also in row {other}, which --where leaves out and which may "
                "have paid it: remove this row, or that one if the order is unpaid",
            )

    def batches(self) -> Iterator[list[Entry]]:
        cursor = self._run("SELECT entry FROM entries ORDER BY number")
        while rows := cursor.fetchmany(BATCH):
            yield [_decode(entry) for (entry,) in rows]


@contextmanager
def open_staging() -> Iterator[Staging]:
    # With no name, SQLite spills to a file that it unlinks at once: a kill leaves nothing behind.
    with closing(sqlite3.connect("")) as connection:
        try:
            yield Staging(connection)
        except sqlite3.OperationalError as error:
            raise TransferError(
                f"cannot keep the rows in a temporary file ({error}): point TMPDIR at free space"
            ) from None
