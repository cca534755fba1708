"""Ending the plainest orders, a batch in one statement, with their events and their webhooks.

Each statement decides in SQL what `states` would, and a test holds the two equal. Whatever it
leaves goes through the ledger.
"""

from collections.abc import Mapping, Sequence

from app.db.chain import Chain
from app.db.connect import RULES
from app.db.trust import IS_TRUSTED
from app.events.models import Event
from app.events.webhooks.dispatcher import QUEUE_TOLD, Dispatcher
from app.kit.actor import TIMER
from app.orders.ledger import Ledger
from app.orders.models import Cause, Order
from app.orders.store import journal
from app.orders.store.gates import DUE_AT, HAS_CONFIRM_HOOK, PAUSE_ENDS
from app.orders.store.overdue import CHECK_AT, STORED_COLUMNS
from app.timeouts.metrics import note_timeouts

NOW = "(SELECT now_ms())"  # as a subquery, it is read once and not for each row


def pending_and_due(ids: str, by: str, condition: str) -> str:
    """Match and lock the orders among `ids` that were due by a time.

    A row that another transaction holds is skipped: its holder may be frozen. So is one that
    changed while this statement ran, whose new ctid it can't see. The caller looks at both again.
    Not `status = 'pending'`, which can tempt a planner away from the ids and onto that index.
    """
    return f"""ctid = ANY(ARRAY(
        SELECT ctid FROM orders
        WHERE id = ANY({ids}) AND status NOT IN ('paid', 'cancelled')
            AND expires_at <= {by} AND {PAUSE_ENDS} <= {by} AND {condition}
            AND {IS_TRUSTED}
        FOR NO KEY UPDATE SKIP LOCKED
    ))"""


_WRITTEN = "order_id = ANY(ARRAY(SELECT id FROM written))"
_NO_MONEY = "amount_received = 0 AND mismatches IS NULL"
_NEVER_HELD = "(SELECT 1 FROM timeouts WHERE order_id = orders.id AND late_ms IS NULL) = 1"

# Orders whose one open attempt is among `:keys`, and is still leased to this worker.
ONLY_ATTEMPT_IS_CLOSED = pending_and_due(
    """ARRAY(
        SELECT order_id FROM attempts WHERE status = 'open' AND progress IS NULL AND id = ANY(ARRAY(
            SELECT attempt_id FROM closes WHERE attempt_id = ANY(:keys) AND leased_by = :me
        ))
    )""",
    NOW,
    f"open_attempts = 1 AND {_NO_MONEY} AND {_NEVER_HELD}",
)
_END_WAIT = {"waited": f"DELETE FROM timeouts WHERE {_WRITTEN}"}


def noting_closed(at: str) -> dict[str, str]:
    return {
        "closed": f"""
            UPDATE attempts SET status = 'closed', closed_at = {at}, calls = calls + 1
            WHERE {_WRITTEN} AND status = 'open'
        """,
        "called": f"DELETE FROM closes WHERE {_WRITTEN}",
    }


class Cancel:
    """One statement, in two forms: `posting` also queues webhooks, and returns what they hold."""

    def __init__(
        self, where: str, also_set: str = "", then: Mapping[str, str] | None = None
    ) -> None:
        write = f"""
            UPDATE orders SET status = 'cancelled', cancel_reason = 'timeout', cancelled_at = {NOW},
                check_at = NULL, version = version + 1, rules = {RULES} {also_set}
            WHERE {where} RETURNING cancelled_at - {DUE_AT} AS late_ms,
        """
        lateness = "SELECT id, late_ms FROM written"
        self.quiet = Chain(
            {
                "written": f"{write} id, cancelled_at, {journal.returning()}",
                **journal.telling("order.cancelled", at="cancelled_at"),
                **(then or {}),
            },
            [lateness],
        )
        told = journal.telling("order.cancelled", at="cancelled_at", queued_for=":queued_for")
        self.posting = Chain(
            {
                "written": f"{write} {STORED_COLUMNS}, CAST(NULL AS text) AS held_by",
                "batch": told["batch"],
                "told": f"{told['told']} RETURNING batch_id, n, order_seq",
                "queued": QUEUE_TOLD,
                **(then or {}),
            },
            [
                lateness,
                f"SELECT {STORED_COLUMNS} FROM written",
                "SELECT batch_id, n, order_seq FROM told",
                "SELECT seq, receiver_id, batch_id, n, queued_at FROM queued",
            ],
        )


# There is nobody to ask.
BARE = Cancel(
    f"""NOT {HAS_CONFIRM_HOOK} AND {
        pending_and_due(
            "string_to_array(:keys, ' ')",
            NOW,
            f"open_attempts = 0 AND {_NO_MONEY} AND {CHECK_AT} <= {NOW}",
        )
    }"""
)
# Its provider has closed its checkout, and the shop has no confirm hook.
CLOSED = Cancel(
    f"NOT {HAS_CONFIRM_HOOK} AND {ONLY_ATTEMPT_IS_CLOSED}",
    also_set=", open_attempts = 0",
    # Not now: SQLite's clock moves on between the steps, and the close came before the cancel.
    then=noting_closed(at="(SELECT min(cancelled_at) FROM written)") | _END_WAIT,
)
# The shop has said `unpaid`, and the order has been due ever since it was asked.
UNPAID = Cancel(
    pending_and_due(
        "ARRAY(SELECT order_id FROM timeouts WHERE order_id = ANY(:keys) AND leased_by = :me)",
        ":asked_at",
        f":asked_at <= {NOW} AND open_attempts = 0 AND {_NO_MONEY} AND {_NEVER_HELD}",
    ),
    also_set=", confirmed_unpaid = true",
    then=_END_WAIT,
)


class Finisher:
    def __init__(self, ledger: Ledger, dispatcher: Dispatcher, worker: int) -> None:
        self._ledger = ledger
        self._dispatcher = dispatcher
        self._worker = worker

    async def cancel(
        self, statement: Cancel, keys: Sequence[object], by: Cause, asked_at: int = 0
    ) -> dict[str, int]:
        """Return the orders that this call cancelled, each with its lateness in milliseconds."""
        database, dispatcher = self._ledger.database, self._dispatcher
        values = {"keys": keys, "me": self._worker, "asked_at": asked_at}
        values |= self._ledger.trust.parameters()
        wanting = dispatcher.wanting("order.cancelled")
        if ready := [id_ for id_ in wanting if dispatcher.has_room(id_, len(keys))]:
            values |= {"receivers": [{"id": id_} for id_ in ready], "queued_for": " ".join(ready)}
            late, written, told, queued = await database.write_chain(statement.posting, **values)
            orders = {row[0]: Order(*row) for row in written}
            at = {seq: order.cancelled_at or 0 for seq, order in orders.items()}
            events = (
                Event(0, batch, n, "order.cancelled", at[seq], orders[seq], actor=TIMER)
                for batch, n, seq in told
            )
            dispatcher.post(queued, {(each.batch_id, each.n): each for each in events})
        else:
            [late] = await database.write_chain(statement.quiet, **values)
        # Once every receiver has them, the sequencer's next pass is soon enough for the feed.
        if late and not (ready and ready == wanting):
            self._ledger.events_written.wake()
        cancelled = {row[0]: row[1] for row in late}
        note_timeouts(cancelled, by)
        return cancelled
