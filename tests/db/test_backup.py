"""`orderclock backup`. tests/e2e/test_restore.py restores its copy by the runbook."""

import sqlite3
import threading
from contextlib import closing

from tests.support.processes import Deployment


def test_a_copy_is_whole_although_writes_never_stop(tmp_path, sqlite_template):
    deployment = Deployment(tmp_path, sqlite_template.copy(tmp_path / "orders.db"), None)
    stop, writing = threading.Event(), threading.Event()

    def write():
        with closing(sqlite3.connect(tmp_path / "orders.db")) as database:
            database.executescript("""
                PRAGMA synchronous = OFF;
                CREATE TABLE first AS SELECT 0 AS n;
                CREATE TABLE ballast AS SELECT randomblob(20e6);
                CREATE TABLE last AS SELECT 0 AS n;
            """)
            while not stop.is_set():
                database.executescript(
                    "BEGIN; UPDATE first SET n = n + 1; UPDATE last SET n = n + 1; COMMIT"
                )
                writing.set()

    (writer := threading.Thread(target=write)).start()
    writing.wait(30)
    done = deployment.run("backup", "copy.db")
    stop.set()
    writer.join()
    assert done.returncode == 0, done.stderr
    with closing(sqlite3.connect(tmp_path / "copy.db")) as copy:
        assert copy.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        [(first, last)] = copy.execute("SELECT * FROM first, last")
    assert first == last > 0
    assert (tmp_path / "copy.db").stat().st_mode & 0o077 == 0

    for file, cause in (("copy.db", "exists"), ("no/such/folder", "No such file")):
        refused = deployment.run("backup", file)
        assert (refused.returncode, cause in refused.stderr) == (1, True)


def test_on_postgresql_it_names_the_command_and_no_password(tmp_path):
    url = "postgresql://shop:hunter2@127.0.0.1:1/shop"
    done = Deployment(tmp_path, url, None, database_schema="Clock").run("backup", "a b.dump")
    assert done.returncode == 1
    assert """pg_dump --format=custom '--schema="Clock"' '--file=a b.dump' "$ORD""" in done.stderr
    assert "hunter2" not in done.stderr
