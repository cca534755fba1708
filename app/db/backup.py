"""A consistent copy of a SQLite database that is in use."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from app.db.sqlite import BUSY_SECONDS


def copy_sqlite(source: Path, target: Path) -> None:
    """The copy appears whole or not at all, and only its owner can read it."""
    with tempfile.TemporaryDirectory(prefix=".orderclock-", dir=target.parent) as folder:
        (draft := Path(folder, "copy")).touch(0o600)
        with (
            closing(sqlite3.connect(source, timeout=BUSY_SECONDS)) as live,
            closing(sqlite3.connect(draft)) as copy,
        ):
            # In one step, and so one snapshot. A copy in steps starts again after each write.
            live.backup(copy, pages=-1)
            copy.execute("PRAGMA journal_mode = DELETE")  # so that it stays one file
        draft.rename(target)
