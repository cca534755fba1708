"""`show`, `extend`, `sweep`, `audit` and `doctor`: what they do, print and exit with."""

import pytest
from aiohttp import web
from structlog.testing import capture_logs

from app.kit.times import HOUR, format_time
from app.monitoring.heartbeat import Heartbeat
from app.orders.models import Draft
from app.orders.store import lookups
from tests.support.inprocess import create, events, execute, listed, read
from tests.support.receiver import SECRET
from tests.support.servers import RedisServer

HOSTILE = "[bold red]50%[/] \x1b[2J\x9b2J\N{RIGHT-TO-LEFT OVERRIDE}\nstatus paid 茶"


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path / 'orders.db'}"


async def deadlines(service):
    return {order.id: order.expires_at for order in await listed(service, lookups.orders)}


async def make_overdue(service, ms, *ids):
    at = await service.database.now() - ms
    seqs = [(await read(service, id_)).seq for id_ in ids]
    move = (
        "UPDATE orders SET created_at = 0, expires_at = :at, check_at = :at WHERE seq = ANY(:seqs)"
    )
    await execute(service, move, at=at, seqs=seqs)
    tell = "UPDATE events SET expires_at = :at WHERE order_seq = ANY(:seqs)"
    await execute(service, tell, at=at, seqs=seqs)


async def test_show_prints_the_history_and_text_as_text(shop, command, database_url):
    shown = await command(database_url, "show", "owed")
    assert shown.code == 0
    for words in ("order.paid", "refund.due", "$15.00", "$5.00, excess", "too-much"):
        assert words in shown.text

    await shop.creator.register(Draft("odd", 1, "JPY", description=HOSTILE))
    await shop.schedule.back_off("odd", "CheckViolation")
    text = (await command(database_url, "show", "odd")).text
    assert r"[bold red]50%[/] \x1b[2J\x9b2J\u202e\nstatus paid 茶" in text
    assert "CheckViolation" in text
    as_json = await command(database_url, "show", "odd", "--json")
    assert as_json.json["order"]["description"] == HOSTILE
    assert as_json.text.strip().isprintable()
    assert (await command(database_url, "show", "nothing")).code == 1


async def test_extend_moves_the_chosen_orders_and_their_timers(
    shop, command, database_url, redis_server
):
    before = await deadlines(shop)
    args = (database_url, "extend", "--due-within", "30m", "--by", "1h", "--json")
    rehearsed = await command(*args, "--dry-run")
    assert await deadlines(shop) == before

    done = await command(*args, redis_url=redis_server.url)
    chosen = ["pending", "paying", "part-paid", "foreign"]
    assert (done.code, done.json["extended"], rehearsed.json["extended"]) == (0, chosen, chosen)
    moved = {id_: before[id_] + HOUR for id_ in chosen}
    assert await deadlines(shop) == before | moved
    assert len(await events(shop, types=["order.extended"])) == 1 + len(chosen)
    redis = redis_server.client(decode_responses=True)
    assert dict(redis.zrange(*redis.keys("*:delayed"), 0, -1, withscores=True)) == moved

    done = await command(database_url, "extend", "--provider", "bank", "--by", "1s")
    assert (done.code, done.text) == (0, "Extended 1: paying\n")


@pytest.mark.parametrize("dry_run", [(), ("--dry-run",)])
async def test_extend_says_what_it_skipped_and_why(shop, command, database_url, dry_run):
    await make_overdue(shop, 1000, "paying")
    await execute(shop, "UPDATE orders SET created_at = 0 WHERE id = 'foreign'")
    until = format_time(await shop.database.now() + HOUR // 2)
    ids = "pending pending\nextended paid nothing paying foreign\n"
    done = await command(
        database_url, "extend", "-", "--until", until, "--json", *dry_run, stdin=ids
    )
    assert (done.code, done.json["extended"]) == (1, ["pending"])
    assert done.json["skipped"] == {
        "already_later": ["extended"],
        "order_closed": ["paid"],
        "order_not_found": ["nothing"],
        "deadline_passed": ["paying"],
        "past_longest_hold": ["foreign"],
    }


async def test_extend_refuses_an_unclear_request(open_on, sqlite_url, command):
    service = await open_on(sqlite_url)
    [order] = await create(service, "a")
    for args, words in [
        ("--by 1h", "choose"),
        ("a --all --by 1h", "choose"),
        ("a", "either"),
        ("a --by 1h --until 2099-01-01T00:00Z", "either"),
        ("a --by soon", "duration"),
        ("a --by 0", "longer"),
        ("a --until 2099-01-01T00:00", "offset"),
        ("a --until 2001-01-01T00:00Z", "ahead"),
        ("a,b --by 1h", "'a,b'"),
    ]:
        done = await command(sqlite_url, "extend", *args.split())
        assert (done.code, words in done.text) == (2, True), (args, done.text)
    assert await read(service, "a") == order


async def test_sweep_mends_what_audit_reports(shop, command, database_url, receiver):
    await create(shop, "in-grace")
    await shop.attempt_service.open("in-grace", "bank", "another")
    await make_overdue(shop, 200_000, "pending", "part-paid", "paying")
    await make_overdue(shop, 60_000, "in-grace")
    audited = await command(database_url, "audit", "--json")
    [breach] = audited.json["breaches"]
    assert (audited.code, breach["promise"], breach["count"]) == (1, "never_forgotten", 4)
    assert "BREACHED  Never forgotten" in (await command(database_url, "audit")).text

    receiver.answer = lambda _: web.json_response({"status": "open"})
    hook = {"close_url": receiver.url, "webhook_secrets": SECRET}
    swept = await command(database_url, "sweep", "--json", **hook)
    counts = {"cancelled": 2, "ended_by_calls": 1, "still_pending": 1, "overdue": 0}
    assert (swept.code, swept.json) == (0, {"ok": True, "paused": False, **counts})
    assert len(receiver.received) == 2
    assert (await read(shop, "part-paid")).amount_refund_due == 400
    assert (await command(database_url, "audit")).code == 0


async def test_sweep_fails_if_an_order_cannot_be_ended(open_on, postgres_url, command):
    service = await open_on(postgres_url)
    await create(service, "good", "bad")
    await make_overdue(service, 10_000, "good", "bad")
    await execute(service, "ALTER TABLE orders ADD CHECK (id <> 'bad' OR status = 'pending')")
    swept = await command(postgres_url, "sweep", "--json")
    assert (swept.code, swept.json["cancelled"], swept.json["overdue"]) == (1, 1, 1)


@pytest.mark.parametrize("args", ["audit", "sweep", "show a", "extend --all --by 1h"])
async def test_no_database_has_an_exit_code_of_its_own(command, sqlite_url, args):
    done = await command(sqlite_url, *args.split(), "--json")
    assert (done.code, done.json["ok"]) == (3, False)
    assert "orderclock migrate" in done.json["error"]


def troubles(done):
    checks = [each for each in done.json["checks"] if each["status"] in ("warning", "failed")]
    assert all(each["remedy"] for each in checks)
    return {each["check"]: each["status"] for each in checks}


async def test_the_doctor_passes_a_sound_installation(service, command, database_url, tmp_path):
    await Heartbeat(service.database, "worker", {}).run_once()
    with RedisServer(tmp_path, "--appendonly", "yes") as redis:
        done = await command(database_url, "doctor", "--json", redis_url=redis.url)
    assert (done.code, [each["status"] for each in done.json["checks"]]) == (0, ["ok"] * 11)


async def test_the_doctor_goes_on_past_what_is_broken(command, open_on, postgres_url, redis_server):
    async def doctor(url, **settings):
        done = await command(url, "doctor", "--json", redis_url=redis_server.url, **settings)
        assert done.code == 1
        assert "hunter2" not in done.text
        return troubles(done)

    redis_server.client().config_set("maxmemory-policy", "allkeys-lru")
    risks = {"redis eviction": "warning", "redis persistence": "warning"}
    assert await doctor(postgres_url) == {"migrations": "failed"} | risks
    assert await doctor(f"{postgres_url}_gone?password=hunter2") == {"database": "failed"} | risks
    assert await doctor(postgres_url, retention_days=1) == {"settings": "failed"}

    service = await open_on(postgres_url)
    await Heartbeat(service.database, "api", {}).run_once()
    await create(service, "a")
    await make_overdue(service, 10_000, "a")
    redis_server.kill()
    assert await doctor(postgres_url) == dict.fromkeys(("workers", "deadlines", "redis"), "failed")


async def test_an_unknown_name_is_logged_and_fails_the_doctor_without_its_value(
    command, sqlite_url, tmp_path
):
    (tmp_path / ".env").write_text(
        "orderclock_databse_url=hunter2\nORDERCLOCK_API_KEYS:hunter2\nGRAFANA_PASSWORD=hunter2\n"
    )
    from_kubernetes = {
        "port": "tcp://10.0.0.1:80",
        "service_host": "10.0.0.1",
        "api_service_port_http": 80,
        "api_port_80_tcp_addr": "10.0.0.1",
    }
    given = {"xxl_job_access_token": "hunter2", "worker_port": 8000, **from_kubernetes}
    with capture_logs() as logs:
        done = await command(sqlite_url, "doctor", "--json", **given)
    found = [each for each in done.json["checks"] if each["check"] == "settings"]
    names = ["ORDERCLOCK_API_KEYS...", "ORDERCLOCK_DATABSE_URL", "ORDERCLOCK_WORKER_PORT"]
    assert [(each["status"], each["detail"].split()[0]) for each in found] == [
        ("failed", name) for name in names
    ]
    assert found[1]["remedy"].endswith("ORDERCLOCK_DATABASE_URL")
    assert [line["name"] for line in logs] == names
    assert logs[1]["nearest"] == "ORDERCLOCK_DATABASE_URL"
    assert "hunter2" not in f"{done.text}{logs}".lower()
