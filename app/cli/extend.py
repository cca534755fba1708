"""The `extend` command."""

import re
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated

import typer
import uvloop

from app.cli.operating import AsJson, acting_service, conclude, failing_plainly, note_act, some_of
from app.kit.times import format_time, parse_duration, parse_time
from app.orders.models import ORDER_ID, Order

if TYPE_CHECKING:
    from app.upkeep.extension import Extended


def parse_span(text: str) -> int:
    try:
        if (ms := parse_duration(text)) > 0:
            return ms
    except ValueError as error:
        raise typer.BadParameter(f"{text!r} {error}") from None
    raise typer.BadParameter("must be longer than nothing")


def _moment(text: str) -> int:
    try:
        return parse_time(text)
    except ValueError as error:
        raise typer.BadParameter(f"{text!r} {error}") from None


def extend(
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="- reads ids from stdin.")
    ] = None,
    by: Annotated[
        int | None,
        typer.Option(
            parser=parse_span, metavar="SPAN", help="Add this to each deadline, as in 30m."
        ),
    ] = None,
    until: Annotated[
        int | None,
        typer.Option(
            parser=_moment, metavar="TIME", help="Move deadlines to this time. Safe to run again."
        ),
    ] = None,
    due_within: Annotated[
        int | None,
        typer.Option(
            parser=parse_span, metavar="SPAN", help="Choose orders that are due this soon."
        ),
    ] = None,
    provider: Annotated[
        str | None, typer.Option(metavar="NAME", help="Choose orders with an open attempt here.")
    ] = None,
    all_: Annotated[bool, typer.Option("--all", help="Choose every pending order.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would happen, and change nothing.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Give many pending orders more time, as in a provider's outage."""
    from app.upkeep.extension import extend_all, select_pending

    deadline_of = _new_deadline(by, until)
    if [bool(ids), all_, due_within is not None or provider is not None].count(True) != 1:
        raise typer.BadParameter(
            "choose orders in one way: by id, by --due-within and --provider, or with --all"
        )
    named = named_ids(ids) if ids else None

    async def run() -> "Extended":
        async with acting_service(dry_run) as service:
            if until is not None and until <= (now := await service.database.now()):
                raise typer.BadParameter(f"--until must lie ahead: it is now {format_time(now)}")
            ledger = service.ledger
            chosen = await select_pending(ledger, due_within, provider) if named is None else named
            done = await extend_all(ledger, chosen, deadline_of, dry_run)
            if done.extended and not dry_run:
                await note_act(service.database, "order.extend", count=len(done.extended))
            return done

    with failing_plainly(as_json):
        result = uvloop.run(run())
    conclude(result.ok, result, _lines(result), as_json)


def _new_deadline(by: int | None, until: int | None) -> Callable[[Order], int]:
    if by is not None and until is None:
        return lambda order: order.expires_at + by
    if until is not None and by is None:
        return lambda _: until
    raise typer.BadParameter("give either --by or --until")


def named_ids(arguments: list[str]) -> list[str]:
    ids = [each for each in arguments if each != "-"]
    if "-" in arguments:
        ids += sys.stdin.buffer.read().decode("utf-8-sig", "replace").split()
    for id_ in ids:
        if not re.fullmatch(ORDER_ID, id_):
            raise typer.BadParameter(f"{id_[:80]!r} is not an order's id")
    return ids


def _lines(result: "Extended") -> Iterator[str]:
    from app.upkeep.extension import SKIPS

    count = len(result.extended)
    did, skipped = ("Would extend", "Would skip") if result.dry_run else ("Extended", "Skipped")
    yield f"{did} {count:,}: {some_of(result.extended, count)}" if count else f"{did} none."
    if not count and not result.skipped:
        yield "No pending order was chosen. Check the filters: a provider's name must be exact."
    for reason, ids in result.skipped.items():
        yield f"{skipped} {len(ids):,} ({SKIPS[reason]}): {some_of(ids, len(ids))}"
    if result.dry_run:
        yield "Nothing was changed."
