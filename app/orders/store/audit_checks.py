"""What a breach of each promise looks like in the stored data, in SQL.

Each statement sees one snapshot, and holds all the facts that its verdict needs. So a change or a
pruning that commits meanwhile can raise no false alarm.
"""

from typing import Literal, NamedTuple, get_args

from app.db.sql import Sql
from app.kit.times import SECOND
from app.orders.models import NO_ORDER
from app.orders.money import TakenReason
from app.orders.store.overdue import IS_LEFT_WAITING, OVERDUE

Promise = Literal[
    "once", "never_early", "never_forgotten", "always_told", "no_money_lost", "never_blind"
]

OVERDUE_AFTER = 5 * SECOND


class Check(NamedTuple):
    promise: Promise
    problem: str
    condition: str  # on an order's row and the facts below


def _events(condition: str) -> str:
    return f"count(*) FILTER (WHERE {condition})"


def _total(table: str, what: str, condition: str) -> str:
    """Add up an order's payments or refunds. Most orders have none, and are spared the look."""
    return f"""CASE WHEN {table} = 0 THEN 0 ELSE (
        SELECT coalesce(sum({what}), 0) FROM {table} t WHERE t.order_id = o.id AND {condition}
    ) END"""


def _timed_out_during(gate: str) -> str:
    return f"""cancel_reason = 'timeout' AND (
        SELECT count(*) FROM gates g
        WHERE g.kind = '{gate}' AND g.in_force_at < o.cancelled_at AND o.cancelled_at < g.ends_at
    ) > 0"""


def _left_open(condition: str) -> str:
    """Match an order that timed out with such an attempt open."""
    return f"""cancel_reason = 'timeout' AND (
        SELECT count(*) FROM attempts t
        WHERE t.order_id = o.id AND coalesce(t.closed_at > o.cancelled_at, true) AND {condition}
    ) > 0"""


_TOLD_OF = ("status", "expires_at", "amount_received", "amount_kept", "amount_refunded")
_DIFFERS = " OR ".join(f"e.{column} <> o.{column}" for column in _TOLD_OF)
# The LIMIT drops nothing. It keeps a planner from working a fact out anew for each use.
_FACTS = f"""
    SELECT o.seq, o.id, o.status, o.version, o.amount, o.currency, o.expires_at, o.check_at,
        o.paid_at, o.cancelled_at, o.cancel_reason, o.open_attempts, o.created_at,
        o.attempts_unverified, o.unconfirmed, o.confirmed_unpaid, o.rules, o.overruled_by,
        o.has_reminders, o.terms_since, o.mismatches,
        o.amount_received, o.amount_kept, o.amount_refund_due, o.amount_refunded,
        {_events("b.type = 'order.created'")} AS told_created,
        {_events("b.type = 'order.paid'")} AS told_paid,
        {_events("b.type = 'order.cancelled'")} AS told_cancelled,
        {_events("b.type = 'payment.recorded'")} AS told_payments,
        count(DISTINCT e.payment_id) FILTER (WHERE b.type LIKE 'refund.%') AS told_refunds,
        {_events("b.type = 'refund.settled'")} AS told_settled,
        {_events("b.type = 'refund.kept'")} AS told_kept,
        {_events("b.type = 'order.reminder'")} AS told_reminders,
        {_events(f"e.version > o.version OR e.version = o.version AND ({_DIFFERS})")} AS untrue,
        {_events("e.status <> 'pending' AND e.status <> o.status")} AS told_another_end,
        count(DISTINCT e.version) AS told_versions,
        max(e.expires_at) AS told_deadline,
        (SELECT count(*) FROM payments WHERE order_id = o.id) AS payments,
        (SELECT count(*) FROM refunds WHERE order_id = o.id) AS refunds
    FROM orders o
        LEFT JOIN events e ON e.order_seq = o.seq LEFT JOIN event_batches b ON b.id = e.batch_id
    WHERE o.seq > :after AND o.seq <= :last
    GROUP BY o.seq ORDER BY o.seq LIMIT 1000000
"""

# `|| ''` keeps the planner on the index of the order's id.
_DUE, _SETTLED, _KEPT = (f"t.status || '' = '{status}'" for status in ("due", "settled", "kept"))
_IN_SUMS = "t.currency = o.currency"
_UNWANTED_AND_NOT_OWED = """
    t.outcome || '' IN ('late', 'duplicate', 'wrong_currency', 'returned')
    AND NOT (o.status = 'pending' AND t.mismatch_for IS NOT NULL) AND t.amount > (
        SELECT coalesce(sum(r.amount), 0) FROM refunds r
        WHERE r.payment_id = t.id AND r.moved_to IS NULL
    )
"""
_OVERDRAWN = """t.amount < (
    SELECT coalesce(sum(r.amount), 0) FROM refunds r
    WHERE r.payment_id = t.id AND r.status || '' <> 'kept'
)"""
_SENT_AND_FORGOTTEN = f"""{_DUE} AND t.sent_at IS NOT NULL
    AND (SELECT 1 FROM refund_calls WHERE refund_id = t.id) IS NULL"""
_MOVED_OUT = _total("refunds", "1", "t.moved_to IS NOT NULL")
_KEPT_AFTER_ALL = _total("refunds", "t.amount", f"{_KEPT} AND {_IN_SUMS} AND t.moved_to IS NULL")
_TAKEN_BACK = _total("refunds", "t.amount", f"t.reason IN {get_args(TakenReason)} AND {_IN_SUMS}")
# A person may have accepted a payment in another currency, which is in no sum.
_PAID_IN_KIND = _total("payments", "1", f"t.outcome || '' = 'paid' AND NOT {_IN_SUMS}")
_TO_KEEP = f"CASE WHEN status = 'paid' THEN amount ELSE 0 END + {_KEPT_AFTER_ALL}"
# Only an `order.updated` may bring a deadline forward.
_DEADLINE_MOVED_UNTOLD = """expires_at < told_deadline AND (
    SELECT max(version) FROM events WHERE order_seq = o.seq AND expires_at > o.expires_at
) >= (
    SELECT coalesce(max(e.version), 0) FROM events e CROSS JOIN event_batches b
    WHERE e.order_seq = o.seq AND b.id = e.batch_id AND b.type || '' = 'order.updated'
)"""
_REMINDER_FORGOTTEN = f"""r.state = 'waiting' AND o.status <> 'cancelled' AND (
    r.check_at IS NULL OR r.check_at < now_ms() - {OVERDUE_AFTER}
    OR r.check_at > greatest(r.due_at, now_ms()) + {OVERDUE_AFTER} AND r.due_at IS NOT NULL
)"""


def _reminders(condition: str) -> str:
    return f"""CASE WHEN NOT has_reminders THEN 0 ELSE (
        SELECT count(*) FROM reminders r WHERE r.order_id = o.id AND {condition}
    ) END"""


_FIRED = _reminders("r.state = 'fired'")

ORDER_CHECKS = (
    Check("once", "a reminder fired more than once", f"told_reminders > {_FIRED}"),
    Check("never_early", "a reminder fired early", f"{_reminders('r.fired_at < r.due_at')} > 0"),
    Check("never_forgotten", "a reminder is overdue", f"{_reminders(_REMINDER_FORGOTTEN)} > 0"),
    Check("always_told", "a reminder has no event", f"told_reminders < {_FIRED}"),
    Check(
        "always_told",
        "the terms of its earlier events are gone",
        """terms_since > 1 AND (
            SELECT count(*) FROM past_terms WHERE order_id = o.id AND until_version = o.terms_since
        ) = 0""",
    ),
    Check("once", "ended more than once", "told_paid + told_cancelled > 1"),
    Check("once", "status changed after the order had ended", "told_another_end > 0"),
    Check(
        "once",
        "status disagrees with paid_at or cancelled_at",
        """status NOT IN ('pending', 'paid', 'cancelled')
        OR (status = 'paid') <> (paid_at IS NOT NULL)
        OR (status = 'cancelled') <> (cancelled_at IS NOT NULL)""",
    ),
    Check(
        "never_early",
        "timed out before its deadline",
        "cancel_reason = 'timeout' AND cancelled_at < expires_at",
    ),
    Check("never_early", "deadline is earlier than the shop was told", _DEADLINE_MOVED_UNTOLD),
    Check(
        "never_forgotten",
        "no check is planned for its deadline, and it is not held",
        f"status = 'pending' AND (check_at IS NULL OR {IS_LEFT_WAITING})",
    ),
    Check(
        "never_forgotten",
        "count of open attempts is wrong",
        """status = 'pending' AND open_attempts <> (
            SELECT count(*) FROM attempts t WHERE t.order_id = o.id AND t.status = 'open'
        )""",
    ),
    Check(
        "always_told",
        "a change has no event",
        """told_created <> 1 OR told_versions < version
        OR status = 'paid' AND told_paid = 0 OR status = 'cancelled' AND told_cancelled = 0""",
    ),
    Check("always_told", "differs from its last event", "untrue > 0"),
    Check(
        "always_told",
        "a payment or refund has no event",
        f"""told_payments < payments + {_MOVED_OUT} OR told_refunds < refunds
        OR told_settled < {_total("refunds", "1", _SETTLED)}
        OR told_kept < {_total("refunds", "1", _KEPT)}""",
    ),
    Check(
        "no_money_lost",
        "a payment or refund that an event tells of is gone",
        f"told_payments > payments + {_MOVED_OUT} OR told_refunds > refunds",
    ),
    Check(
        "no_money_lost",
        "amount_received is not kept + due + refunded",
        "amount_received - amount_kept - amount_refund_due <> amount_refunded",
    ),
    Check(
        "no_money_lost",
        "amount_received is not the sum of its payments",
        f"amount_received <> {_total('payments', 't.amount', _IN_SUMS)}",
    ),
    Check(
        "no_money_lost",
        "amount_refund_due or amount_refunded is not the sum of its refunds",
        f"""amount_refund_due <> {_total("refunds", "t.amount", f"{_DUE} AND {_IN_SUMS}")}
        OR amount_refunded <> {_total("refunds", "t.amount", f"{_SETTLED} AND {_IN_SUMS}")}""",
    ),
    Check(
        "no_money_lost",
        "amount_kept does not fit its status",
        f"""amount_kept < 0 OR CASE WHEN status = 'pending'
            THEN amount_kept > 0 AND amount_kept >= amount AND mismatches IS NULL
            ELSE amount_kept > {_TO_KEEP}
                OR amount_kept < {_TO_KEEP} - {_TAKEN_BACK} AND {_PAID_IN_KIND} = 0
        END""",
    ),
    Check(
        "no_money_lost",
        "a payment that it could not use has no refund",
        f"{_total('payments', '1', _UNWANTED_AND_NOT_OWED)} > 0",
    ),
    Check(
        "no_money_lost",
        "more of a payment is refunded or due than was paid",
        f"{_total('payments', '1', _OVERDRAWN)} > 0",
    ),
    Check(
        "no_money_lost",
        "a refund is marked as sent, and no call is planned for it",
        f"{_total('refunds', '1', _SENT_AND_FORGOTTEN)} > 0",
    ),
    Check(
        "never_blind",
        "timed out with a payment that nearly paid it, and nobody released it",
        """cancel_reason = 'timeout' AND mismatches IS NOT NULL
        AND coalesce(overruled_by, '') <> 'release'""",
    ),
    Check("never_blind", "timed out during a pause", _timed_out_during("pause")),
    Check(
        "never_blind",
        "timed out with no answer from the confirm hook, and is not flagged",
        f"{_timed_out_during('confirm_hook')} AND NOT confirmed_unpaid AND NOT unconfirmed",
    ),
    Check(
        "never_blind",
        "timed out with a checkout open, and is not flagged",
        f"""NOT attempts_unverified AND {_left_open("coalesce(t.last_word, '') <> 'not_begun'")}""",
    ),
    # Releases before the column `rules` made neither of these promises.
    Check(
        "never_blind",
        "timed out while a payment was on its way, and nobody released it",
        f"""rules > 0 AND coalesce(overruled_by, '') <> 'release'
        AND {_left_open("t.last_word = 'processing'")}""",
    ),
    Check(
        "never_blind",
        "timed out with no answer, and with neither a release nor a limit on the wait",
        f"""rules > 0 AND overruled_by IS NULL
        AND (unconfirmed OR {_left_open("coalesce(t.last_word, 'none') = 'none'")})""",
    ),
)
_CONDITIONS = [f"({check.condition})" for check in ORDER_CHECKS]
# The id of each unsound order, and then whether each check caught it.
UNSOUND_ORDERS = Sql(f"""
    SELECT id, {", ".join(_CONDITIONS)} FROM ({_FACTS}) AS o WHERE {" OR ".join(_CONDITIONS)}
""")

OVERDUE_ORDERS = Sql(f"SELECT id FROM orders WHERE {OVERDUE} ORDER BY check_at LIMIT :limit")

# How many events a reader would get from a stretch of the feed, and at how many of its positions.
READABLE_EVENTS = Sql(f"""
    SELECT (SELECT pruned FROM feed WHERE id = 1), count(*),
        count(DISTINCT position) FILTER (WHERE position > :after AND position <= :last)
    FROM (
        SELECT b.last_position - b.size + e.n AS position
        FROM event_batches b CROSS JOIN events e
        WHERE b.last_position > :after AND b.last_position <= :last
            AND b.last_position + 0 > (SELECT pruned FROM feed WHERE id = 1)
            AND e.batch_id = b.id
            AND (e.order_seq = {NO_ORDER} OR (SELECT 1 FROM orders WHERE seq = e.order_seq) = 1)
    ) AS readable
""")
BATCH_PAST_THE_HEAD = Sql("""
    SELECT last_position FROM event_batches
    WHERE last_position > (SELECT head FROM feed WHERE id = 1) ORDER BY last_position LIMIT 1
""")
RECEIVERS_OFF_THE_FEED = Sql("""
    SELECT r.id FROM feed f CROSS JOIN receivers r
    WHERE f.id = 1 AND r.position NOT BETWEEN f.pruned AND f.head ORDER BY r.id
""")
DELIVERIES_OF_NOTHING = Sql(f"""
    SELECT receiver_id FROM deliveries d WHERE seq > :after AND seq <= :last AND (
        SELECT 1 FROM event_batches b CROSS JOIN events e
        WHERE b.id = d.batch_id AND e.batch_id = d.batch_id AND e.n = d.n
            AND (e.order_seq = {NO_ORDER} OR (SELECT 1 FROM orders WHERE seq = e.order_seq) = 1)
    ) IS NULL
""")

# Where the audit's pages end.
EXTENT = Sql("""
    SELECT (SELECT coalesce(max(seq), 0) FROM orders), pruned, head,
        (SELECT coalesce(max(seq), 0) FROM deliveries)
    FROM feed WHERE id = 1
""")
_PAGE_END = (
    "SELECT max({1}) FROM (SELECT {1} FROM {0} WHERE {1} > :after ORDER BY {1} LIMIT :size) t"
)
ORDERS_END = Sql(_PAGE_END.format("orders", "seq"))
DELIVERIES_END = Sql(_PAGE_END.format("deliveries", "seq"))
FEED_END = Sql("""
    SELECT min(last_position) FROM event_batches
    WHERE last_position >= CAST(:after AS bigint) + :size
""")
COUNT_ORDERS = Sql("SELECT count(*) FROM orders WHERE seq > :after AND seq <= :last")
