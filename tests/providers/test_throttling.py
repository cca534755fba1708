"""Providers that limit their callers. `python -m bench --only providers` has the full sizes."""

import asyncio
import json
from collections import Counter

import pytest
from aiohttp import web

from app.outbound.http import Outbound
from app.outbound.pace import Pace
from app.providers.base import Throttled
from tests.support.clock import MovableClock
from tests.support.fake_provider import FakeProvider, Limits
from tests.support.installation import HOLD
from tests.support.processes import Deployment
from tests.support.proxy import Proxy
from tests.support.waiting import eventually

DAY = 86_400
PAID, CANCELLED = ("paid", False), ("cancelled", False)
one_database = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def bank():
    """A second provider, behind the close hook. Ask for it before the installation."""
    with FakeProvider() as bank:
        yield bank


@pytest.fixture
def with_stripe(installation, fake):
    return lambda **more: installation.start(**fake.settings("stripe") | more)


def numbered(count):
    return [f"o{n}" for n in range(count)]


def outcomes(orders):
    return Counter((order["status"], order["attempts_unverified"]) for order in orders)


def too_many(code="rate_limit", retry_after="1"):
    headers = {"Retry-After": retry_after}
    return web.json_response({"error": {"code": code}}, status=429, headers=headers)


def watch(fake, clock, answers=None):
    """Return a list of when each request came. `answers` has replies by a request's number."""
    times = []

    async def note(_):
        times.append(clock())
        return (answers or {}).get(len(times))

    fake.intercept = note
    return times


async def pay_all(oc, fake, provider, ids):
    for checkout in await oc.checkouts(fake, provider, *ids):
        fake.pay(checkout.reference)
    return ids


@pytest.mark.parametrize(
    ("database_url", "provider", "closer", "setting", "requests"),
    [
        ("postgres", "stripe", "stripe", "stripe_rate", 32),
        ("sqlite", "bank", "hook", "close_rate", 16),
    ],
    indirect=["database_url"],
)
async def test_workers_share_a_rate_and_a_burst_that_outlasts_the_grace_cancels_no_paid_order(
    installation, fake, provider, closer, setting, requests
):
    rate = requests * 1.25
    settings = fake.settings(closer) | {setting: rate}
    for _ in range(3):
        oc = await installation.start(grace_seconds=0, **settings)
    ids, times = await pay_all(oc, fake, provider, numbered(16)), watch(fake, oc.clock)
    oc.clock.skip(HOLD)
    began = oc.clock()
    assert outcomes(await oc.ended(*ids)) == {PAID: 16}
    assert len(times) == requests
    assert [n for n, at in enumerate(times) if at < began + n / rate - 0.01] == []


@one_database
async def test_the_default_rate_for_stripe_is_twenty_requests_a_second(installation, fake):
    settings = fake.settings("stripe")
    del settings["stripe_rate"]
    oc, ids = await installation.start(**settings), numbered(11)
    await oc.checkouts(fake, "stripe", *ids)
    times = watch(fake, oc.clock)
    oc.clock.skip(HOLD)
    began = oc.clock()
    assert outcomes(await oc.ended(*ids)) == {CANCELLED: 11}
    assert times[-1] >= began + 0.49


@pytest.mark.parametrize(
    ("database_url", "retry_after", "stop"),
    [("postgres", "40", 40), ("sqlite", "86400", 60)],
    indirect=["database_url"],
)
async def test_a_429_stops_every_worker_for_as_long_as_it_asks_up_to_a_minute(
    bank, installation, with_stripe, fake, retry_after, stop
):
    for _ in range(2):
        oc = await with_stripe(**bank.settings("hook"))
    await oc.checkouts(fake, "stripe", "first")
    await oc.checkouts(fake, "stripe", *(ids := numbered(6)), expires_in=HOLD + 20)
    await oc.checkouts(bank, "bank", "elsewhere", expires_in=HOLD + 20.2)
    times = watch(fake, oc.clock, {1: too_many(retry_after=retry_after)})
    oc.clock.skip(HOLD)
    assert "throttling" in await oc.warned("provider_failing")
    oc.clock.skip(20)
    assert outcomes(await oc.ended("elsewhere")) == {CANCELLED: 1}
    await oc.held("attempts", 7)
    oc.clock.skip(times[0] + stop - 0.3 - oc.clock())
    assert outcomes(await oc.ended(*ids)) == {CANCELLED: 6}
    assert times[1] >= times[0] + stop - 0.01


@one_database
async def test_the_close_hooks_429_sets_a_pace_and_its_retry_after_is_kept(installation, fake):
    oc = await installation.start(grace_seconds=0, **fake.settings("hook"))
    await pay_all(oc, fake, "bank", ["first"])
    await oc.checkouts(fake, "bank", *(ids := numbered(10)), expires_in=HOLD + 20)
    times = watch(fake, oc.clock, {1: too_many(retry_after="30")})
    oc.clock.skip(HOLD)
    assert "the close hook" in await oc.warned("provider_failing")
    oc.clock.skip(times[0] + 29.7 - oc.clock())
    assert outcomes(await oc.ended("first", *ids)) == {PAID: 1, CANCELLED: 10}
    # It starts at 20 a second, and is still under 25 after this long.
    assert [n for n, at in enumerate(times[1:]) if at < times[0] + 29.99 + n / 25] == []


async def test_429s_that_come_together_halve_the_rate_once_and_it_recovers(service, stack, fake):
    clock = MovableClock()
    pace = Pace(clock.on(service.database), "stripe", 200, clock)
    stack.push_async_callback((outbound := Outbound(None, [pace.wait_for_turn])).close)

    async def call(throttled_with=None):
        async with pace.calling(5), outbound.session.get(fake.url):
            if throttled_with:
                await throttled_with.wait()
                raise Throttled("HTTP 429", retry_after=3000)

    async def turns_in_a_tenth_of_a_second(after):
        clock.skip(after)
        await call()
        return pace.room

    async def throttle(calls):
        together = asyncio.Barrier(calls)
        ends = await asyncio.gather(*(call(together) for _ in range(calls)), return_exceptions=True)
        assert [type(each) for each in ends] == [Throttled] * calls
        assert pace.room == 0

    assert await turns_in_a_tenth_of_a_second(after=0) == 20
    for _ in range(10):  # the writes race
        await throttle(8)
        assert await turns_in_a_tenth_of_a_second(after=3) == 11  # just over half
        assert await turns_in_a_tenth_of_a_second(after=120) == 20
    for _ in range(3):  # a provider that serves no call says nothing about the rate
        await throttle(1)
        clock.skip(3)
    assert await turns_in_a_tenth_of_a_second(after=0) == 11


@one_database
@pytest.mark.parametrize("is_intent", [False, True])
@pytest.mark.parametrize("locked", [["POST"], ["POST", "GET"]], ids=["close", "close and read"])
async def test_a_lock_timeout_is_tried_again_soon_and_slows_nothing(
    with_stripe, fake, is_intent, locked
):
    async def lock(request):
        is_locked = request.method in locked and request.match_info["id"] in busy
        return too_many("lock_timeout", retry_after="60") if is_locked else None

    oc, ids, busy = await with_stripe(), numbered(12), set()  # enough to open a circuit
    for id_ in await oc.create(*ids):
        terms = (id_, 1000, "USD")
        checkout = fake.open_intent(*terms) if is_intent else fake.open("stripe", *terms)
        busy.add((await oc.register(id_, "stripe", checkout.reference))["reference"])
    await oc.checkouts(fake, "stripe", "free", expires_in=HOLD + 20)
    fake.intercept = lock
    oc.clock.skip(HOLD)
    for entry in await oc.held("attempts", 12, with_error=True):
        assert "HTTP 429 lock_timeout" in entry["last_error"]
    assert "provider_failing" not in await oc.warnings()
    busy.clear()
    oc.clock.skip(20)
    assert outcomes(await oc.ended("free", *ids)) == {CANCELLED: 13}
    assert await oc.execute("SELECT 1 FROM paces WHERE slowed_at > 0") == []


@one_database
async def test_a_provider_that_serves_less_than_the_rate_cancels_no_paid_order(with_stripe, fake):
    oc = await with_stripe(stripe_rate=40, grace_seconds=0)
    ids = await pay_all(oc, fake, "stripe", numbered(18))
    fake.limits = Limits(per_second=25, seconds_per_call=0.05)
    oc.clock.skip(HOLD)
    assert outcomes(await oc.ended(*ids)) == {PAID: 18}
    assert fake.requests["throttled"] < len(ids)  # with no pace, each order meets a 429


@one_database
async def test_a_key_that_may_not_close_holds_its_orders_and_still_finds_a_payment(
    with_stripe, fake
):
    async def read_only(request):
        return None if request.method == "GET" else web.Response(status=403)

    oc, fake.intercept = await with_stripe(), read_only
    paid, _ = await oc.checkouts(fake, "stripe", "paid", "unpaid")
    oc.clock.skip(HOLD + DAY)
    await oc.held("attempts", 2, with_error=True)
    assert "close of an open checkout was refused: HTTP 403" in await oc.warned("provider_failing")
    fake.pay(paid.reference)
    oc.clock.skip(DAY)
    assert outcomes(await oc.ended("paid")) == {PAID: 1}
    await oc.told("unpaid", "order.held")
    assert (await oc.order("unpaid"))["held_by"] == "attempts"


@pytest.mark.slow
@one_database
async def test_a_sweep_with_no_worker_keeps_the_pace_and_ends_no_order_unasked(
    installation, fake, database_url, tmp_path
):
    commands = Deployment(tmp_path, database_url, None, **fake.settings("stripe"))

    async def sweep():
        done = await asyncio.to_thread(commands.run, "sweep", "--json", stripe_rate=20)
        return json.loads(done.stdout)

    oc = await installation.start("api")
    oc.clock.skip(-HOLD)  # the command goes by the true time
    ids = await pay_all(oc, fake, "stripe", numbered(4))
    oc.clock.skip(HOLD)
    times = watch(fake, oc.clock, {1: too_many()})

    async def none_is_left():
        return (await sweep())["still_pending"] == 0

    assert (await sweep())["cancelled"] == 0
    await eventually(none_is_left, 30)
    assert outcomes(await oc.ended(*ids)) == {PAID: 4}
    after_the_stop = [at for at in times if at >= times[0] + 0.99]
    assert len(after_the_stop) >= 4  # a few were on their way already
    assert [n for n, at in enumerate(after_the_stop) if at < times[0] + 0.99 + n / 20] == []


@one_database
async def test_calls_to_a_provider_go_through_the_proxy_and_the_close_hook_does_not(
    bank, with_stripe, fake
):
    # An HTTP proxy is sent the whole URL. This one passes every request on to the fake.
    sent = bytearray()
    with Proxy(int(fake.url.rpartition(":")[2])) as proxy:
        proxy.tap = lambda _, chunk, is_reply: is_reply or sent.extend(chunk) or True
        oc = await with_stripe(
            provider_proxy=f"http://127.0.0.1:{proxy.port}", **bank.settings("hook")
        )
        await pay_all(oc, fake, "stripe", ["a"])
        await oc.checkouts(bank, "bank", "b")
        oc.clock.skip(HOLD)
        assert outcomes(await oc.ended("a", "b")) == {PAID: 1, CANCELLED: 1}
    assert sent.count(f" {fake.url}/v1/checkout/sessions/".encode()) == fake.requests["served"] == 2
    assert b"/close" not in sent


async def test_one_providers_backlog_holds_up_no_other(bank, with_stripe, fake):
    oc = await with_stripe(stripe_rate=1, **bank.settings("hook"))
    backlog = await oc.checkouts(fake, "stripe", *numbered(30))
    await oc.checkouts(bank, "bank", "elsewhere")
    oc.clock.skip(HOLD)
    assert outcomes(await oc.ended("elsewhere")) == {CANCELLED: 1}
    assert any(each.state == "open" for each in backlog)
