"""Back up, carry on, restore and create more, with the commands that the runbook prints."""

import json
import os
import re
import shlex
import subprocess
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from tests.support import calls
from tests.support.calls import create, ended, listed, ok, pages, problem, read
from tests.support.processes import API_KEY, ORDERCLOCK, Deployment, clean_environment
from tests.support.receiver import SECRET
from tests.support.releases import LAST, RELEASES, installed
from tests.support.servers import ROOT, find_program
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow


class Site:
    """One installation, whose Redis outlives the restore, and its operator's shell."""

    def __init__(self, stack, directory, database_url, postgres, redis_url):
        self._stack, self._directory, self._postgres = stack, directory, postgres
        self._database_url, self._redis_url = database_url, redis_url
        self._on_sqlite = database_url.startswith("sqlite")
        runbook = (ROOT / "docs" / "runbook.md").read_text()
        section = runbook.split("\n## Restoring from a backup\n")[1].split("\n## ")[0]
        blocks = re.findall(r"(?s)```sh\n(.*?)```", section)
        other_database = "pg_" if self._on_sqlite else ("test -s", "orderclock backup")
        self.commands_left = [block for block in blocks if not block.startswith(other_database)]

    def deployment(self, source=ROOT, **settings):
        servers = (self._directory, self._database_url, self._redis_url)
        return self._stack.enter_context(Deployment(*servers, source, **settings))

    def run_next(self, api=""):
        """Run the runbook's next block of commands, and return what it printed."""
        environment = clean_environment() | {
            "PATH": f"{find_program('initdb').resolve().parent}:{os.environ['PATH']}",
            "PYTHONPATH": str(ROOT),
            "ORDERCLOCK_DATABASE_URL": self._database_url,
            "DATABASE_FILE": self._database_url.removeprefix("sqlite:///"),
            "URL": api,
            "API_KEY": API_KEY,
            "no_proxy": "127.0.0.1",
        }
        script = f'orderclock() {{ {shlex.join(ORDERCLOCK)} "$@"; }}\n{self.commands_left.pop(0)}'
        done = subprocess.run(
            ["sh", "-ec", script],
            cwd=self._directory,
            env=environment,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def back_up(self):
        self.run_next()

    def restore(self):
        if not self._on_sqlite:
            self._database_url = self._postgres.create_database()
            self._stack.callback(self._postgres.drop_database, self._database_url)
        self.run_next()


@pytest.fixture
def site(tmp_path, database_url, postgres, redis_server):
    with ExitStack() as stack:
        yield Site(stack, tmp_path, database_url, postgres, redis_server.url)


def feed_end(client, **query):
    return list(pages(client, "/v1/events", **query))[-1]["next_cursor"]


def open_link(client, order):
    return client.get(urlsplit(order["countdown_url"]).path)


def trade(client, id_):
    """Create an order with an attempt, a payment and a refund."""
    order = create(client, id=id_)
    ok(client.post(f"/v1/orders/{id_}/attempts", json={"provider": "bank", "reference": id_}), 201)
    ok(calls.report(client, order, amount=1500), 201)
    return order


def ids_of(client, orders):
    histories = [ok(client.get(f"/v1/orders/{order['id']}/history")) for order in orders]
    kinds = ("events", "payments", "refunds", "attempts")
    assert all(history[kind] for history in histories for kind in kinds)
    return {each["id"] for history in histories for kind in kinds for each in history[kind]}


@pytest.mark.parametrize("version", ["today", *RELEASES])
def test_no_link_id_or_cursor_from_the_lost_stretch_names_anything_new(site, version):
    before = site.deployment(ROOT if version == "today" else installed(version))
    assert before.run("migrate").returncode == 0
    api = before.api()
    kept, early_cursor = trade(api.client, "kept"), feed_end(api.client)
    if version != "today":
        api.stop()  # or its cursors would be trusted for the heartbeat's margin
    site.back_up()
    if version != "today":
        api.restart()
    lost = [trade(api.client, f"lost-{n}") for n in range(2)]
    lost_ids = ids_of(api.client, lost)
    stale = [page["next_cursor"] for page in pages(api.client, "/v1/events", after=early_cursor)]
    stale.append(ok(api.client.get(f"/v1/events?limit=1&after={early_cursor}"))["next_cursor"])
    stale.append(feed_end(api.client, order_id="no-such-order"))
    api.stop()

    site.restore()
    today = site.deployment()
    today.migrate()
    client, new = today.api().client, []
    for id_ in ("lost-0", "new-1", "new-2", "new-3"):  # shorter, as long as before, and longer
        for cursor in stale:
            answer = client.get("/v1/events", params={"after": cursor, "wait": 5})
            assert "restored" in problem(answer, 410, "cursor_expired")["detail"]
        new.append(trade(client, id_))

    for order in lost:
        assert open_link(client, order).status_code == 404
        problem(
            client.get(f"{urlsplit(order['countdown_url']).path}/status"), 404, "order_not_found"
        )
    for order in (kept, *new):
        assert order["id"] in open_link(client, order).raise_for_status().text
    assert read(client, kept)["countdown_url"].endswith(urlsplit(kept["countdown_url"]).path)
    assert not lost_ids & ids_of(client, new)
    since = listed(client, "/v1/events", after=early_cursor, limit=3)
    assert {event["id"] for event in since} == {
        event["id"] for order in new for event in calls.events(client, order)
    }


def test_timers_and_webhooks_recover_with_no_step_by_the_operator(migrated, site, receiver):
    hooks = {"webhook_urls": receiver.url, "webhook_secrets": SECRET}
    before = site.deployment(**hooks)
    api, worker = before.api(), before.worker()
    worker.stop()  # so that the backup holds the order as pending, however slow the machine
    revived = create(api.client, id="revived", expires_in=0.2)
    site.back_up()
    worker.restart()
    ended(api.client, revived)  # which uses up its timer
    wait_for(lambda: len(receiver.about("revived")) == 2)
    worker.stop()
    create(api.client, id="reused", expires_in=0.2)  # its timer stays in Redis
    api.stop()

    site.restore()
    today = site.deployment(**hooks)
    client = today.api().client
    reused, fresh = create(client, id="reused", expires_in="1h"), calls.overdue(client)
    receiver.received.clear()
    today.worker()
    for order in (revived, fresh):
        assert ended(client, order)["cancel_reason"] == "timeout"
    feed = {event["id"] for event in listed(client, "/v1/events")}
    wait_for(lambda: {each.body["id"] for each in receiver.received} == feed)
    assert read(client, reused)["status"] == "pending"


def test_the_runbook_brings_back_lost_orders_and_cancels_no_paid_one(migrated, site):
    api = site.deployment().api()
    paid, unpaid = calls.overdue(api.client), calls.overdue(api.client)
    site.back_up()
    payment = {"reference": "txn-1", "paid_at": paid["created_at"]}
    ok(calls.report(api.client, paid, **payment), 201)
    lost = create(api.client, id="A-1002", amount=1999)
    ok(calls.report(api.client, lost, amount=1999, reference="txn-2"), 201)
    api.stop()

    site.restore()
    site.run_next()  # migrate and pause
    served = site.deployment().serve()
    client = served.client
    assert ok(client.post("/v1/sweeps"))["cancelled"] == 0
    assert json.loads(site.run_next(served.url))["id"] == lost["id"]
    assert json.loads(site.run_next(served.url))["payment"]["outcome"] == "paid"
    ok(calls.report(client, paid, reference="txn-1"), 201)
    feed = json.loads(site.run_next(served.url))["data"]
    assert "order.cancelled" not in {event["type"] for event in feed}
    site.run_next()  # resume and audit

    assert site.commands_left == []
    statuses = [ended(client, order)["status"] for order in (paid, lost, unpaid)]
    assert statuses == ["paid", "paid", "cancelled"]


def test_a_reader_can_go_back_and_forth_between_an_old_and_a_new_api(migrated, site):
    old, new = site.deployment(installed(LAST)).api(), site.deployment().api()
    wait_for(lambda: len(ok(new.client.get("/v1/stats"))["processes"]) == 2)
    cursor = ""
    for api in (old, new, old, new, None, new):
        if api is None:
            old.stop()
            continue
        order = create(api.client)
        page = ok(api.client.get("/v1/events", params={"after": cursor}))
        assert [event["data"]["order"]["id"] for event in page["data"]] == [order["id"]]
        cursor = page["next_cursor"]
