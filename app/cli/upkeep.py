"""The `sweep`, `audit` and `doctor` commands."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, get_args

import typer
import uvloop

from app.cli.operating import AsJson, acting_service, aligned, conclude, failing_plainly, some_of
from app.cli.run import configured
from app.embedded.redis import find_private_redis
from app.kit.errors import StartupError

if TYPE_CHECKING:
    from app.upkeep.audit import Findings
    from app.upkeep.full_sweep import Swept


def sweep(
    shard: Annotated[int, typer.Option(min=0, help="Which shard this is, from 0.")] = 0,
    shards: Annotated[int, typer.Option(min=1, max=1024, help="How many share the orders.")] = 1,
    as_json: AsJson = False,
) -> None:
    """End every overdue order now, and make the calls to providers and the shop that are due."""
    from app.upkeep.full_sweep import Shard

    if shard >= shards:
        raise typer.BadParameter("--shard counts from 0, so must be less than --shards")

    async def run() -> "Swept":
        async with acting_service() as service:
            return await service.sweep_alone(Shard(shard, shards))

    with failing_plainly(as_json):
        swept = uvloop.run(run())
    lines = [f"Swept. {swept.summary.capitalize()}."]
    if swept.paused:
        lines.append("Timeouts are paused, so none was made. `orderclock resume` ends the pause.")
    if not swept.ok:
        lines.append("See why with `orderclock audit`, and then `orderclock show ID`.")
    conclude(swept.ok, swept, lines, as_json)


def audit(as_json: AsJson = False) -> None:
    """Check the six promises over the stored data. Exits with 1 on any breach."""
    from app.upkeep.audit import audit_at

    with failing_plainly(as_json):
        found = uvloop.run(audit_at(configured().database))
    conclude(found.ok, found, _verdicts(found), as_json)


def doctor(as_json: AsJson = False) -> None:
    """Check the connections, schema, clocks, timers and workers, and say what to do."""
    from app.tools.doctor import examine
    from app.tools.doctor.finding import Finding
    from app.tools.doctor.setting_names import check_setting_names

    try:
        settings = configured()
    except StartupError as error:
        found = [Finding("settings", "failed", str(error), "correct it in the environment or .env")]
    else:
        private = None if settings.redis_url else find_private_redis(settings.data_dir)
        settings.redis_url = settings.redis_url or private
        found = check_setting_names() + uvloop.run(examine(settings, bool(private)))
    rows: list[tuple[str, str, str]] = []
    for each in found:
        rows.append((each.status, each.check, each.detail))
        rows += [("", "", f"Remedy: {each.remedy}")] if each.remedy else []
    ok = all(each.status != "failed" for each in found)
    conclude(ok, {"checks": found}, aligned(rows), as_json)


def _verdicts(found: "Findings") -> Iterator[str]:
    from app.orders.store.audit_checks import Promise

    yield f"Orders checked: {found.orders:,}. Events in the feed: {found.events:,}."
    for promise in get_args(Promise):
        breaches = [breach for breach in found.breaches if breach.promise == promise]
        yield f"{'BREACHED' if breaches else 'kept':10}{promise.replace('_', ' ').capitalize()}"
        for each in breaches:
            examples = some_of(each.examples, each.count)
            yield f"{'':12}{each.problem} ({each.count:,}): {examples}"
