"""The schema, as SQLModel tables. A test holds the migrations to it on both databases.

Times are epoch milliseconds by the database's clock. Amounts are ISO 4217 minor units.
Each index on `orders` and `events` slows every cancel, so they have as few as will do.

What is marked "unused" stays because 0.2.0 runs on this schema during an upgrade. The next
release can drop it, with the triggers of migration 0005.
"""

from typing import Any

from sqlalchemy import (
    DDL,
    BigInteger,
    CheckConstraint,
    Index,
    Integer,
    SmallInteger,
    Text,
    event,
    false,
    text,
)
from sqlmodel import Field, SQLModel

# Ids are ASCII, and comparing bytes is much quicker than comparing by a language's rules.
Name: Any = Text().with_variant(Text(collation="C"), "postgresql")
Serial: Any = BigInteger().with_variant(Integer(), "sqlite")
NEVER_REUSED = {"sqlite_autoincrement": True}
FALSE_BY_DEFAULT = {"server_default": false()}  # so that a release that lacks the column can insert


def partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    only = text(where)
    return Index(name, *columns, unique=unique, postgresql_where=only, sqlite_where=only)


def by_time(table: str, column: str) -> Index:
    return partial_index(f"{table}_by_{column}", column, where=f"{column} IS NOT NULL")


class InstallationRow(SQLModel, table=True):
    """One row. `id` names this installation's Redis keys; `secret` seals its tokens."""

    __tablename__ = "installation"

    id: str = Field(sa_type=Name, primary_key=True)
    secret: str = Field(sa_type=Text)
    created_at: int = Field(sa_type=BigInteger)
    server: int | None = Field(sa_type=BigInteger)  # as it was last seen: see app/db/trust.py
    server_since: int | None = Field(sa_type=BigInteger)


class OrderRow(SQLModel, table=True):
    """`check_at` is when a worker must next look at the order, and is null once it has ended.

    While the order has a row in `timeouts`, it lies past the end of time.
    """

    __tablename__ = "orders"
    __table_args__ = (
        Index("orders_by_status", "status", "seq"),
        Index("orders_by_time", "created_at", "seq"),
        partial_index(
            "orders_flagged", "created_at", "seq", where="attempts_unverified OR unconfirmed"
        ),
        partial_index(
            "orders_cancelled_on_request", "created_at", "seq", where="cancel_reason = 'requested'"
        ),
        partial_index("orders_pending", "created_at", "seq", where="status = 'pending'"),
        *(by_time("orders", each) for each in ("paid_at", "cancelled_at")),
        partial_index("orders_to_check", "check_at", "seq", where="check_at IS NOT NULL"),
        CheckConstraint(
            "amount_received = amount_kept + amount_refund_due + amount_refunded",
            name="no_money_lost",
        ),
        CheckConstraint("(status = 'pending') = (check_at IS NOT NULL)", name="never_forgotten"),
        NEVER_REUSED,
    )

    seq: int = Field(sa_type=Serial, primary_key=True)
    amount: int = Field(sa_type=BigInteger)
    created_at: int = Field(sa_type=BigInteger)
    expires_at: int = Field(sa_type=BigInteger)
    check_at: int | None = Field(sa_type=BigInteger)
    paid_at: int | None = Field(sa_type=BigInteger)
    cancelled_at: int | None = Field(sa_type=BigInteger)
    amount_received: int = Field(sa_type=BigInteger)
    amount_kept: int = Field(sa_type=BigInteger)
    amount_refund_due: int = Field(sa_type=BigInteger)
    amount_refunded: int = Field(sa_type=BigInteger)
    version: int
    open_attempts: int  # kept on this row, so that one guarded write can see it
    attempts_unverified: bool
    id: str = Field(sa_type=Name, unique=True)
    status: str = Field(sa_type=Name)
    currency: str = Field(sa_type=Text)
    cancel_reason: str | None = Field(sa_type=Text)
    cancel_note: str | None = Field(sa_type=Text)
    description: str | None = Field(sa_type=Text)
    payment_url: str | None = Field(sa_type=Text)
    metadata_json: str = Field(sa_type=Text)  # not jsonb, which reorders keys and rewrites numbers
    unconfirmed: bool = Field(default=False, sa_column_kwargs=FALSE_BY_DEFAULT)
    confirmed_unpaid: bool = Field(default=False, sa_column_kwargs=FALSE_BY_DEFAULT)
    stamped_link: bool = Field(default=False, sa_column_kwargs=FALSE_BY_DEFAULT)
    has_reminders: bool = Field(default=False, sa_column_kwargs=FALSE_BY_DEFAULT)
    terms_since: int = Field(default=1, sa_column_kwargs={"server_default": "1"})
    rules: int | None = Field(default=None, sa_type=SmallInteger)  # see app/db/fence.py
    overruled_by: str | None = Field(default=None, sa_type=Text)  # a `release` or the `limit`
    mismatches: str | None = Field(default=None, sa_type=Text)  # payments' ids, with spaces between


class PastTermsRow(SQLModel, table=True):
    """The terms that an order had before a version, for its earlier events."""

    __tablename__ = "past_terms"

    order_id: str = Field(
        sa_type=Name, primary_key=True, foreign_key="orders.id", ondelete="CASCADE"
    )
    until_version: int = Field(primary_key=True)
    amount: int = Field(sa_type=BigInteger)
    description: str | None = Field(sa_type=Text)
    payment_url: str | None = Field(sa_type=Text)
    metadata_json: str = Field(sa_type=Text)


class ReminderRow(SQLModel, table=True):
    """A further timer on an order. `check_at` is null once it has fired or been dropped."""

    __tablename__ = "reminders"
    __table_args__ = (
        Index("reminders_by_order", "order_id", "seq"),
        partial_index("reminders_to_check", "check_at", "seq", where="check_at IS NOT NULL"),
        NEVER_REUSED,
    )

    seq: int = Field(sa_type=Serial, primary_key=True)
    ms: int = Field(sa_type=BigInteger)
    due_at: int | None = Field(sa_type=BigInteger)
    check_at: int | None = Field(sa_type=BigInteger)
    fired_at: int | None = Field(sa_type=BigInteger)
    replaced: bool
    id: str = Field(sa_type=Name, unique=True)
    name: str = Field(sa_type=Name)
    kind: str = Field(sa_type=Name)
    state: str = Field(sa_type=Name)
    order_id: str = Field(sa_type=Name, foreign_key="orders.id", ondelete="CASCADE")


class OrderFailureRow(SQLModel, table=True):
    """An order that could not be ended. Apart from `orders`, whose row may be what fails."""

    __tablename__ = "order_failures"

    order_id: str = Field(sa_type=Name, primary_key=True)
    failures: int
    retry_at: int = Field(sa_type=BigInteger)
    error: str = Field(sa_type=Text)


class GateRow(SQLModel, table=True):
    """A period in which timeouts were held: a `pause`, or a time in which someone was asked first.

    The highest number of a kind is the current one. Number 0 is an empty period, so there always
    is one. The older rows are for the audit. The kind `confirm` is unused.
    """

    __tablename__ = "gates"

    kind: str = Field(sa_type=Name, primary_key=True)
    number: int = Field(primary_key=True)
    started_at: int = Field(sa_type=BigInteger)
    ends_at: int = Field(sa_type=BigInteger)
    earlier_ms: int = Field(sa_type=BigInteger)  # unused
    in_force_at: int | None = Field(sa_type=BigInteger)  # when the last timeout under way had ended
    seen_at: int | None = Field(sa_type=BigInteger)  # unused
    note: str | None = Field(default=None, sa_type=Text)


class QueueRow(SQLModel):
    """A call that waits for the runner. app/outbound/table.py explains the columns."""

    queued_at: int = Field(sa_type=BigInteger)
    next_at: int | None = Field(sa_type=BigInteger)
    not_before: int | None = Field(sa_type=BigInteger)
    leased_by: int | None = Field(sa_type=BigInteger)
    tries: int
    last_error: str | None = Field(sa_type=Text)


class TimeoutRow(QueueRow, table=True):
    """An overdue order that waits, and the queue of the confirm hook. See app/timeouts/waits.py."""

    __tablename__ = "timeouts"
    __table_args__ = (
        partial_index("timeouts_to_ask", "state", "next_at", where="next_at IS NOT NULL"),
        # It has every row. The condition keeps the planner from using it for the queue.
        partial_index("timeouts_by_state", "state", "order_seq", where="taken_at > 0"),
        CheckConstraint(
            "state IN ('attempts', 'confirm_hook', 'payment_processing', 'payment_mismatch')",
            name="named_state",
        ),
    )

    order_id: str = Field(sa_type=Name, primary_key=True)
    order_seq: int = Field(sa_type=BigInteger)
    state: str = Field(sa_type=Name)
    taken_at: int = Field(sa_type=BigInteger)
    late_ms: int | None = Field(sa_type=BigInteger)
    told: str = Field(sa_type=Text)
    review_at: int | None = Field(sa_type=BigInteger)
    said: str | None = Field(sa_type=Text)


class CloseRow(QueueRow, table=True):
    """An open attempt whose provider is being asked to close it. See app/timeouts/waits.py."""

    __tablename__ = "closes"
    __table_args__ = (
        Index("closes_to_call", "provider", "live", "next_at"),
        Index("closes_by_order", "order_id"),
    )

    attempt_id: str = Field(sa_type=Name, primary_key=True)
    order_id: str = Field(sa_type=Name)
    provider: str = Field(sa_type=Name)
    live: bool
    review_at: int | None = Field(sa_type=BigInteger)
    said: str | None = Field(sa_type=Text)
    asked_at: int | None = Field(sa_type=BigInteger)


class ConfirmationRow(SQLModel, table=True):
    """Unused."""

    __tablename__ = "confirmations"
    __table_args__ = (
        Index("confirmations_to_ask", "ask_at"),
        Index("confirmations_to_give_up", "give_up_at"),
    )

    order_id: str = Field(sa_type=Name, primary_key=True)
    ask_at: int = Field(sa_type=BigInteger)
    give_up_at: int = Field(sa_type=BigInteger)
    asks: int
    last_error: str | None = Field(sa_type=Text)


class PaymentRow(SQLModel, table=True):
    """`order_id` is null for money that was reported for no known order."""

    __tablename__ = "payments"
    __table_args__ = (
        Index("payments_by_reference", "provider", "reference", unique=True),
        Index("payments_by_order", "order_id", "seq"),
        Index("payments_by_time", "recorded_at", "seq"),
        Index("payments_by_paid_at", "paid_at"),
        Index("payments_by_outcome", "outcome", "seq"),
        partial_index(
            "payments_unusual", "outcome", "recorded_at", "seq", where="outcome <> 'paid'"
        ),
        NEVER_REUSED,
    )

    seq: int = Field(sa_type=Serial, primary_key=True)
    amount: int = Field(sa_type=BigInteger)
    paid_at: int = Field(sa_type=BigInteger)
    recorded_at: int = Field(sa_type=BigInteger)
    id: str = Field(sa_type=Name, unique=True)
    order_id: str | None = Field(sa_type=Name, foreign_key="orders.id")
    provider: str = Field(sa_type=Name)
    reference: str = Field(sa_type=Name)
    currency: str = Field(sa_type=Text)
    outcome: str = Field(sa_type=Name)
    note: str | None = Field(default=None, sa_type=Text)
    mismatch_for: str | None = Field(default=None, sa_type=Text)
    checkout: str | None = Field(default=None, sa_type=Text)
    checkout_json: str | None = Field(default=None, sa_type=Text)
    is_verified: bool = Field(default=False, sa_column_kwargs=FALSE_BY_DEFAULT)
    is_guess: bool = Field(default=False, sa_column_kwargs=FALSE_BY_DEFAULT)


class PaymentAliasRow(SQLModel, table=True):
    """A further name of a payment. See app/orders/store/aliases.py."""

    __tablename__ = "payment_aliases"
    __table_args__ = (Index("aliases_by_reference", "provider", "reference"),)

    provider: str = Field(sa_type=Name, primary_key=True)
    alias: str = Field(sa_type=Name, primary_key=True)
    reference: str = Field(sa_type=Name)


class ReversalRow(SQLModel, table=True):
    """What a provider has taken back. app/orders/money.py explains the columns."""

    __tablename__ = "reversals"
    __table_args__ = (
        Index("reversals_by_time", "moved_at"),
        partial_index("reversals_failed", "failed_at", where="failed_at IS NOT NULL"),
    )

    provider: str = Field(sa_type=Name, primary_key=True)
    payment_reference: str = Field(sa_type=Name, primary_key=True)
    reference: str = Field(sa_type=Name, primary_key=True)
    moved_at: int = Field(sa_type=BigInteger)
    counted: int = Field(sa_type=BigInteger)
    booked: int = Field(sa_type=BigInteger)
    amount: int | None = Field(sa_type=BigInteger)
    total: int | None = Field(sa_type=BigInteger)
    captured: int | None = Field(sa_type=BigInteger)
    failed_at: int | None = Field(sa_type=BigInteger)
    is_revoked: bool
    may_be_release: bool
    is_undone: bool
    currency: str = Field(sa_type=Text)
    reason: str = Field(sa_type=Text)
    failure: str | None = Field(sa_type=Text)
    send_key: str | None = Field(sa_type=Text)
    payment_id: str | None = Field(sa_type=Name)


class RefundCallRow(QueueRow, table=True):
    """A refund that is on its way. See app/orders/refund_calls.py."""

    __tablename__ = "refund_calls"
    __table_args__ = (Index("refund_calls_to_make", "provider", "next_at"),)

    refund_id: str = Field(sa_type=Name, primary_key=True)
    provider: str = Field(sa_type=Name)


class LookUpRow(QueueRow, table=True):
    """A payment that a hint has named. See app/orders/look_ups.py."""

    __tablename__ = "look_ups"
    __table_args__ = (Index("look_ups_to_make", "party", "next_at"),)

    id: str = Field(sa_type=Name, primary_key=True)
    party: str = Field(sa_type=Name)
    provider: str = Field(sa_type=Text)
    reference: str = Field(sa_type=Text)
    topic: str = Field(sa_type=Text)
    order_id: str | None = Field(sa_type=Text)
    hints: int


class RefundRow(SQLModel, table=True):
    __tablename__ = "refunds"
    __table_args__ = (
        Index("refunds_by_order", "order_id", "seq"),
        Index("refunds_by_time", "created_at", "seq"),
        partial_index("refunds_by_reference", "reference", where="reference IS NOT NULL"),
        Index("refunds_by_payment", "payment_id"),
        partial_index("refunds_by_settled_at", "settled_at", where="settled_at IS NOT NULL"),
        by_time("refunds", "kept_at"),
        Index("refunds_by_status", "status", "seq"),
        partial_index(
            "refunds_unsettled", "status", "created_at", "seq", where="status <> 'settled'"
        ),
        NEVER_REUSED,
    )

    seq: int = Field(sa_type=Serial, primary_key=True)
    amount: int = Field(sa_type=BigInteger)
    created_at: int = Field(sa_type=BigInteger)
    settled_at: int | None = Field(sa_type=BigInteger)
    id: str = Field(sa_type=Name, unique=True)
    order_id: str | None = Field(sa_type=Name, foreign_key="orders.id")
    payment_id: str = Field(sa_type=Name, foreign_key="payments.id")
    currency: str = Field(sa_type=Text)
    reason: str = Field(sa_type=Text)
    status: str = Field(sa_type=Name)
    kept_at: int | None = Field(default=None, sa_type=BigInteger)
    reference: str | None = Field(default=None, sa_type=Text)
    note: str | None = Field(default=None, sa_type=Text)
    sent_at: int | None = Field(default=None, sa_type=BigInteger)
    failed_at: int | None = Field(default=None, sa_type=BigInteger)
    was_called: bool = Field(default=False, sa_column_kwargs=FALSE_BY_DEFAULT)
    confirmed: int = Field(default=0, sa_type=BigInteger, sa_column_kwargs={"server_default": "0"})
    send_key: str | None = Field(default=None, sa_type=Text)
    failure: str | None = Field(default=None, sa_type=Text)
    reversal: str | None = Field(default=None, sa_type=Text)
    moved_to: str | None = Field(default=None, sa_type=Text)
    closed_by: str | None = Field(default=None, sa_type=Text)


class AttemptRow(SQLModel, table=True):
    """A checkout that the shop has started."""

    __tablename__ = "attempts"
    __table_args__ = (
        Index("attempts_by_reference", "provider", "reference", unique=True),
        Index("attempts_by_order", "order_id", "seq"),
        partial_index("attempts_to_call", "call_at", where="call_at IS NOT NULL"),
        NEVER_REUSED,
    )

    seq: int = Field(sa_type=Serial, primary_key=True)
    created_at: int = Field(sa_type=BigInteger)
    closed_at: int | None = Field(sa_type=BigInteger)
    call_at: int | None = Field(sa_type=BigInteger)  # unused
    called_at: int | None = Field(sa_type=BigInteger)  # unused
    calls: int
    waiting_since: int | None = Field(default=None, sa_type=BigInteger)  # unused
    said_open: bool = Field(default=False, sa_column_kwargs=FALSE_BY_DEFAULT)
    id: str = Field(sa_type=Name, unique=True)
    order_id: str = Field(sa_type=Name, foreign_key="orders.id")
    provider: str = Field(sa_type=Name)
    reference: str = Field(sa_type=Name)
    status: str = Field(sa_type=Name)
    progress: str | None = Field(default=None, sa_type=Text)
    last_word: str | None = Field(default=None, sa_type=Text)
    amount: int | None = Field(default=None, sa_type=BigInteger)
    close_asked: bool = Field(default=False, sa_column_kwargs=FALSE_BY_DEFAULT)
    former_reference: str | None = Field(default=None, sa_type=Text)


class PaceRow(SQLModel, table=True):
    """When the next call to a provider may be made, and how a 429 has slowed the calls."""

    __tablename__ = "paces"

    name: str = Field(sa_type=Name, primary_key=True)
    next_us: int = Field(sa_type=BigInteger)  # epoch microseconds
    slowed_at: int = Field(sa_type=BigInteger)
    slowed_gap_us: int = Field(sa_type=BigInteger)  # between calls, as of `slowed_at`


class EventBatchRow(SQLModel, table=True):
    """The events of one type that one transaction wrote.

    The sequencer gives the batch its place in the feed after the commit: one write, however
    many events it holds. Event `n` (from 1) is then at `last_position - size + n`.
    """

    __tablename__ = "event_batches"
    __table_args__ = (
        partial_index("batches_to_place", "id", where="last_position IS NULL"),
        partial_index("batches_in_feed", "last_position", where="last_position IS NOT NULL"),
        partial_index(
            "batches_by_type", "type", "last_position", where="last_position IS NOT NULL"
        ),
        NEVER_REUSED,
    )

    id: int = Field(sa_type=Serial, primary_key=True)
    written_at: int = Field(sa_type=BigInteger)
    last_position: int | None = Field(sa_type=BigInteger)
    size: int
    type: str = Field(sa_type=Name)
    # The ids of the receivers whose deliveries were queued with the events, and not from the feed.
    queued_for: str | None = Field(default=None, sa_type=Text)


class EventRow(SQLModel, table=True):
    """Holds the fields of an order that can change again. The rest is read from `orders`,
    or from `past_terms`.
    """

    __tablename__ = "events"
    __table_args__ = (Index("events_by_order", "order_seq"),)

    batch_id: int = Field(sa_type=BigInteger, primary_key=True)
    n: int = Field(primary_key=True)
    version: int
    order_seq: int = Field(sa_type=BigInteger)  # 0 for an event about no order
    expires_at: int = Field(sa_type=BigInteger)
    amount_received: int = Field(sa_type=BigInteger)
    amount_kept: int = Field(sa_type=BigInteger)
    amount_refund_due: int = Field(sa_type=BigInteger)
    amount_refunded: int = Field(sa_type=BigInteger)
    status: str = Field(sa_type=Name)
    held_by: str | None = Field(default=None, sa_type=Text)
    # Also names the payment's first refund. Or the id of a later one, a reminder or an attempt.
    payment_id: str | None = Field(sa_type=Name)
    as_told: str | None = Field(default=None, sa_type=Text)  # that row, if it has changed since
    actor: str | None = Field(default=None, sa_type=Text)


class FeedRow(SQLModel, table=True):
    """One row: the feed holds the positions after `pruned`, up to `head`.

    `stamp` is that of the last batch pruned, kept so that a cursor there can still be checked.
    `stamped_position` is where that batch ended: 0.1.0 moved `pruned` and left the stamp.
    `unstamped_until` is when 0.1.0 last ran, and so last handed out a cursor with no stamp.
    """

    __tablename__ = "feed"

    id: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    head: int = Field(sa_type=BigInteger)
    pruned: int = Field(sa_type=BigInteger)
    stamped_position: int | None = Field(default=None, sa_type=BigInteger)
    stamp: int | None = Field(default=None, sa_type=BigInteger)
    unstamped_until: int | None = Field(default=None, sa_type=BigInteger)


class ReceiverRow(SQLModel, table=True):
    """A webhook URL, and the feed position up to which its deliveries have been queued."""

    __tablename__ = "receivers"

    id: str = Field(sa_type=Name, primary_key=True)  # a hash: the URL may hold a secret
    position: int = Field(sa_type=BigInteger)
    seen_at: int = Field(sa_type=BigInteger)
    url: str = Field(sa_type=Text)  # without user, password and query
    url_hash: str | None = Field(default=None, sa_type=Text)  # with today's query, if not the id
    first_position: int | None = Field(default=None, sa_type=BigInteger)


class DeliveryRow(QueueRow, table=True):
    """An event that a receiver has not yet accepted. `next_at` is null once retries are over."""

    __tablename__ = "deliveries"
    __table_args__ = (
        partial_index("deliveries_to_send", "receiver_id", "next_at", where="next_at IS NOT NULL"),
        Index("deliveries_by_event", "batch_id", "n", "receiver_id", unique=True),
        NEVER_REUSED,
    )

    seq: int = Field(sa_type=Serial, primary_key=True)
    receiver_id: str = Field(sa_type=Name)
    batch_id: int = Field(sa_type=BigInteger)
    n: int
    position: int | None = Field(default=None, sa_type=BigInteger)  # unused
    refused_alone: bool | None = None  # unused


class NightlyRunRow(SQLModel, table=True):
    """One night's `sweep` or `audit`. Whoever holds the row's lease runs it."""

    __tablename__ = "nightly_runs"

    job: str = Field(sa_type=Name, primary_key=True)
    due_at: int = Field(sa_type=BigInteger, primary_key=True)
    tries: int  # also tells the lease's holder from one that has lost it
    leased_until: int = Field(sa_type=BigInteger)
    started_at: int = Field(sa_type=BigInteger)
    finished_at: int | None = Field(sa_type=BigInteger)
    ok: bool | None
    summary: str = Field(sa_type=Text)


class KeyRow(SQLModel, table=True):
    __tablename__ = "api_keys"
    __table_args__ = (
        partial_index("keys_by_name", "name", where="revoked_at IS NULL", unique=True),
    )

    hash: str = Field(sa_type=Name, primary_key=True)
    name: str = Field(sa_type=Name)
    role: str = Field(sa_type=Text)
    created_at: int = Field(sa_type=BigInteger)
    revoked_at: int | None = Field(sa_type=BigInteger)


class SessionRow(SQLModel, table=True):
    """A browser that is signed in to the console."""

    __tablename__ = "sessions"

    hash: str = Field(sa_type=Name, primary_key=True)
    key_id: str = Field(sa_type=Text)
    ends_at: int = Field(sa_type=BigInteger)


class ActivityRow(SQLModel, table=True):
    __tablename__ = "activity"
    __table_args__ = (
        Index("activity_by_time", "done_at", "seq"),
        Index("activity_by_order", "order_id", "seq"),
        NEVER_REUSED,
    )

    seq: int = Field(sa_type=Serial, primary_key=True)
    done_at: int = Field(sa_type=BigInteger)
    amount: int | None = Field(sa_type=BigInteger)
    ends_at: int | None = Field(sa_type=BigInteger)
    count: int | None
    order_id: str | None = Field(sa_type=Name)
    actor: str = Field(sa_type=Text)
    action: str = Field(sa_type=Text)
    subject: str | None = Field(sa_type=Text)
    currency: str | None = Field(sa_type=Text)


class ProcessRow(SQLModel, table=True):
    """A process's heartbeat. The row outlasts its process by a day."""

    __tablename__ = "processes"

    id: str = Field(sa_type=Name, primary_key=True)
    role: str = Field(sa_type=Text)
    host: str = Field(sa_type=Text)
    pid: int
    started_at: int = Field(sa_type=BigInteger)
    seen_at: int = Field(sa_type=BigInteger)
    running: bool
    # The newest schema that it knows; null for 0.1.0.
    schema_version: str | None = Field(None, sa_type=Text)
    parties: str | None = Field(None, sa_type=Text)  # whom it can call, with spaces between
    has_intake: bool | None = None  # whether it is set up to read the orders topic
    intake_error: str | None = Field(None, sa_type=Text)
    disk_error: str | None = Field(None, sa_type=Text)  # of a write that has just found no room


class CircuitRow(SQLModel, table=True):
    """Calls to someone are failing. The row is deleted when it works again."""

    __tablename__ = "circuits"

    name: str = Field(sa_type=Name, primary_key=True)
    opened_at: int = Field(sa_type=BigInteger)
    failed_at: int = Field(sa_type=BigInteger)
    probe_at: int = Field(sa_type=BigInteger)
    probes: int
    cause: str = Field(sa_type=Text)
    is_open: bool | None = None  # so many have failed that only probes are sent


class IncidentRow(SQLModel, table=True):
    """How often something that needs a person happened in one minute, and its last instance."""

    __tablename__ = "incidents"

    kind: str = Field(sa_type=Name, primary_key=True)
    minute: int = Field(sa_type=BigInteger, primary_key=True)
    times: int = Field(sa_type=BigInteger)
    detail: str = Field(sa_type=Text)


class HistogramRow(SQLModel, table=True):
    """One process's `lateness` or `latency` in one minute: a kit Histogram, as JSON."""

    __tablename__ = "spreads"

    minute: int = Field(sa_type=BigInteger, primary_key=True)
    name: str = Field(sa_type=Name, primary_key=True)
    process_id: str = Field(sa_type=Name, primary_key=True)
    times: str = Field(sa_type=Text)


class EventCountRow(SQLModel, table=True):
    """Kept by the sequencer, so that it counts every event once."""

    __tablename__ = "event_counts"

    minute: int = Field(sa_type=BigInteger, primary_key=True)
    type: str = Field(sa_type=Name, primary_key=True)
    events: int = Field(sa_type=BigInteger)


def _leave_room(table: str, relation: str, percent_full: int) -> None:
    roomy = DDL(f"ALTER {relation} SET (fillfactor = {percent_full})")  # type: ignore[no-untyped-call]
    event.listen(SQLModel.metadata.tables[table], "after_create", roomy.execute_if("postgresql"))


# Ending an order adds a second row version, and a second entry to each of these indexes, beside
# the first. With room left for them, a burst neither moves rows to new pages nor splits pages.
# The price is disk: `orders` is about twice as large.
_leave_room("orders", "TABLE orders", 48)
_leave_room("orders", "INDEX orders_pkey", 45)
_leave_room("orders", "INDEX orders_id_key", 45)
_leave_room("orders", "INDEX orders_by_time", 45)
_leave_room("events", "INDEX events_by_order", 45)
