"""Each trouble reaches /v1/stats, the metrics and the doctor, and then goes away."""

import json

import pytest
from aiohttp import web

from app.db.base import DatabaseDown
from app.db.incidents import count_incidents
from app.db.trust import Reading
from app.events.webhooks.receivers import parse_receiver
from app.integrations.brokers.base import BrokerDown
from app.integrations.delay_server.intake import Intake
from app.kit.times import DAY, HOUR, MINUTE, format_time
from app.monitoring.clock_steps import step_between
from app.monitoring.disk import DiskWatch, WatchedDatabase
from app.monitoring.facts import read_facts
from app.monitoring.heartbeat import Heartbeat
from app.monitoring.warnings import WARNINGS, concerns
from app.orders.models import Deadline
from app.orders.money import Money
from app.orders.pause import pause, resume
from app.orders.store import lookups
from app.tools.doctor import examine
from tests.monitoring.test_monitoring import metrics, stats
from tests.support import calls
from tests.support.inprocess import create, ended, execute, listed, past
from tests.support.receiver import SECRET
from tests.support.servers import ROOT, free_port
from tests.support.waiting import eventually, wait_for

pytestmark = pytest.mark.usefixtures("migrated")
one_database = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


async def warned(service):
    """Return each warning's message by its code. These tests need not run a heartbeat."""
    facts = await read_facts(service.database, HOUR, service.receivers)
    return {c.code: c.message for c in concerns(facts, True) if c.code != "no_workers"}


async def until_warned(service, code, words):
    async def is_warned():
        return words in (await warned(service)).get(code, "")

    await eventually(is_warned)


async def fail(service, name, cause):
    values = ":name, now_ms() - 5000, now_ms(), now_ms(), 0, :cause"
    columns = "name, opened_at, failed_at, probe_at, probes, cause"
    await execute(
        service, f"INSERT INTO circuits ({columns}) VALUES ({values})", name=name, cause=cause
    )


async def examined(service):
    return {each.check: each for each in await examine(service.settings)}


@pytest.fixture
def hooked(open_on, database_url, receiver):
    return lambda **more: open_on(
        database_url, confirm_url=receiver.url, webhook_secrets=[SECRET], **more
    )


def test_the_manual_lists_every_warning_with_its_severity():
    manual = (ROOT / "docs" / "monitoring.md").read_text()
    for code, (severity, _) in WARNINGS.items():
        assert f"| `{code}` | {severity} |" in manual


async def test_a_pause_is_a_warning_and_makes_no_order_overdue(service):
    await create(service, "a")
    await execute(service, "UPDATE orders SET created_at = 0, expires_at = 1, check_at = 1")
    assert (await warned(service)).keys() == {"orders_overdue"}
    period = await pause(service.database, Deadline(HOUR), "the <b>bank</b> is down")
    [(code, message)] = (await warned(service)).items()
    assert code == "paused"
    assert format_time(period.ends_at) in message
    assert "the <b>bank</b> is down" in message
    found = await examined(service)
    assert (found["paused"].status, found["deadlines"].status) == ("warning", "ok")
    assert "orderclock resume" in found["paused"].remedy
    await resume(service.database)
    assert "paused" not in await warned(service)


@one_database
async def test_a_hook_that_fails_or_leaves_orders_out_is_named_with_the_cause(
    hooked, run, receiver
):
    service = await hooked()
    receiver.answer = lambda _: web.Response(status=503)
    await create(service, "a", expires_in=1)
    await run(*service.worker_loops())
    await until_warned(service, "confirm_failing", "503")
    receiver.answer = lambda _: web.json_response({"orders": []})
    await until_warned(service, "confirm_failing", "order a was left out")
    receiver.answer = lambda _: web.json_response({"orders": [{"id": "a", "status": "unpaid"}]})
    await execute(service, "UPDATE timeouts SET next_at = 0")
    await ended(service, "a")

    async def is_clear():
        return await warned(service) == {}

    await eventually(is_clear)


async def test_orders_that_nobody_asks_about_are_a_warning_but_not_in_a_pause(hooked):
    service = await hooked()
    [order] = await create(service, "a", expires_in=1)
    await past(service, order.expires_at)
    await service.expiry.check(["a"], by="timer")
    assert await warned(service) == {}
    await execute(service, f"UPDATE timeouts SET next_at = next_at - {10_000}")
    assert "No worker is asking" in (await warned(service))["confirm_failing"]
    assert (await examined(service))["confirm hook"].status == "failed"

    await Heartbeat(service.database, "worker", {}, parties=service.parties).run_once()
    assert await warned(service) == {}
    assert (await examined(service))["confirm hook"].status == "ok"
    await execute(service, f"UPDATE timeouts SET next_at = next_at - {MINUTE}")
    assert "behind" in (await warned(service))["confirm_failing"]
    await pause(service.database, Deadline(HOUR), None)
    assert (await warned(service)).keys() == {"paused"}
    await resume(service.database)
    assert await warned(service) == {}


@one_database
async def test_an_order_that_ended_unconfirmed_is_a_warning_for_a_day(hooked, run, receiver):
    service = await hooked(max_wait_seconds=0.05)
    receiver.answer = lambda _: web.json_response({"orders": [{"id": "a", "status": "wait"}]})
    await create(service, "a", expires_in=1)
    await run(*service.worker_loops())
    await until_warned(service, "cancelled_unverified", "The last was a.")
    await execute(service, f"UPDATE incidents SET minute = minute - {DAY + MINUTE}")
    assert await warned(service) == {}


@one_database
async def test_a_hook_that_is_down_is_a_warning_only_while_an_order_waits_for_it(hooked):
    service = await hooked()
    await fail(service, "shop:confirm_hook", "HTTP 502")
    [order] = await create(service, "a", expires_in=1)
    await past(service, order.expires_at)
    await service.expiry.check(["a"], by="timer")
    assert "HTTP 502" in (await warned(service))["confirm_failing"]
    await service.payment_service.report("a", Money("bank", "txn", 1000, "USD"))
    assert await warned(service) == {}


async def test_a_failing_provider_is_named_with_its_cause_for_15_minutes(service):
    await fail(service, "provider:stripe", "HTTP 401")
    message = (await warned(service))["provider_failing"]
    assert "stripe" in message
    assert "HTTP 401" in message
    await execute(service, f"UPDATE circuits SET failed_at = failed_at - {16 * MINUTE}")
    assert await warned(service) == {}


async def test_calls_that_are_queued_far_behind_are_a_warning(service):
    await create(service, "a")
    await service.attempt_service.open("a", "bank", "checkout")
    await execute(service, "UPDATE orders SET expires_at = created_at, check_at = created_at")
    await service.expiry.check(["a"], by="timer")
    await execute(service, f"UPDATE closes SET next_at = now_ms() - {MINUTE}")
    assert await warned(service) == {}
    await execute(service, f"UPDATE closes SET next_at = now_ms() - {6 * MINUTE}")
    assert "bank are 6 minutes behind" in (await warned(service))["provider_failing"]


async def test_refused_callbacks_are_a_warning_for_15_minutes(service):
    async with service.database.transaction() as session:
        await count_incidents(session, "callbacks_refused", "stripe: bad signature", 3)
    message = (await warned(service))["callbacks_refused"]
    assert "3 callbacks" in message
    assert "stripe: bad signature" in message
    await execute(service, f"UPDATE incidents SET minute = minute - {16 * MINUTE}")
    assert await warned(service) == {}


async def test_unmatched_money_is_a_warning_until_each_payment_is_assigned_or_dismissed(service):
    await create(service, "a")
    for reference in ("ours", "theirs"):
        await service.payment_service.keep_unmatched(Money("bank", reference, 1000, "USD"))
    ours, theirs = await listed(service, lookups.payments)
    await service.payment_service.assign(ours.id, "a")
    assert "1 payment is" in (await warned(service))["payments_unmatched"]
    await service.payment_service.dismiss(theirs.id, None)
    assert await warned(service) == {}


async def test_a_receiver_that_is_gone_and_a_hook_that_is_off_raise_no_warning(
    open_on, database_url
):
    url = "https://user:hunter2@shop.example:8443/token-in-path?key=1"
    before = await open_on(database_url, webhook_urls=[url], webhook_secrets=[SECRET])
    id_ = parse_receiver(url).id
    for name in (f"receiver:{id_}", "shop:confirm_hook"):
        await fail(before, name, "HTTP 502")
    await Heartbeat(before.database, "worker", {}, parties=[id_]).run_once()
    after = await open_on(database_url)
    [message] = (await warned(after)).values()
    assert message.startswith(f"Receiver {id_} at https://shop.example:8443 has")
    await execute(after, "UPDATE processes SET running = false")
    await Heartbeat(after.database, "worker", {}).run_once()
    assert await warned(after) == {}
    assert (await warned(before)).keys() == {"receiver_down"}


@one_database
@pytest.mark.parametrize("schema", ["NULL", "'0004'"])
async def test_a_worker_of_an_older_release_is_a_warning(service, schema):
    await Heartbeat(service.database, "api", {}).run_once()
    await execute(service, f"UPDATE processes SET schema_version = {schema}")
    await Heartbeat(service.database, "worker", {}).run_once()
    assert await warned(service) == {}
    await execute(service, f"UPDATE processes SET schema_version = {schema}")
    assert (await examined(service))["old_worker"].status == "failed"


@pytest.mark.parametrize(
    ("later", "step"),
    [
        (Reading(2000, 2005, 2010), 0),
        (Reading(2000, 62_010, 2010), 60_000),
        (Reading(2000, -58_010, 2010), -60_000),
        (Reading(2000, 2005, 90_000), 0),  # frozen after the database had answered
        (Reading(2000, 89_995, 90_000), 0),  # frozen before it was asked
        (Reading(DAY, DAY + 5000, DAY + 10), 0),  # drift during a long outage
    ],
)
def test_a_step_is_what_no_delay_can_explain(later, step):
    assert step_between(Reading(0, 0, 10), later) == step


async def test_a_heartbeat_reports_a_step_of_the_clock_for_an_hour(service):
    beating = Heartbeat(service.database, "worker", {}, trust=service.trust)
    await beating.run_once()
    await beating.run_once()
    assert await warned(service) == {}
    steady = service.trust.steady
    service.trust.steady = lambda: steady() + 3600
    await beating.run_once()
    assert "jumped back by 3," in (await warned(service))["clock_stepped"]
    await execute(service, f"UPDATE incidents SET minute = minute - {HOUR + MINUTE}")
    await beating.run_once()
    assert await warned(service) == {}


class EmptyTopic:
    is_down = True

    async def receive(self):
        if self.is_down:
            raise BrokerDown("Kafka: no broker answers")
        return []


async def test_the_orders_topic_is_unread_until_one_worker_reads_it(open_on, database_url):
    url = f"kafka://127.0.0.1:{free_port()}"
    service = await open_on(database_url, delay_server="kafka", kafka_url=url)
    await Heartbeat(service.database, "worker", {}).run_once()
    assert "ORDERCLOCK_DELAY_SERVER" in (await warned(service))["topic_unread"]

    intake = Intake(topic := EmptyTopic(), service.creator, service.tokens)
    beating = Heartbeat(service.database, "worker", {}, intake)
    with pytest.raises(BrokerDown):
        await intake.run_once()
    await beating.run_once()
    assert "no broker answers" in (await warned(await open_on(database_url)))["topic_unread"]
    topic.is_down = False
    await intake.run_once()
    await beating.run_once()
    assert await warned(service) == {}


async def test_a_worker_passes_on_that_postgresql_had_no_room(open_on, postgres_url):
    service, disk = await open_on(postgres_url), DiskWatch()
    watched = await open_on(postgres_url)
    watched.database = WatchedDatabase(watched.database, disk)
    beating = Heartbeat(service.database, "worker", {}, disk=disk)
    for state, codes in (("out_of_memory", set()), ("disk_full", {"disk_full"})):
        with pytest.raises(DatabaseDown):
            await execute(watched, f"DO $$ BEGIN RAISE {state}; END $$")
        await beating.run_once()
        assert (await warned(service)).keys() == codes


@pytest.mark.slow
def test_a_dead_shop_shows_in_stats_metrics_and_the_doctor_within_15_s(deployment):
    shop = f"http://127.0.0.1:{free_port()}"
    hooks = {"webhook_urls": f"{shop}/hunter2", "confirm_url": f"{shop}/hunter2"}
    api = deployment.api()
    deployment.worker(**hooks, webhook_secrets=SECRET)
    wait_for(lambda: stats(api)["workers_live"])
    calls.create(api.client, expires_in=0.2)

    seen = wait_for(lambda: len((seen := stats(api))["warnings"]) == 2 and seen, 15)
    confirm, receiver = seen["warnings"]
    assert (confirm["code"], receiver["code"]) == ("confirm_failing", "receiver_down")
    assert shop in receiver["message"]
    assert (seen["orders_awaiting_confirm"], seen["orders_overdue"]) == (1, 0)
    scraped = metrics(api)
    raised = {code for code in WARNINGS if scraped[f"warning code={code}"]}
    assert (raised, scraped["orders_awaiting_confirm"]) == ({"confirm_failing", "receiver_down"}, 1)
    doctor = deployment.run("doctor", "--json")
    checks = {each["check"]: each for each in json.loads(doctor.stdout)["checks"]}
    assert all("Connection refused" in checks[code]["detail"] for code in raised)
    assert (doctor.returncode, "hunter2" in doctor.stdout + str(seen)) == (1, False)
