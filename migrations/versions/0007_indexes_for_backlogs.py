"""Indexes that keep lists quick while pending orders, held orders or due refunds add up.

On a large PostgreSQL database, app/db/migrate.py has built the first two already.
"""

import sqlalchemy as sa
from alembic import op

from app.db.migrate import lock_briefly
from app.db.online_indexes import INDEXES_OF_0007

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    lock_briefly(op.get_bind(), "orders", "refunds", "timeouts")
    schema = sa.inspect(op.get_bind())
    for name, (table, definition) in INDEXES_OF_0007.items():
        if not schema.has_index(table, name):
            op.execute(f"CREATE INDEX {name} ON {table} {definition}")
    op.execute("CREATE INDEX timeouts_by_state ON timeouts (state, order_seq) WHERE taken_at > 0")
