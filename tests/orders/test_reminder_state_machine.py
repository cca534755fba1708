"""Hypothesis drives reminders against a model, while their order changes and ends."""

from contextlib import suppress
from dataclasses import dataclass

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from app.orders.errors import Invalid, Refused
from app.orders.models import Change, Deadline, Gates, Order, ReminderDraft, Update
from app.orders.money import Money
from app.orders.rules import lifecycle, payments, reminders, updates
from tests.support.order_model import DEADLINE, HOLDS, PRICE

NAMES = st.sampled_from("ab")


@dataclass
class Expected:
    draft: ReminderDraft
    state: str = "waiting"


class RemindedOrder(RuleBasedStateMachine):
    """test_state_machine.py checks what becomes of the order. Here that is taken as given."""

    def __init__(self):
        super().__init__()
        self.now, self.pause_ends, self.became_paid = 1, 0, None
        self.order = Order(1, "a", PRICE, "USD", None, "{}", None, 0, DEADLINE, DEADLINE)
        self.stored, self.expected, self.told = (), [], []

    def start(self):
        facts = {"reminders": self.stored, "became_paid_at": self.became_paid}
        return Change(self.now, self.order, gates=Gates(self.pause_ends), **facts)

    def save(self, change):
        """Keep only what the ledger would write."""
        saved = {each.id: each for each in (*self.stored, *change.reminders_to_save)}
        self.order, self.stored = change.order, tuple(saved.values())
        if self.order.status == "paid":
            self.became_paid = self.became_paid or self.now
        self.drop_the_lapsed()

    def try_to(self, rule_, *arguments):
        with suppress(Refused, Invalid):
            self.save(rule_(self.start(), *arguments))

    def waiting(self):
        return [each for each in self.expected if each.state == "waiting"]

    def has_lapsed(self, draft):
        is_running = self.order.status == "pending" and self.now < self.order.expires_at
        is_too_late = draft.kind == "before_expiry" and not is_running
        return is_too_late or self.order.status == "cancelled"

    def drop_the_lapsed(self):
        for each in self.waiting():
            if self.has_lapsed(each.draft):
                each.state = "dropped"

    def drop_named(self, name):
        for each in self.waiting():
            if each.draft.name == name:
                each.state = "dropped"

    def due_at(self, draft):
        return {
            "at": draft.ms,
            "before_expiry": self.order.expires_at - draft.ms,
            "after_paid": self.became_paid and self.became_paid + draft.ms,
        }[draft.kind]

    @rule(
        name=NAMES,
        kind=st.sampled_from(["before_expiry", "after_paid", "at"]),
        ms=st.sampled_from([0, 4, 8, 15]),
    )
    def put(self, name, kind, ms):
        draft = ReminderDraft(name, kind, ms)
        named = [each.draft for each in self.expected if each.draft.name == name]
        is_repeat = any(each.draft == draft and each.state != "dropped" for each in self.expected)
        if not is_repeat and not (named[-1:] == [draft] and self.has_lapsed(draft)):
            self.drop_named(name)
            self.expected.append(Expected(draft))
        self.save(reminders.put(self.start(), draft)[0])

    @rule(name=NAMES)
    def drop(self, name):
        if any(each.draft.name == name for each in self.expected):
            self.drop_named(name)
            self.save(reminders.drop(self.start(), name)[0])
        else:
            with pytest.raises(Refused, match="no reminder"):
                reminders.drop(self.start(), name)

    @rule(ms=st.integers(0, 6), timer_fires=st.booleans())
    def time_passes(self, ms, timer_fires):
        self.now += ms
        self.drop_the_lapsed()
        if not timer_fires:
            return
        due = []
        for each in self.waiting():
            if (due_at := self.due_at(each.draft)) is not None and due_at <= self.now:
                each.state = "fired"
                due.append((each.draft, due_at))
        change = reminders.fire_due(self.start())
        by_id = {each.id: each for each in change.reminders}
        assert [(by_id[id_].draft, by_id[id_].due_at) for _, id_ in change.events] == due
        assert change.order == self.order
        self.told += [id_ for _, id_ in change.events]
        self.save(change)

    @rule(ms=st.integers(0, 8))
    def pause_or_resume(self, ms):
        self.pause_ends = self.now + ms

    @rule(ms=st.integers(1, 15))
    def extend(self, ms):
        self.try_to(lifecycle.extend, Deadline(ms), HOLDS)

    @rule(ms=st.integers(0, 15))
    def move_the_deadline(self, ms):
        self.try_to(updates.update, Update({}, Deadline(ms)), HOLDS)

    @rule(amount=st.sampled_from([PRICE // 2, PRICE]))
    def report(self, amount):
        self.try_to(payments.record, "pay_1", Money("bank", "1", amount, "USD"))

    @rule()
    def lower_the_price(self):
        self.try_to(updates.update, Update({"amount": PRICE // 2}), HOLDS)

    @precondition(lambda self: self.expected)
    @rule()
    def cancel(self):
        self.try_to(lifecycle.cancel_on_request, None)

    @rule(in_bulk=st.booleans())
    def the_deadline_is_checked(self, in_bulk):
        """A bulk timeout writes the order alone."""
        start = self.start()
        change = lifecycle.cancel(start, "timeout") if start.is_due else start
        self.save(Change(self.now, change.order) if in_bulk else change)

    @invariant()
    def each_stands_as_the_model_does(self):
        listed = reminders.follow_order(self.start()).reminders
        assert [Expected(each.draft, each.state) for each in listed] == self.expected
        assert sorted(self.told) == sorted(each.id for each in listed if each.state == "fired")

    @invariant()
    def each_that_waits_has_a_timer_that_is_not_late(self):
        for stored, expected in zip(self.stored, self.expected, strict=True):
            if expected.state == "waiting":
                assert stored.check_at is not None
                due_at = self.due_at(stored.draft)
                assert due_at is None or stored.check_at <= max(due_at, self.now), "a late timer"


TestRemindedOrder = RemindedOrder.TestCase
TestRemindedOrder.settings = settings(
    max_examples=150, stateful_step_count=25, derandomize=True, deadline=None, database=None
)


def test_the_machine_catches_a_reminder_that_does_not_follow_its_deadline(monkeypatch):
    monkeypatch.setattr(lifecycle, "follow_order", lambda change: change)
    machine = RemindedOrder()
    machine.put("a", "before_expiry", 4)
    machine.move_the_deadline(6)
    with pytest.raises(AssertionError, match="a late timer"):
        machine.each_that_waits_has_a_timer_that_is_not_late()
