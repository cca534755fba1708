"""What a database URL says."""

import os
import re
from itertools import cycle
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from app.db.postgres_options import ESCAPE_PASSWORD, check_files, read_options, system_trust
from app.kit.urls import without_secrets

_POSTGRES = ("postgres", "postgresql", "postgis", "pgsql", "jdbc:postgresql")
_MALFORMED = "the host or port is malformed: write host:5432"


def check_database_url(url: str) -> str:
    scheme, separator, rest = url.strip().partition("://")
    family = scheme.lower().partition("+")[0] if separator else ""
    if family in _POSTGRES:
        _check_postgres(rest)
        return f"postgresql://{rest}"
    if family == "sqlite" and rest.startswith("/"):
        if rest in ("/", "/:memory:"):
            raise ValueError("name a file, as in sqlite:///orders.db: orders must outlive a crash")
        return f"sqlite://{rest}"
    raise ValueError("write postgresql://user:password@host:5432/name or sqlite:///path")


def check_schema_name(name: str) -> str:
    """The name goes into SQL between double quotes, so nothing in it may need an escape."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,62}", name):
        raise ValueError(
            "a schema's name is up to 63 letters, digits, _ and -, and starts with a letter or _"
        )
    if name.lower().startswith("pg_") or name.lower() == "information_schema":
        raise ValueError("that schema's name is reserved by PostgreSQL: try orderclock")
    return name


def _check_postgres(rest: str) -> None:
    address, _, query = rest.partition("?")
    authority, slash, database = address.partition("/")
    cut_at_question_mark = "@" in query and ":" in authority and not ("@" in authority or slash)
    if authority.count("@") > 1 or "@" in database or "#" in rest or cut_at_question_mark:
        raise ValueError(ESCAPE_PASSWORD)
    login, _, hosts = authority.rpartition("@")
    options = read_options(query)
    try:
        urlsplit(f"//{authority}")
        for listed in filter(None, (hosts, options.get("host"))):
            for host in listed.split(","):
                _ = host[0], urlsplit(f"//{host}").port
        for port in options.get("port", "5432").split(","):
            _ = int(port), urlsplit(f"//host:{port}").port
    except (ValueError, IndexError):
        # Not the library's message: in a mangled URL, the "port" can be the password.
        raise ValueError(_MALFORMED) from None
    user, _, password = login.partition(":")
    stated = {"user": user, "password": password, "dbname": database, "database": database}
    for name, value in stated.items():
        if value and options.get(name, unquote(value)) != unquote(value):
            raise ValueError(f"its option {name} contradicts the URL itself: remove one of them")
    if "schema" in options:
        check_schema_name(options["schema"])
    check_files(options)


def sqlite_path(url: str) -> Path | None:
    """Return the file of a SQLite URL, or None for PostgreSQL."""
    return Path(url.removeprefix("sqlite:///")) if url.startswith("sqlite:") else None


def in_schema(url: str, schema: str) -> str:
    """The schema travels in the URL, so that no connection can be opened without it."""
    return f"{url}{'&' if '?' in url else '?'}schema={schema}"  # of two, the last one counts


def schema_of(url: str) -> str | None:
    name = None if sqlite_path(url) else read_options(url.partition("?")[2]).get("schema")
    return name and check_schema_name(name)


def describe_database(url: str) -> str:
    schema = schema_of(url)
    return f"{without_secrets(url)} (schema {schema})" if schema else without_secrets(url)


def postgres_dsn(url: str) -> str:
    address, _, query = url.partition("?")
    options = read_options(query)
    options.pop("schema", None)
    if options.keys() & {"host", "port"}:
        # In libpq these two win over the URL's own host and port. In asyncpg they would lose.
        authority, _, database = address.partition("://")[2].partition("/")
        login, at, hosts = authority.rpartition("@")
        if port := re.fullmatch(r"([^,]*):(\d+)", hosts):
            hosts = port[1]
            options.setdefault("port", port[2])
        if hosts:
            options.setdefault("host", unquote(hosts))
        address = f"postgresql://{login}{at}{database and '/'}{database}"
    return f"{address}?{urlencode(options)}" if options else address


def hosts_of(url: str) -> list[tuple[str, int]]:
    """Return each host that a PostgreSQL URL names, with its port."""
    address, _, query = postgres_dsn(url).partition("?")
    options = dict(parse_qsl(query))
    listed = options.get("host") or urlsplit(address).netloc.rpartition("@")[2]
    names = listed.split(",")
    ports = options.get("port", os.environ.get("PGPORT", "5432")).split(",")
    hosts = []
    for name, port in zip(names, cycle(ports)):
        has_own = re.fullmatch(r"(\[.*\]|[^:]*):(\d+)", name)
        host, its_port = has_own.groups() if has_own else (name, port)
        hosts.append((unquote(host).strip("[]"), int(its_port)))
    return hosts


def connect_arguments(url: str) -> dict[str, Any]:
    """Return what asyncpg needs to reach the server. The caller selects the schema."""
    options = read_options(url.partition("?")[2])
    tls = system_trust(options) if options.get("sslrootcert") == "system" else None
    return {"dsn": postgres_dsn(url), "ssl": tls}
