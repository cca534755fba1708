"""Races between transactions, each staged so that it happens every time."""

import asyncio

import pytest
from msgspec.structs import replace

from app.db.base import DatabaseDown
from app.orders.errors import Invalid, Refused
from app.orders.models import Deadline, Draft, new_attempt
from app.orders.money import Money
from app.orders.rules import lifecycle
from app.orders.store import changes, lookups
from tests.support.inprocess import create, ended, events, listed, past, read


@pytest.fixture
async def on_postgres(migrated, open_on, postgres_url):
    return await open_on(postgres_url)


async def test_an_extension_that_commits_after_the_deadline_holds(on_postgres):
    service = on_postgres
    [order] = await create(service, "a", expires_in=500)
    async with service.database.transaction() as session:
        start = replace(await changes.lock(session, "a"), now=order.created_at)
        await changes.save(
            session, [lifecycle.extend(start, Deadline(60_000), service.ledger.holds)]
        )
        await past(service, order.expires_at)
        assert (await service.expiry.check(["a"], by="timer")).again.keys() == {"a"}
    assert (await service.expiry.check(["a"], by="timer")).again["a"] > 30_000
    assert (await read(service, "a")).status == "pending"


async def test_a_frozen_transaction_delays_only_its_own_order_and_not_for_long(on_postgres, run):
    service = on_postgres
    await create(service, "held", "free", expires_in=200)
    frozen = service.database.transaction()
    await changes.lock(await frozen.__aenter__(), "held")
    await run(*service.worker_loops())
    [free], [held] = await ended(service, "free"), await ended(service, "held")
    assert free.cancelled_at < held.cancelled_at
    with pytest.raises(DatabaseDown):
        await frozen.__aexit__(None, None, None)


async def test_a_slow_transactions_event_is_not_skipped(on_postgres):
    service = on_postgres
    await create(service, "slow", "quick", expires_in=60_000)
    _, cursor = await service.feed.read_page(None, 10)
    async with service.database.transaction() as session:
        start = await changes.lock(session, "slow")
        await changes.save(session, [lifecycle.cancel_on_request(start, None)])
        await service.ledger.apply("quick", lambda start: lifecycle.cancel_on_request(start, None))
        first, cursor = await service.feed.read_page(cursor, 10)
    second, _ = await service.feed.read_page(cursor, 10)
    assert [[event.order.id for event in page] for page in (first, second)] == [["quick"], ["slow"]]


async def test_one_payment_reported_for_many_orders_at_once_is_recorded_once(service):
    ids = [order.id for order in await create(service, *"abcdef", expires_in=60_000)]
    reports = (
        service.payment_service.report(id_, Money("bank", "same", 1000, "USD")) for id_ in ids
    )
    results = await asyncio.gather(*reports, return_exceptions=True)
    codes = sorted(each.code if isinstance(each, Refused) else "recorded" for each in results)
    assert codes == ["payment_conflict"] * 5 + ["recorded"]
    assert len(await listed(service, lookups.orders, status="paid")) == 1


async def test_a_checkout_that_many_creates_carry_at_once_makes_one_order(service):
    def sell(id_, reference):
        attempt = new_attempt(id_, "bank", reference, None)
        return service.creator.register(Draft(id_, 1000, "USD"), attempt=attempt)

    sales = [*(sell(f"rival-{n}", "shared") for n in range(5)), sell("A", "a"), sell("A", "a")]
    first, *rivals, own, repeat = await asyncio.gather(*sales, return_exceptions=True)
    assert [each.code for each in rivals] == ["attempt_conflict"] * 4
    assert (first.is_new, own.is_new, repeat.is_new) == (True, True, False)
    assert await listed(service, lookups.orders) == [first.order, own.order]
    stored = await listed(service, lookups.attempts)
    assert [(each.order_id, each.reference) for each in stored] == [
        ("rival-0", "shared"),
        ("A", "a"),
    ]


async def test_in_a_group_commit_each_bad_request_fails_alone(service):
    drafts = [
        Draft("a", 1, "USD"),
        Draft("a", 1, "USD"),
        Draft("a", 2, "USD"),
        Draft("b", 1, "USD", expires_in=0),
        Draft("b", 1, "USD"),
        Draft("c", 1, None),  # one that the database itself refuses
        Draft("d", 1, "USD"),
    ]
    results = await asyncio.gather(*map(service.creator.register, drafts), return_exceptions=True)
    assert [results[n].is_new for n in (0, 1, 4, 6)] == [True, False, True, True]
    assert (type(results[2]), type(results[3])) == (Refused, Invalid)
    assert "null" in str(results[5]).lower()
    assert sorted(event.order.id for event in await events(service)) == ["a", "b", "d"]


async def test_a_timeout_owes_back_what_was_paid_in_part(service):
    [order] = await create(service, "a", expires_in=300)
    await service.payment_service.report(
        "a", Money("bank", "part", 400, "USD", paid_at=order.created_at)
    )
    await past(service, order.expires_at)
    assert (await service.expiry.check(["a"], by="timer")).cancelled.keys() == {"a"}
    [refund] = await listed(service, lookups.refunds)
    assert (refund.amount, refund.reason) == (400, "incomplete")
    assert (await read(service, "a")).amount_refund_due == 400


async def test_orders_with_money_are_loaded_a_few_at_a_time_and_all_end(service, monkeypatch):
    ids = list("abcde")
    orders = await create(service, *ids, expires_in=1)
    for order in orders:
        part = Money("bank", order.id, 400, "USD", paid_at=order.created_at)
        await service.payment_service.report(order.id, part)
    await past(service, max(order.expires_at for order in orders))
    loaded, lock_if_free = [], changes.lock_if_free

    async def counting(session, some, holds):
        loaded.append(len(some))
        return await lock_if_free(session, some, holds)

    monkeypatch.setattr(changes, "lock_if_free", counting)
    monkeypatch.setattr("app.kit.group_commit.LARGEST_GROUP", 2)
    checked = await service.expiry.check(ids, by="timer")
    assert (sorted(checked.cancelled), checked.again, loaded) == (ids, {}, [2, 2, 1])


async def test_a_client_that_stalls_between_preparing_and_running_loses_its_locks(on_postgres, run):
    service = on_postgres
    await create(service, "held", expires_in=200)
    frozen = service.database.transaction()
    session = await frozen.__aenter__()
    await changes.lock(session, "held")
    await session._connection.prepare("SELECT 1")  # the server now counts it as active
    await run(*service.worker_loops())
    [order] = await ended(service, "held")
    assert order.cancelled_at - order.expires_at < 5000  # before the client's own watchdog
    with pytest.raises(DatabaseDown):
        await frozen.__aexit__(None, None, None)


async def test_changes_that_share_a_transaction_each_get_their_own_answer(service):
    await create(service, "a", "b", "c", expires_in=60_000)
    results = await asyncio.gather(
        service.payment_service.pay_in_full("a", "wallet", "1"),
        service.payment_service.pay_in_full("a", "wallet", "2"),
        service.payment_service.pay_in_full("nowhere", "wallet", "3"),
        service.ledger.apply("b", lambda start: lifecycle.cancel_on_request(start, None)),
        service.ledger.apply(
            "c", lambda s: lifecycle.extend(s, Deadline(-1), service.ledger.holds)
        ),
        return_exceptions=True,
    )
    assert [results[0].order.status, results[3].order.status] == ["paid", "cancelled"]
    assert [results[1].code, results[2].code] == ["already_paid", "order_not_found"]
    assert isinstance(results[4], Invalid)
    told = [(event.order.id, event.type) for event in (await events(service))[3:]]
    assert told == [("a", "payment.recorded"), ("a", "order.paid"), ("b", "order.cancelled")]


async def test_a_locked_order_holds_up_no_change_that_arrived_with_its_own(on_postgres):
    service = on_postgres
    await create(service, "held", "free", expires_in=60_000)
    async with service.database.transaction() as session:
        await changes.lock(session, "held")
        waiting = asyncio.create_task(service.payment_service.pay_in_full("held", "wallet", "1"))
        [receipt] = await asyncio.gather(service.payment_service.pay_in_full("free", "wallet", "2"))
        assert (receipt.order.status, waiting.done()) == ("paid", False)
    assert (await waiting).order.status == "paid"
