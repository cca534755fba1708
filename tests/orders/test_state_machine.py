"""Hypothesis drives the rules, on a clock of its own, against a model of the contract."""

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from msgspec.structs import replace

from app.orders.errors import Invalid, Refused
from app.orders.models import Attempt, Change, Deadline, Gates, Heard, Name, Order, Update
from app.orders.money import Money
from app.orders.rules import attempts, lifecycle, payments, refunds, updates
from app.timeouts import states, steps
from app.timeouts.waits import needs_a_step
from tests.support.order_model import DEADLINE, HOLDS, LONGEST, PRICE, Model


class OneOrder(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.now, self.model = 0, Model()
        self.order = Order(1, "a", PRICE, "USD", None, "{}", None, 0, DEADLINE, DEADLINE)
        self.payments, self.refunds, self.attempts, self.events = [], {}, {}, []
        self.wait, self.closes, self.asked_at = None, {}, None

    def apply(self, rule_, *arguments):
        """Do what the ledger does, in memory."""
        pending = self.order.status == "pending"
        partials = tuple(p for p in self.payments if p.outcome == "partial" and pending)
        gates = Gates(pause_ends=self.model.pause_ends, confirms=self.model.hook)
        start = Change(self.now, self.order, partials, tuple(self.open_attempts), gates=gates)
        start = replace(start, known_refunds=tuple(self.refunds.values()))
        change = rule_(start, *arguments)
        if needs_a_step(start, change):
            case = steps.advance(steps.Case(change, self.wait, self.closes), HOLDS)
            change, self.wait, self.closes = case
        assert change.order.version == self.order.version + bool(change.events)
        untold = {"check_at": None, "open_attempts": 0, "held_by": None}
        assert change.events or replace(change.order, **untold) == replace(self.order, **untold)
        self.attempts |= {attempt.id: attempt for attempt in change.attempts}
        if pending and change.order.cancel_reason == "timeout":
            self.check_that_it_was_not_blind(change.order)
        if change.order.amount != self.order.amount:
            past = change.past_terms
            assert (past.amount, past.until_version) == (self.order.amount, change.order.version)
        self.order = change.order
        self.payments += [change.payment] if change.payment else []
        self.refunds |= {refund.payment_id: refund for refund in change.refunds}
        self.events += [type_ for type_, _ in change.events]
        return change

    def check_that_it_was_not_blind(self, order):
        assert self.now >= self.model.pause_ends, "timed out during a pause"
        words = {attempt.last_word for attempt in self.open_attempts}
        assert order.overruled_by or words <= {"open", "not_begun"}, "a provider had not answered"
        if self.model.hook:
            assert order.confirmed_unpaid != order.unconfirmed, "the shop was not asked"

    @initialize(hook=st.booleans(), price=st.sampled_from([PRICE, PRICE, PRICE, 0]))
    def set_up(self, hook, price=PRICE):
        self.model.hook, self.model.price = hook, price
        self.order = replace(self.order, amount=price)

    @rule(ms=st.integers(0, 8))
    def pause_or_resume(self, ms):
        if ms or self.now < self.model.pause_ends:
            self.model.pause_ends = self.now + ms

    def hear(self, attempt_id, said, asked_at):
        self.apply(lambda start: replace(start, heard=Heard(attempt_id, said, asked_at, 1)))

    @precondition(lambda self: self.wait and self.wait.next_at is not None)
    @rule()
    def the_shop_is_asked(self):
        self.wait, self.asked_at = replace(self.wait, leased_by=1), self.now

    @precondition(lambda self: self.wait and self.wait.leased_by)
    @rule(said=st.sampled_from(["unpaid", "wait", "none"]))
    def the_shop_answers(self, said):
        self.hear(None, said, self.asked_at)
        self.model.look(self.now, self.asked_at if said == "unpaid" else None)

    @rule()
    def release(self):
        self.apply(lambda start: replace(start, cause="release") if start.is_due else start)
        self.model.release(self.now)

    def refused(self, code, rule_, *arguments):
        with pytest.raises(Refused) as refusal:
            self.apply(rule_, *arguments)
        assert refusal.value.code == code

    @property
    def name(self):
        return f"pay_{len(self.payments)}"

    @property
    def open_attempts(self):
        return [attempt for attempt in self.attempts.values() if attempt.status == "open"]

    @rule()
    def open_a_checkout(self):
        name = f"att_{len(self.attempts)}"
        opening = (attempts.open_attempt, Attempt(name, "a", "bank", name, self.now))
        if self.model.status != "pending":
            self.refused("order_closed", *opening)
        elif not self.model.is_running(self.now):
            self.refused("deadline_passed", *opening)
        else:
            self.apply(*opening)
            self.model.open[name] = None

    @precondition(lambda self: self.open_attempts)
    @rule(data=st.data(), status=st.sampled_from(["closed", "paid"]))
    def a_checkout_ends(self, data, status):
        attempt = data.draw(st.sampled_from(self.open_attempts))
        if status == "paid":
            self.report(PRICE, "USD", None)
        self.apply(attempts.finish, self.attempts[attempt.id], status)
        del self.model.open[attempt.id]
        self.model.look(self.now)

    @precondition(lambda self: self.closes)
    @rule(data=st.data(), said=st.sampled_from(["open", "not_begun", "processing", "none"]))
    def a_provider_answers(self, data, said):
        self.answer_about(data.draw(st.sampled_from(sorted(self.closes))), said)

    def answer_about(self, name, said):
        self.closes[name] = replace(self.closes[name], leased_by=1)
        self.hear(name, said, self.now)
        self.model.open[name] = (said, self.now)
        if said != "none":
            self.model.processing -= {name}
            self.model.processing |= {name} if said == "processing" else set()
        self.model.look(self.now)

    @rule(ms=st.integers(1, 12))
    def time_passes(self, ms):
        self.now += ms

    @rule()
    def a_timer_fires(self):
        self.apply(lambda start: replace(start, cause="timer"))
        self.model.look(self.now)

    @rule(ms=st.integers(-1, 35))
    def extend(self, ms):
        extension = (lifecycle.extend, Deadline(expires_in=ms), HOLDS)
        if self.model.status != "pending":
            self.refused("order_closed", *extension)
        elif not (self.model.held or self.model.is_running(self.now)):
            self.refused("deadline_passed", *extension)
        elif ms <= 0 or self.now + ms > LONGEST:
            with pytest.raises(Invalid):
                self.apply(*extension)
        else:
            self.apply(*extension)
            self.model.deadline = max(self.model.deadline, self.now + ms)
            self.model.held = False

    @rule(
        price=st.none() | st.integers(0, 14),
        ms=st.none() | st.just(0) | st.integers(-3, 35),
        version=st.sampled_from([None, None, "current", "stale"]),
    )
    def change(self, price, ms, version):
        model, before = self.model, self.order
        terms = {} if price is None else {"amount": price}
        asked = {None: None, 0: Deadline(0)}.get(ms, Deadline(expires_at=self.now + (ms or 0)))
        number = version and before.version - (version == "stale")
        changing = (updates.update, Update(terms, asked, number), HOLDS)
        price = model.price if price is None else price
        deadline = model.deadline if ms is None else self.now + ms
        refusal = model.why_not_changed(self.now, price, deadline, version == "stale")
        if refusal == "invalid":
            with pytest.raises(Invalid):
                self.apply(*changing)
        elif refusal:
            self.refused(refusal, *changing)
        else:
            model.change(price, min(deadline, model.deadline) if ms == 0 else deadline)
            is_new = (model.price, model.deadline) != (before.amount, before.expires_at)
            assert self.apply(*changing).events.count(("order.updated", None)) == is_new
            if ms == 0 or model.held:
                model.look(self.now)

    @precondition(lambda self: self.model.kept)
    @rule(more=st.integers(-1, 1))
    def change_the_price_to_about_what_was_paid(self, more):
        self.change(max(sum(self.model.kept.values()) + more, 0), None, None)

    @rule()
    def cancel(self):
        if self.model.status == "paid":
            return self.refused("already_paid", lifecycle.cancel_on_request, None)
        self.apply(lifecycle.cancel_on_request, None)
        if self.model.status == "pending":
            self.model.cancel("requested")
        return None

    @rule()
    def ask_to_pay(self):
        asking = (payments.pay_in_full, self.name, Name("wallet", self.name))
        if self.model.status != "pending":
            self.refused("already_paid" if self.model.status == "paid" else "order_closed", *asking)
        elif not self.model.is_in_time(self.now):
            self.refused("deadline_passed", *asking)
        else:
            owed = self.model.unpaid()
            self.model.receive(self.name, owed, "USD", self.now)
            assert self.apply(*asking).payment.amount == owed

    @rule(
        amount=st.integers(1, 12),
        currency=st.sampled_from(["USD", "USD", "USD", "EUR"]),
        ago=st.none() | st.integers(-3, 12),
    )
    def report(self, amount, currency, ago):
        money = Money("bank", self.name, amount, currency, None if ago is None else self.now - ago)
        outcome = self.model.receive(self.name, amount, currency, self.now - max(ago or 0, 0))
        assert self.apply(payments.record, self.name, money).payment.outcome == outcome

    @precondition(lambda self: self.refunds)
    @rule(data=st.data(), how=st.sampled_from(["settled", "kept"]))
    def settle_or_keep(self, data, how):
        name = data.draw(st.sampled_from(sorted(self.refunds)))
        [payment] = (each for each in self.payments if each.id == name)

        def close(start):
            before, refund = start.account(payment), self.refunds[name]
            if how == "kept":
                return refunds.book(start, before, refunds.keep(before, refund, start.now, None))
            return refunds.book(
                start, before, refunds.settle(before, refund, start.now, None, None)
            )

        if self.model.closed.setdefault(name, how) == how:
            self.apply(close)
        else:
            self.refused("refund_closed", close)

    @invariant()
    def the_order_stands_as_the_model_does(self):
        order, model = self.order, self.model
        assert (order.status, order.cancel_reason) == (model.status, model.reason)
        assert (order.amount, order.expires_at) == (model.price, model.deadline)
        assert (order.open_attempts, order.attempts_unverified) == (
            len(model.open),
            model.unverified,
        )
        assert order.unconfirmed == model.unconfirmed
        is_held = model.held and model.status == "pending"
        assert (order.is_held, self.wait is not None) == (is_held, is_held)
        if is_held:
            assert self.closes or self.wait.next_at is not None, "it waits for no call"
            assert self.closes.keys() == model.open.keys()
        else:
            assert order.check_at == (model.deadline if model.status == "pending" else None)
        if order.cancel_reason == "timeout":
            assert order.cancelled_at >= order.expires_at

    @invariant()
    def no_money_is_lost(self):
        order, model = self.order, self.model
        assert {n: (r.amount, r.currency, r.reason) for n, r in self.refunds.items()} == model.owed
        own = {name: amount for name, (amount, unit, _) in model.owed.items() if unit == "USD"}
        due, refunded, kept = (
            sum(amount for name, amount in own.items() if model.closed.get(name) == how)
            for how in (None, "settled", "kept")
        )
        assert order.amount_received == sum(p.amount for p in self.payments if p.currency == "USD")
        assert order.amount_kept == sum(model.kept.values()) + kept
        assert order.amount_refunded == refunded
        assert order.amount_refund_due == due

    @invariant()
    def each_thing_is_told_once(self):
        endings = [type_ for type_ in self.events if type_ in ("order.paid", "order.cancelled")]
        assert endings == ([] if self.model.status == "pending" else [f"order.{self.model.status}"])
        assert self.events.count("payment.recorded") == len(self.payments)
        assert self.events.count("refund.due") == len(self.model.owed)
        for how in ("settled", "kept"):
            assert self.events.count(f"refund.{how}") == [*self.model.closed.values()].count(how)


TestOneOrder = OneOrder.TestCase
TestOneOrder.settings = settings(
    max_examples=300, stateful_step_count=25, derandomize=True, deadline=None, database=None
)


def test_the_machine_catches_a_rule_that_gives_up_on_a_silent_provider(monkeypatch):
    monkeypatch.setattr(states, "judge", lambda word, _: "flag" if word.said else "hold")
    machine = OneOrder()
    machine.set_up(hook=False)
    machine.open_a_checkout()
    machine.time_passes(DEADLINE)
    machine.a_timer_fires()
    with pytest.raises(AssertionError, match="had not answered"):
        machine.answer_about("att_0", "none")
