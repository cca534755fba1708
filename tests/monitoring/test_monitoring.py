"""Metrics, /v1/stats and logs, as an operator meets them."""

import json
import random

import pytest
from aiohttp import web
from prometheus_client.parser import text_string_to_metric_families

from app.kit.histogram import Histogram
from app.kit.times import DAY
from app.monitoring.facts import read_facts
from app.monitoring.warnings import concerns
from app.orders.money import Money
from tests.support import calls
from tests.support.calls import ok
from tests.support.inprocess import create, execute
from tests.support.processes import API_KEY, READ_KEY, Deployment
from tests.support.proxy import Proxy
from tests.support.receiver import SECRET
from tests.support.servers import free_port
from tests.support.waiting import eventually, wait_for

NO_KEY = {"Authorization": ""}


def metrics(process):
    """Return samples by their names as Prometheus writes them, less `orderclock_`."""
    response = process.client.get("/metrics")
    assert response.status_code == 200
    return {
        sample.name.removeprefix("orderclock_")
        + "".join(f" {name}={value}" for name, value in sorted(sample.labels.items())): sample.value
        for family in text_string_to_metric_families(response.text)
        for sample in family.samples
    }


def stats(process, **options):
    return ok(process.client.get("/v1/stats", **options))


def test_figures_add_up_across_replicas_and_labels_stay_bounded(deployment):
    apis, workers = [deployment.api(), deployment.api()], deployment.workers(2)
    orders = [calls.create(apis[n % 2].client, expires_in=0.3) for n in range(20)]
    ok(calls.pay(apis[0].client, calls.create(apis[0].client)), 201)
    waiting = calls.create(apis[1].client, expires_in=300)
    for path in ("/no/such/route", "/v1/orders/nobody", waiting["countdown_url"]):
        apis[0].client.get(path)

    def complete():
        seen = stats(apis[1])
        totals = [sum(m[kind] for m in seen["orders"]) for kind in ("created", "paid", "cancelled")]
        counted = seen["lateness_ms"]["count"], seen["request_latency_ms"]["count"]
        return totals == [22, 1, 20] and counted == (20, 24) and seen

    seen = wait_for(complete, 20)
    ended = [calls.read(apis[0].client, order) for order in orders]
    late = [calls.seconds_between(o["expires_at"], o["cancelled_at"]) for o in ended]
    assert seen["lateness_ms"]["max"] == pytest.approx(max(late) * 1000)
    assert seen["lateness_ms"]["average"] == pytest.approx(sum(late) * 50, abs=0.1)
    assert sum(minute["orders"] for minute in seen["deadlines_ahead"]) == 1
    assert (seen["workers_live"], len(seen["processes"]), seen["warnings"]) == (2, 4, [])
    assert seen["can_write"]
    assert not stats(apis[0], headers={"Authorization": f"Bearer {READ_KEY}"})["can_write"]

    scraped = [metrics(worker) for worker in workers]
    assert sum(each["cancel_lateness_seconds_count"] for each in scraped) == 20
    assert sum(each["cancel_lateness_seconds_sum"] for each in scraped) == pytest.approx(sum(late))
    assert scraped[0]["timer_queue_depth queue=delayed"] == 1
    assert "loop_last_pass_timestamp_seconds loop=sweeper" in scraped[0]
    assert workers[0].client.get("/metrics", headers=NO_KEY).status_code == 200
    assert apis[0].client.get("/metrics", headers=NO_KEY).status_code == 401
    api = metrics(apis[0])
    assert api["http_requests_total method=POST route=/v1/orders status=201"] == 11
    assert api["http_requests_total method=GET route=/v1/orders/{id} status=404"] == 1
    assert api["http_requests_total method=GET route=other status=404"] == 1
    assert not [name for name in api if "T-" in name or waiting["countdown_url"][-20:] in name]


@pytest.mark.slow
def test_with_every_worker_dead_the_api_says_so_within_10_s(tmp_path, database_url, receiver):
    hooks = {"webhook_urls": receiver.url, "webhook_secrets": SECRET}
    with Deployment(tmp_path, database_url, None, **hooks) as deployment:
        deployment.migrate()
        api, worker = deployment.api(), deployment.worker()
        wait_for(lambda: metrics(api)["workers_live"] == 1)
        worker.kill()
        calls.create(api.client, expires_in=0.1)

        def codes():
            return [warning["code"] for warning in stats(api)["warnings"]]

        wait_for(lambda: codes() == ["no_workers", "orders_overdue"], 10)
        seen = metrics(api)
        assert (seen["orders_overdue"], seen["workers_live"]) == (1, 0)
        assert seen["oldest_overdue_order_age_seconds"] > 1
        assert seen["oldest_undelivered_event_age_seconds"] > 1
        worker.restart()
        wait_for(lambda: codes() == [] and not metrics(api)["oldest_undelivered_event_age_seconds"])


async def test_each_trouble_gets_a_warning(open_on, database_url, receiver, run):
    receiver.answer = lambda _: web.Response(status=500)
    service = await open_on(database_url, webhook_urls=[receiver.url], webhook_secrets=[SECRET])

    async def codes(timer_up=True):
        facts = await read_facts(service.database, 0, service.receivers)
        return {concern.code for concern in concerns(facts, timer_up)} - {"no_workers"}

    await create(service, "a", expires_in=DAY)
    await service.payment_service.report("a", Money("bank", "1", 5, "EUR"))
    await service.sequencer.catch_up()
    assert await codes() == set()
    for table, time in [
        ("refunds", "created"),
        ("event_batches", "written"),
        ("installation", "created"),
    ]:
        await execute(service, f"UPDATE {table} SET {time}_at = {time}_at - {2 * DAY}")
    await service.schedule.back_off("a", ValueError("broken"))
    ageing = {"refunds_ageing", "webhooks_stuck", "sweep_missed", "audit_missed", "orders_failing"}
    assert await codes(timer_up=False) == ageing | {"timer_down"}

    await run(
        *(loop for loop in service.worker_loops() if loop.name in ("dispatcher", "deliveries"))
    )
    await eventually(lambda: len(receiver.received) >= 3)
    assert "webhooks_stuck" in await codes()
    await execute(service, f"UPDATE deliveries SET queued_at = queued_at - {3 * DAY}")

    async def has_failed():
        return "webhooks_failed" in await codes()

    await eventually(has_failed)


def test_a_scrape_during_an_outage_shows_no_false_zero(tmp_path, postgres_url, postgres):
    with Proxy(postgres.port) as proxy:
        url = proxy.reroute(postgres_url)
        deployment = Deployment(tmp_path, url, f"redis://127.0.0.1:{free_port()}")
        api = deployment.serve()
    with deployment:
        seen = wait_for(lambda: (seen := metrics(api))["database_up"] == 0 and seen)
    assert (seen["timer_up"], "orders_overdue" in seen) == (0, False)


def test_logs_carry_request_and_order_ids_and_a_burst_logs_by_the_batch(deployment):
    served = deployment.serve()
    body = {"id": "A-1", **calls.TERMS}
    given = served.client.post("/v1/orders", json=body, headers={"X-Request-Id": "trace-7"})
    made = served.client.post("/v1/orders/A-1/cancel", headers={"X-Request-Id": '"} <b>'})
    burst = [{"id": f"o{n}", "expires_in": 0.5, **calls.TERMS} for n in range(1000)]
    ok(served.client.post("/v1/orders/batch", json={"orders": burst}))

    def logged(event):
        return [e for e in map(json.loads, wait_for(json_lines)) if e["event"] == event]

    def json_lines():
        return [line for line in served.output.split("\n")[:-1] if line.startswith("{")]

    wait_for(lambda: sum(line["count"] for line in logged("orders cancelled")) == 1000)
    assert len(logged("orders cancelled")) < 5
    assert [(e["request_id"], e["order_id"], e["status"]) for e in logged("request")[:2]] == [
        (given.headers["x-request-id"], "A-1", 201),
        (made.headers["x-request-id"], "A-1", 200),
    ]
    assert (given.headers["x-request-id"], made.headers["x-request-id"].isalnum()) == (
        "trace-7",
        True,
    )
    assert API_KEY not in served.output


def test_percentiles_of_joined_histograms_are_at_most_4_percent_high():
    chance, histograms = random.Random(1), [Histogram(), Histogram()]
    times = sorted(chance.lognormvariate(1, 2) for _ in range(10_000))
    for ms in times:
        chance.choice(histograms).add(ms)
    histograms[0].absorb(histograms[1])
    for percent, exact in ((50, times[4999]), (99, times[9899]), (100, times[-1])):
        assert exact <= histograms[0].percentile(percent) <= exact * 1.04
    assert (histograms[0].count, histograms[1].count) == (10_000, 0)
