"""Money that follows the provider: near misses, reversals, and refunds that are sent.

On a large PostgreSQL database, app/db/migrate.py has built the indexes already. SQLite rewrites
`refunds`, since it cannot drop a constraint. app/db/tables.py explains each addition.
"""

import sqlalchemy as sa
from alembic import op

from app.db.migrate import lock_briefly
from app.db.online_indexes import INDEXES_OF_0006

revision = "0006"
down_revision = "0005"

BIG = sa.BigInteger()
NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    create_tables()
    lock_briefly(op.get_bind(), "events", "orders", "payments", "refunds", "attempts")
    allow_more_refunds()
    add_columns()
    schema = sa.inspect(op.get_bind())
    for name, (table, definition) in INDEXES_OF_0006.items():
        if not schema.has_index(table, name):
            op.execute(f"CREATE INDEX {name} ON {table} {definition}")
    hold_near_misses()


def create_tables() -> None:
    op.create_table(
        "payment_aliases",
        *(sa.Column(name, NAME, primary_key=True) for name in ("provider", "alias")),
        sa.Column("reference", NAME, nullable=False),
    )
    op.create_table(
        "reversals",
        *(
            sa.Column(name, NAME, primary_key=True)
            for name in ("provider", "payment_reference", "reference")
        ),
        *(sa.Column(name, BIG, nullable=False) for name in ("moved_at", "counted", "booked")),
        *(sa.Column(name, BIG) for name in ("amount", "total", "captured", "failed_at")),
        *(
            sa.Column(name, sa.Boolean(), nullable=False)
            for name in ("is_revoked", "may_be_release", "is_undone")
        ),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("currency", "reason")),
        *(sa.Column(name, sa.Text()) for name in ("failure", "send_key")),
        sa.Column("payment_id", NAME),
    )
    op.create_table(
        "refund_calls",
        sa.Column("refund_id", NAME, primary_key=True),
        sa.Column("provider", NAME, nullable=False),
        sa.Column("queued_at", BIG, nullable=False),
        *(sa.Column(name, BIG) for name in ("next_at", "not_before", "leased_by")),
        sa.Column("tries", sa.Integer(), nullable=False),
        sa.Column("last_error", sa.Text()),
    )
    op.create_index("aliases_by_reference", "payment_aliases", ["provider", "reference"])
    op.create_index("reversals_by_time", "reversals", ["moved_at"])
    op.execute("CREATE INDEX reversals_failed ON reversals (failed_at) WHERE failed_at IS NOT NULL")
    op.create_index("refund_calls_to_make", "refund_calls", ["provider", "next_at"])


def allow_more_refunds() -> None:
    """A payment can have several, and can have them before it has an order."""
    bind = op.get_bind()
    if bind.dialect.name == "postgresql":
        uniques = sa.inspect(bind).get_unique_constraints("refunds")
        [name] = (each["name"] for each in uniques if each["column_names"] == ["payment_id"])
        op.execute(f'ALTER TABLE refunds DROP CONSTRAINT "{name}", ALTER order_id DROP NOT NULL')
        return
    kept = """
        seq, amount, created_at, settled_at, id, order_id, payment_id, currency, reason, status,
        kept_at, reference, note
    """
    named = (
        "SELECT sql FROM sqlite_master WHERE type = 'index' AND tbl_name = 'refunds' AND sql <> ''"
    )
    indexes = bind.exec_driver_sql(named).scalars().all()
    op.rename_table("refunds", "orderclock_old_refunds")
    op.execute("""
        CREATE TABLE refunds (
            seq INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, amount BIGINT NOT NULL,
            created_at BIGINT NOT NULL, settled_at BIGINT, id TEXT NOT NULL, order_id TEXT,
            payment_id TEXT NOT NULL, currency TEXT NOT NULL, reason TEXT NOT NULL,
            status TEXT NOT NULL, kept_at BIGINT, reference TEXT, note TEXT,
            UNIQUE (id), FOREIGN KEY (order_id) REFERENCES orders (id),
            FOREIGN KEY (payment_id) REFERENCES payments (id)
        )
    """)
    # First, so that no seq of a deleted refund, which a cursor may hold, comes again.
    op.execute("UPDATE sqlite_sequence SET name = 'refunds' WHERE name = 'orderclock_old_refunds'")
    op.execute(f"INSERT INTO refunds ({kept}) SELECT {kept} FROM orderclock_old_refunds")
    op.drop_table("orderclock_old_refunds")
    for index in indexes:
        op.execute(index)


def add_columns() -> None:
    for table, names in {
        "orders": ("mismatches",),
        "events": ("as_told",),
        "payments": ("mismatch_for", "checkout", "checkout_json"),
        "refunds": ("send_key", "failure", "reversal", "moved_to"),
        "attempts": ("former_reference",),
    }.items():
        for name in names:
            op.add_column(table, sa.Column(name, sa.Text()))
    for table, name in (("refunds", "sent_at"), ("refunds", "failed_at"), ("attempts", "amount")):
        op.add_column(table, sa.Column(name, BIG))
    op.add_column("refunds", sa.Column("confirmed", BIG, nullable=False, server_default="0"))
    for table, name in (
        ("payments", "is_verified"),
        ("payments", "is_guess"),
        ("refunds", "was_called"),
        ("attempts", "close_asked"),
    ):
        op.add_column(
            table, sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false())
        )


def hold_near_misses() -> None:
    """Mark each pending order that is at most 2% short, or whose checkout has paid too little."""
    op.execute("""
        UPDATE payments SET mismatch_for = order_id WHERE outcome = 'partial' AND EXISTS (
            SELECT 1 FROM orders o WHERE o.id = payments.order_id AND o.status = 'pending' AND (
                (o.amount - o.amount_kept) * 50 <= o.amount
                OR EXISTS (SELECT 1 FROM attempts WHERE order_id = o.id AND status = 'paid')
            )
        )
    """)
    op.execute("""
        UPDATE orders SET mismatches = (
            SELECT max(id) FROM payments WHERE order_id = orders.id AND mismatch_for IS NOT NULL
        ) WHERE id IN (
            SELECT mismatch_for FROM payments WHERE outcome = 'partial' AND mismatch_for IS NOT NULL
        )
    """)
