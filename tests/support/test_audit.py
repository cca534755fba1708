"""The audit passes an honest record, and each of its checks fails on a doctored one."""

from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from tests.support.audit import History, Promise, audit, summary
from tests.support.cross_checks import (
    audit_checkouts,
    audit_confirmations,
    audit_flags,
    audit_holds,
    audit_lateness,
    audit_paid_orders,
    audit_reminders,
    audit_stock,
)
from tests.support.records import (
    Event,
    EventData,
    FiredReminder,
    HeldOrder,
    Listing,
    Order,
    Payment,
    Refund,
    Waiting,
)

DEADLINE = datetime(2030, 1, 1, tzinfo=UTC)
MS = timedelta(milliseconds=1)

# Order A is extended, times out, and is then paid late. Order B is paid in time.
A1 = Order("A", "pending", 100, "USD", DEADLINE - 500 * MS, version=1)
A2 = replace(A1, version=2, expires_at=DEADLINE)
A3 = replace(A2, version=3, status="cancelled", cancelled_at=DEADLINE, cancel_reason="timeout")
A4 = replace(A3, version=4, amount_received=100, amount_refund_due=100)
B1 = Order("B", "pending", 70, "USD", DEADLINE, version=1)
B2 = replace(B1, version=2, status="paid", paid_at=DEADLINE, amount_received=70, amount_kept=70)
LATE = Payment("p1", "A", "bank", "late", 100, "USD", "late")
TIMELY = Payment("p2", "B", "bank", "timely", 70, "USD", "paid")
REFUND = Refund("r1", "A", "p1", 100, "USD", "due")
FEED = [
    Event("a-created", "order.created", EventData(A1)),
    Event("b-created", "order.created", EventData(B1)),
    Event("a-extended", "order.extended", EventData(A2)),
    Event("b-payment", "payment.recorded", EventData(B2, payment=TIMELY)),
    Event("b-paid", "order.paid", EventData(B2)),
    Event("a-cancelled", "order.cancelled", EventData(A3)),
    Event("a-payment", "payment.recorded", EventData(A4, payment=LATE)),
    Event("a-refund", "refund.due", EventData(A4, refund=REFUND)),
]


def breaches(*, told=(), refused=(), unknown=(), pauses=(), changes=(), live=None, **doctored):
    history = History(refused=set(refused), unknown=set(unknown), pauses=list(pauses))
    history.changes.update(changes)
    for answer in [(A1,), (A2,), (B2, TIMELY), *told]:
        history.told(*answer)
    honest = {"orders": [A4, B2], "payments": [LATE, TIMELY], "refunds": [REFUND], "events": FEED}
    return audit(history, Listing(**honest | doctored), live)


def order_a(**changes):
    return {"orders": [replace(A4, **changes), B2]}


def without(event_id):
    return [event for event in FEED if event.id != event_id]


def with_event(kind, order, **data):
    return {"events": [*FEED, Event("extra", kind, EventData(order, **data))]}


def reminded(order, *times):
    data = EventData(order, reminder=FiredReminder("nudge", DEADLINE))
    return {"events": [*FEED, *(Event(f"at-{at}", "order.reminder", data, at) for at in times)]}


STRAY = Payment("p3", None, "bank", "stray", 5, "USD", "dismissed")

DOCTORED = {
    Promise.ONCE: [
        ("a client was told", {"told": [(replace(B2, id="A"),)]}),
        ("contradict its status", order_a(paid_at=DEADLINE)),
        ("fired twice", reminded(B2, DEADLINE, DEADLINE + MS)),
        ("fired after the order was cancelled", reminded(A4, DEADLINE)),
        ("ended more than once", with_event("order.cancelled", A4)),
        ("the feed shows ('pending'", with_event("order.extended", replace(A2, version=5))),
        ("the feed shows ('cancelled'", order_a(cancelled_at=DEADLINE + MS)),
    ],
    Promise.NEVER_EARLY: [
        ("0.001 s before its deadline", order_a(cancelled_at=DEADLINE - MS)),
        ("fired at", reminded(B2, DEADLINE - MS)),
        ("came forward", with_event("order.extended", replace(B2, expires_at=DEADLINE - MS))),
        ("was promised until", {"told": [(replace(A2, expires_at=DEADLINE + MS),)]}),
    ],
    Promise.NEVER_FORGOTTEN: [
        ("acknowledged, but not listed", {"told": [(replace(A1, id="C"),)]}),
        ("still pending", {"orders": [A2, B2]}),
    ],
    Promise.ALWAYS_TOLD: [
        ("has events, but is not listed", with_event("order.created", replace(A1, id="C"))),
        ("its one order.created", {"events": without("a-created")}),
        ("its one order.created", with_event("order.created", A4)),
        ("has no order.paid", {"events": without("b-paid")}),
        ("the feed has [1, 3, 4, 4]", {"events": without("a-extended")}),
        ("the feed has [1, 3, 4, 4, 2]", {"events": [*without("a-extended"), FEED[2]]}),
        ("its last event shows", order_a(amount=101)),
        ("no payment.recorded for p1", {"events": without("a-payment")}),
        ("no refund.due for r1", {"events": without("a-refund")}),
        ("no refund.settled for r1", {"refunds": [replace(REFUND, status="settled")]}),
        ("no refund.kept for r1", {"refunds": [replace(REFUND, status="kept")]}),
        ("no payment.dismissed for p3", {"payments": [LATE, TIMELY, STRAY]}),
        ("a payment.dismissed too many", with_event("payment.dismissed", None, payment=STRAY)),
        ("has the order None", with_event("order.updated", None)),
        ("which no event shows", {"changes": [replace(A2, amount=90)]}),
        ("a refund.due too many", with_event("refund.due", A4, refund=REFUND)),
        ("share the id", {"events": [*FEED[:-1], replace(FEED[-1], id="a-created")]}),
        ("the live reader missed order.paid", {"live": without("b-paid")}),
        ("another sequence", {"live": FEED[::-1]}),
        ("another sequence", {"live": [*FEED, FEED[-1]]}),
    ],
    Promise.NO_MONEY_LOST: [
        ("not listed as told", {"payments": [LATE]}),
        ("not listed as told", {"told": [(A4, replace(LATE, outcome="paid"))]}),
        ("recorded twice", {"payments": [LATE, TIMELY, replace(LATE, id="p3")]}),
        ("refused, yet recorded", {"refused": [("bank", "late")]}),
        ("but accounts for", order_a(amount_refund_due=99)),
        ("its payments make 0", {"payments": [TIMELY]}),
        ("its refunds make (0, 0)", {"refunds": []}),
        ("yet keeps 100", order_a(amount_kept=100, amount_refund_due=0)),
        ("yet keeps 70 of 71", {"orders": [A4, replace(B2, amount=71)]}),
        ("has 2 refunds", {"refunds": [REFUND, replace(REFUND, id="r2")]}),
        ("not owed back in full", {"refunds": [replace(REFUND, currency="EUR")]}),
        ("the unlisted payment p9", {"refunds": [replace(REFUND, payment_id="p9")]}),
    ],
    Promise.NEVER_BLIND: [("in the pause", {"pauses": [(DEADLINE - MS, DEADLINE + MS)]})],
}


def test_an_honest_record_has_no_breach():
    assert breaches(told=[(A4, LATE)], live=FEED) == []


def test_a_reminder_a_dismissal_and_money_that_is_kept_are_no_breach():
    order = replace(A4, version=5, amount_kept=100, amount_refund_due=0)
    refund = replace(REFUND, status="kept")
    events = [
        *reminded(B2, DEADLINE)["events"],
        Event("kept", "refund.kept", EventData(order, refund=refund)),
        Event("dismissed", "payment.dismissed", EventData(None, payment=STRAY)),
    ]
    money = {"payments": [LATE, TIMELY, STRAY], "refunds": [refund]}
    assert breaches(orders=[order, B2], events=events, **money) == []


@pytest.mark.parametrize(("asked", "is_early"), [(0, False), (2, True)])
def test_a_deadline_may_come_forward_only_as_far_as_a_client_asked(asked, is_early):
    first, history = replace(A1, expires_at=DEADLINE + 500 * MS), History()
    history.told(first)
    history.may_shorten("A", DEADLINE + asked * MS)
    story = {"order.created": first, "order.updated": A2, "order.cancelled": A3}
    events = [Event(kind, kind, EventData(order)) for kind, order in story.items()]
    found = audit(history, Listing([A3], [], [], events))
    assert [breach.promise for breach in found] == [Promise.NEVER_EARLY] * is_early


def test_a_payment_whose_reply_was_lost_may_have_gone_either_way():
    names = [("bank", "late"), ("bank", "never-arrived")]
    assert breaches(unknown=names, refused=names) == []


@pytest.mark.parametrize(
    ("promise", "words", "doctored"),
    [pytest.param(p, *case, id=case[0]) for p, cases in DOCTORED.items() for case in cases],
)
def test_a_doctored_record_breaches_the_right_promise(promise, words, doctored):
    found = breaches(**doctored)
    assert any(b.promise == promise and words in b.detail for b in found), summary(found)


def at(seconds):
    return DEADLINE + timedelta(seconds=seconds)


TIMED_OUT = replace(A3, cancelled_at=at(10))


def test_a_timeout_before_a_pause_is_answered_or_once_it_may_have_ended_is_no_breach():
    history = History(pauses=[(at(-5), at(5))])
    history.pause_may_end(at(0))
    assert breaches(pauses=[*history.pauses, (at(0), at(5))]) == []


@pytest.mark.parametrize(
    ("changes", "answers", "is_blind"),
    [
        ({}, [9], False),
        ({}, [-1, 9, 11], False),
        ({}, [], True),
        ({}, [11], True),
        ({}, [-1], True),
        ({"attempts_unverified": True}, [], True),
        ({"unconfirmed": True}, [], False),
        ({"cancel_reason": "requested"}, [], False),
    ],
)
def test_an_unflagged_timeout_needs_the_shops_answer_first(changes, answers, is_blind):
    found = audit_confirmations([replace(TIMED_OUT, **changes)], {"A": [*map(at, answers)]})
    assert [breach.promise for breach in found] == [Promise.NEVER_BLIND] * is_blind


@pytest.mark.parametrize(
    ("changes", "stopped", "is_blind"),
    [
        ({}, {"first": at(1), "second": at(10)}, False),
        ({}, {"first": at(1)}, True),
        ({}, {"first": at(1), "second": at(10) + MS}, True),
        ({"unconfirmed": True}, {"first": at(1)}, True),
        ({"attempts_unverified": True}, {}, False),
        ({"cancel_reason": "requested"}, {}, False),
    ],
)
def test_an_unflagged_timeout_needs_every_checkout_stopped_first(changes, stopped, is_blind):
    history = History(attempts={"first": "A", "second": "A", "another order's": "B"})
    found = audit_checkouts(history, [replace(TIMED_OUT, **changes)], stopped)
    assert [breach.promise for breach in found] == [Promise.NEVER_BLIND] * is_blind


@pytest.mark.parametrize(
    ("held", "is_forgotten"),
    [
        ([], True),
        ([(-5, 8)], False),
        ([(5, 9), (0, 4)], False),
        ([(0, 5), (1, 6)], True),
        ([(-20, 1), (9, 30)], True),
    ],
)
def test_an_order_that_waits_at_a_gate_is_not_forgotten(held, is_forgotten):
    found = audit_lateness([TIMED_OUT], [(at(start), at(end)) for start, end in held], most=3)
    assert [breach.promise for breach in found] == [Promise.NEVER_FORGOTTEN] * is_forgotten


def promises(found):
    return [breach.promise for breach in found]


@pytest.mark.parametrize(
    ("order", "amount", "broken"),
    [
        (A3, 100, [Promise.NEVER_BLIND]),
        (A3, 99, []),
        (replace(A3, unconfirmed=True), 100, []),
        (replace(A3, attempts_unverified=True), 100, [Promise.NEVER_BLIND]),
        (replace(A3, cancel_reason="requested"), 100, []),
    ],
)
def test_an_order_that_a_ledger_shows_paid_times_out_only_with_its_flag(order, amount, broken):
    ledger = [("voucher", "v1", "A", amount, "USD")]
    assert promises(audit_paid_orders(ledger, [order], "unconfirmed")) == broken


@pytest.mark.parametrize("flag", ["attempts_unverified", "unconfirmed"])
def test_only_a_release_excuses_a_flag(flag):
    flagged = replace(A3, **{flag: True})
    assert promises(audit_flags(History(released={"B"}), [flagged])) == [Promise.NEVER_BLIND]
    assert audit_flags(History(released={"A"}), [flagged]) == []
    assert audit_flags(History(), [A3]) == []


@pytest.mark.parametrize(
    ("listed", "story", "broken"),
    [
        (["attempts"], ["order.held"], []),
        ([], ["order.cancelled"], []),
        ([], ["order.held"], [Promise.NEVER_FORGOTTEN]),
        (["worker"], ["order.held"], [Promise.NEVER_FORGOTTEN]),
        (["attempts"], [], [Promise.ALWAYS_TOLD]),
        (["attempts"], ["order.held"] * 2, [Promise.ALWAYS_TOLD]),
    ],
)
def test_an_order_that_waits_is_listed_with_its_reason_and_told_of_once(listed, story, broken):
    held = [HeldOrder(Waiting("A", reason)) for reason in listed]
    feed = [Event(kind, kind, EventData(A2)) for kind in story]
    assert promises(audit_holds({"A": "attempts"}, held, feed)) == broken


@pytest.mark.parametrize(
    ("reserved", "shipped", "released", "broken"),
    [
        ("AB", {"B": 1}, {"A": 1}, []),
        ("AB", {"B": 1}, {}, [Promise.ALWAYS_TOLD]),
        ("AB", {"B": 1}, {"A": 2}, [Promise.ONCE]),
        ("AB", {"B": 1}, {"A": 1, "B": 1}, [Promise.ONCE]),
        ("ABC", {"B": 1}, {"A": 1}, [Promise.NEVER_FORGOTTEN]),
    ],
)
def test_stock_is_released_for_exactly_the_cancelled_orders(reserved, shipped, released, broken):
    assert promises(audit_stock([A4, B2], reserved, shipped, released)) == broken


@pytest.mark.parametrize(
    ("order", "when", "fired_after", "broken"),
    [
        (B2, {"after_paid": 1}, 1, []),
        (B2, {"after_paid": 1}, 0.9, [Promise.NEVER_EARLY]),
        (B2, {"after_paid": 1}, 7, [Promise.NEVER_FORGOTTEN]),
        (B2, {"after_paid": 1}, None, [Promise.NEVER_FORGOTTEN]),
        (A3, {"after_paid": 1}, None, []),
        (B2, {"at": DEADLINE}, None, [Promise.NEVER_FORGOTTEN]),
        (A3, {"at": DEADLINE}, None, []),
        (A3, {"before_expiry": 1}, None, []),
        (A3, {"before_expiry": 1}, -2, [Promise.NEVER_EARLY]),
        (A3, {"before_expiry": 6}, None, [Promise.NEVER_FORGOTTEN]),
    ],
)
def test_a_reminder_fires_on_time_unless_it_may_be_dropped(order, when, fired_after, broken):
    events = [Event("paid", "order.paid", EventData(B2), DEADLINE)]
    if fired_after is not None:
        data = EventData(order, reminder=FiredReminder("r", DEADLINE))
        events.append(Event("r", "order.reminder", data, DEADLINE + timedelta(seconds=fired_after)))
    key = order.id, "r"
    history = History(reminders={key: when}, reminder_set_at={key: DEADLINE - timedelta(hours=1)})
    assert promises(audit_reminders(history, Listing([order], [], [], events), 5)) == broken
