"""What a checkout's price does to an order that owes 2000."""

import pytest

from app.orders.models import Attempt, Change, Order
from app.orders.money import Money
from app.orders.rules import lifecycle, payments

ORDER = Order(1, "a", 2000, "USD", None, "{}", None, 0, 100, 100)


def checkout(total, price, currency="USD"):
    return Money("stripe", "pi_1", total, currency, price=price)


@pytest.mark.parametrize(
    ("money", "now", "status", "amount", "owed_back"),
    [
        (checkout(2380, 2000), 50, "paid", 2380, []),
        (checkout(1800, 2000), 50, "paid", 1800, []),
        (checkout(0, 2000), 50, "paid", 0, []),
        (checkout(2000, 1700), 50, "paid", 2000, []),  # the shop registered the sum with its tax
        (checkout(900, 1000), 50, "pending", 2000, []),
        (checkout(1800, None), 50, "pending", 2000, []),
        (checkout(1800, 2000, "EUR"), 50, "pending", 2000, [1800]),
        (checkout(1800, 2000), 150, "cancelled", 2000, [1800]),
    ],
)
def test_only_a_checkout_in_time_for_what_is_owed_moves_the_amount(
    money, now, status, amount, owed_back
):
    change = payments.record(Change(now, ORDER), "pay_1", money)
    assert (change.order.status, change.order.amount, change.order.version) == (status, amount, 2)
    assert [refund.amount for refund in change.refunds] == owed_back
    assert (("order.updated", None) in change.events) == (amount != 2000) == bool(change.past_terms)


def test_a_price_with_its_shipping_fits_an_order_too():
    money = Money("stripe", "pi_1", 1850, "USD", price=1500, shipping=500)
    part = payments.record(Change(50, ORDER), "pay_1", checkout(1850, None))
    order = payments.take(Change(60, part.order, known_payment=part.payment), "", money, None).order
    assert (order.status, order.amount) == ("paid", 1850)


def test_a_checkout_for_the_rest_pays_a_part_paid_order():
    part = payments.record(Change(50, ORDER), "pay_1", Money("bank", "1", 500, "USD"))
    order = payments.record(Change(60, part.order), "pay_2", checkout(1350, 1500)).order
    assert (order.status, order.amount, order.amount_kept) == ("paid", 1850, 1850)


def test_a_part_payment_pays_the_order_once_its_checkout_shows_the_discount():
    part = payments.record(Change(50, ORDER), "pay_1", checkout(1800, None))
    order = payments.take(
        Change(60, part.order, known_payment=part.payment), "", checkout(1800, 2000), None
    ).order
    assert (order.status, order.amount, order.paid_at) == ("paid", 1800, 50)


@pytest.mark.parametrize(("said_open", "reason"), [(False, "reported_late"), (True, "late")])
def test_money_found_after_a_blind_timeout_is_late_only_if_its_checkout_was_seen_open(
    said_open, reason
):
    order = lifecycle.cancel(
        Change(200, ORDER).with_order(attempts_unverified=True), "timeout"
    ).order
    attempt = Attempt("att_1", "a", "stripe", "cs_1", 0, said_open=said_open)
    change = payments.record(Change(300, order, (), (attempt,)), "pay_1", checkout(2000, 2000))
    assert change.refunds[0].reason == reason


@pytest.mark.parametrize(
    ("sums", "explained", "unexplained"),
    [
        ({}, [2000], [1999, 2001]),
        ({"tax": 380}, [2000, 2380], [2379, 2381]),
        ({"discount": 200, "tax": 342}, [2000, 2380], [2378, 2382]),
        ({"discount": 200, "tax": 342, "shipping": 500}, [2500, 2380, 2880], [2900]),
        ({"discount": 200, "tax": 437, "shipping": 500}, [2500, 2380, 2975], [2900]),
    ],
)
def test_a_checkout_explains_its_price_with_or_without_tax_and_shipping(
    sums, explained, unexplained
):
    money = Money("stripe", "pi_1", 1, "USD", price=2000, **sums)
    assert [owed for owed in (*explained, *unexplained) if money.explains(owed)] == explained
