"""The statements that decide in SQL do what the rule would, and cost what the design says."""

import asyncio
from contextlib import AsyncExitStack
from itertools import product

import pytest
from aiohttp import web
from msgspec.structs import replace

from app.orders.models import Heard
from app.orders.money import Money
from app.orders.rules import attempts, lifecycle
from app.orders.store import changes, gates
from app.timeouts import finish
from app.timeouts.steps import advance
from app.timeouts.waits import read_cases
from tests.support.inprocess import create, execute, read
from tests.support.installation import HOLD
from tests.support.receiver import SECRET, Receiver
from tests.support.waiting import eventually

HOUR, ME = 3_600_000, 7


async def in_every_state(service):
    """Return the ids of orders with every mix of what a timeout depends on."""
    ids, moneys = [], (None, (400, "USD"), (1000, "USD"), (1000, "EUR"))
    for money, checkouts, cancelled, due in product(moneys, (0, 1, 2), (0, 1), (0, 1)):
        ids.append(id_ := f"o{len(ids)}")
        await create(service, id_, expires_in=HOUR)
        for number in range(checkouts):
            await service.attempt_service.open(id_, "bank", f"{id_}-{number}")
        if money:
            await service.payment_service.report(id_, Money("bank", f"pay-{id_}", *money))
        if cancelled and money != (1000, "USD"):
            await service.ledger.apply(id_, lambda start: lifecycle.cancel_on_request(start, None))
        if due:
            overdue = "expires_at = created_at, check_at = check_at * 0 + created_at"
            await execute(service, f"UPDATE orders SET {overdue} WHERE id = :id", id=id_)
    return ids


def by_the_rule(case, statement, now, holds):
    change = replace(case.change, now=now, cause="timer")
    if statement is finish.CLOSED and change.open_attempts:
        change = attempts.take_word(change, change.open_attempts[0], "closed")
    if statement is finish.UNPAID:
        change = replace(change, heard=Heard(None, "unpaid", case.change.now, ME))
    return advance(case._replace(change=change), holds).change


@pytest.mark.parametrize(
    ("name", "gate"),
    [*product(("BARE", "CLOSED"), (None, "pause", "confirm_hook")), ("UNPAID", "confirm_hook")],
)
async def test_each_statement_cancels_just_the_plain_orders_that_the_rule_would(
    service, name, gate
):
    statement, database, ids = (
        getattr(finish, name),
        service.database,
        await in_every_state(service),
    )
    if gate == "confirm_hook":
        await gates.start(database, gate, await database.now() + HOUR)
    if statement is not finish.BARE:
        await service.expiry.check(ids, by="timer")
        for table in ("timeouts", "closes"):
            await execute(service, f"UPDATE {table} SET leased_by = {ME}")
    if gate == "pause":
        await gates.start(database, gate, await database.now() + HOUR)
    async with database.transaction() as session:
        cases = await read_cases(session, await changes.lock_if_free(session, ids))
    firsts = [each.id for case in cases for each in case.change.open_attempts[:1]]
    keys, asked_at = firsts if statement is finish.CLOSED else ids, cases[0].change.now
    [rows] = await database.write_chain(
        statement.quiet, keys=keys, me=ME, asked_at=asked_at, **service.trust.parameters()
    )

    cancelled = {row[0] for row in rows}
    assert bool(cancelled) == (gate is None or statement is finish.UNPAID)
    for case in cases:
        stored, before = await read(service, case.change.order.id), case.change.order
        ruled = by_the_rule(case, statement, stored.cancelled_at or asked_at, service.ledger.holds)
        assert (stored.id in cancelled) == (ruled.events == (("order.cancelled", None),))
        assert stored == (ruled.order if stored.id in cancelled else before)


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
@pytest.mark.parametrize(
    ("hooks", "statements"),
    [((), 1), (("close",), 2), (("confirm",), 2), (("close", "confirm"), 3)],
)
async def test_an_order_takes_one_statement_for_each_party_and_one_fsync_to_reach_the_shop(
    installation, receiver, hooks, statements
):
    def answer(call):
        asked = [{"id": each["id"], "status": "unpaid"} for each in call.body.get("orders", ())]
        return web.json_response({"status": "closed", "orders": asked})

    receiver.answer = answer
    with Receiver() as inbox:
        urls = {f"{hook}_url": receiver.url for hook in hooks}
        webhooks = {"webhook_urls": [f"{inbox.url}#order.cancelled"], "webhook_secrets": [SECRET]}
        oc = await installation.start(without=["sweeper"], **urls, **webhooks)

        async def is_acknowledged():
            return not await oc.listed("deliveries")

        for id_ in ("first", "second"):
            await eventually(is_acknowledged)  # or the skip would outlast the delivery's lease
            await oc.create(id_)
            if "close" in hooks:
                await oc.register(id_, "bank", id_)
            began = len(oc.clock.statements)
            oc.clock.skip(HOLD)
            [sent] = await eventually(lambda: inbox.about(id_))  # noqa: B023

        # All that names the order's rows, apart from the heap's look ahead.
        on_its_way = [
            text
            for text in oc.clock.statements[began:]
            if any(words in text for words in ("FROM orders", "JOIN orders", "UPDATE orders"))
            and not text.startswith("SELECT * FROM (")
        ]
        assert len(on_its_way) == statements
        assert ["synchronous_commit" in text for text in on_its_way].count(False) == 1
        assert sent.body == (await oc.listed("events", order_id="second"))[-1]
        await eventually(is_acknowledged)
        assert len(inbox.received) == 2


async def test_an_order_that_ends_while_its_worker_stops_leaves_its_webhook_to_the_next(
    installation, receiver
):
    async def answer_late(_):
        await asyncio.sleep(0.5)
        return web.json_response({"status": "closed"})

    receiver.answer = answer_late
    with Receiver() as inbox:
        webhooks = {"webhook_urls": [f"{inbox.url}#order.cancelled"], "webhook_secrets": [SECRET]}
        oc = await installation.start("api", close_url=receiver.url, **webhooks)
        await oc.create("A")
        await oc.register("A", "bank", "A")
        oc.clock.skip(HOLD)
        async with AsyncExitStack() as worker:
            await oc.start("worker", worker, close_url=receiver.url, **webhooks)
            await eventually(lambda: receiver.received)
        assert (await oc.order("A"))["status"] == "cancelled"
        assert (await oc.listed("deliveries"), inbox.received) == ([], [])

        await oc.start("worker", close_url=receiver.url, **webhooks)
        await eventually(lambda: inbox.about("A"))
