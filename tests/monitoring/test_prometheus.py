"""What deploy/ holds, in a real Prometheus, and the manual's account of it."""

import json
import math
import os
import re
import shutil
import subprocess
import time

import httpx
import pytest
import yaml
from aiohttp import web
from prometheus_client.parser import text_string_to_metric_families

from app.kit.loops import STALLED_AFTER
from app.kit.times import SECOND
from app.monitoring import warnings
from tests.support import calls
from tests.support.processes import READ_KEY, Deployment
from tests.support.receiver import SECRET, Receiver
from tests.support.servers import ROOT, Child, RedisServer, find_program, free_port
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

FOLDER = ROOT / "deploy" / "prometheus"
RULE_TESTS = sorted(FOLDER.glob("tests/*.yml"))
DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboards/orderclock.json").read_text())
ALERTS = {
    rule["alert"]: rule
    for group in yaml.safe_load((FOLDER / "rules.yml").read_text())["groups"]
    for rule in group["rules"]
}


def promtool(*args, stdin=""):
    command = [find_program("promtool"), *args]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=60)
    return done.returncode, done.stdout + done.stderr


class Prometheus(Child):
    """Started as Compose starts it, with processes on loopback in place of the names in DNS."""

    def __init__(self, folder, api, workers):
        super().__init__(folder / "prometheus.log")
        self._folder = folder
        self._address = f"127.0.0.1:{free_port()}"
        self._client = httpx.Client(base_url=f"http://{self._address}", timeout=30, trust_env=False)
        text = (FOLDER / "prometheus.yml").read_text().replace("/tmp/", f"{folder}/")
        config = yaml.safe_load(text)
        for job, processes in zip(config["scrape_configs"], ([api], workers), strict=True):
            job.pop("dns_sd_configs", None)
            job["static_configs"] = [{"targets": [f"127.0.0.1:{p.port}" for p in processes]}]
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        shutil.copy(FOLDER / "rules.yml", folder)

    def __enter__(self):
        environment = {
            "PATH": f"{find_program('prometheus').parent}{os.pathsep}{os.defpath}",
            "TMPDIR": str(self._folder),
            "ORDERCLOCK_READ_KEYS": f"{READ_KEY},a-second-key-that-is-not-used",
        }
        options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        command = ["sh", FOLDER / "start", *options, f"--web.listen-address={self._address}"]
        self._spawn(command, cwd=self._folder, env=environment)
        self._wait_until(lambda: "ready to receive web requests" in self.output)
        return self

    def __exit__(self, *_):
        self.kill()
        self._client.close()

    def values(self, query):
        """Leave out NaN, which is what a quantile of no observations gives."""
        answer = calls.ok(self._client.get("/api/v1/query", params={"query": query}))
        values = [float(series["value"][1]) for series in answer["data"]["result"]]
        return [value for value in values if not math.isnan(value)]


@pytest.fixture(scope="module")
def running(tmp_path_factory, postgres):
    """Two workers and an API, with one server as their webhook receiver and close hook."""
    folder = tmp_path_factory.mktemp("prometheus")
    with RedisServer(folder) as redis, Receiver() as shop:
        shop.answer = lambda _: web.json_response({"status": "closed"})
        hooks = {"webhook_urls": shop.url, "webhook_secrets": SECRET, "close_url": shop.url}
        with Deployment(folder, postgres.create_database(), redis.url, **hooks) as deployment:
            deployment.migrate()
            deployment.api()
            deployment.workers(2, stripe_api_key="sk_test_never_called")
            yield deployment


def trade(client):
    """Pay one order, and let two time out, one with a checkout. Say if that opened in time."""
    calls.ok(calls.pay(client, calls.create(client)), 201)
    plain, order = (calls.create(client, expires_in=0.3) for _ in range(2))
    attempt = {"provider": "bank", "reference": calls.unique()}
    opened = client.post(f"/v1/orders/{order['id']}/attempts", json=attempt)
    calls.ended(client, plain)
    calls.ended(client, order)
    return opened.is_success


def test_promtool_accepts_the_config_and_passes_every_rules_tests():
    for args in (
        ("check", "config", "--syntax-only", FOLDER / "prometheus.yml"),
        ("test", "rules", *RULE_TESTS),
    ):
        code, output = promtool(*args)
        assert code == 0, output


def test_every_alert_is_tested_both_ways_and_points_to_its_runbook():
    tested = {
        (case["alertname"], bool(case["exp_alerts"]))
        for path in RULE_TESTS
        for test in yaml.safe_load(path.read_text())["tests"]
        for case in test["alert_rule_test"]
    }
    assert tested == {(name, fires) for name in ALERTS for fires in (True, False)}
    runbook = (ROOT / "docs" / "runbook.md").read_text()
    sections = dict(re.findall(r"(?m)^## (\w+)\n\n\*\*(\w+)", runbook))
    assert sections == {name: rule["labels"]["severity"].title() for name, rule in ALERTS.items()}
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{name.lower()}"


@pytest.mark.parametrize(
    ("alert", "ms"),
    [
        ("OrderclockWebhooksStuck", warnings.WEBHOOKS_STUCK_AFTER),
        ("OrderclockRefundsAgeing", warnings.REFUNDS_OLD_AFTER),
        ("OrderclockNightlyMissed", warnings.NIGHTLY_MISSED_AFTER),
        ("OrderclockLoopStalled", STALLED_AFTER * SECOND),
    ],
)
def test_an_alert_has_the_threshold_that_the_service_uses(alert, ms):
    factors = ALERTS[alert]["expr"].rpartition(">")[2].split("*")
    assert math.prod(map(int, factors)) * SECOND == ms


def test_promtool_finds_no_fault_in_the_metrics_of_an_api_or_a_worker(running):
    api, worker, _ = running.processes
    wait_for(lambda: trade(api.client))
    for process in (api, worker):
        text = process.client.get("/metrics").raise_for_status().text
        assert promtool("check", "metrics", stdin=text) == (0, "")


def test_the_manual_lists_each_metric_with_its_type_and_labels(running):
    def exposed(*processes):
        found = {}
        for process in processes:
            for family in text_string_to_metric_families(process.client.get("/metrics").text):
                if not family.name.startswith("process_"):
                    name = family.name + ("_total" if family.type == "counter" else "")
                    _, labels = found.setdefault(name, (family.type, set()))
                    labels |= {label for each in family.samples for label in each.labels} - {"le"}
        return found

    def listed(heading):
        manual = (ROOT / "docs" / "monitoring.md").read_text()
        section = manual.split(f"### {heading}\n")[1].split("\n#")[0]
        return {
            f"orderclock_{name}": (kind, set(re.findall(r"`(\w+)`", labels)))
            for name, kind, labels in re.findall(r"(?m)^\| `(\w+)` \| (\w+) \|(.*?)\|", section)
        }

    api, *workers = running.processes
    wait_for(lambda: trade(api.client))
    assert exposed(*workers).keys() == listed("From every process").keys()
    assert exposed(api, *workers) == listed("From every process") | listed("From the API alone")


def test_every_query_has_data_and_with_no_worker_a_deadline_is_missed_in_10_s(running, tmp_path):
    api, *workers = running.processes
    silent = {
        target["expr"].replace("$__rate_interval", "1m")
        for panel in DASHBOARD["panels"]
        for target in panel["targets"]
    }
    for rule in ALERTS.values():
        selectors = re.findall(r"\b(?:orderclock_\w+|up)(?:\{.*?\})?", rule["expr"])
        assert selectors, rule
        silent.update(selectors)

    with Prometheus(tmp_path, api, workers) as prometheus:
        give_up = time.monotonic() + 60
        while silent := {query for query in silent if not prometheus.values(query)}:
            assert time.monotonic() < give_up, silent
            trade(api.client)
        wait_for(lambda: prometheus.values("up") == [1, 1, 1])
        wait_for(lambda: not any(prometheus.values(rule["expr"]) for rule in ALERTS.values()), 20)

        assert running.run("audit").returncode == 0

        stopped = time.monotonic()
        for worker in workers:
            worker.kill()
        try:
            order = calls.create(api.client, expires_in=0.1)
            condition = ALERTS["OrderclockMissedDeadline"]["expr"]
            assert wait_for(lambda: prometheus.values(condition), 10) == [1]
            wait_for(lambda: calls.seconds_between(order["expires_at"], calls.from_now(0)) > 5.1)
            assert time.monotonic() - stopped < 10
            audit = running.run("audit")
            assert (audit.returncode, order["id"] in audit.stdout) == (1, True), audit
            wait_for(lambda: prometheus.values('ALERTS{alertname="OrderclockMissedDeadline"}'))
        finally:
            for worker in workers:  # the module's other tests share them
                worker.launch()
            for worker in workers:
                worker.wait_until_healthy()
