"""The `pause` and `resume` commands. They need only the database, so they work before any start."""

from typing import TYPE_CHECKING, Annotated

import typer

from app.cli.extend import parse_span
from app.cli.operating import AsJson, conclude, note_act, with_database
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

    async def start(database: "Database") -> "Period":
        period = await pause.pause(database, Deadline(for_), note)
        await note_act(database, "pause.start", ends_at=period.ends_at)
        return period

    try:
        _show(with_database(start, as_json), as_json)
    except Invalid as error:
        raise typer.BadParameter(error.message, param_hint="--for") from None


def resume(as_json: AsJson = False) -> None:
    """End the pause. Orders that are past their deadline then time out."""
    from app.orders import pause

    async def end(database: "Database") -> "Period":
        if await pause.resume(database):
            await note_act(database, "pause.end")
        return await pause.read_pause(database)

    _show(with_database(end, as_json), as_json)


def _show(period: "Period", as_json: bool) -> None:
    from app.schemas import answers

    paused = f"Timeouts are paused until {format_time(period.ends_at)}, or `orderclock resume`."
    line = paused if period.is_on else "Timeouts are not paused."
    conclude(True, answers.Pause.during(period), [line], as_json)
