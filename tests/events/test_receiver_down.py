"""A receiver that is down, is slow, refuses some events, or moves."""

import asyncio
from contextlib import AsyncExitStack

import pytest
from aiohttp import web

from app.outbound.calls import Job
from app.outbound.table import LEASE
from tests.support.calls import invalid, problem, seconds_between
from tests.support.installation import HOLD
from tests.support.processes import READ_KEY
from tests.support.receiver import SECRET, Receiver
from tests.support.waiting import eventually

HOUR, DAY = 3600, 86_400
LATER = {"expires_in": 30 * DAY}
one_database = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def start(installation, receiver):
    def start_(*urls, **more):
        urls = list(urls or [receiver.url])
        return installation.start(webhook_urls=urls, webhook_secrets=[SECRET], **more)

    return start_


def answering(status, **headers):
    return lambda received: web.Response(status=status, headers=headers)


def refusing(order_id, status=500, **headers):
    def answer(received):
        is_bad = received.body["data"]["order"]["id"] == order_id
        return web.Response(status=status, headers=headers) if is_bad else None

    return answer


async def deliveries(oc, count, tries=0, **query):
    """Wait until so many are listed, each with at least so many tries."""

    async def listed():
        found = await oc.listed("deliveries", **query)
        return len(found) == count and all(each["tries"] >= tries for each in found) and [found]

    return (await eventually(listed, 20))[0]


async def until_up(oc):
    async def is_up():
        return not await oc.execute("SELECT 1 FROM circuits")

    await eventually(is_up)


async def test_a_receiver_that_is_down_gets_probes_and_then_all_that_waits(start, receiver):
    receiver.answer = answering(503)
    oc, _ = await start(), await start()
    await oc.create(*(f"o{n}" for n in range(900)), **LATER)
    assert "HTTP 503" in await oc.warned("receiver_down")
    await deliveries(oc, 900)

    async def no_call_is_under_way():
        return not await oc.execute("SELECT 1 FROM deliveries WHERE leased_by IS NOT NULL")

    for _ in range(3):
        await eventually(no_call_is_under_way)
        seen = len(receiver.received)
        oc.clock.skip(HOUR)
        await eventually(lambda: len(receiver.received) > seen)  # noqa: B023
    assert len(receiver.received) < 200  # what two workers had under way, and the probes
    assert len({each.body["id"] for each in receiver.received[-3:]}) == 3

    receiver.answer, receiver.received = answering(200), []
    await deliveries(oc, 0)
    assert len({each.body["id"] for each in receiver.received}) == 900
    await until_up(oc)


@one_database
@pytest.mark.parametrize("cause", ["no answer in time", "cannot connect: Connection refused"])
async def test_one_waiting_event_shows_that_a_receiver_is_down(start, receiver, cause):
    receiver.answer = lambda received: asyncio.sleep(60)
    oc = await start(receiver.url if "answer" in cause else Receiver().url)
    await oc.create("a", **LATER)
    await deliveries(oc, 1)

    async def is_down():
        oc.clock.skip(1)
        return cause in (await oc.warnings()).get("receiver_down", "")

    await eventually(is_down)
    await oc.post("deliveries/discard", receiver_id=oc.service.receivers[0].id)
    await until_up(oc)


@pytest.mark.parametrize("status", [400, 500])
async def test_a_bad_event_holds_up_no_other_and_keeps_its_own_backoff(start, receiver, status):
    receiver.answer = refusing("bad", status)
    oc = await start()
    await oc.create("bad", **LATER)
    await deliveries(oc, 1, tries=1)
    await oc.create("good", **LATER)
    await eventually(lambda: receiver.about("good"))
    await until_up(oc)
    for _ in range(3):
        [before] = await deliveries(oc, 1)
        oc.clock.skip(HOUR)
        [after] = await deliveries(oc, 1, tries=before["tries"] + 1)
    assert seconds_between((await oc.get("stats"))["now"], after["next_try_at"]) > 4
    assert [each["status"] for each in (await oc.get("receivers"))["data"]] == ["refusing"]


@one_database
async def test_retry_after_outlasts_the_receivers_return(start, receiver):
    receiver.answer = refusing("later", 503, **{"Retry-After": "3600"})
    oc = await start()
    await oc.create("later", **LATER)
    await deliveries(oc, 1, tries=1)
    oc.clock.skip(60)
    await oc.warned("receiver_down")
    await oc.create("now", **LATER)
    await until_up(oc)
    [waiting] = await deliveries(oc, 1)
    assert seconds_between(waiting["queued_at"], waiting["next_try_at"]) >= HOUR
    assert len(receiver.about("later")) == 1


async def test_after_three_days_deliveries_fail_for_good_and_can_be_replayed(start, receiver):
    receiver.answer = answering(503)
    oc, ids = await start(), [f"o{n}" for n in range(300)]
    await oc.create(*ids, **LATER)
    await oc.warned("receiver_down")
    await deliveries(oc, 300)
    oc.clock.skip(3 * DAY)
    await deliveries(oc, 300, status="failed")
    assert len(receiver.received) < 150  # most were never posted

    page = await oc.get("deliveries", status="failed", limit=2)
    failed = page["data"] + await oc.listed("deliveries", after=page["next_cursor"])
    assert [(d["order_id"], d["last_error"], d["next_try_at"]) for d in failed] == [
        (id_, "HTTP 503", None) for id_ in ids
    ]
    receiver.answer, receiver.received = answering(200), []
    assert await oc.post(f"deliveries/{failed[0]['id']}/replay") == {"replayed": 1}
    assert await oc.post("deliveries/replay") == {"replayed": 299}
    await deliveries(oc, 0)
    assert {each.body["id"] for each in receiver.received} == {d["event_id"] for d in failed}
    await oc.post(f"deliveries/{failed[0]['id']}/replay", 404)


async def test_a_timeouts_own_delivery_is_listed_retried_and_sent_once(start, receiver):
    receiver.answer = answering(400)
    oc = await start(f"{receiver.url}#order.cancelled")
    await oc.create("a")
    oc.clock.skip(HOLD)
    [delivery] = await deliveries(oc, 1, tries=1)
    assert (await oc.history("a"))["deliveries"][0]["id"] == delivery["id"]
    receiver.answer, receiver.received = answering(200), []
    await oc.post(f"deliveries/{delivery['id']}/replay")
    await deliveries(oc, 0)
    assert [each.body for each in receiver.received] == await oc.listed(
        "events", type="order.cancelled"
    )


@one_database
async def test_a_slow_receiver_keeps_its_lease_and_gets_the_event_once(start, receiver):
    answer_now = False

    async def slowly(_):
        while not answer_now:  # noqa: ASYNC110
            await asyncio.sleep(0.02)

    async def is_renewed():
        return await oc.execute(
            f"SELECT 1 FROM deliveries WHERE next_at > now_ms() + {LEASE} - 900"
        )

    receiver.answer = slowly
    oc, _ = await start(), await start()
    await oc.create("a", **LATER)
    for _ in range(4):
        await eventually(is_renewed)
        oc.clock.skip(1)
    answer_now = True
    await deliveries(oc, 0)
    assert len(receiver.received) == 1


@one_database
async def test_a_probe_leaves_alone_a_call_whose_lease_has_lapsed(start, receiver):
    answer_now = asyncio.Event()

    async def slowly(_):
        while not answer_now.is_set():  # noqa: ASYNC110
            await asyncio.sleep(0.02)

    receiver.answer = slowly
    oc = await start()
    await oc.create("a", **LATER)
    await eventually(lambda: receiver.received)
    party = oc.service.dispatcher.runner.party(oc.service.receivers[0].id)
    [key] = party.in_hand
    party.probe([Job(key, 0, 0, 0, None)])
    answer_now.set()
    await deliveries(oc, 0)
    assert len(receiver.received) == 1


@one_database
async def test_a_410_fails_at_once_replay_takes_filters_and_a_read_key_sees_no_path(
    installation, start, receiver
):
    receiver.answer = answering(410)
    gone, dead = f"{receiver.url}/token", f"{Receiver().url}/token"
    oc = await installation.start("api", read_keys=[READ_KEY])
    async with AsyncExitStack() as worker:
        await start(gone, dead, stack=worker)
        await oc.create("a", **LATER)
        [failed] = await deliveries(oc, 1, status="failed")
        [retrying] = await deliveries(oc, 1, status="retrying")
    assert (failed["url"], failed["tries"], failed["last_error"]) == (gone, 1, "HTTP 410")
    for path in ("/v1/deliveries", "/v1/orders/a/history"):
        assert (await oc.client.get(path)).text.count("/hook/token") == 2
        hidden = (await oc.client.get(path, headers={"Authorization": f"Bearer {READ_KEY}"})).text
        assert f'"http://127.0.0.1:{receiver.port}"' in hidden
        assert "token" not in hidden

    of_dead = {"receiver_id": retrying["receiver_id"]}
    assert await oc.post("deliveries/replay", **of_dead) == {"replayed": 0}
    assert await oc.post("deliveries/replay?status=retrying", **of_dead) == {"replayed": 1}
    assert await oc.post("deliveries/replay") == {"replayed": 1}
    assert await oc.post("deliveries/replay", status="sending") == {"replayed": 2}
    await oc.post("deliveries/replay", 422, status="lost")
    await oc.post("deliveries/replay?status=sending", 422, status="failed")


@pytest.fixture
async def backlog(installation, start, receiver):
    """Three events wait for a URL with a token that is refused, and its worker has stopped."""
    receiver.answer = lambda each: web.Response(status=401 if "old" in each.path else 200)
    oc = await installation.start("api")
    async with AsyncExitStack() as worker:
        await start(f"{receiver.url}?token=old", stack=worker)
        await oc.create(*"abc", **LATER)
        await deliveries(oc, 3, tries=1)
    receiver.received = []
    return oc


async def test_a_backlog_follows_a_new_token(backlog, start, receiver):
    await start(f"{receiver.url}?token=new")
    await deliveries(backlog, 0)
    assert [each.path for each in receiver.received] == ["/hook?token=new"] * 3
    assert len((await backlog.get("receivers"))["data"]) == 1


@one_database
async def test_two_urls_that_differ_only_in_the_query_are_two_receivers(backlog, start, receiver):
    await start(f"{receiver.url}?token=new", f"{receiver.url}?token=old")
    await backlog.create("d", **LATER)
    await eventually(lambda: len({each.path for each in receiver.about("d")}) == 2)
    assert [each.path for each in receiver.received].count("/hook?token=new") == 1


async def test_a_replay_goes_to_where_a_receiver_has_moved_and_never_to_nobody(
    backlog, start, receiver
):
    oc = backlog
    await oc.create("while-it-moved", **LATER)
    await start(f"{receiver.url}/moved")

    async def ids():
        found = [each["id"] for each in (await oc.get("receivers"))["data"]]
        return len(await oc.execute("SELECT 1 FROM processes WHERE running")) == 2 and found

    old, new = await eventually(ids)
    waiting = (await deliveries(oc, 3))[0]
    for path, body in [("replay", {"receiver_id": old}), (f"{waiting['id']}/replay", None)]:
        refused = await oc.client.post(f"/v1/deliveries/{path}", json=body)
        assert "to_receiver_id" in problem(refused, 409, "receiver_not_configured")["detail"]
    assert await oc.post("deliveries/replay", status="retrying") == {"replayed": 0}
    invalid(
        await oc.client.post("/v1/deliveries/replay", json={"to_receiver_id": new}), "receiver_id"
    )
    await oc.post("deliveries/replay", 409, receiver_id=new, to_receiver_id=old)

    assert await oc.post("deliveries/replay", receiver_id=old, to_receiver_id=new) == {
        "replayed": 4
    }
    await deliveries(oc, 0)
    assert [each.path for each in receiver.received] == ["/hook/moved"] * 4
