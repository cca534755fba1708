"""The SQL that every queue shares. Each has a table of its own, with these columns:

    queued_at    when the row was made
    next_at      when it is due. A lease puts it off, so what a dead worker held comes due again.
    not_before   how far a probe, or the party's return, may bring `next_at` forward
    leased_by    the worker whose result counts
    tries, last_error

None of these writes waits for an fsync: if one is lost, a call is made again.
"""

from collections.abc import Mapping, Sequence
from typing import Literal

from app.db.chain import Chain
from app.db.sql import Sql
from app.kit.times import SECOND

LEASE = 3 * SECOND  # how long a dead worker's call waits. A live one renews it each second
PAGE = 5000

# Each line has places of its own, so the second never holds the first up.
Line = Literal["first", "second"]

_LEASED = f"next_at = now_ms() + {LEASE}, not_before = now_ms() + {LEASE}, leased_by = :me"
_IS_FREE = "coalesce(not_before, 0) <= now_ms()"


class Table:
    """`lines` says which rows are in each line, and `may_call` whether this worker can call
    `{party}`. A failed probe counts for the rows that `stood_for` matches, as of `:probed_at`.

    A lease returns a Job's fields with `columns` for its item, and then the rows of `related`.
    """

    def __init__(
        self,
        name: str,
        key: str,
        party: str,
        lines: Mapping[Line, str],
        may_call: str,
        stood_for: str,
        columns: str,
        related: Sequence[str] = (),
    ) -> None:
        self.lines = tuple(lines)
        waiting = f"{name} WHERE {party} = :party AND next_at IS NOT NULL"

        def update(changes: str, where: str) -> Chain:
            steps = {"changed": f"UPDATE {name} SET {changes} WHERE {where} RETURNING {key}"}
            return Chain(steps, ["SELECT count(*) FROM changed"], durable=False)

        def among(chosen: str) -> str:
            return f"{key} = ANY(ARRAY(SELECT {key} FROM {chosen} FOR NO KEY UPDATE SKIP LOCKED))"

        def leasing(chosen: str) -> Chain:
            leased = f"""
                UPDATE {name} SET {_LEASED}
                WHERE {may_call.format(party=":party")} AND {among(f"{chosen} LIMIT :limit")}
                RETURNING {key}, tries, queued_at, now_ms() AS leased_at, {columns}
            """
            jobs = f"SELECT {key}, tries, queued_at, leased_at, {columns} FROM leased"
            return Chain({"leased": leased}, [jobs, *related], durable=False)

        # It steps from party to party in the index, so its cost does not grow with the backlog.
        first = f"SELECT min({party}) FROM {name} WHERE next_at IS NOT NULL"
        soonest = (
            f"(SELECT min(next_at) FROM {name} WHERE {party} = parties.name AND {in_line})"
            for in_line in lines.values()
        )
        self.next_due = Sql(f"""
            WITH RECURSIVE parties (name) AS (
                {first} UNION ALL
                SELECT ({first} AND {party} > parties.name) FROM parties WHERE name IS NOT NULL
            )
            SELECT name, {may_call.format(party="parties.name")}, now_ms(), {", ".join(soonest)}
            FROM parties WHERE name IS NOT NULL
        """)
        self.lease_due = {
            line: leasing(f"{waiting} AND {in_line} AND next_at <= now_ms() ORDER BY next_at")
            for line, in_line in lines.items()
        }
        # The fewest tries first, so that probes rotate, and no bad item hides the party's return.
        self.lease_probe = [
            leasing(f"""
                {name} WHERE {key} = ANY(ARRAY(
                    SELECT {key} FROM {waiting} AND {in_line} AND {_IS_FREE}
                    ORDER BY next_at DESC LIMIT 1000
                )) AND {_IS_FREE} ORDER BY tries, queued_at DESC
            """)
            for in_line in lines.values()
        ]
        self.lease_stood_for = leasing(f"{waiting} AND {_IS_FREE} AND {stood_for}")

        mine = f"{key} = ANY(:keys) AND leased_by = :me"
        self.renew = update(_LEASED, among(f"{name} WHERE {mine}"))
        self.hand_back = update("next_at = queued_at, not_before = NULL, leased_by = NULL", mine)
        later = "next_at = now_ms() + :pause, not_before = now_ms() + :pause, leased_by = NULL"
        self.put_off = update(later, mine)
        earliest = "greatest(now_ms(), coalesce(not_before, 0))"
        self.make_due = update(
            f"next_at = {earliest}", among(f"{waiting} AND next_at > {earliest} LIMIT {PAGE}")
        )
