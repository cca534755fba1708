"""The `release` command."""

from typing import Annotated

import typer
import uvloop
from pydantic import ValidationError

from app.cli.extend import named_ids
from app.cli.operating import AsJson, acting_service, conclude, failing_plainly, note_act, some_of


def release(
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="- reads ids from stdin.")
    ] = None,
    held_by: Annotated[
        str | None,
        typer.Option(metavar="REASON", help="Choose every order held for this, such as attempts."),
    ] = None,
    provider: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only those with an open attempt here.")
    ] = None,
    note: Annotated[str | None, typer.Option(help="Why, kept with each order.")] = None,
    as_json: AsJson = False,
) -> None:
    """Time held orders out now, flagged if someone had not answered."""
    from app.db.trust import wait_until_settled
    from app.orders.pause import read_pause
    from app.schemas.requests import NewRelease
    from app.timeouts import release

    if bool(ids) == (held_by is not None):
        raise typer.BadParameter("choose orders in one way: by id, or with --held-by")
    named = named_ids(ids) if ids else None
    given = {"held_by": held_by, "provider": provider, "note": note}
    try:
        asked = NewRelease.model_validate(given | {"order_ids": [] if ids else None})
    except ValidationError as failure:
        error = failure.errors()[0]
        flag = f"--{error['loc'][0]}".replace("_", "-")
        raise typer.BadParameter(
            error["msg"].removeprefix("Value error, "), param_hint=flag
        ) from None

    async def run() -> tuple[list[str], bool]:
        async with acting_service() as service:
            await wait_until_settled(service.database)
            ended = await release.release(
                service.ledger, named, asked.held_by, asked.provider, asked.note
            )
            if ended:
                only = ended[0] if len(ended) == 1 else None
                await note_act(service.database, "order.release", order_id=only, count=len(ended))
            return ended, (await read_pause(service.database)).is_on

    with failing_plainly(as_json):
        ended, is_paused = uvloop.run(run())
    lines = [
        f"Released {len(ended):,}: {some_of(ended, len(ended))}" if ended else "Released none."
    ]
    if held_by and provider and not (ended or is_paused):
        lines += [f"No order that is held as {held_by} has an open attempt at {provider}."]
    if skipped := sorted(set(named or ()).difference(ended)):
        examples = some_of(skipped, len(skipped))
        elsewhere = f", or with no open attempt at {provider}" if provider else ""
        why = "paused" if is_paused else f"unknown, ended, or not due{elsewhere}"
        lines += [f"Skipped {len(skipped):,} ({why}): {examples}"]
    if is_paused:
        lines += ["Timeouts are paused. `orderclock resume` ends the pause."]
    conclude(
        not (skipped or is_paused), {"released": len(ended), "skipped": skipped}, lines, as_json
    )
