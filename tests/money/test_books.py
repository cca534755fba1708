"""Hypothesis applies every act on money to one order, in memory."""

from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from msgspec.structs import replace

from app.orders.errors import Invalid, Refused
from app.orders.models import Attempt, Change, Order
from app.orders.money import Account, Money, Payment, Reversal
from app.orders.rules import lifecycle, payments, refunds
from app.orders.rules.reversals import follow_provider

SEEDED = settings(max_examples=150, derandomize=True, deadline=None, database=None)
amounts = st.integers(1, 120)


class Books(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.now, self.order = 0, Order(1, "a", 100, "USD", None, "{}", None, 0, 10**6, 10**6)
        self.payments, self.refunds, self.reversals, self.told = {}, {}, {}, set()

    def apply(self, rule_):
        self.now += 1
        partials = tuple(self.payments.values()) if self.order.status == "pending" else ()
        start = Change(self.now, self.order, partials, known_refunds=tuple(self.refunds.values()))
        with suppress(Refused, Invalid):
            change = rule_(start)
            self.order = change.order
            self.payments |= {change.payment.id: change.payment} if change.payment else {}
            self.refunds |= {each.id: each for each in change.refunds}
            self.reversals |= {each.reference: each for each in change.reversals}
            self.told |= {about for type_, about in change.events if type_.startswith("refund.")}
            return change
        return None

    def account(self, payment):
        own = tuple(each for each in self.refunds.values() if each.payment_id == payment.id)
        said = tuple(
            each for each in self.reversals.values() if each.payment_reference == payment.reference
        )
        return Account(payment, own, said)

    def on_account(self, payment, act):
        before = self.account(payment)
        self.apply(lambda start: refunds.book(start, before, act(before, start.now)))

    def a_payment(self, data):
        return self.payments[data.draw(st.sampled_from(sorted(self.payments)))]

    @rule(
        amount=amounts,
        currency=st.sampled_from(["USD", "USD", "EUR"]),
        by_checkout=st.booleans(),
        gone=st.none() | amounts,
    )
    def money_arrives(self, amount, currency, by_checkout, gone):
        name = f"pay_{self.now}"
        money = Money("stripe", name, amount, currency, price=amount)
        checkout = Attempt("att", "a", "stripe", name, 0) if by_checkout else None
        early = (
            (Reversal("stripe", name, f"re_{name}", currency, amount=gone, moved_at=0),)
            if gone
            else ()
        )
        self.apply(
            lambda start: payments.take(
                replace(start, known_reversals=early), name, money, checkout
            )
        )

    @rule()
    def cancel(self):
        self.apply(lambda start: lifecycle.cancel_on_request(start, None))

    @precondition(lambda self: self.payments)
    @rule(data=st.data())
    def accept(self, data):
        self.apply(lambda start: payments.accept(start, self.a_payment(data), None))

    @precondition(lambda self: self.payments)
    @rule(data=st.data())
    def move_to_another_order(self, data):
        payment = self.a_payment(data)
        if self.apply(lambda start: payments.move_out(start, payment, "b")):
            del self.payments[payment.id]

    @precondition(lambda self: self.payments)
    @rule(data=st.data(), amount=amounts)
    def record_a_refund(self, data, amount):
        self.on_account(
            self.a_payment(data),
            lambda it, now: refunds.record_by_hand(it, amount, f"r{now}", None, now),
        )

    @precondition(lambda self: self.payments)
    @rule(data=st.data(), amount=amounts, reason=st.sampled_from(["at_provider", "chargeback"]))
    def the_provider_takes_some_back(self, data, amount, reason):
        payment, name = self.a_payment(data), f"re_{self.now}"
        about = ("stripe", payment.reference, name, payment.currency, reason)
        self.reversals[name] = Reversal(*about, amount=amount, moved_at=self.now)
        self.on_account(payment, follow_provider)

    @precondition(lambda self: self.reversals)
    @rule(data=st.data(), on_purpose=st.booleans())
    def that_fails(self, data, on_purpose):
        back = self.reversals[data.draw(st.sampled_from(sorted(self.reversals)))]
        self.reversals[back.reference] = replace(
            back, failure="x", failed_at=self.now, is_revoked=on_purpose
        )
        if payment := self.payments.get(back.payment_reference):
            self.on_account(payment, follow_provider)

    @precondition(lambda self: self.refunds)
    @rule(data=st.data(), act=st.sampled_from(["settle", "keep", "send"]))
    def close_or_send(self, data, act):
        refund = data.draw(st.sampled_from(list(self.refunds.values())))
        more = {"settle": (None, None), "keep": (None,), "send": ()}[act]
        if payment := self.payments.get(refund.payment_id):
            self.on_account(payment, lambda it, now: getattr(refunds, act)(it, refund, now, *more))

    @invariant()
    def received_is_kept_plus_due_plus_refunded(self):
        order = self.order
        own = [self.account(each) for each in self.payments.values() if each.currency == "USD"]
        assert order.amount_received == sum(each.payment.amount for each in own)
        assert order.amount_kept == sum(each.kept for each in own)
        assert order.amount_refund_due == sum(each.total("due") for each in own)
        assert order.amount_refunded == sum(each.total("settled") for each in own)
        assert (
            order.amount_received
            == order.amount_kept + order.amount_refund_due + order.amount_refunded
        )

    @invariant()
    def no_payment_gives_more_than_it_had_and_each_refund_is_told_of(self):
        assert all(self.account(each).kept >= 0 for each in self.payments.values())
        assert all(each.amount > 0 and each.subject in self.told for each in self.refunds.values())


TestBooks = Books.TestCase
TestBooks.settings = settings(SEEDED, stateful_step_count=15)


@SEEDED
@given(
    data=st.data(),
    parts=st.lists(st.integers(1, 25), min_size=1, max_size=4),
    as_totals=st.booleans(),
)
def test_a_providers_words_end_the_same_in_any_order(data, parts, as_totals):
    words = []
    for n, amount in enumerate(parts):
        sums = {"total": sum(parts[: n + 1])} if as_totals else {"amount": amount}
        words.append(Reversal("p", "ref", f"re_{n}", "USD", moved_at=n, **sums))
    failed = set() if as_totals else data.draw(st.sets(st.sampled_from(range(len(parts)))))
    words += [replace(words[n], failure="x", failed_at=9) for n in failed]

    account = Account(Payment("pay_1", "a", "p", "ref", 100, "USD", 0, 0, "paid"))
    for word in data.draw(st.permutations(words * 2)):
        heard = {each.reference: each for each in account.reversals}
        known = heard.get(word.reference, word)
        heard[word.reference] = replace(
            known,
            failure=known.failure or word.failure,
            failed_at=known.failed_at or word.failed_at,
        )
        account = follow_provider(replace(account, reversals=tuple(heard.values())), 10)
    assert account.total("settled") == sum(part for n, part in enumerate(parts) if n not in failed)
    assert [each.counted for each in account.reversals] == parts
