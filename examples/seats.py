"""The shop's stock and payments. Each method is one transaction: a kill leaves all of it or none.

free -> reserved -> held (orderclock has the order) -> sold, or free again
"""

import sqlite3
from typing import NamedTuple

SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS seats (
    number INTEGER PRIMARY KEY,
    state TEXT NOT NULL DEFAULT 'free',
    order_id TEXT UNIQUE,
    expires_at TEXT
);
-- An order gets one row, from whichever comes first: a voucher, or the answer `unpaid` (NULL).
CREATE TABLE IF NOT EXISTS payments (order_id TEXT PRIMARY KEY, voucher TEXT);
CREATE TABLE IF NOT EXISTS unreported (order_id TEXT PRIMARY KEY);
-- Which order each click has made, so that a second click finds it.
CREATE TABLE IF NOT EXISTS clicks (id TEXT PRIMARY KEY, order_id TEXT);
CREATE TABLE IF NOT EXISTS events (id TEXT PRIMARY KEY);
"""

# By order id, never by seat: a late event must not touch a seat that has a new buyer.
EFFECTS = {
    "order.paid": "UPDATE seats SET state = 'sold' WHERE order_id = ?",
    "order.cancelled": "UPDATE seats SET state = 'free', order_id = NULL WHERE order_id = ?",
}
OF_CLICK = (
    "SELECT order_id, number, expires_at FROM clicks JOIN seats USING (order_id) WHERE id = ?"
)


class Reservation(NamedTuple):
    order_id: str
    seat: int
    expires_at: str


class Seats:
    def __init__(self, path: str, count: int) -> None:
        self._db = sqlite3.connect(path)
        self._db.executescript(SCHEMA)
        with self._db:
            numbers = [(number,) for number in range(1, count + 1)]
            self._db.executemany("INSERT OR IGNORE INTO seats (number) VALUES (?)", numbers)

    def reserve(
        self, click: str, order_id: str, expires_at: str, wanted: str | None
    ) -> Reservation | None:
        """Take the wanted seat, or any if none is named, unless this click has one already."""
        with self._db:
            if not (found := self._db.execute(OF_CLICK, [click]).fetchone()):
                self._db.execute("REPLACE INTO clicks VALUES (?, ?)", [click, order_id])
                self._db.execute(
                    "UPDATE seats SET state = 'reserved', order_id = ?, expires_at = ?"
                    " WHERE number = (SELECT min(number) FROM seats WHERE state = 'free'"
                    " AND number = coalesce(?, number))",
                    [order_id, expires_at, wanted],
                )
                found = self._db.execute(OF_CLICK, [click]).fetchone()
        return Reservation(*found) if found else None

    def hold_if_reserved(self, order_id: str) -> None:
        # The order's webhook may have come first.
        with self._db:
            self._db.execute(
                "UPDATE seats SET state = 'held' WHERE order_id = ? AND state = 'reserved'",
                [order_id],
            )

    def leftovers(self) -> list[Reservation]:
        """Return the orders that orderclock may not have."""
        query = "SELECT order_id, number, expires_at FROM seats WHERE state = 'reserved'"
        return [Reservation(*row) for row in self._db.execute(query)]

    def take_voucher(self, order_id: str, voucher: str) -> str | None:
        """Record the payment, and that it must be reported. Return the order's one voucher."""
        with self._db:
            taken = self._db.execute(
                "INSERT OR IGNORE INTO payments"
                " SELECT order_id, ? FROM seats WHERE order_id = ? AND state != 'sold'",
                [voucher, order_id],
            )
            if taken.rowcount:
                self._db.execute("INSERT INTO unreported VALUES (?)", [order_id])
        found = self._db.execute("SELECT voucher FROM payments WHERE order_id = ?", [order_id])
        return next((row[0] for row in found), None)

    def unreported(self) -> list[tuple[str, str]]:
        """Return the order and the voucher of each payment that orderclock has not accepted."""
        query = "SELECT order_id, voucher FROM unreported JOIN payments USING (order_id)"
        return self._db.execute(query).fetchall()

    def note_reported(self, order_id: str) -> None:
        with self._db:
            self._db.execute("DELETE FROM unreported WHERE order_id = ?", [order_id])

    def stop_taking_payment(self, order_id: str) -> str | None:
        """Return the order's voucher. If it has none, it can never get one after this."""
        with self._db:
            self._db.execute("INSERT OR IGNORE INTO payments VALUES (?, NULL)", [order_id])
            found = self._db.execute("SELECT voucher FROM payments WHERE order_id = ?", [order_id])
            voucher: str | None = found.fetchone()[0]
        return voucher

    def apply_once(self, event_id: str, event_type: str, order_id: str) -> None:
        """Store the event's id and act on it together, so that a repeat does nothing."""
        with self._db:
            is_new = self._db.execute("INSERT OR IGNORE INTO events VALUES (?)", [event_id])
            if is_new.rowcount and event_type in EFFECTS:
                self._db.execute(EFFECTS[event_type], [order_id])

    def plan(self) -> list[tuple[int, str, str | None]]:
        """Return each seat's number, state and order id."""
        return self._db.execute("SELECT number, state, order_id FROM seats ORDER BY 1").fetchall()

    def in_state(self, state: str) -> dict[int, str]:
        """Return each such seat's order id, by seat."""
        return dict(self._db.execute("SELECT number, order_id FROM seats WHERE state = ?", [state]))
