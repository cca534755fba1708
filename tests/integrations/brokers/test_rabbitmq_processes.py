"""Real API and worker processes whose timer is RabbitMQ."""

import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.calls import create, ended, extend, ok, pay, read, seconds_between
from tests.support.processes import Deployment
from tests.support.servers import free_port
from tests.support.waiting import wait_for

pytestmark = pytest.mark.broker


@pytest.fixture
def deployment(tmp_path, postgres_url, rabbitmq_4):
    settings = {"timer": "rabbitmq", "rabbitmq_url": rabbitmq_4.url}
    with Deployment(tmp_path, postgres_url, None, **settings) as deployment:
        deployment.migrate()
        yield deployment
    for process in deployment.processes:
        assert "word-of-the-shop" not in process.output
        assert "Traceback" not in process.output
        logs = [json.loads(line) for line in process.output.splitlines() if line.startswith("{")]
        troubles = {entry["event"] for entry in logs if entry["level"] != "info"}
        assert troubles <= {"waiting out an outage", "a call failed"}


def metric(process, name, **labels):
    families = text_string_to_metric_families(process.client.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    wanted = (f"orderclock_{name}", labels)
    return next((each.value for each in samples if (each.name, each.labels) == wanted), None)


def test_the_timer_ends_orders_and_a_frozen_broker_stops_nothing(deployment, rabbitmq_4):
    api, worker = deployment.api(), deployment.worker()
    client = api.client
    wait_for(lambda: ok(client.get("/readyz"))["timer"] == "up")
    create(client, expires_in="30d")
    unpaid, extended, paid = (create(client, expires_in=1.2) for _ in range(3))
    extended = ok(extend(client, extended, expires_in=4.5))  # far enough for a rung
    ok(pay(client, paid), 201)

    for order in (unpaid, extended):
        assert seconds_between(order["expires_at"], ended(client, order)["cancelled_at"]) >= 0
    assert read(client, paid)["status"] == "paid"
    wait_for(lambda: metric(worker, "timeouts_total", by="timer") == 2)
    wait_for(lambda: metric(worker, "timer_queue_depth", queue="delayed") == 1)
    assert ok(client.get("/v1/stats"))["timer"] == "up"

    rabbitmq_4.freeze()
    try:
        assert ok(client.get("/readyz")) == {
            "status": "degraded",
            "database": "up",
            "timer": "down",
        }
        assert ended(client, create(client, expires_in=0.1))["cancel_reason"] == "timeout"
        assert (worker.stop(), api.stop()) == (0, 0)
    finally:
        rabbitmq_4.thaw()


def test_a_process_starts_and_ends_orders_with_no_broker(deployment, rabbitmq_4):
    nowhere = rabbitmq_4.url_at(free_port())
    process = deployment.serve(rabbitmq_url=nowhere, delay_server="rabbitmq")
    client = process.client
    assert ended(client, create(client, expires_in=0.1))["cancel_reason"] == "timeout"
    assert ok(client.get("/v1/stats"))["timer"] == "down"
    assert metric(process, "timer_up") == 0
    assert process.stop() == 0
    assert "RabbitMQ at 127.0.0.1" in process.output
