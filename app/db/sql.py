"""Statements are written once, in PostgreSQL's dialect, with `:named` parameters.

SQLite reads the same text once these phrases are respelled:

    now_ms()                            the database's clock, in epoch milliseconds
    server_id()                         changes when the server restarts or is replaced
    = ANY(:ids)                         membership of a list
    = ANY(string_to_array(:ids, ' '))   the same, sent more cheaply, if no member holds a space
    = ANY(ARRAY(SELECT ...))            a subquery that runs once, which IN does not promise
    greatest(a, b)                      the larger of values that are not null
    ctid                                where a row lies
    json_to_recordset(:rows) AS t(...)  a list of records as a table; see `records`
    FOR NO KEY UPDATE [SKIP LOCKED]     dropped: a SQLite writer holds the whole database

Only whole words are respelled, and nothing inside quotes or a comment is touched. Any other
difference is written out in `for_sqlite`.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, get_args

import msgspec

_POSTGRES_NOW = "CAST(floor(date_part('epoch', statement_timestamp()) * 1000) AS bigint)"
_SQLITE_NOW = "CAST(round((julianday('now') - 2440587.5) * 86400000) AS integer)"

_POSTGRES_SERVER = "CAST(date_part('epoch', pg_postmaster_start_time()) * 1000 AS bigint)"

_QUOTED = r"""'(?:[^']|'')*'|"[^"]*"|--[^\n]*"""
_PARAMETER = r"(?<![:\w]):(\w+)"
_NOW = r"\bnow_ms\(\)"
_SERVER = r"\bserver_id\(\)"
_WORDS = r"\bstring_to_array\(:(\w+), ' '\)"
_RECORDS = r"\bjson_to_recordset\(:(\w+)\) AS (\w+)\(([^)]*)\)"


class Sql:
    """One statement, ready for either database. `for_sqlite` is for when the two must differ."""

    def __init__(self, text: str, for_sqlite: str | None = None) -> None:
        for_postgres = _replace(_SERVER, _POSTGRES_SERVER, _replace(_NOW, _POSTGRES_NOW, text))
        self.postgres, self._postgres_names = _number(for_postgres, "$")
        self.sqlite, self._sqlite_names = _number(_respell_for_sqlite(for_sqlite or text), "?")
        self._encoders: dict[str, Callable[[Any], str]] = {
            **{match[1]: _json for match in re.finditer(_RECORDS, text)},
            **{match[1]: " ".join for match in re.finditer(_WORDS, text)},
        }

    def postgres_arguments(self, values: Mapping[str, Any]) -> list[Any]:
        encoders, names = self._encoders, self._postgres_names
        return [encoders[n](values[n]) if n in encoders else values[n] for n in names]

    def sqlite_arguments(self, values: Mapping[str, Any]) -> list[Any]:
        arguments = (values[name] for name in self._sqlite_names)
        return [_json(value) if isinstance(value, list | tuple) else value for value in arguments]


def columns(record: type[msgspec.Struct]) -> str:
    """List a record's fields, in the order that its constructor takes them."""
    return ", ".join(record.__struct_fields__)


def records(record: type[msgspec.Struct], only: Iterable[str] | None = None) -> str:
    """Return a FROM item that shows the parameter `rows`, a list of records, as the table `t`."""
    return f"json_to_recordset(:rows) AS t({declared(record, only)})"


def declared(record: type[msgspec.Struct], only: Iterable[str] | None = None) -> str:
    """List a record's fields with their SQL types."""
    types = {field.name: _sql_type(field.type) for field in msgspec.structs.fields(record)}
    return ", ".join(f"{name} {types[name]}" for name in only or types)


def upsert(table: str, record: type[msgspec.Struct], *changing: str) -> Sql:
    """The record's first field is its key."""
    # SQLite needs the first WHERE to tell ON CONFLICT from the ON of a join.
    return Sql(f"""
        INSERT INTO {table} ({columns(record)})
        SELECT {columns(record)} FROM {records(record)} WHERE true
        ON CONFLICT ({record.__struct_fields__[0]})
        DO UPDATE SET {", ".join(f"{c} = excluded.{c}" for c in changing)}
    """)


def _sql_type(annotation: object) -> str:
    kinds = get_args(annotation) or (annotation,)
    return "boolean" if bool in kinds else "bigint" if int in kinds else "text"


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _replace(pattern: str, new: str | Callable[[re.Match[str]], str], text: str) -> str:
    """Like `re.sub`, but passes over quotes and comments."""

    def replace(match: re.Match[str]) -> str:
        if match["quoted"]:
            return match[0]
        return new(match) if callable(new) else match.expand(new)

    return re.sub(f"{pattern}|(?P<quoted>{_QUOTED})", replace, text)


def _number(text: str, sign: str) -> tuple[str, list[str]]:
    """Return the text with numbered parameters, and their names in that order."""
    numbers: dict[str, int] = {}

    def numbered(match: re.Match[str]) -> str:
        return f"{sign}{numbers.setdefault(match[1], len(numbers) + 1)}"

    return _replace(_PARAMETER, numbered, text), list(numbers)


def _respell_for_sqlite(text: str) -> str:
    for pattern, new in _FOR_SQLITE.items():
        text = _replace(pattern, new, text)
    return text


def _as_subquery(match: re.Match[str]) -> str:
    names = (column.split()[0] for column in match[3].split(","))
    fields = ", ".join(f"json_extract(value, '$.{name}') AS {name}" for name in names)
    return f"(SELECT {fields} FROM json_each(:{match[1]})) AS {match[2]}"


_FOR_SQLITE: dict[str, str | Callable[[re.Match[str]], str]] = {
    _RECORDS: _as_subquery,
    _WORDS: r":\1",
    r"(?<![<>!])= ANY\((:\w+)\)": r"IN (SELECT value FROM json_each(\1))",
    r"(?<![<>!])= ANY\(ARRAY\(": "IN (SELECT * FROM (",
    r"\bgreatest\(": "max(",
    r"(?<!:)\bctid\b": "rowid",
    r"\bFOR NO KEY UPDATE( SKIP LOCKED)?\b": "",
    _NOW: _SQLITE_NOW,
    _SERVER: "0",
}
