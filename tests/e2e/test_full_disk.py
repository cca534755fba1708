"""A full disk under SQLite gives an error and damages nothing."""

import errno
import json
import resource
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime

import pytest

from tests.support.audit import summary
from tests.support.calls import ok, problem
from tests.support.load import Shop
from tests.support.processes import API_KEY, ORDERCLOCK, Deployment, clean_environment
from tests.support.servers import ROOT
from tests.support.waiting import eventually


class SmallDisk:
    cause = "database or disk is full"

    def __init__(self, folder):
        self._ballast = folder / "ballast"

    def fill(self, _process):
        with self._ballast.open("wb", buffering=0) as ballast:
            try:
                while True:
                    ballast.write(bytes(64 * 1024))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    def make_room(self, _process):
        self._ballast.unlink()

    def doctor(self, deployment):
        return deployment.run("doctor", "--json").stdout


class FileSizeLimit:
    """Fails the same writes, for a user who may not mount."""

    cause = "disk I/O error"

    def __init__(self, folder):
        self._log = folder / "orders.db-wal"

    def fill(self, process):
        self._limit(process, self._log.stat().st_size)

    def make_room(self, process):
        self._limit(process, resource.RLIM_INFINITY)

    def doctor(self, deployment):
        limit = f"--fsize={self._log.stat().st_size}"
        command = ["prlimit", limit, *ORDERCLOCK, "doctor", "--json"]
        environment = clean_environment() | {"ORDERCLOCK_DATABASE_URL": deployment.database_url}
        done = subprocess.run(
            command, cwd=deployment.directory, env=environment, capture_output=True
        )
        return done.stdout

    def _limit(self, process, size):
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "disk").mkdir()
    return tmp_path / "disk"


@pytest.fixture
def disk(folder):
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True).returncode != 0:
        yield FileSizeLimit(folder)
        return
    yield SmallDisk(folder)
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.slow
async def test_a_full_disk_refuses_writes_until_there_is_room(tmp_path, folder, disk, stack):
    url = f"sqlite:///{folder / 'orders.db'}"
    deployment = stack.enter_context(Deployment(tmp_path, url, None, timer="heap"))
    served = deployment.serve()
    client = served.client
    shop = await stack.enter_async_context(Shop([served.url], API_KEY))
    await shop.create({"to-pay": 600} | {f"due-{n}": 2 for n in range(100)})

    disk.fill(served)
    for number in range(100):  # there may be room left inside the files
        if not (await shop.create({f"late-{number}-{n}": 2 for n in range(100)})).ok:
            break
    response = client.post("/v1/orders", json={"id": "refused", "amount": 1, "currency": "USD"})
    problem(response, 503, "database_unavailable")
    assert response.headers["Retry-After"]
    assert (await shop.pay("to-pay", "reference")).status == 503
    await eventually(lambda: '"loop": "sweeper"' in served.output)
    assert ok(client.get("/v1/orders/due-0"))["status"] == "pending"
    ok(client.get("/healthz"))
    assert "disk is full" in problem(client.get("/readyz"), 503, "database_unavailable")["detail"]
    seen = await eventually(
        lambda: not (s := ok(client.get("/v1/stats")))["workers_live"] and s, 20
    )
    warnings = {each["code"]: each["message"] for each in seen["warnings"]}
    assert disk.cause in warnings["disk_full"]
    assert "no_workers" not in warnings
    assert 'orderclock_warning{code="disk_full"} 1.0' in client.get("/metrics").text
    checks = {each["check"]: each for each in json.loads(disk.doctor(deployment))["checks"]}
    assert disk.cause in checks["disk_full"]["detail"]
    assert (checks["writes"]["status"], checks["workers"]["status"]) == ("failed", "skipped")

    disk.make_room(served)
    room_at = datetime.now(UTC)
    assert (await shop.pay("to-pay", "reference")).status == 201
    listing, breaches = await shop.audit()
    assert not breaches, summary(breaches)
    assert {order.id for order in listing.orders} == shop.history.deadlines.keys()
    last = max(order.cancelled_at for order in listing.orders if order.cancelled_at)
    print(f"caught up after {(last - room_at).total_seconds():.2f} s")
    assert (last - room_at).total_seconds() <= 10

    assert served.stop() == 0
    refusals = [line for line in served.output.splitlines() if "requests refused" in line]
    assert disk.cause in json.loads(refusals[0])["cause"]
    assert "Traceback" not in served.output
    with closing(sqlite3.connect(folder / "orders.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_log_on_a_full_disk_does_not_end_the_process():
    program = """if True:
        import sys, structlog
        from app.kit.logs import configure_logs
        sys.stderr = open("/dev/full", "w")
        configure_logs("info")
        structlog.get_logger().warning("lost")
        print("still running")
    """
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout == "still running\n"
