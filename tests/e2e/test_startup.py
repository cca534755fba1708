"""Starting and stopping: a mistake gets one clear line, and SIGTERM a clean exit."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from app.orders.store.gates import read_period
from tests.support.calls import create, ended, ok, overdue, seconds_between
from tests.support.processes import Deployment
from tests.support.proxy import Proxy
from tests.support.receiver import SECRET as WEBHOOK_SECRET
from tests.support.servers import free_port

SECRET = "hunter2"


@pytest.fixture
def fresh(tmp_path, redis_server):
    """A deployment on a SQLite database that has not been migrated."""
    with Deployment(tmp_path, f"sqlite:///{tmp_path / 'orders.db'}", redis_server.url) as made:
        yield made


def refusal(done):
    """Check that the command failed with one line and no secret, and return that line."""
    output = done.stdout + done.stderr
    assert done.returncode > 0, output
    assert len(output.splitlines()) == 1, output
    assert SECRET not in output
    return output


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("timer", "sundial"),
        ("default_hold_seconds", "soon"),
        ("max_hold_seconds", "-1"),
        ("api_keys", SECRET),
        ("database_url", f"mysql://shop:{SECRET}@127.0.0.1/orders"),
        ("database_url", f"postgresql://shop:{SECRET}@127.0.0.1:port/orders"),
        ("redis_url", f"http://:{SECRET}@127.0.0.1"),
    ],
)
def test_a_wrong_setting_is_named(fresh, name, value):
    line = refusal(fresh.run("serve", "--port", free_port(), **{name: value}))
    assert f"ORDERCLOCK_{name.upper()}" in line


@pytest.mark.parametrize("command", ["serve", "api", "worker", "migrate"])
def test_an_unreachable_database_is_named_without_its_password(fresh, command):
    with socket.socket() as closed:  # Bound and not listening: ours, and it refuses everyone.
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        port = [] if command == "migrate" else ["--port", free_port()]
        done = fresh.run(command, *port, database_url=f"postgres://shop:{SECRET}@{address}/orders")
    assert address in refusal(done)


def test_a_database_that_does_not_exist_is_named(fresh, postgres):
    url = f"postgresql://postgres:{SECRET}@127.0.0.1:{postgres.port}/misspelt"
    assert "misspelt" in refusal(fresh.run("migrate", database_url=url))


def test_the_api_refuses_to_start_without_a_key(fresh):
    fresh.migrate()
    done = fresh.run("api", "--port", free_port(), api_keys=None, read_keys=None)
    assert "ORDERCLOCK_API_KEYS" in refusal(done)


@pytest.mark.parametrize("command", ["api", "worker"])
def test_an_unmigrated_database_is_refused_with_the_cure(fresh, database_url, command):
    done = fresh.run(command, "--port", free_port(), database_url=database_url)
    assert "orderclock migrate" in refusal(done)


@pytest.mark.parametrize("command", ["serve", "api", "worker"])
def test_a_port_in_use_is_named(fresh, command):
    fresh.migrate()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert str(port) in refusal(fresh.run(command, "--port", port))


def test_migrate_is_safe_to_run_twice_at_once(tmp_path, database_url, redis_server):
    with Deployment(tmp_path, database_url, redis_server.url) as deployment:
        with ThreadPoolExecutor(2) as pool:
            runs = list(pool.map(deployment.run, ["migrate"] * 2))
        assert [run.returncode for run in runs] == [0, 0], [run.stderr for run in runs]
        assert create(deployment.api().client)["status"] == "pending"


@pytest.mark.parametrize(
    "command",
    ["serve", *(pytest.param(name, marks=pytest.mark.slow) for name in ("api", "worker"))],
)
def test_sigterm_exits_zero(deployment, command):
    deployment.forks = False  # A fork skips the imports and the interpreter's exit.
    process = getattr(deployment, command)()
    assert process.stop() == 0, process.output
    assert "Traceback" not in process.output


def test_sigterm_answers_a_long_poll_instead_of_waiting_it_out(deployment):
    served = deployment.serve()
    with ThreadPoolExecutor(1) as pool:
        poll = pool.submit(served.client.get, "/v1/events?type=order.paid&wait=60")
        ended(served.client, create(served.client, expires_in=0.5))  # The poll is in by now.
        assert served.stop() == 0, served.output
        assert ok(poll.result())["data"] == []


async def test_the_confirm_hook_is_on_for_all_processes_once_a_worker_with_it_is_up(
    deployment, postgres, open_on
):
    other = await open_on(deployment.database_url)
    with Proxy(postgres.port) as slow:
        slow.delay = 0.05
        deployment.worker(
            database_url=slow.reroute(deployment.database_url),
            confirm_url=f"http://127.0.0.1:{free_port()}/confirm",
            webhook_secrets=WEBHOOK_SECRET,
        )
        assert (await read_period(other.database, "confirm_hook")).is_on


def test_a_worker_with_a_heap_ends_orders_from_before_and_after_its_start(deployment):
    client = deployment.api(timer="heap", redis_url=None).client
    before = overdue(client)
    deployment.worker(timer="heap", redis_url=None)
    assert ended(client, before)["cancel_reason"] == "timeout"
    after = ended(client, create(client, expires_in=0.2))
    assert 0 <= seconds_between(after["expires_at"], after["cancelled_at"]) <= 4
