"""Checks of the running installation: its writes, its workers, and every warning of /v1/stats."""

import secrets

from app.db.base import Database, DatabaseDown
from app.db.incidents import count_incidents
from app.db.sql import Sql
from app.events.webhooks.registration import identify
from app.kit.times import SECOND
from app.monitoring.disk import is_disk_full
from app.monitoring.facts import Facts, read_facts
from app.monitoring.warnings import concerns
from app.orders.store.audit_checks import OVERDUE_AFTER
from app.orders.store.overdue import count_overdue
from app.settings import PREFIX, Settings
from app.tools.doctor.finding import Finding

_CHECKED_HERE = ("no_workers", "orders_overdue")  # as `workers` and `deadlines`

_TRIAL = "doctor"  # a kind of incident that nothing reads
_TRIAL_BYTES = 32_000  # too many for the gaps in a page
_UNDO_TRIAL = Sql("DELETE FROM incidents WHERE kind = :kind")


async def check_state(database: Database, settings: Settings) -> list[Finding]:
    writes, disk_error = Finding("writes", "ok", "the database took a write"), None
    try:
        await _try_a_write(database)
    except DatabaseDown as outage:
        disk_error = str(outage) if is_disk_full(outage) else None
        remedy = "check that the database has room, and is neither read-only nor locked"
        writes = Finding("writes", "failed", str(outage), remedy)
    receivers = await identify(database, settings.receivers)
    facts = await read_facts(database, settings.grace_ms, receivers, disk_error)
    return [
        writes,
        _workers(facts),
        await _deadlines(database),
        *([_confirm_hook(facts)] if settings.confirm_url else []),
        *(
            Finding(
                each.code,
                "failed" if each.severity == "critical" else "warning",
                each.cause,
                each.remedy,
            )
            for each in concerns(facts, timer_up=True)  # the timers have checks of their own
            if each.code not in _CHECKED_HERE
        ),
    ]


async def _try_a_write(database: Database) -> None:
    async with database.transaction() as session:
        await count_incidents(session, _TRIAL, secrets.token_hex(_TRIAL_BYTES // 2))
    await database.write(_UNDO_TRIAL, kind=_TRIAL)


def _workers(facts: Facts) -> Finding:
    if facts.workers:
        return Finding("workers", "ok", f"{len(facts.workers)} live")
    if not facts.lacks_workers:
        return Finding("workers", "skipped", "they cannot report while writes fail")
    remedy = "start `orderclock worker` or `orderclock serve`"
    return Finding("workers", "failed", "none is live, so no order will time out", remedy)


def _confirm_hook(facts: Facts) -> Finding:
    check = "confirm hook"
    if facts.worker_has_hook:
        return Finding(check, "ok", "a worker has it")
    if facts.takes_no_writes:
        return Finding(check, "skipped", "workers cannot report while writes fail")
    detail = f"{PREFIX}CONFIRM_URL is set here, but no worker has it"
    return Finding(check, "failed", detail, "set it for every worker, and restart them")


async def _deadlines(database: Database) -> Finding:
    count, oldest_ms = await count_overdue(database, OVERDUE_AFTER)
    if not count:
        return Finding("deadlines", "ok", "no order is overdue")
    detail = f"{count:,} overdue, the oldest by {oldest_ms / SECOND:,.0f} s"
    return Finding("deadlines", "failed", detail, "run `orderclock sweep`; read the workers' logs")
