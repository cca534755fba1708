"""The database's quieter faults, on a real PostgreSQL with a real standby."""

import json
import tempfile
import time
from pathlib import Path

import pytest

from tests.integrations.xxl_job.admin import HEADERS, Admin, start_executor, trigger
from tests.support.calls import TERMS, create, ended, ok, pay, problem, read
from tests.support.processes import Deployment
from tests.support.servers import Postgres
from tests.support.topologies.postgres import LaggingPostgres, ReplicatedPostgres
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def start(tmp_path, redis_server):
    def start_(url):
        deployments.append(deployment := Deployment(tmp_path, url, redis_server.url))
        deployment.migrate()
        deployment.worker()
        return deployment, deployment.api().client

    deployments = []
    yield start_
    for deployment in deployments:
        deployment.__exit__()


def warnings(client):
    response = client.get("/v1/stats")
    return {w["code"]: w for w in response.json()["warnings"]} if response.is_success else {}


def status_of(client, order):
    return client.get(f"/v1/orders/{order['id']}").json().get("status")


def test_a_frozen_primary_is_left_for_the_promoted_standby_and_not_gone_back_to(tmp_path, start):
    with LaggingPostgres(tmp_path) as servers:
        deployment, client = start(servers.create_database())
        order = create(client, expires_in=3)
        servers.primary.freeze()
        servers.swap()
        promoted = time.monotonic()
        wait_for(lambda: client.post("/v1/orders", json={"id": "new", **TERMS}).is_success, 60)
        # The standby may have missed a heartbeat, which rightly pauses timeouts.
        wait_for(lambda: client.delete("/v1/pause") and status_of(client, order) == "cancelled", 60)
        assert time.monotonic() - promoted < 15

        servers.standby.thaw()  # first in the URL, and sure that it is still the primary
        assert deployment.run("show", "new").returncode == 0


def test_the_primary_is_found_behind_a_standby_and_a_missing_standby_is_named(tmp_path, start):
    with ReplicatedPostgres(tmp_path) as servers:
        name = servers.primary.create_database().rpartition("/")[2]
        hosts = f"127.0.0.1:{servers.standby.port},127.0.0.1:{servers.primary.port}"
        deployment, client = start(f"postgresql://postgres@{hosts}/{name}")
        create(client)
        on_standby = deployment.api(database_url=servers.standby._url(name)).client
        assert (
            "standby" in problem(on_standby.get("/readyz"), 503, "database_unavailable")["detail"]
        )

        servers.standby.crash()
        for _ in range(2):  # a retry must not find the first try, which only the primary has
            assert client.post("/v1/orders", json={"id": "early", **TERMS}).status_code == 503
        found = wait_for(lambda: "standby_missing" in (seen := warnings(client)) and seen, 60)
        assert "synchronous_standby_names is *" in found["standby_missing"]["message"]
        assert "no_workers" not in found
        problem(client.get("/readyz"), 503, "database_unavailable")
        problem(client.get("/v1/orders/early"), 404, "order_not_found")
        checks = json.loads(deployment.run("doctor", "--json").stdout)["checks"]
        assert {c["check"]: c["status"] for c in checks}["standby_missing"] == "failed"

        servers.standby.start()
        wait_for(lambda: client.post("/v1/orders", json={"id": "early", **TERMS}).is_success, 60)


def test_a_payment_that_a_lagging_standby_never_got_pauses_timeouts(tmp_path, start):
    with LaggingPostgres(tmp_path) as servers:
        _, client = start(servers.create_database())
        order = create(client, expires_in=3)
        servers.catch_up()
        servers.standby.crash()
        ok(pay(client, order, reference="paid-once"), 201)
        servers.primary.crash()
        servers.standby.start()
        servers.swap()

        lost = wait_for(lambda: warnings(client).get("data_lost"), 60)
        assert (lost["severity"], "Restoring from a backup" in lost["message"]) == (
            "critical",
            True,
        )
        wait_for(lambda: read(client, order)["held_by"] == "pause")
        ok(pay(client, order, reference="paid-once"), 201)
        assert read(client, order)["status"] == "paid"
        ok(client.delete("/v1/pause"))
        assert ended(client, create(client, expires_in=0.1))["cancel_reason"] == "timeout"


@pytest.fixture
def stepping(tmp_path):
    """Give a database, and a function that steps its server's clock an hour ahead."""
    [library] = Path("/usr/lib").glob("*/faketime/libfaketime.so.1")
    server = Postgres(tmp_path)
    with tempfile.NamedTemporaryFile("w") as file:  # where PostgreSQL's user can read it
        (offset := Path(file.name)).chmod(0o644)
        offset.write_text("+0")
        server.environment = {"LD_PRELOAD": str(library), "FAKETIME_TIMESTAMP_FILE": file.name}
        server.environment |= {"FAKETIME_NO_CACHE": "1", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}

        def step():
            with offset.open("r+") as same_file:
                same_file.write("+1h")

        with server:
            yield server.create_database(), step


def test_a_clock_that_steps_an_hour_ahead_ends_no_order(stepping, start):
    url, step = stepping
    _, client = start(url)
    order = create(client, expires_in="15m")
    step()
    message = wait_for(lambda: warnings(client).get("clock_stepped"), 60)["message"]
    assert "so timeouts are paused" in message
    assert read(client, order)["held_by"] == "pause"
    ok(client.delete("/v1/pause"))
    assert ended(client, order)["cancel_reason"] == "timeout"


def test_an_executor_that_runs_alone_notices_the_step_too(stepping, redis_server, tmp_path):
    url, step = stepping
    with Deployment(tmp_path, url, redis_server.url) as deployment, Admin() as admin:
        deployment.migrate()
        api, executor = deployment.api(), start_executor(deployment, admin.url)
        order = create(api.client, expires_in="15m")
        api.stop()
        step()
        ok(executor.client.post("/run", json=trigger(1), headers=HEADERS))
        admin.result(1)
        api.restart()
        wait_for(lambda: read(api.client, order)["held_by"] == "pause")
