"""Providers and a running service together, starting with faults that other systems have had."""

import httpx
import pytest

from app.api.body import LARGE_BODY
from tests.support import calls
from tests.support.calls import create, ended, ok, problem
from tests.support.fake_provider import FakeProvider, Faults, wechatpay
from tests.support.fake_provider.stripe_objects import LATEST
from tests.support.processes import Deployment
from tests.support.servers import RedisServer
from tests.support.waiting import wait_for

PROVIDERS = ("stripe", "alipay", "wechatpay")
HINTING = ("paypal", "mollie")
each_provider = pytest.mark.parametrize("provider", PROVIDERS)
each_closer = pytest.mark.parametrize("provider", [*PROVIDERS, "behind-the-hook"])


@pytest.fixture(scope="module")
def running(tmp_path_factory, postgres):
    directory = tmp_path_factory.mktemp("providers")
    with (
        FakeProvider() as fake,
        RedisServer(directory) as redis,
        Deployment(directory, postgres.create_database(), redis.url) as deployment,
    ):
        settings = fake.settings(*PROVIDERS, *HINTING, "hook")
        settings["wechatpay_public_key"] += f",{wechatpay.platform_certificate()}"
        served = deployment.serve(**settings)
        fake.send_callbacks_to(served.url)
        yield fake, served
        assert "Traceback" not in served.output


@pytest.fixture
def fake(running):
    fake, _ = running
    fake.callback_faults = Faults()
    fake.dialects["stripe"].version = LATEST
    yield fake
    wait_for(fake.is_quiet)  # so every callback that was sent has been acknowledged


@pytest.fixture
def client(running):
    return running[1].client


@pytest.fixture
def deliver(running):
    """Post a callback as a provider does, with no key."""
    with httpx.Client(base_url=running[1].url, trust_env=False) as stranger:
        yield lambda provider, headers, body: stranger.post(
            f"/v1/providers/{provider}", headers=headers, content=body
        )


@pytest.fixture
def start(fake, client):
    """Open a checkout for an order, and register it as an attempt."""

    def start_(provider, order, checkout=None):
        checkout = checkout or fake.open(provider, order["id"], order["amount"], order["currency"])
        attempt = {"provider": provider, "reference": checkout.reference}
        ok(client.post(f"/v1/orders/{order['id']}/attempts", json=attempt), 201)
        return checkout

    return start_


def at_its_deadline(client, order):
    """Bring the deadline forward to now, and return the order once it has ended."""
    ok(calls.update(client, order, expires_in=0))
    return ended(client, order)


def recorded(client, checkout):
    payments = calls.listed(client, "/v1/payments")
    return [each for each in payments if each["reference"] == checkout.payment_reference]


def attempt_statuses(client, order):
    attempts = ok(client.get(f"/v1/orders/{order['id']}/attempts"))["data"]
    return {each["reference"]: each["status"] for each in attempts}


@pytest.mark.parametrize("provider", [*PROVIDERS, *HINTING, "behind-the-hook"])
def test_a_paid_order_is_not_cancelled_when_its_callback_never_comes(fake, client, start, provider):
    """woocommerce 21339"""
    fake.callback_faults = Faults(drop=1)
    order = create(client, currency="CNY")
    checkout = start(provider, order)
    assert fake.pay(checkout.reference)
    assert at_its_deadline(client, order)["status"] == "paid"
    assert "order.cancelled" not in calls.event_types(client, order)
    assert [each["outcome"] for each in recorded(client, checkout)] == ["paid"]


@pytest.mark.parametrize("provider", ["stripe", "alipay"])  # WeChat Pay announces no expiry
@pytest.mark.parametrize("expires_first", [True, False])
def test_an_abandoned_attempt_does_not_cancel(fake, client, start, provider, expires_first):
    """mollie/WooCommerce 1159"""
    order = create(client, currency="CNY")
    abandoned, second = start(provider, order), start(provider, order)
    steps = [(fake.expire, abandoned), (fake.pay, second)]
    for act, checkout in steps if expires_first else reversed(steps):
        act(checkout.reference)
        wait_for(fake.is_quiet)
    assert calls.read(client, order)["status"] == "paid"
    assert "order.cancelled" not in calls.event_types(client, order)
    expected = {abandoned.reference: "closed", second.reference: "paid"}
    assert attempt_statuses(client, order) == expected


def test_a_session_that_has_expired_by_itself_holds_nothing(fake, client, start):
    """PayumStripePlugin 70: Stripe refuses to expire it again."""
    fake.callback_faults = Faults(drop=1)
    order = create(client)
    checkout = start("stripe", order)
    assert fake.expire(checkout.reference)
    order = at_its_deadline(client, order)
    assert (order["status"], order["attempts_unverified"]) == ("cancelled", False)
    assert fake.calls["query", checkout.reference]


def test_an_intents_events_tell_of_each_try_and_leave_it_open_for_the_next(fake, client, start):
    def state():
        wait_for(fake.is_quiet)
        [attempt] = calls.listed(client, f"/v1/orders/{order['id']}/attempts")
        return calls.event_types(client, order)[-1], attempt["status"], attempt["processing"]

    fake.callback_faults = Faults(repeat=1)
    order = create(client)
    checkout = start("stripe", order, fake.open_intent(None, 1000, "USD"))
    for _ in range(2):
        fake.start_slow_payment(checkout.reference)
        assert state() == ("attempt.processing", "open", True)
        fake.fail(checkout.reference)
        assert state() == ("attempt.failed", "open", False)
        checkout.state = "open"  # the buyer picks another method
    fake.pay(checkout.reference)
    assert state() == ("order.paid", "paid", False)
    assert calls.event_types(client, order).count("attempt.failed") == 2


@pytest.mark.parametrize(
    ("provider", "amount", "currency", "on_the_wire"),
    [
        ("stripe", 80, "JPY", b'"amount_total": 80,'),
        ("stripe", 5, "UGX", b'"amount_total": 500,'),
        ("alipay", 1999, "CNY", b"total_amount=19.99&"),
    ],
)
def test_amounts_arrive_in_iso_units(fake, client, start, provider, amount, currency, on_the_wire):
    """Paymenter 1258"""
    order = create(client, amount=amount, currency=currency)
    checkout = start(provider, order)
    fake.pay(checkout.reference)
    assert on_the_wire in fake.callbacks_for(checkout)[0][1]
    assert calls.sums(ended(client, order)) == (amount, amount, 0, 0)


@each_closer
def test_the_checkout_is_closed_by_the_time_the_order_is_cancelled(fake, client, start, provider):
    order = create(client, currency="CNY")
    checkout = start(provider, order)
    order = at_its_deadline(client, order)
    assert (order["status"], order["attempts_unverified"]) == ("cancelled", False)
    assert not fake.pay(checkout.reference)


@each_provider
def test_repeated_and_reordered_callbacks_pay_each_order_once(fake, client, start, provider):
    fake.callback_faults = Faults(repeat=1, delay=0.02)
    orders = [create(client, currency="CNY") for _ in range(15)]
    for checkout in [start(provider, order) for order in orders]:
        fake.pay(checkout.reference)
    wait_for(fake.is_quiet)
    for order in orders:
        assert calls.sums(calls.read(client, order)) == (1000, 1000, 0, 0)
        assert calls.event_types(client, order).count("order.paid") == 1


@each_provider
def test_a_callback_finds_its_order_by_id_without_an_attempt(fake, client, provider):
    order = create(client, currency="CNY")
    reference = None if provider == "stripe" else order["id"]
    fake.pay(fake.open(provider, order["id"], 1000, "CNY", reference).reference)
    assert ended(client, order)["status"] == "paid"


def test_an_intent_that_comes_before_its_session_is_adopted(fake, client, start, deliver):
    fake.callback_faults = Faults(drop=1)
    order = create(client)
    checkout = start("stripe", order)
    fake.pay(checkout.reference)
    session, intent, _ = fake.callbacks_for(checkout)
    seen = []
    for callback in (intent, session, intent):
        ok(deliver("stripe", *callback))
        seen.append([(each["order_id"], each["outcome"]) for each in recorded(client, checkout)])
    assert seen == [[(None, "unmatched")], [(order["id"], "paid")], [(order["id"], "paid")]]


def test_an_intent_whose_session_never_comes_is_adopted_at_closing(fake, client, start, deliver):
    fake.callback_faults = Faults(drop=1)
    order = create(client)
    checkout = start("stripe", order)
    fake.pay(checkout.reference)
    ok(deliver("stripe", *fake.callbacks_for(checkout)[1]))
    assert at_its_deadline(client, order)["status"] == "paid"
    assert [each["outcome"] for each in recorded(client, checkout)] == ["paid"]


@each_provider
@pytest.mark.parametrize("name", ["unknown", "a\0b"], ids=["unknown", "NUL"])
def test_money_for_no_known_order_is_kept_as_unmatched(fake, client, provider, name):
    checkout = fake.open(provider, name, 1999, "CNY", name)
    fake.pay(name)
    wait_for(fake.is_quiet)
    [payment] = recorded(client, checkout)
    assert (payment["order_id"], payment["outcome"], payment["amount"]) == (None, "unmatched", 1999)


@each_provider
def test_a_refused_callback_records_nothing(fake, client, start, deliver, provider):
    fake.callback_faults = Faults(drop=1)
    order = create(client, currency="CNY")
    checkout = start(provider, order)
    fake.pay(checkout.reference)
    headers, body = fake.callbacks_for(checkout)[0]
    problem(deliver(provider, headers, b" " + body), 400, "bad_signature")
    problem(deliver(provider, headers, b" " * LARGE_BODY), 400, "bad_signature")
    problem(deliver(provider, headers, b" " * (LARGE_BODY + 1)), 413, "body_too_large")
    checkout.payment_reference = "a\0b"
    calls.invalid(deliver(provider, *fake.callbacks_for(checkout)[0]), "body")
    assert calls.payments(client, order) == []


def test_a_callback_is_not_found_until_its_settings_are_given(fake, deployment):
    api = deployment.api(**fake.settings("stripe") | {"stripe_webhook_secret": None})
    for provider in PROVIDERS:
        problem(api.client.post(f"/v1/providers/{provider}"), 404, "provider_not_set_up")


@pytest.mark.parametrize("total", [2380, 1800, 0])
@pytest.mark.parametrize("first", ["session", "intent", "call"])
def test_tax_or_a_coupon_moves_the_amount(fake, client, start, deliver, total, first):
    """paid-memberships-pro 3489"""
    fake.callback_faults = Faults(drop=1)
    order = create(client, amount=2000)
    checkout = start("stripe", order, fake.open("stripe", order["id"], total, "USD", price=2000))
    fake.pay(checkout.reference)
    if first == "call":
        at_its_deadline(client, order)
    callbacks = fake.callbacks_for(checkout)
    for callback in reversed(callbacks) if first == "intent" else callbacks:
        ok(deliver("stripe", *callback))
    order = calls.read(client, order)
    assert (order["status"], order["amount"]) == ("paid", total)
    assert calls.sums(order) == (total, total, 0, 0)


@pytest.mark.parametrize("version", ["2024-06-20", LATEST])
@pytest.mark.parametrize("step", [1, -1], ids=["session first", "intent first"])
def test_a_buyer_can_pay_in_their_own_currency(fake, client, start, deliver, version, step):
    fake.callback_faults, fake.dialects["stripe"].version = Faults(drop=1), version
    order = create(client, amount=2000)
    checkout = fake.open("stripe", order["id"], 2380, "USD", price=2000, buyer_pays=(3650, "JPY"))
    fake.pay(start("stripe", order, checkout).reference)
    for callback in fake.callbacks_for(checkout)[::step] * 2:
        ok(deliver("stripe", *callback))
    assert calls.sums(calls.read(client, order)) == (2380, 2380, 0, 0)
    assert [(p["outcome"], p["currency"]) for p in recorded(client, checkout)] == [("paid", "USD")]


def test_another_shops_session_with_our_order_number_is_unmatched(fake, client, start):
    """coinbase-commerce-woocommerce 27"""
    order = create(client, id="1042", amount=2000)
    start("stripe", order)
    theirs = fake.open("stripe", "1042", 9900, "USD")
    fake.pay(theirs.reference)
    wait_for(fake.is_quiet)
    assert calls.read(client, order)["status"] == "pending"
    assert [(p["outcome"], p["amount"]) for p in recorded(client, theirs)] == [("unmatched", 9900)]


def test_wechat_pays_two_keys_are_accepted_in_turn(fake, client, start, deliver):
    """WxJava 3595"""
    fake.callback_faults = Faults(drop=1)
    for signer in (wechatpay.PLATFORM, "wechatpay") * 2:
        order = create(client, currency="CNY")
        checkout = start("wechatpay", order)
        fake.pay(checkout.reference)
        sign = fake.dialects["wechatpay"].sign_callback
        ok(deliver("wechatpay", *sign(wechatpay.transaction(checkout), signer=signer)))
        assert calls.read(client, order)["status"] == "paid"


@pytest.mark.parametrize("awaits_capture", [False, True])
def test_an_intent_is_cancelled_with_its_order(fake, client, start, awaits_capture):
    order = create(client)
    checkout = fake.open_intent(None, 1000, "USD", awaits_capture=awaits_capture)
    start("stripe", order, checkout)
    order = at_its_deadline(client, order)
    assert (order["status"], order["attempts_unverified"]) == ("cancelled", False)
    assert checkout.state == "closed"


def test_an_authorised_intent_pays_once_though_less_is_captured(fake, client, start, deliver):
    order = create(client)
    checkout = start("stripe", order, fake.open_intent(None, 1000, "USD", awaits_capture=True))
    fake.pay(checkout.reference)
    assert ended(client, order)["status"] == "paid"
    checkout.awaits_capture, checkout.amount = False, 700
    ok(deliver("stripe", *fake.callbacks_for(checkout)[0]))
    assert [each["amount"] for each in recorded(client, checkout)] == [1000]


def test_a_session_that_awaits_capture_pays_its_order(fake, client, start):
    order = create(client)
    checkout = fake.open("stripe", order["id"], 1190, "USD", price=1000, awaits_capture=True)
    fake.pay(start("stripe", order, checkout).reference)
    wait_for(fake.is_quiet)
    assert calls.sums(at_its_deadline(client, order)) == (1190, 1190, 0, 0)
    assert checkout.state == "paid"


@pytest.mark.parametrize("envelope", [{"livemode": True}, {"account": "acct_1"}])
def test_another_modes_or_accounts_event_records_nothing(fake, client, start, deliver, envelope):
    fake.callback_faults = Faults(drop=1)
    checkout, stripe = start("stripe", create(client)), fake.dialects["stripe"]
    fake.pay(checkout.reference)
    for event in stripe.events(checkout):
        ok(deliver("stripe", *stripe.sign_callback(event | envelope)))
    assert recorded(client, checkout) == []


@pytest.mark.parametrize("total", [2880, 2300], ids=["tax", "coupon"])
@pytest.mark.parametrize("owed", [2000, 2500], ids=["without shipping", "with shipping"])
def test_an_orders_amount_may_include_the_checkouts_shipping(fake, client, start, owed, total):
    order = create(client, amount=owed)
    checkout = fake.open("stripe", order["id"], total, "USD", price=2000, shipping=500)
    fake.pay(start("stripe", order, checkout).reference)
    wait_for(fake.is_quiet)
    order = calls.read(client, order)
    assert (order["status"], order["amount"]) == ("paid", total)
    assert calls.sums(order) == (total, total, 0, 0)
