"""The audit notices each kind of damage, and nothing else."""

import asyncio

from app.db.base import TooSlow
from app.db.sql import Sql
from app.orders.models import ReminderDraft
from app.orders.money import Money
from app.orders.store.audit_checks import ORDER_CHECKS, UNSOUND_ORDERS
from app.upkeep import audit as auditing
from app.upkeep.audit import audit
from tests.support.inprocess import create, ended, execute


def change(order_id, fields):
    return f"UPDATE orders SET {fields} WHERE id = '{order_id}'"


def event(order_id, type_):
    return f"""order_seq = (SELECT seq FROM orders WHERE id = '{order_id}')
        AND batch_id IN (SELECT id FROM event_batches WHERE type = '{type_}')"""


# The problem, an example that it must name, and the damage.
DAMAGE = [
    ("the terms of its earlier events are gone", "paid", change("paid", "terms_since = 2")),
    (
        "ended more than once",
        "owed",
        "UPDATE event_batches SET type = 'order.cancelled' WHERE type = 'refund.due'",
    ),
    (
        "status changed after the order had ended",
        "timed-out",
        change("timed-out", "status = 'pending', check_at = expires_at, cancelled_at = NULL"),
    ),
    ("status disagrees with paid_at or cancelled_at", "paid", change("paid", "cancelled_at = 1")),
    (
        "timed out before its deadline",
        "timed-out",
        change("timed-out", "cancelled_at = expires_at - 1"),
    ),
    (
        "deadline is earlier than the shop was told",
        "extended",
        change("extended", "expires_at = expires_at - 1, check_at = check_at - 1"),
    ),
    (
        "overdue by more than 5 s",
        "pending",
        change(
            "pending", "created_at = 0, expires_at = now_ms() - 5001, check_at = now_ms() - 5001"
        ),
    ),
    (
        "overdue by more than 5 s",
        "paying",
        change(
            "paying", "created_at = 0, expires_at = now_ms() - 5001, check_at = now_ms() - 5001"
        ),
    ),
    (
        "no check is planned for its deadline, and it is not held",
        "pending",
        change("pending", "check_at = check_at + 1"),
    ),
    (
        "no check is planned for its deadline, and it is not held",
        "paying",
        change("paying", "check_at = check_at * 2"),
    ),
    ("count of open attempts is wrong", "paying", change("paying", "open_attempts = 0")),
    *(
        ("a change has no event", order_id, f"DELETE FROM events WHERE {event(order_id, type_)}")
        for order_id, type_ in [
            ("pending", "order.created"),
            ("extended", "order.extended"),
            ("paid", "order.paid"),
            ("timed-out", "order.cancelled"),
        ]
    ),
    *(
        ("a payment or refund has no event", id_, f"DELETE FROM events WHERE {event(id_, type_)}")
        for id_, type_ in [
            ("paid", "payment.recorded"),
            ("owed", "refund.due"),
            ("refunded", "refund.settled"),
        ]
    ),
    ("differs from its last event", "pending", change("pending", "expires_at = expires_at + 1")),
    ("the feed skips an event", "positions", "DELETE FROM orders WHERE id = 'timed-out'"),
    ("the feed skips an event", "positions", "DELETE FROM event_batches WHERE type = 'order.paid'"),
    ("the feed skips an event", "positions", "UPDATE feed SET head = head + 1"),
    (
        "an event is misplaced in the feed",
        "positions",
        "UPDATE event_batches SET size = 2 WHERE type = 'order.extended'",
    ),
    ("events lie past the end of the feed", "position", "UPDATE feed SET head = head - 1"),
    (
        "a receiver's position is not in the feed",
        "receiver r",
        "INSERT INTO receivers (id, position, seen_at, url) VALUES ('r', 9999, 0, '')",
    ),
    (
        "the event of an undelivered webhook is gone",
        "receiver r",
        """INSERT INTO deliveries (position, receiver_id, batch_id, n, queued_at, tries)
        VALUES (1, 'r', 9999, 1, 0, 0)""",
    ),
    (
        "a payment or refund that an event tells of is gone",
        "paid",
        "DELETE FROM payments WHERE order_id = 'paid'",
    ),
    (
        "amount_received is not the sum of its payments",
        "part-paid",
        "UPDATE payments SET amount = 401 WHERE order_id = 'part-paid'",
    ),
    (
        "amount_refund_due or amount_refunded is not the sum of its refunds",
        "owed",
        "UPDATE refunds SET status = 'settled' WHERE order_id = 'owed'",
    ),
    (
        "amount_kept does not fit its status",
        "refunded",
        change("refunded", "amount_kept = 1000, amount_refunded = 0"),
    ),
    (
        "more of a payment is refunded or due than was paid",
        "foreign",
        "UPDATE refunds SET amount = amount + 1 WHERE order_id = 'foreign'",
    ),
    (
        "a refund is marked as sent, and no call is planned for it",
        "owed",
        "UPDATE refunds SET sent_at = 1 WHERE order_id = 'owed'",
    ),
    (
        "a payment that it could not use has no refund",
        "foreign",
        "DELETE FROM refunds WHERE order_id = 'foreign'",
    ),
]
REMINDER_DAMAGE = [
    ("a reminder fired more than once", "fired", "state = 'dropped'"),
    ("a reminder fired early", "fired", "fired_at = due_at - 1"),
    ("a reminder is overdue", "waiting", "check_at = NULL"),
    ("a reminder is overdue", "waiting", "due_at = 0, check_at = now_ms() - 5001"),
    ("a reminder is overdue", "waiting", "check_at = due_at + 5001"),
    ("a reminder has no event", "waiting", "state = 'fired'"),
]
UNBALANCED = "amount_received is not kept + due + refunded"


class Undo(Exception):
    pass


class Uncommitted:
    """A database as one open transaction sees it."""

    def __init__(self, session):
        self.read = session.run


async def audit_with(service, *damage):
    """Audit damaged data, and undo the damage."""
    try:
        async with service.database.transaction() as session:
            for statement in damage:
                await session.run(Sql(statement))
            raise Undo(await audit(Uncommitted(session)))
    except Undo as undone:
        return undone.args[0]


async def test_each_kind_of_damage_is_noticed(shop):
    sound = await audit(shop.database)
    assert (sound.breaches, sound.orders, sound.events) == ([], 9, shop.sequencer.head)
    for problem, example, damage in DAMAGE:
        found = await audit_with(shop, damage)
        named = [each for b in found.breaches if b.problem == problem for each in b.examples]
        assert any(each.startswith(example) for each in named), (problem, damage, found)
        assert not found.ok
    tested = {problem for problem, _, _ in DAMAGE + REMINDER_DAMAGE} | {UNBALANCED}
    # The sixth promise has a file of its own.
    checks = (check for check in ORDER_CHECKS if check.promise != "never_blind")
    assert {check.problem for check in checks} <= tested


async def test_each_kind_of_damage_to_a_reminder_is_noticed(shop):
    now = await shop.database.now()
    await shop.reminder_service.put("paid", ReminderDraft("waiting", "at", now + 120_000))
    due = await shop.reminder_service.put("paid", ReminderDraft("fired", "at", now))
    assert await shop.reminder_service.fire_due([due.id]) == [due.id]
    assert (await audit(shop.database)).breaches == []
    for problem, name, damage in REMINDER_DAMAGE:
        found = await audit_with(shop, f"UPDATE reminders SET {damage} WHERE name = '{name}'")
        assert [(b.problem, b.examples) for b in found.breaches] == [(problem, ["paid"])], damage


async def test_sums_are_checked_even_if_their_constraint_is_gone(shop, database_url):
    unguard = "ALTER TABLE orders DROP CONSTRAINT no_money_lost"
    if database_url.startswith("sqlite"):
        unguard = "PRAGMA ignore_check_constraints = ON"
    found = await audit_with(shop, unguard, change("paid", "amount_received = 1001"))
    assert ["paid"] in [each.examples for each in found.breaches if each.problem == UNBALANCED]


async def test_an_order_just_past_its_deadline_is_no_breach(shop):
    def move(order_id, expires_at, check_at):
        return (
            change(order_id, f"created_at = 0, expires_at = {expires_at}, check_at = {check_at}"),
            f"UPDATE events SET expires_at = {expires_at} WHERE {event(order_id, 'order.created')}",
        )

    now = await shop.database.now()
    found = await audit_with(shop, *move("pending", now, now))
    assert found.breaches == []


async def test_pages_shrink_when_slow_and_miss_nothing(shop, monkeypatch):
    await execute(shop, "UPDATE orders SET version = version + 1")
    monkeypatch.setattr(auditing, "PAGE", 8)

    class Slow:
        async def read(self, sql, **values):
            if sql is UNSOUND_ORDERS and values["last"] - values["after"] > 2:
                raise TooSlow("past the statement timeout")
            return await shop.database.read(sql, **values)

    found = await audit(Slow())
    assert (found.orders, found.events) == (9, shop.sequencer.head)
    assert [(each.problem, each.count) for each in found.breaches] == [("a change has no event", 9)]


async def test_changes_under_way_raise_no_false_alarm(service, run, monkeypatch):
    monkeypatch.setattr(auditing, "PAGE", 25)
    await run(*service.worker_loops())

    async def sell(stall):
        for n in range(12):
            id_ = f"{stall}-{n}"
            await create(service, id_, expires_in=20 * n + 1)
            await service.payment_service.report(id_, Money("bank", id_, 300 * (n % 5 + 1), "USD"))
        await ended(service, *(f"{stall}-{n}" for n in range(12)))

    selling = asyncio.gather(*map(sell, range(4)))
    sizes = set()
    while not selling.done():
        found = await auditing.audit_at(service.settings.database)
        assert found.breaches == []
        sizes.add(found.orders)
    await selling
    assert len(sizes) > 1
