"""Held orders: their states, the queue of closes, and deliveries that need no feed position.

Only `deliveries` is rewritten, and it holds only what no receiver has accepted yet.
app/db/tables.py explains each addition.
"""

import sqlalchemy as sa
from alembic import op

from app.db.migrate import lock_briefly

revision = "0005"
down_revision = "0004"

BIG = sa.BigInteger()
NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
STATES = "'attempts', 'confirm_hook', 'payment_processing', 'payment_mismatch'"
HELD = 253_402_300_800_000
HEARTBEAT_MARGIN = 6000
NOW_MS = {
    "postgresql": "CAST(floor(extract(epoch FROM clock_timestamp()) * 1000) AS bigint)",
    "sqlite": "CAST(round((julianday('now') - 2440587.5) * 86400000) AS integer)",
}


def upgrade() -> None:
    create_queues()
    renumber_deliveries()
    tables = ("feed", "receivers", "circuits", "processes", "confirmations", "event_batches")
    lock_briefly(op.get_bind(), *tables, "events", "orders", "attempts")
    add_columns()
    carry_over()
    take_over_waiting_orders()


def create_queues() -> None:
    def queue_columns() -> list[sa.Column[int] | sa.Column[str]]:
        return [
            sa.Column("queued_at", BIG, nullable=False),
            *(sa.Column(name, BIG) for name in ("next_at", "not_before", "leased_by", "review_at")),
            sa.Column("tries", sa.Integer(), nullable=False),
            *(sa.Column(name, sa.Text()) for name in ("said", "last_error")),
        ]

    op.create_table(
        "timeouts",
        sa.Column("order_id", NAME, primary_key=True),
        sa.Column("order_seq", BIG, nullable=False),
        sa.Column("state", NAME, nullable=False),
        sa.Column("taken_at", BIG, nullable=False),
        sa.Column("late_ms", BIG),
        sa.Column("told", sa.Text(), nullable=False),
        *queue_columns(),
        sa.CheckConstraint(f"state IN ({STATES})", name="named_state"),
    )
    op.create_table(
        "closes",
        sa.Column("attempt_id", NAME, primary_key=True),
        *(sa.Column(name, NAME, nullable=False) for name in ("order_id", "provider")),
        sa.Column("live", sa.Boolean(), nullable=False),
        sa.Column("asked_at", BIG),
        *queue_columns(),
    )
    op.execute(
        "CREATE INDEX timeouts_to_ask ON timeouts (state, next_at) WHERE next_at IS NOT NULL"
    )
    op.create_index("closes_to_call", "closes", ["provider", "live", "next_at"])
    op.create_index("closes_by_order", "closes", ["order_id"])


def renumber_deliveries() -> None:
    bind = op.get_bind()
    if bind.dialect.name == "postgresql":
        lock_briefly(bind, "deliveries")
        key = sa.inspect(bind).get_pk_constraint("deliveries")["name"]
        op.execute(f'ALTER TABLE deliveries DROP CONSTRAINT "{key}"')
        op.execute("""
            ALTER TABLE deliveries ALTER position DROP NOT NULL,
                ADD seq bigserial PRIMARY KEY, ADD leased_by bigint
        """)
    else:
        kept = """
            position, receiver_id, batch_id, n, queued_at, next_at, tries, last_error, not_before,
            refused_alone
        """
        op.rename_table("deliveries", "orderclock_old_deliveries")
        op.execute("""
            CREATE TABLE deliveries (
                seq INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, position BIGINT,
                receiver_id TEXT NOT NULL, batch_id BIGINT NOT NULL, n INTEGER NOT NULL,
                queued_at BIGINT NOT NULL, next_at BIGINT, tries INTEGER NOT NULL, last_error TEXT,
                not_before BIGINT, refused_alone BOOLEAN, leased_by BIGINT
            )
        """)
        op.execute(f"INSERT INTO deliveries ({kept}) SELECT {kept} FROM orderclock_old_deliveries")
        op.drop_table("orderclock_old_deliveries")
        op.execute("""
            CREATE INDEX deliveries_to_send ON deliveries (receiver_id, next_at)
            WHERE next_at IS NOT NULL
        """)
    by_event = ["batch_id", "n", "receiver_id"]
    op.create_index("deliveries_by_event", "deliveries", by_event, unique=True)


def add_columns() -> None:
    op.add_column("orders", sa.Column("rules", sa.SmallInteger()))
    op.add_column("circuits", sa.Column("is_open", sa.Boolean()))
    op.add_column("feed", sa.Column("unstamped_until", BIG))
    op.add_column("receivers", sa.Column("first_position", BIG))
    for table, name in (
        ("orders", "overruled_by"),
        ("attempts", "progress"),
        ("attempts", "last_word"),
        ("events", "held_by"),
        ("event_batches", "queued_for"),
        ("receivers", "url_hash"),
        ("processes", "parties"),
    ):
        op.add_column(table, sa.Column(name, sa.Text()))


def carry_over() -> None:
    op.execute("""
        INSERT INTO gates (kind, number, started_at, ends_at, earlier_ms, in_force_at)
        SELECT 'confirm_hook', number, started_at, ends_at, earlier_ms, in_force_at
        FROM gates WHERE kind = 'confirm'
    """)
    op.execute(f"""
        UPDATE feed SET unstamped_until = (
            SELECT max(seen_at + CASE WHEN running THEN {HEARTBEAT_MARGIN} ELSE 0 END)
            FROM processes WHERE schema_version IS NULL
        )
    """)


def take_over_waiting_orders() -> None:
    """Copy to the new queues each call that 0.2.0 has planned, or plans while it still runs.

    No later release writes the columns that fire these triggers.
    """
    now = NOW_MS[op.get_bind().dialect.name]
    is_overdue = f"status = 'pending' AND expires_at <= {now}"
    has_debit = """EXISTS (
        SELECT 1 FROM attempts
        WHERE order_id = NEW.order_id AND status = 'open' AND progress = 'processing'
    )"""

    def hold(state: str, next_at: str) -> str:
        return f"""
            INSERT INTO timeouts
                (order_id, order_seq, state, taken_at, late_ms, told, queued_at, next_at, review_at,
                tries)
            SELECT id, seq, {state}, {now}, 0, '', {now}, {next_at}, {next_at}, 0
            FROM orders WHERE id = NEW.order_id AND {is_overdue} ON CONFLICT DO NOTHING;
            UPDATE orders SET check_at = {HELD} WHERE id = NEW.order_id AND check_at <> {HELD}
                AND EXISTS (SELECT 1 FROM timeouts WHERE order_id = NEW.order_id) AND {is_overdue};
        """

    # The next call about a held order can be hours away. So when 0.2.0 ends the order or the
    # attempt, that call is made due, and its result brings the order's rows up to date.
    close = f"""
        INSERT INTO closes
            (attempt_id, order_id, provider, live, queued_at, next_at, review_at, tries)
        SELECT NEW.id, id, NEW.provider, status = 'pending', {now},
            CASE WHEN status = 'pending' THEN {now} ELSE NEW.call_at END,
            CASE WHEN status = 'pending' THEN {now} END, 0
        FROM orders WHERE id = NEW.order_id AND (status <> 'pending' OR {is_overdue})
        ON CONFLICT (attempt_id) DO UPDATE SET next_at = {now}, review_at = {now}
        WHERE closes.live AND NOT excluded.live;
    """
    review = f"UPDATE closes SET next_at = {now}, review_at = {now} WHERE attempt_id = NEW.id;"
    closing = hold(f"CASE WHEN {has_debit} THEN 'payment_processing' ELSE 'attempts' END", "NULL")
    confirming = hold("'confirm_hook'", now)
    planning = "UPDATE OF call_at ON attempts"
    is_planned = "NEW.call_at IS NOT NULL AND NEW.status = 'open'"
    create_trigger("closes", planning, is_planned, closing + close)
    create_trigger("closed", planning, "NEW.status <> 'open'", review)
    create_trigger("confirms", "INSERT ON confirmations", "true", confirming)
    create_trigger("retries", "UPDATE OF asks ON confirmations", "true", confirming)
    op.execute("UPDATE attempts SET call_at = call_at WHERE call_at IS NOT NULL")
    op.execute("UPDATE confirmations SET asks = asks")


def create_trigger(what: str, event: str, condition: str, body: str) -> None:
    name = f"orderclock_take_over_{what}"
    head = f"CREATE TRIGGER {name} AFTER {event} FOR EACH ROW WHEN ({condition})"
    if op.get_bind().dialect.name == "sqlite":
        op.execute(f"{head} BEGIN {body} END")
        return
    op.execute(f"""
        CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN {body} RETURN NULL; END $$
    """)
    op.execute(f"{head} EXECUTE FUNCTION {name}()")
