"""The `backup` command."""

import shlex
import sqlite3
from pathlib import Path
from typing import Annotated

import typer

from app.cli.operating import COULD_NOT_RUN, FOUND_TROUBLE, AsJson, conclude, fail, failing_plainly
from app.cli.run import configured


def backup(
    file: Annotated[Path, typer.Argument(help="Where the copy goes. It must not exist yet.")],
    as_json: AsJson = False,
) -> None:
    """Copy a SQLite database while it is in use. For PostgreSQL, name the command that does."""
    from app.db.address import schema_of, sqlite_path
    from app.db.backup import copy_sqlite

    with failing_plainly(as_json):
        url = configured().database
    if (source := sqlite_path(url)) is None:
        only = [f'--schema="{schema}"'] if (schema := schema_of(url)) else []
        command = shlex.join(["pg_dump", "--format=custom", *only, f"--file={file}"])
        told = f'nothing was copied. For PostgreSQL, run: {command} "$ORDERCLOCK_DATABASE_URL"'
        fail(told, as_json, FOUND_TROUBLE)
    if not source.exists():
        fail(f"there is no database at {source}: check ORDERCLOCK_DATA_DIR", as_json, COULD_NOT_RUN)
    if file.exists():
        fail(f"{file} exists, and is left as it is: name a new file", as_json, FOUND_TROUBLE)
    try:
        copy_sqlite(source, file)
    except (OSError, sqlite3.Error) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        fail(f"cannot write {file} ({cause}), so nothing was copied", as_json, FOUND_TROUBLE)
    size = file.stat().st_size
    conclude(
        True, {"file": str(file), "bytes": size}, [f"Wrote {size:,} bytes to {file}."], as_json
    )
