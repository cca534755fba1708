"""The two commands as a user runs them."""

import json
import os
import pty
import re
import shlex
import subprocess
from contextlib import suppress

import pytest
import redis

from app.embedded.redis import private_redis
from app.tools.transfer.whole_file import whole_file
from tests.support.processes import ORDERCLOCK, Deployment, clean_environment
from tests.support.servers import ROOT, RedisServer, find_program

HEADER = "id,amount,currency,expires_at\n"
SAMPLES = ROOT / "tests/tools/transfer/samples"
# For each file of the manual: its orders, and part of what the summary says of it.
PLATFORMS = {
    "shopify.csv": ({"2001": (4250, "USD")}, "left out 2 rows, with 'paid'"),
    "woocommerce.csv": ({"501": (5270, "EUR")}, "Skipped 1 row with a further item"),
    "stripe.csv": ({"S-1": (123450, "USD"), "S-2": (9800, "JPY")}, "JPY 9800 in all"),
    "dump.csv": ({"D-1": (1999, "GBP")}, "Ignored columns: 'customer_id'"),
    "bestellungen.csv": ({"B-1": (123450, "EUR")}, "the footer in row 4: 'Summe, 1.234,50 €'"),
}


@pytest.fixture
def start(tmp_path):
    """Start a command in an empty folder, with only the settings given."""

    def start_(*arguments, stderr=subprocess.PIPE, **settings):
        environment = {f"ORDERCLOCK_{name.upper()}": value for name, value in settings.items()}
        return subprocess.Popen(
            [*ORDERCLOCK, *arguments],
            cwd=tmp_path,
            env={**clean_environment(), "PYTHONPATH": str(ROOT), "TERM": "xterm", **environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        )

    return start_


@pytest.fixture
def command(start):
    def command_(*arguments, stdin="", **settings):
        with start(*arguments, **settings) as process:
            out, errors = process.communicate(stdin)
        return process.returncode, out, errors

    return command_


@pytest.mark.slow
def test_with_no_settings_a_dry_run_counts_and_an_import_stores(command, tmp_path):
    text = f"{HEADER}A-1,5,USD,\nA-2,5,USD,2020-01-01 08:00\n"
    importing = ("import", "-", "--timezone", "Asia/Shanghai")

    code, out, _ = command(*importing, "--dry-run", stdin=text)
    assert (code, "2 new, 0 already stored, 1 overdue" in out) == (0, True)
    code, _, errors = command(*importing, stdin=text)
    assert (code, "row 3, column expires_at" in errors) == (1, True)
    code, out, errors = command(*importing, "--allow-overdue", stdin=text)
    first, total, deadlines, defaults = out.splitlines()
    assert (code, first, errors) == (0, "Imported: 2 new, 0 already stored, 1 overdue.", "")
    assert total == "USD 0.10 in all."
    assert "from 2020-01-01T00:00:00.000Z to 20" in deadlines
    assert defaults.startswith("1 row took the default hold, 15m from now")

    assert command("export", "out.csv")[0] == command("export", "out.jsonl")[0] == 0
    assert (tmp_path / "out.csv").read_text().startswith("\ufeffid,")
    assert ",0.05,5,USD," in (tmp_path / "out.csv").read_text()
    assert "2 already stored" in command("import", "out.csv")[1]
    _, second = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert second["expires_at"] == "2020-01-01T00:00:00.000Z"


@pytest.mark.slow
def test_import_outlasts_redis_being_down_and_export_a_closed_pipe(command, start, tmp_path):
    with RedisServer(tmp_path) as stopped:
        url = stopped.url
    text = HEADER + "".join(f"o-{number},5,USD,\n" for number in range(3000))
    code, out, _ = command("import", "-", stdin=text, redis_url=url)
    assert (code, "3000 new" in out) == (0, True)

    with start("export") as process:
        assert process.stdout.readline().startswith("id,status,amount_decimal,amount,")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 0)


@pytest.mark.slow
def test_each_command_in_the_manual_imports_its_platforms_file(command, tmp_path):
    manual = (ROOT / "docs/import-export.md").read_text().replace("\\\n", "")
    lines = re.findall(r"^orderclock import (\S+) (.*--map.*)", manual, re.M)
    assert [name for name, _ in lines] == list(PLATFORMS)
    for name, flags in lines:
        code, out, errors = command(
            "import", str(SAMPLES / name), *shlex.split(flags), "--allow-overdue"
        )
        assert (code, errors) == (0, "")
        assert PLATFORMS[name][1] in out

    stored = list(map(json.loads, command("export", "--format", "jsonl")[1].splitlines()))
    assert {order["id"]: (order["amount"], order["currency"]) for order in stored} == {
        id_: terms for orders, _ in PLATFORMS.values() for id_, terms in orders.items()
    }
    assert {order["expires_at"] for order in stored} == {"2026-03-04T12:30:00.000Z"}


def test_timers_reach_the_private_redis_of_serve(command, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("PATH", str(find_program("redis-server").parent), prepend=os.pathsep)
    folder = tmp_path_factory.mktemp("d")
    with private_redis(folder) as url, redis.Redis.from_url(url) as client:
        assert command("import", "-", stdin=f"{HEADER}A-1,5,USD,", data_dir=str(folder))[0] == 0
        assert [client.zrange(key, 0, -1) for key in client.keys("*delayed*")] == [[b"A-1"]]


def test_a_terminal_is_shown_progress(start):
    screen, terminal = pty.openpty()
    shown = b""
    with start("import", "-", stderr=terminal) as process:
        os.close(terminal)
        process.stdin.write(f"{HEADER}A-1,5,USD,")
        process.stdin.close()
        with suppress(OSError):  # how Linux says that the other end has closed
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert b"Storing" in shown


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["absent.csv"], "cannot read absent.csv: No such file"),
        (["-", "--timezone", "Beijing"], "--timezone 'Beijing' is unknown"),
        (["-", "--encoding", "ansi-x"], "--encoding 'ansi-x' is unknown"),
    ],
)
def test_a_wrong_argument_gets_one_line(tmp_path, arguments, says):
    done = Deployment(tmp_path, None, None).run("import", *arguments)
    assert (done.returncode, says in done.stderr, done.stderr.count("\n")) == (1, True, 1)


def test_a_file_is_replaced_whole_or_not_at_all(tmp_path):
    path = tmp_path / "orders.csv"
    path.write_bytes(b"old")
    path.chmod(0o600)
    with suppress(KeyboardInterrupt), whole_file(path) as target:
        target.write(b"half")
        raise KeyboardInterrupt
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")

    with whole_file(path) as target:
        target.write(b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)
