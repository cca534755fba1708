import asyncio

import pytest
from aiohttp import web

from app.outbound.circuit import Circuit, open_circuits
from app.db.sql import Sql
from app.events.webhooks import backlog, breaker, health, store
from app.events.webhooks.backlog import Backlog
from app.events.webhooks.receivers import circuit_name, parse_receiver
from app.events.webhooks.retries import WINDOW
from app.kit.errors import Outage
from app.upkeep.retention import Pruner
from tests.support.calls import ok
from tests.support.inprocess import create, execute
from tests.support.receiver import SECRET, Receiver
from tests.support.waiting import eventually, wait_for

HOUR = 3_600_000
ORDER = {"id": "a", "amount": 1, "currency": "USD"}


@pytest.fixture
def start(migrated, open_on, database_url, receiver, run):
    async def start_(url=receiver.url):
        service = await open_on(database_url, webhook_urls=[url], webhook_secrets=[SECRET])
        await run(*service.worker_loops())
        return service

    return start_


@pytest.fixture
def hasty(monkeypatch):
    monkeypatch.setattr(health, "FAILING_SECONDS", 0.1)
    monkeypatch.setattr(health, "SILENT_SECONDS", 0.3)
    monkeypatch.setattr(breaker, "READ_WHILE_UP", 0.05)


def answering(status, **headers):
    return lambda received: web.Response(status=status, headers=headers)


def refusing(order_id, status=500, **headers):
    def answer(received):
        if received.body["data"]["order"]["id"] == order_id:
            return web.Response(status=status, headers=headers)
        return None

    return answer


async def count(service, where="true"):
    return (await service.database.read(Sql(f"SELECT count(*) FROM deliveries WHERE {where}")))[0][
        0
    ]


async def until_count(service, expected, where="true", seconds=15):
    async def reached():
        return await count(service, where) == expected

    await eventually(reached, seconds)


async def down(service):
    [circuit] = await eventually(lambda: open_circuits(service.database), 15)
    return circuit


async def up(service):
    async def closed():
        return not await open_circuits(service.database)

    await eventually(closed)


async def put_off_probes(service):
    await execute(service, "UPDATE circuits SET probe_at = probe_at + :ms", ms=HOUR)


@pytest.mark.slow
@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
async def test_a_receiver_with_10000_events_waiting_is_probed_gently_and_then_gets_them_all(
    start, receiver
):
    receiver.answer = answering(503)
    first, _ = await start(), await start()
    for batch in range(10):
        await create(first, *(f"o{batch}-{n}" for n in range(1000)), expires_in=HOUR)
    circuit = await down(first)
    assert (circuit.name, circuit.cause) == (circuit_name(first.receivers[0].id), "HTTP 503")
    await until_count(first, 10_000)

    async def probed_three_times():
        return (await down(first)).probes >= 3

    await eventually(probed_three_times)
    assert len(receiver.received) < 300  # what two workers had under way, and the probes
    seen = len(receiver.received)
    await eventually(lambda: len(receiver.received) >= seen + 3)
    probes = receiver.received[seen : seen + 3]
    assert len({each.body["id"] for each in probes}) == 3
    assert probes[2].at - probes[0].at > 1

    await execute(first, "UPDATE deliveries SET next_at = next_at + :ms WHERE tries > 0", ms=HOUR)
    receiver.answer, receiver.received = answering(200), []
    await until_count(first, 0, seconds=60)
    assert len({each.body["id"] for each in receiver.received}) == 10_000
    await up(first)


@pytest.mark.parametrize("cause", ["no answer in time", "cannot connect: Connection refused"])
async def test_one_waiting_event_shows_that_a_receiver_is_down(hasty, start, receiver, cause):
    receiver.answer = lambda received: asyncio.sleep(60) if "answer" in cause else None
    service = await start(receiver.url if "answer" in cause else Receiver().url)
    await create(service, "a", expires_in=HOUR)
    assert (await down(service)).cause == cause
    receiver.answer = answering(200)
    await create(service, "b", expires_in=HOUR)
    if "answer" in cause:
        await up(service)
    else:
        await until_count(service, 2, "tries > 0")


@pytest.mark.slow
async def test_a_bad_event_holds_up_no_new_one_and_then_keeps_its_own_backoff(
    hasty, start, receiver
):
    receiver.answer = refusing("bad")
    service, _ = await start(), await start()
    await create(service, "bad", expires_in=HOUR)
    await down(service)
    await put_off_probes(service)
    await execute(service, "UPDATE deliveries SET tries = 20")
    await create(service, "good", expires_in=HOUR)
    await eventually(lambda: receiver.about("good"))
    await until_count(service, 1, f"next_at > now_ms() + {HOUR // 2}")

    tries = len(receiver.about("bad"))
    await Backlog(service.database, service.receivers[0].id).make_due()
    assert await count(service, f"next_at > now_ms() + {HOUR // 2}") == 1
    await create(service, "later", expires_in=HOUR)
    await eventually(lambda: receiver.about("later"))
    assert len(receiver.about("bad")) == tries
    assert await open_circuits(service.database) == []


@pytest.mark.slow
@pytest.mark.parametrize("status", [400, 500])
async def test_an_event_that_fails_while_others_pass_is_no_outage(start, receiver, status):
    receiver.answer = refusing("bad", status)
    service = await start()
    await create(service, "a", "bad", "b", expires_in=HOUR)
    await until_count(service, 1, "tries = 3 AND refused_alone AND not_before = next_at")
    assert await open_circuits(service.database) == []


async def test_retry_after_outlasts_the_receivers_return(hasty, start, receiver):
    receiver.answer = refusing("later", 503, **{"Retry-After": "3600"})
    service = await start()
    await create(service, "later", expires_in=HOUR)
    await down(service)
    await create(service, "now", expires_in=HOUR)
    await up(service)
    await until_count(service, 1)
    assert await count(service, f"next_at > now_ms() + {HOUR // 2}") == 1
    assert len(receiver.about("later")) == 1


@pytest.mark.slow
async def test_a_return_that_is_cut_short_is_completed_by_the_next_probe(
    start, receiver, monkeypatch
):
    async def fail_once(*_, **__):
        monkeypatch.setattr(backlog, "in_pages", store.in_pages)
        raise Outage("the worker stops here")

    receiver.answer = answering(503)
    service = await start()
    await create(service, *(f"o{n}" for n in range(20)), expires_in=HOUR)
    await down(service)
    await until_count(service, 20, "tries > 0")
    await execute(service, "UPDATE deliveries SET next_at = next_at + :ms", ms=HOUR)
    monkeypatch.setattr(backlog, "in_pages", fail_once)
    receiver.answer = answering(200)
    await until_count(service, 0)
    assert backlog.in_pages is store.in_pages


async def test_events_that_were_never_posted_fail_after_three_days(start, receiver):
    receiver.answer = answering(503)
    service = await start()
    await create(service, *(f"o{n}" for n in range(300)), expires_in=HOUR)
    await down(service)
    await until_count(service, 0, "tries = 0 AND next_at > now_ms()")
    await execute(service, "UPDATE deliveries SET queued_at = queued_at - :ms", ms=WINDOW)
    await until_count(service, 300, "next_at IS NULL AND last_error = 'HTTP 503'")
    assert len(receiver.received) < 150


async def test_a_replay_has_a_down_receiver_probed_at_once(start, receiver):
    receiver.answer = answering(503)
    service = await start()
    await create(service, *(f"o{n}" for n in range(20)), expires_in=HOUR)
    await down(service)
    await until_count(service, 20, "tries > 0")
    await put_off_probes(service)
    receiver.answer = answering(200)
    assert await store.replay_all(service.database, "failed") == 0
    await until_count(service, 0)


@pytest.mark.parametrize("how", ["discarded", "forgotten"])
async def test_a_removed_receivers_circuit_goes_with_it(migrated, open_on, database_url, how):
    url = Receiver().url
    service = await open_on(database_url, webhook_urls=[url], webhook_secrets=[SECRET])
    id_ = service.receivers[0].id
    await Circuit(service.database, circuit_name(id_)).open("HTTP 503")
    if how == "discarded":
        await store.discard(service.database, id_)
    else:
        await execute(service, "UPDATE receivers SET seen_at = 0")
        await Pruner(service.database, HOUR, []).prune_some()
    assert await open_circuits(service.database) == []


@pytest.mark.slow
def test_a_410_fails_at_once_replay_takes_filters_and_a_read_key_sees_no_path(deployment, receiver):
    receiver.answer = answering(410)
    gone, dead, read_key = f"{receiver.url}/token", f"{Receiver().url}/token", "r" * 32
    server = deployment.serve(
        webhook_urls=f"{gone},{dead}", webhook_secrets=SECRET, read_keys=read_key
    )
    ok(server.client.post("/v1/orders/batch", json={"orders": [ORDER]}))
    [failed] = wait_for(lambda: ok(server.client.get("/v1/deliveries?status=failed"))["data"])
    assert (failed["url"], failed["tries"], failed["last_error"]) == (gone, 1, "HTTP 410")
    wait_for(lambda: ok(server.client.get("/v1/deliveries?status=retrying"))["data"])
    server.stop()
    client = deployment.api(read_keys=read_key).client

    for path in ("/v1/deliveries", "/v1/orders/a/history"):
        assert client.get(path).text.count("/hook/token") == 2
        hidden = client.get(path, headers={"Authorization": f"Bearer {read_key}"}).text
        assert f'"http://127.0.0.1:{receiver.port}"' in hidden
        assert "token" not in hidden

    def replay(**request):
        return client.post("/v1/deliveries/replay", **request)

    of_dead = {"receiver_id": parse_receiver(dead).id}
    assert ok(replay(json=of_dead)) == {"replayed": 0}
    assert ok(replay(params={"status": "retrying"}, json=of_dead)) == {"replayed": 1}
    assert ok(replay()) == {"replayed": 1}
    assert ok(replay(json={"status": "sending"})) == {"replayed": 2}
    assert ok(replay(params={"status": "sending"} | of_dead)) == {"replayed": 1}
    assert replay(json={"status": "lost"}).status_code == 422
    assert replay(json={"status": "failed"}, params={"status": "sending"}).status_code == 422
