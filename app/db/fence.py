"""The fence keeps an older release, which runs on during an upgrade, from a blind timeout.

Each timeout stores in `orders.rules` the schema that its process was written for. If that is
older than the database's, a trigger lets only the plainest timeout through. `migrate` moves the
fence with every new schema, so no release has to know the rules of another.
"""

from sqlalchemy import Connection

from app.db.connect import RULES

REFUSAL = "an older release may not time this order out: a newer worker will decide"

_IS_OLDER = (
    f"OLD.status = 'pending' AND NEW.cancel_reason = 'timeout' AND coalesce(NEW.rules, 0) < {RULES}"
)
_GATE_IS_ON = "NEW.cancelled_at < (SELECT max(ends_at) FROM gates WHERE kind = '{}')"
_MIGHT_BE_HELD = f"""
    NEW.open_attempts > 0 OR NEW.unconfirmed OR OLD.amount_received > 0
    OR OLD.mismatches IS NOT NULL
    OR {_GATE_IS_ON.format("pause")}
    OR NOT NEW.confirmed_unpaid AND {_GATE_IS_ON.format("confirm_hook")}
"""
_TRIGGER = "CREATE TRIGGER orderclock_fence AFTER UPDATE OF status ON orders FOR EACH ROW"

# Every release takes SQLSTATE 40000 for a lost race: an API answers 503, and a worker tries later.
_STATEMENTS = {
    "postgresql": (
        f"""
        CREATE OR REPLACE FUNCTION orderclock_fence() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF {_MIGHT_BE_HELD} THEN RAISE '{REFUSAL}' USING ERRCODE = '40000'; END IF;
            RETURN NULL;
        END $$
        """,
        "DROP TRIGGER IF EXISTS orderclock_fence ON orders",
        f"{_TRIGGER} WHEN ({_IS_OLDER}) EXECUTE FUNCTION orderclock_fence()",
    ),
    "sqlite": (
        "DROP TRIGGER IF EXISTS orderclock_fence",
        f"""
        {_TRIGGER} WHEN {_IS_OLDER} AND ({_MIGHT_BE_HELD})
        BEGIN SELECT RAISE(ABORT, '{REFUSAL}'); END
        """,
    ),
}


def move_fence(connection: Connection) -> None:
    for statement in _STATEMENTS[connection.dialect.name]:
        connection.exec_driver_sql(statement)
