"""The `orderclock` command. Each command imports what it needs, so that `--help` is quick."""

import sys

import typer

from app.cli import (
    backup,
    compare,
    demo,
    extend,
    keys,
    pause,
    release,
    run,
    show,
    transfer,
    upkeep,
    xxl_job,
)
from app.kit.errors import Outage, StartupError

cli = typer.Typer(
    help="Cancels unpaid orders within milliseconds of their deadline, and tells the shop.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (run.serve, run.api, run.worker, run.migrate, demo.demo):
    cli.command()(command)
cli.command("import")(transfer.import_)
cli.command()(transfer.export)
cli.command()(xxl_job.xxl_job)
for tool in (
    show.show,
    extend.extend,
    release.release,
    pause.pause,
    pause.resume,
    upkeep.sweep,
    upkeep.audit,
    upkeep.doctor,
    backup.backup,
    compare.compare,
):
    cli.command(rich_help_panel="For operators")(tool)
cli.add_typer(keys.keys, name="keys", rich_help_panel="For operators")


def main() -> None:
    try:
        cli(prog_name="orderclock")
    except (StartupError, Outage) as error:
        sys.exit(f"orderclock: {error}")
