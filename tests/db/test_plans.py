"""PostgreSQL keeps a plan that it made at a calm time, and runs it in the next burst."""

import pkgutil
import re
from importlib import import_module

import asyncpg
import msgspec
import pytest

import app.events
import app.orders
import app.timeouts
from app.db.postgres import Postgres, _set_all
from app.db.sql import Sql
from app.outbound.table import Table

ENDED_ORDERS = """
    INSERT INTO orders (
        id, status, amount, currency, metadata_json, created_at, expires_at, cancelled_at,
        cancel_reason, version, open_attempts, attempts_unverified,
        amount_received, amount_kept, amount_refund_due, amount_refunded
    )
    SELECT n, 'cancelled', 1, 'USD', '{}', n, n, n, 'timeout', 2, 0, false, 0, 0, 0, 0
    FROM generate_series(1, 20000) AS n;
    INSERT INTO attempts (id, order_id, provider, reference, status, created_at, calls)
    SELECT id, id, 'stripe', id, 'closed', 1, 1 FROM orders
"""
SIFTS_BY_KEY = re.compile(r"\((id|order_id|attempt_id|seq) = ANY \(")


def statements(name, value):
    if isinstance(value, Sql):
        yield name, value
    elif isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from statements(f"{name}.{key}", each)
    elif hasattr(value, "as_one"):
        yield name, value.as_one
    elif isinstance(getattr(value, "table", None), Table):
        yield from statements(name, vars(value.table))
    elif hasattr(value, "posting"):
        yield from statements(name, vars(value))


def statements_by_key():
    found = {}
    for package in (app.orders, app.timeouts, app.events):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            members = {k: v for k, v in vars(import_module(module.name)).items() if k[:2] != "__"}
            found |= {sql: name for name, sql in statements(module.name, members)}
    return {name: sql.postgres for sql, name in found.items() if "= ANY(" in sql.postgres}


def scans(node):
    if "Index Name" in node:
        yield node
    for child in node.get("Plans", ()):
        yield from scans(child)


@pytest.mark.parametrize("fill", ["SELECT 1", ENDED_ORDERS], ids=["new", "all_ended"])
async def test_no_statement_walks_a_whole_index_to_find_its_ids(migrated, postgres_url, fill):
    connection = await asyncpg.connect(postgres_url)
    await connection.execute(fill)
    await connection.execute("VACUUM ANALYZE")
    await connection.execute(_set_all("SET", None))
    to_check, walks = statements_by_key(), []
    for name, text in to_check.items():
        await connection.execute(f"PREPARE statement AS {text}")
        nulls = ", ".join(["NULL"] * len(set(re.findall(r"\$\d+", text))))
        explain = f"EXPLAIN (FORMAT JSON) EXECUTE statement{f'({nulls})' if nulls else ''}"
        [explained] = msgspec.json.decode(await connection.fetchval(explain))
        await connection.execute("DEALLOCATE statement")
        walks += [
            f"{name} walks {scan['Index Name']}"
            for scan in scans(explained["Plan"])
            if SIFTS_BY_KEY.search(scan.get("Filter", ""))
            and not SIFTS_BY_KEY.search(scan.get("Index Cond", ""))
        ]
    await connection.close()

    assert len(to_check) > 30
    assert not walks, "\n".join(walks)


async def test_a_plan_is_kept_until_a_statement_is_slow(postgres_url, monkeypatch):
    monkeypatch.setattr("app.db.postgres.SLOW_PLAN_SECONDS", 0)
    monkeypatch.setattr("app.db.postgres.SLOW_SECONDS", 3600)
    # The planner works an immutable function out once, so its value tells one plan from the next.
    function = "FUNCTION planned() RETURNS float IMMUTABLE LANGUAGE sql AS 'SELECT random()'"
    which_plan = Sql("SELECT planned()")
    database = await Postgres.open(postgres_url, 1)
    try:
        await database.write(Sql(f"CREATE {function}"))
        first = await database.read(which_plan)
        assert await database.read(which_plan) == first
        monkeypatch.setattr("app.db.postgres.SLOW_SECONDS", 0)
        await database.now()
        assert await database.read(which_plan) != first
    finally:
        await database.close()
