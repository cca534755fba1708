"""The `import` and `export` commands."""

import codecs
import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, BinaryIO, Literal
from zoneinfo import ZoneInfo

import typer
import uvloop

from app.cli.operating import operator
from app.cli.run import configured
from app.embedded.redis import find_private_redis
from app.kit.actor import acting_as
from app.tools.transfer.faults import Faults, TransferError, counted, quoted

STANDARD_STREAM = "-"
JSON_LINES_SUFFIXES = (".jsonl", ".ndjson", ".json")


def import_(
    file: Annotated[str, typer.Argument(metavar="FILE", help="CSV or JSON Lines; - is stdin.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check and count, and store nothing.")
    ] = False,
    timezone: Annotated[
        str | None,
        typer.Option(metavar="TZ", help="The zone of times with no offset, as in Asia/Shanghai."),
    ] = None,
    allow_overdue: Annotated[
        bool,
        typer.Option("--allow-overdue", help="Store overdue orders too: they are then cancelled."),
    ] = False,
    encoding: Annotated[
        str | None,
        typer.Option(help="For a file that is neither UTF-8 nor UTF-16, as in gbk."),
    ] = None,
    map_: Annotated[
        list[str] | None,
        typer.Option("--map", metavar="COLUMN=FIELD", help="Read a column as a field. Repeatable."),
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=VALUE", help="Take only such rows. Repeatable."),
    ] = None,
    all_rows: Annotated[
        bool, typer.Option("--all-rows", help="Say that every row is an unpaid order.")
    ] = False,
    units: Annotated[
        Literal["minor", "major"] | None,
        typer.Option(help="How amounts are written: 1999 (minor, as ours are) or 19.99 (major)."),
    ] = None,
    locale: Annotated[
        str | None,
        typer.Option(help="Settles separators in numbers and the order in dates, as in de_DE."),
    ] = None,
    currency: Annotated[
        str | None, typer.Option(help="For a file with no currency column, as in EUR.")
    ] = None,
    hold: Annotated[
        str | None,
        typer.Option(help="Set each deadline this long after the row's created_at, as in 30m."),
    ] = None,
) -> None:
    """Add pending orders from a file. Checks all of it first, and is safe to run again."""
    from app.db.migrate import migrate
    from app.service import open_service
    from app.tools.transfer.importing import Importer, Tally
    from app.tools.transfer.options import parse_options
    from app.tools.transfer.progress import Progress
    from app.tools.transfer.reading import read_entries
    from app.tools.transfer.skipped import Skipped
    from app.tools.transfer.staging import open_staging

    settings, faults, progress = configured(), Faults(), Progress()

    async def check_and_store() -> tuple[Tally, list[str]]:
        async with open_service(settings, dry_run) as service:
            importer = Importer(service, staging, progress)
            tally = await importer.check(faults, allow_overdue or dry_run)
            faults.raise_if_any()
            if not dry_run:
                with acting_as(operator()):
                    tally.new = await importer.store()
                tally.stored = staging.count - tally.new
            return tally, importer.summary.lines()

    with _explained(f"cannot read {file}"), open_staging() as staging:
        zone, skipped = _zone(timezone), Skipped(staging.note_left_out)
        _check_encoding(encoding)
        options = parse_options(map_ or (), where or (), units, locale, currency, hold, all_rows)
        with _source(file) as source, progress.shown(sys.stderr.isatty()):
            if settings.database_url is None:
                uvloop.run(migrate(settings.database))
            settings.redis_url = settings.redis_url or find_private_redis(settings.data_dir)
            entries = read_entries(source, faults, zone, encoding, options, skipped)
            staging.fill(progress.counting("Reading", entries), faults)
            tally, summary = uvloop.run(check_and_store())

    counts = f"{tally.new} new, {tally.stored} already stored, {tally.overdue} overdue"
    typer.echo(f"Dry run: {counts}. Nothing was stored." if dry_run else f"Imported: {counts}.")
    if tally.overdue and not allow_overdue:
        typer.echo("Overdue orders stop an import. With --allow-overdue, they are cancelled.")
    for line in (*summary, *skipped.lines()):
        typer.echo(line)


def export(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="Where to write; - is stdout.")
    ] = STANDARD_STREAM,
    format_: Annotated[
        Literal["csv", "jsonl"] | None,
        typer.Option("--format", help="By default, what FILE's extension says, or else csv."),
    ] = None,
    status: Annotated[
        Literal["pending", "paid", "cancelled"] | None, typer.Option(help="Only these orders.")
    ] = None,
    bom: Annotated[
        bool | None,
        typer.Option(
            "--bom/--no-bom", help="Mark it as UTF-8, for Excel. A CSV file is, by default."
        ),
    ] = None,
) -> None:
    """Write the orders as CSV or JSON Lines, oldest first."""
    from app.db.connect import open_database
    from app.tools.transfer.exporting import export_orders
    from app.tools.transfer.progress import Progress
    from app.tools.transfer.whole_file import whole_file

    settings, progress = configured(), Progress()
    chosen = format_ or ("jsonl" if file.lower().endswith(JSON_LINES_SUFFIXES) else "csv")
    to_stdout = file == STANDARD_STREAM

    async def write() -> int:
        async with open_database(settings.database) as database:
            with _stdout() if to_stdout else whole_file(Path(file)) as target:
                if (chosen == "csv" and not to_stdout) if bom is None else bom:
                    target.write(codecs.BOM_UTF8)
                advance = progress.step("Exporting")
                return await export_orders(database, target, chosen, status, advance)

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no partial file is left
    bar_has_room = sys.stderr.isatty() and not (to_stdout and sys.stdout.isatty())
    with _explained(f"cannot write {'the output' if to_stdout else file}"):
        try:
            with progress.shown(bar_has_room):
                written = uvloop.run(write())
        except BrokenPipeError:
            return  # the reader has all that it wants, as `head` does
    if not to_stdout:
        typer.echo(f"Exported {counted(written, 'order')} to {file}.", err=True)


@contextmanager
def _explained(failure: str) -> Iterator[None]:
    try:
        yield
    except TransferError as error:
        sys.exit(f"orderclock: {error}")
    except OSError as error:
        sys.exit(f"orderclock: {failure}: {error.strerror or error}")


def _source(file: str) -> AbstractContextManager[BinaryIO]:
    return nullcontext(sys.stdin.buffer) if file == STANDARD_STREAM else Path(file).open("rb")


def _stdout() -> BinaryIO:
    """Our own handle: what a closed pipe leaves in sys.stdout would fail again at exit."""
    return os.fdopen(sys.stdout.fileno(), "wb", closefd=False)


def _zone(name: str | None) -> ZoneInfo | None:
    try:
        return None if name is None else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise TransferError(
            f"--timezone {quoted(name)} is unknown: use a name such as Asia/Shanghai or UTC"
        ) from None


def _check_encoding(name: str | None) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), name or "utf-8")
    except LookupError:
        raise TransferError(
            f"--encoding {quoted(name)} is unknown: use a name such as gbk or windows-1252"
        ) from None
