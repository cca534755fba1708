"""The `pause` and `resume` commands. They need only the database, so they work before any start."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated

import typer
import uvloop

from app.cli.extend import parse_span
from app.cli.operating import AsJson, conclude, failing_plainly
from app.cli.run import configured
from app.kit.times import format_time
from app.orders.errors import Invalid
from app.orders.models import Deadline

if TYPE_CHECKING:
    from app.db.base import Database
    from app.orders.store.gates import Period


def pause(
    for_: Annotated[
        int,
        typer.Option("--for", parser=parse_span, metavar="SPAN", help="As in 30m; 24h at most."),
    ],
    note: Annotated[str | None, typer.Option(help="Why, for whoever is on call.")] = None,
    as_json: AsJson = False,
) -> None:
    """Let no order time out for a while. Payments are still recorded."""
    from app.orders import pause
    from app.schemas import fields

    try:
        note = note and fields.text(0, 500)(note)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--note") from None
    try:
        _run(lambda database: pause.pause(database, Deadline(for_), note), as_json)
    except Invalid as error:
        raise typer.BadParameter(error.message, param_hint="--for") from None


def resume(as_json: AsJson = False) -> None:
    """End the pause. Orders that are past their deadline then time out."""
    from app.orders import pause

    _run(pause.resume, as_json)


def _run(change: Callable[["Database"], Awaitable["Period"]], as_json: bool) -> None:
    from app.db.connect import open_database
    from app.schemas import answers

    async def run() -> "Period":
        async with open_database(configured().database, 2) as database:
            return await change(database)

    with failing_plainly(as_json):
        period = uvloop.run(run())
    paused = f"Timeouts are paused until {format_time(period.ends_at)}, or `orderclock resume`."
    line = paused if period.is_on else "Timeouts are not paused."
    conclude(True, answers.Pause.during(period), [line], as_json)
