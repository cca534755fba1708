"""Writes that belong together, each reading what the earlier ones returned.

PostgreSQL gets them as one statement, so it takes one round trip, and holds no lock while a client
could freeze. SQLite gets them one after another in one transaction, with the earlier rows as JSON.
A step must not read what another has written to a table, since only SQLite would show it.
"""

import re
from collections.abc import Mapping, Sequence

from app.db.sql import Sql

_NO_FSYNC = "(SELECT set_config('synchronous_commit', 'off', true)) IS NOT NULL"


class Chain:
    """`steps` are named as the tables that later steps and `results` read. If the first returns no
    rows, nothing may happen. A pair of texts is one for PostgreSQL and one for SQLite.

    A chain that is not `durable` waits for no fsync, and a crash of the database may undo it.
    """

    def __init__(
        self,
        steps: Mapping[str, str | tuple[str, str]],
        results: Sequence[str] = (),
        durable: bool = True,
    ) -> None:
        self.durable = durable
        self.result_count = len(results)
        pairs = {
            name: (text, text) if isinstance(text, str) else text for name, text in steps.items()
        }
        clauses = ", ".join(f"{name} AS ({text})" for name, (text, _) in pairs.items())
        only_if = "" if durable else f" WHERE {_NO_FSYNC}"
        self.as_one = Sql(f"WITH {clauses} {_select_all(results)}{only_if}")

        texts = {name: text for name, (_, text) in pairs.items()}
        self.steps = {name: _reading_json(text, texts) for name, text in texts.items()}
        self.results = [_reading_json(text, texts) for text in results]


def _select_all(results: Sequence[str]) -> str:
    """Several results come as one row, with each one's rows in a column of JSON."""
    if len(results) == 1:
        return f"SELECT * FROM ({results[0]}) AS result"
    return "SELECT " + ", ".join(
        f"(SELECT json_agg(json_build_array({', '.join(_columns(each))})) FROM ({each}) AS result)"
        for each in results
    )


def _reading_json(text: str, steps: Mapping[str, str]) -> Sql:
    tables = []
    for name in (name for name in steps if re.search(rf"\b(FROM|JOIN) {name}\b", text)):
        fields = (f"value ->> {n} AS {column}" for n, column in enumerate(_columns(steps[name])))
        tables += [
            f"{name} AS NOT MATERIALIZED (SELECT {', '.join(fields)} FROM json_each(:{name}))"
        ]
    return Sql(f"WITH {', '.join(tables)} {text}" if tables else text)


def _columns(statement: str) -> list[str]:
    """Name what a statement returns. An expression must end in `AS name`."""
    innermost, found = re.compile(r"\([^()]*\)"), 1
    while found:
        statement, found = innermost.subn("", statement)
    if "RETURNING" in statement:
        listed = statement.partition("RETURNING")[2]
    else:
        listed = re.split(r"\bFROM\b", statement)[0]
    return [re.findall(r"\w+", item)[-1] for item in listed.split(",")]
