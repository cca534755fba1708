"""What the operators' commands share: their settings, their output and their exit codes."""

import getpass
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, TypeVar

import msgspec
import typer
import uvloop

from app.cli.run import configured
from app.embedded.redis import find_private_redis
from app.kit.actor import acting_as
from app.kit.errors import Outage, StartupError
from app.kit.loops import running

if TYPE_CHECKING:
    from app.db.base import Database
    from app.service import Service

T = TypeVar("T")

FOUND_TROUBLE = 1
COULD_NOT_RUN = 3  # 2 is for a wrong command line

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


@asynccontextmanager
async def acting_service(dry_run: bool = False) -> AsyncIterator["Service"]:
    """Open a service whose timers reach Redis, also the private one of a running `serve`."""
    from app.service import open_service

    settings = configured()
    settings.redis_url = settings.redis_url or find_private_redis(settings.data_dir)
    async with open_service(settings, dry_run) as service, running(service.timers.producer_loops()):
        with acting_as(operator()):
            yield service


def operator() -> str:
    """Whoever runs a command has no key, and is known by their login."""
    try:
        return f"cli:{os.environ.get('SUDO_USER') or getpass.getuser()}"
    except (KeyError, OSError):  # a container's user may have no name
        return "cli"


async def note_act(database: "Database", action: str, **about: Any) -> None:
    from app.people import activity

    await activity.record(database, activity.Act(operator(), action, **about))


def with_database(use: Callable[["Database"], Awaitable[T]], as_json: bool) -> T:
    """For a command that needs nothing else, and so works before any process has started."""
    from app.db.connect import open_database

    async def run() -> T:
        async with open_database(configured().database, 2) as database:
            return await use(database)

    with failing_plainly(as_json):
        return uvloop.run(run())


@contextmanager
def failing_plainly(as_json: bool) -> Iterator[None]:
    """Keep "could not look" apart from "looked, and found trouble"."""
    try:
        yield
    except (StartupError, Outage) as error:
        fail(str(error), as_json, COULD_NOT_RUN)


def fail(message: str, as_json: bool, code: int) -> NoReturn:
    if as_json:
        print_json({"ok": False, "error": message})
    typer.echo(f"orderclock: {as_text(message)}", err=True)
    raise typer.Exit(code)


def conclude(ok: bool, result: object, lines: Iterable[str], as_json: bool) -> None:
    """Print a result in one form or the other, and exit by it."""
    if as_json:
        print_json({"ok": ok, **msgspec.to_builtins(result)})
    else:
        print_lines(lines)
    if not ok:
        raise typer.Exit(FOUND_TROUBLE)


def print_json(value: object) -> None:
    """Escape what JSON allows and a terminal obeys, such as C1 controls. The value is the same."""
    text = msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
    typer.echo("".join(c if c.isprintable() else _json_escape(c) for c in text))


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        typer.echo(as_text(line))


def as_text(text: str) -> str:
    """Spell out whatever a terminal would obey: escapes, line breaks, changes of direction."""
    harmless = "\N{NO-BREAK SPACE}\N{IDEOGRAPHIC SPACE}"
    return "".join(c if c.isprintable() or c in harmless else ascii(c)[1:-1] for c in text)


def aligned(rows: Sequence[Sequence[object]], indent: str = "") -> list[str]:
    cells = [[as_text(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [(indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells]


def some_of(examples: Sequence[str], count: int, most: int = 10) -> str:
    shown = examples[:most]
    return ", ".join(shown) + (", ..." if count > len(shown) else "")


def _json_escape(character: str) -> str:
    units = character.encode("utf-16-be").hex(" ", 2).split()
    return "".join(f"\\u{unit}" for unit in units)
