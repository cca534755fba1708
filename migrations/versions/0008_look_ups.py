"""Look-ups of the payments that unsigned callbacks name."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

BIG = sa.BigInteger()
NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "look_ups",
        sa.Column("id", NAME, primary_key=True),
        sa.Column("party", NAME, nullable=False),
        sa.Column("queued_at", BIG, nullable=False),
        *(sa.Column(name, BIG) for name in ("next_at", "not_before", "leased_by")),
        *(sa.Column(name, sa.Integer(), nullable=False) for name in ("tries", "hints")),
        *(
            sa.Column(name, sa.Text(), nullable=False)
            for name in ("provider", "reference", "topic")
        ),
        *(sa.Column(name, sa.Text()) for name in ("order_id", "last_error")),
    )
    op.create_index("look_ups_to_make", "look_ups", ["party", "next_at"])
