"""Named keys, sessions, the activity and actors, and lists by when an order or a refund ended.

It also notes the database's server. On a large PostgreSQL database, app/db/migrate.py has
built the indexes of old tables already.
"""

import sqlalchemy as sa
from alembic import op

from app.db.migrate import lock_briefly
from app.db.online_indexes import INDEXES_OF_0009

revision = "0009"
down_revision = "0008"

BIG = sa.BigInteger()
NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    create_tables()
    lock_briefly(op.get_bind(), "events", "installation", "orders", "refunds")
    for name in ("server", "server_since"):
        op.add_column("installation", sa.Column(name, BIG))
    op.add_column("events", sa.Column("actor", sa.Text()))
    op.add_column("refunds", sa.Column("closed_by", sa.Text()))
    schema = sa.inspect(op.get_bind())
    for name, (table, definition) in INDEXES_OF_0009.items():
        if not schema.has_index(table, name):
            op.execute(f"CREATE INDEX {name} ON {table} {definition}")


def create_tables() -> None:
    op.create_table(
        "api_keys",
        sa.Column("hash", NAME, primary_key=True),
        sa.Column("name", NAME, nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("created_at", BIG, nullable=False),
        sa.Column("revoked_at", BIG),
    )
    op.create_table(
        "sessions",
        sa.Column("hash", NAME, primary_key=True),
        sa.Column("key_id", sa.Text(), nullable=False),
        sa.Column("ends_at", BIG, nullable=False),
    )
    op.create_table(
        "activity",
        sa.Column("seq", BIG.with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("done_at", BIG, nullable=False),
        *(sa.Column(name, BIG) for name in ("amount", "ends_at")),
        sa.Column("count", sa.Integer()),
        sa.Column("order_id", NAME),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("actor", "action")),
        *(sa.Column(name, sa.Text()) for name in ("subject", "currency")),
        sqlite_autoincrement=True,
    )
    op.execute("CREATE UNIQUE INDEX keys_by_name ON api_keys (name) WHERE revoked_at IS NULL")
    op.create_index("activity_by_time", "activity", ["done_at", "seq"])
    op.create_index("activity_by_order", "activity", ["order_id", "seq"])
