"""Whatever happens, the provider's books hold one refund, or none while it is still due."""

import asyncio
import shutil
import sqlite3
import threading
import time
from contextlib import AsyncExitStack, closing

import pytest
from aiohttp import web

from tests.support.calls import problem
from tests.support.fake_provider import Faults
from tests.support.installation import Installation
from tests.support.money import (
    PROVIDERS,
    authorisation,
    each_provider,
    go_to_next_morning,
    is_settled,
    one_database,
    paid,
    refunds,
    reported,
    statement,
    sums,
    tell,
    the_refund,
    transfer,
    with_cards,
)
from tests.support.waiting import eventually


async def send(oc):
    return await oc.post(f"refunds/{(await the_refund(oc))['id']}/send", 202)


def sends(fake):
    return sum(count for (action, _), count in fake.calls.items() if action == "refund")


def is_a_send(request):
    is_question = "refund.query" in request.query_string or request.path == "/v1/oauth2/token"
    return request.method == "POST" and not is_question


def sent(fake):
    return [(each.amount, each.state) for each in fake.refunds]


@each_provider
async def test_nothing_is_sent_until_it_is_asked_for_and_then_once(oc, start, fake, provider):
    await start("worker")
    await paid(oc, fake, provider, late=True)
    oc.clock.skip(3600)
    assert ((await the_refund(oc))["sent_at"], fake.refunds) == (None, [])

    path = f"/v1/refunds/{(await the_refund(oc))['id']}/send"
    answers = await asyncio.gather(*(oc.client.post(path) for _ in range(4)))
    first = [a.json() for a in answers if a.is_success and "Idempotent-Replayed" not in a.headers]
    assert [(each["status"], bool(each["sent_at"])) for each in first] == [("due", True)]
    await the_refund(oc, is_settled)
    await tell(oc, fake)
    assert (sent(fake), await sums(oc)) == ([(1000, "done")], (1000, 0, 0, 1000))
    assert len(await oc.told("a", "refund.settled")) == 1
    problem(await oc.client.post(path), 409, "refund_closed")


@pytest.fixture
def part_refund(start, fake):
    """An excess, since no provider would refuse to pay that twice."""

    async def make(provider, role="api"):
        oc = await start(role)
        [checkout] = await oc.checkouts(fake, provider, "a", amount=900)
        fake.pay(checkout.reference)
        await tell(oc, fake)
        return oc

    return make


@one_database
@each_provider
async def test_a_lost_reply_is_not_sent_again_although_the_key_has_expired(
    part_refund, start, fake, provider
):
    oc = await part_refund(provider)

    async def lose_the_reply_to_a_refund(request):
        fake.api_faults = Faults(drop=is_a_send(request))
        fake.idempotency_keys.clear()

    fake.intercept = lose_the_reply_to_a_refund
    await send(oc)
    await start("worker")
    await the_refund(oc, is_settled)
    assert (sent(fake), sends(fake), await sums(oc)) == ([(100, "done")], 1, (1000, 900, 0, 100))


@one_database
@each_provider
async def test_two_workers_that_call_at_once_pay_once(part_refund, start, fake, provider):
    """The first has lost its lease, and both have seen that nothing was sent."""
    oc, waiting, both = await part_refund(provider), [], threading.Event()

    async def meet(request):
        if is_a_send(request):
            waiting.append(request)
            await asyncio.to_thread(both.wait, 15)

    fake.intercept = meet
    await send(oc)
    await start("worker", plug=(plug := threading.Event()))
    await eventually(lambda: waiting)
    plug.set()
    await start("worker")
    oc.clock.skip(10)
    await eventually(lambda: len(waiting) == 2)
    both.set()
    await the_refund(oc, is_settled)
    assert (sent(fake), sends(fake)) == ([(100, "done")], 2)


@one_database
@each_provider
@pytest.mark.parametrize("before", ["the send", "a refused send", "the payment"])
async def test_a_backup_from_before_the_send_does_not_pay_again(
    installation, database_url, stack, tmp_path, monkeypatch, fake, provider, before
):
    settings, backup = fake.settings(*PROVIDERS), tmp_path / "backup.db"

    def back_up():
        with (
            closing(sqlite3.connect(database_url.removeprefix("sqlite:///"))) as live,
            closing(sqlite3.connect(backup)) as copy,
        ):
            live.backup(copy)

    async with AsyncExitStack() as first:
        oc = await installation.start(stack=first, **settings)
        [checkout] = await oc.checkouts(fake, provider, "a", amount=900)
        back_up()
        fake.pay(checkout.reference)
        await oc.deliver(payment := fake.take_outbox())
        if before != "the payment":
            back_up()
        if before == "a refused send":
            with monkeypatch.context() as patch:
                patch.setattr(fake, "refund", lambda *_: None)
                await send(oc)
                await the_refund(oc, lambda refund: refund["failure"])
        await send(oc)
        await the_refund(oc, is_settled)
    fake.idempotency_keys.clear()

    restored = shutil.copy(backup, tmp_path / "restored.db")
    oc = await Installation(stack, f"sqlite:///{restored}").start(**settings)
    await oc.deliver(payment)
    fake.calls.clear()
    if provider not in ("paypal", "mollie"):  # whose look-up has found the refund already
        assert (await send(oc))["status"] == "due"
    await the_refund(oc, is_settled)
    assert (sent(fake), sends(fake)) == ([(100, "done")], 0)


@pytest.mark.parametrize("provider", ["stripe", "paypal", "mollie", "wechatpay"])
async def test_a_slow_refund_stays_due_until_the_provider_confirms(oc, fake, provider):
    fake.refunds_are_slow = True
    await paid(oc, fake, provider, late=True)
    refund = await send(oc)
    await eventually(lambda: fake.refunds)
    calls = fake.calls.total()
    await the_refund(oc, lambda _: fake.calls.total() > calls + 1)
    await tell(oc, fake)
    assert (sent(fake), (await the_refund(oc))["status"]) == ([(1000, "pending")], "due")
    problem(await oc.client.post(f"/v1/refunds/{refund['id']}/keep"), 409, "refund_sent")
    assert await oc.breaches() == []

    fake.finish_refund(fake.refunds[0])
    oc.clock.skip(3600)
    await the_refund(oc, is_settled)
    assert sends(fake) == 1


async def test_a_refund_that_fails_weeks_later_is_due_again_and_waits_for_a_person(start, fake):
    oc = await start(auto_refund="late")
    go_to_next_morning(oc, fake)
    await paid(oc, fake, "stripe", late=True)
    await the_refund(oc, is_settled)
    told, earlier = await oc.listed("events"), fake.take_outbox()
    for _ in range(20):
        go_to_next_morning(oc, fake)
    fake.finish_refund(fake.refunds[0], "failed")
    await oc.deliver([*fake.take_outbox(), *earlier])

    [event] = await oc.told("a", "refund.failed")
    refund = event["data"]["refund"]
    assert (refund["status"], refund["sent_at"], await sums(oc)) == (
        "due",
        None,
        (1000, 0, 1000, 0),
    )
    assert "expired_or_canceled_card" in await oc.warned("refunds_failed")
    assert (await oc.listed("events"))[: len(told)] == told
    assert await reported(oc) == statement(fake)
    assert await oc.execute("SELECT 1 FROM refund_calls") == []

    await send(oc)
    await the_refund(oc, is_settled)
    assert sent(fake) == [(1000, "failed"), (1000, "done")]
    assert "refunds_failed" not in await oc.warnings()
    assert await oc.breaches() == []


@one_database
@each_provider
async def test_a_refund_that_the_provider_refuses_is_due_again(oc, fake, provider, monkeypatch):
    await paid(oc, fake, provider, late=True)
    monkeypatch.setattr(fake, "refund", lambda *_: None)
    await send(oc)
    refund = await the_refund(oc, lambda refund: refund["failure"])
    assert (refund["status"], refund["sent_at"]) == ("due", None)
    assert "the provider refused it" in refund["failure"]
    assert len(await oc.told("a", "refund.failed")) == 1


@one_database
@with_cards
async def test_a_refund_by_staff_whose_callback_was_lost_is_found_first(
    part_refund, fake, provider
):
    oc = await part_refund(provider, "serve")
    fake.refund(*fake.checkouts.values(), 100)
    await send(oc)
    await the_refund(oc, is_settled)
    assert sends(fake) == 0


@one_database
async def test_a_provider_that_stays_silent_brings_a_warning_and_no_failure(oc, fake):
    await paid(oc, fake, "stripe", late=True)

    async def restricted(request):
        return web.json_response({"error": {"code": "not_allowed"}}, status=403)

    fake.intercept = restricted
    await send(oc)
    await eventually(lambda: oc.execute("SELECT 1 FROM refund_calls WHERE tries > 0"))
    oc.clock.skip(1000)
    assert "stripe: HTTP 403" in await oc.warned("refunds_stuck")
    fake.intercept = None
    oc.clock.skip(60)
    await the_refund(oc, is_settled)


@one_database
@with_cards
async def test_an_authorisation_is_cancelled_instead(oc, fake, provider):
    await oc.create("a")
    checkout = authorisation(fake, provider)
    attempt = await oc.register("a", provider, checkout.reference)
    await oc.post(f"orders/a/attempts/{attempt['id']}/close")
    await oc.post("orders/a/cancel")
    fake.pay(checkout.reference)
    await tell(oc, fake)
    await send(oc)
    await the_refund(oc, is_settled)
    await tell(oc, fake)
    assert (checkout.state, sends(fake), await sums(oc)) == ("closed", 0, (1000, 0, 0, 1000))


@one_database
async def test_auto_refund_sends_only_its_reasons_and_only_what_is_surely_owed(start, fake):
    oc = await start(auto_refund="late,duplicate")
    await oc.create("twice", "renamed", "theirs", "excess", "bank", currency="CNY")
    await oc.post("orders/renamed/pay", 201, provider="card", reference="the same money")
    await oc.post("orders/theirs/cancel")
    for order_id in ("twice", "twice", "renamed", "theirs", "excess"):
        fake.pay(
            fake.open(
                "stripe", order_id, 1100 if order_id in ("theirs", "excess") else 1000, "CNY"
            ).reference
        )
    await oc.post("orders/bank/cancel")
    await transfer(oc, "bank", 1000, currency="CNY")
    await tell(oc, fake)

    await oc.told("twice", "refund.settled")
    [due] = await oc.told("twice", "refund.due")
    assert due["data"]["refund"]["sent_at"]  # so that the shop does not pay it too
    unsent = {r["order_id"]: r for r in await oc.listed("refunds") if not r["sent_at"]}
    assert (unsent.keys(), len(fake.refunds)) == ({"renamed", "theirs", "excess", "bank"}, 1)
    problem(await oc.client.post(f"/v1/refunds/{unsent['bank']['id']}/send"), 409, "cannot_send")
    assert await refunds(oc, provider="bank") == [(1000, "late", "due")]


@one_database
async def test_only_its_own_word_closes_a_refund_that_the_provider_has(part_refund, fake):
    oc = await part_refund("wechatpay", "serve")
    fake.refunds_are_slow = True
    refund = await send(oc)
    await eventually(lambda: fake.refunds)
    fake.finish_refund(fake.refund(*fake.checkouts.values(), 30))
    await tell(oc, fake)
    await oc.post(f"payments/{refund['payment_id']}/refunds", 201, amount=50, reference="cash")
    problem(await oc.client.post(f"/v1/refunds/{refund['id']}/settle"), 409, "refund_sent")
    assert await sums(oc) == (1000, 820, 100, 80)

    fake.finish_refund(fake.refunds[0])
    await tell(oc, fake)
    assert (await sums(oc), await oc.breaches()) == ((1000, 820, 0, 180), [])


@one_database
async def test_a_refund_that_staff_overtake_while_its_calls_fail_is_not_sent(part_refund, fake):
    oc = await part_refund("stripe", "serve")

    async def fail_once(request):
        if request.method == "POST":
            fake.intercept = None
            fake.refund(*fake.checkouts.values(), 100)
            return web.Response(status=500)
        return None

    fake.now, fake.intercept = lambda: time.time() + oc.clock.ahead_ms / 1000, fail_once
    await send(oc)
    await eventually(lambda: oc.execute("SELECT 1 FROM refund_calls WHERE tries > 0"))
    oc.clock.skip(10)
    [event] = await oc.told("a", "refund.failed")
    assert "someone else has refunded" in event["data"]["refund"]["failure"]
    assert len(fake.refunds) == 1
