"""Stripe's own ways, with its SDK as the judge of signatures."""

import json
import time

import pytest
import stripe as sdk
from iso4217 import Currency

from app.providers.base import Malformed, NoAnswer, NotAuthentic, NotOurs
from tests.support.fake_provider.stripe import API_KEY, WEBHOOK_SECRET, event

PAID = {
    "id": "cs_1",
    "status": "complete",
    "payment_status": "paid",
    "amount_total": 500,
    "currency": "usd",
    "payment_intent": "pi_1",
}
# Stripe's published lists. UGX is on the first too, but its special case overrules that.
NO_DECIMALS = "BIF CLP DJF GNF JPY KMF KRW MGA PYG RWF VND VUV XAF XOF XPF"
THREE_DECIMALS = "BHD JOD KWD OMR TND"
NOT_OFFERED = "CLF IQD LYD UYI UYW"


def signed_by_sdk(content, age=0, secret=WEBHOOK_SECRET):
    body, timestamp = json.dumps(content, ensure_ascii=False), int(time.time() - age)
    signature = sdk.WebhookSignature._compute_signature(f"{timestamp}.{body}", secret)
    return {"stripe-signature": f"t={timestamp},v1={signature}"}, body.encode()


@pytest.fixture
def adapter(adapter_for):
    return adapter_for("stripe")


@pytest.fixture
def read(adapter):
    def read_(type_="checkout.session.completed", **changes):
        return adapter.read_callback(*signed_by_sdk(event(type_, PAID | changes)))

    return read_


def test_the_sdk_accepts_the_fakes_callbacks(fake):
    checkout = fake.open("stripe", "order-1", 500, "USD")
    fake.pay(checkout.reference)
    types = [
        sdk.Webhook.construct_event(body, headers["stripe-signature"], WEBHOOK_SECRET).type
        for headers, body in fake.callbacks_for(checkout)
    ]
    assert types == ["checkout.session.completed", "payment_intent.succeeded", "charge.succeeded"]


def test_the_sdk_opens_and_expires_a_session_at_the_fake(fake):
    client = sdk.StripeClient(API_KEY, base_addresses={"api": fake.url})
    item = {"quantity": 2, "price_data": {"currency": "usd", "unit_amount": 250}}
    session = client.v1.checkout.sessions.create({"line_items": [item]})
    assert client.v1.checkout.sessions.expire(session.id).amount_total == 500
    assert fake.checkouts[session.id].state == "closed"


@pytest.mark.parametrize("age", [310, -310])
def test_a_callback_from_another_time_is_refused(adapter, age):
    with pytest.raises(NotAuthentic, match="timestamp"):
        adapter.read_callback(*signed_by_sdk(event("checkout.session.completed", PAID), age))


def test_either_signature_will_do_while_a_secret_is_rolled(adapter):
    content = event("checkout.session.completed", PAID)
    old, body = signed_by_sdk(content, secret="whsec_old")
    with pytest.raises(NotAuthentic):
        adapter.read_callback(old, body)
    new = signed_by_sdk(content, age=290)[0]["stripe-signature"]
    both = f"{new},{old['stripe-signature'].split(',')[1]},v0=00"
    assert adapter.read_callback({"stripe-signature": both}, body).answer.amount == 500


def test_every_event_of_one_charge_names_the_same_money(read):
    intent = read("payment_intent.succeeded", id="pi_1", amount_received=500, metadata={})
    notices = [read(), read("checkout.session.async_payment_succeeded"), intent]
    assert {(n.answer.reference, n.answer.amount) for n in notices} == {("pi_1", 500)}
    assert (intent.attempt_reference, intent.order_id, intent.secondary) == ("pi_1", None, True)


def test_an_intent_names_its_order_only_under_our_own_key(read):
    def order_in(metadata):
        return read("payment_intent.succeeded", amount_received=500, metadata=metadata).order_id

    assert order_in({"orderclock_order_id": "1001"}) == "1001"
    assert order_in({"order_id": "1001"}) is None


def test_other_events_say_nothing(read):
    assert read("customer.created", id=None) is None


@pytest.mark.parametrize(
    ("type_", "changes", "answer"),
    [
        ("expired", {"status": "expired", "payment_status": "unpaid"}, "closed"),
        ("async_payment_failed", {"payment_status": "unpaid"}, "failed"),
        ("completed", {"payment_status": "no_payment_required", "amount_total": None}, "closed"),
        ("completed", {"payment_status": "unpaid"}, "processing"),
    ],
)
def test_each_event_of_a_session_without_money_has_its_meaning(read, type_, changes, answer):
    notice = read(f"checkout.session.{type_}", **changes)
    assert (notice.answer, notice.attempt_reference) == (answer, "cs_1")


def test_a_subscription_is_paid_by_its_first_invoice(read):
    assert read(mode="subscription", payment_intent=None, invoice="in_1").answer.reference == "in_1"


def test_five_of_any_currency_is_five_in_iso_units(read):
    for currency in Currency:
        code = currency.code
        if currency.exponent is not None and code not in NOT_OFFERED:
            decimals = 0 if code in NO_DECIMALS else 3 if code in THREE_DECIMALS else 2
            money = read(currency=code.lower(), amount_total=5 * 10**decimals).answer
            assert (money.currency, money.amount) == (code, 5 * 10**currency.exponent)


@pytest.mark.parametrize(
    "changes", [{"amount_total": 5.5}, {"amount_total": 550, "currency": "ugx"}, {"currency": None}]
)
def test_an_amount_is_never_rounded_or_guessed(read, changes):
    with pytest.raises(Malformed):
        read(**changes)


async def test_a_wrong_key_is_not_repeated_in_the_error(fake, adapter_for, close):
    checkout = fake.open("stripe", "order-1", 500, "USD")
    with pytest.raises(NoAnswer, match=r"^HTTP 401$"):
        await close(adapter_for("stripe", stripe_api_key="sk_wrong"), checkout.reference)


def test_any_secret_of_a_list_will_do(adapter_for):
    adapter = adapter_for("stripe", stripe_webhook_secret="whsec_old, whsec_new")
    content = event("checkout.session.completed", PAID)
    for secret in ("whsec_old", "whsec_new"):
        assert adapter.read_callback(*signed_by_sdk(content, secret=secret)).answer.amount == 500
    with pytest.raises(NotAuthentic):
        adapter.read_callback(*signed_by_sdk(content, secret="whsec_other"))


@pytest.mark.parametrize(
    ("settings", "envelope", "fate"),
    [
        ({"stripe_api_key": "rk_live_1"}, {"livemode": True}, "read"),
        ({"stripe_api_key": "sk_live_1"}, {"livemode": False}, "ignored"),
        ({"stripe_api_key": None, "stripe_mode": "live"}, {"livemode": False}, "ignored"),
        ({"stripe_api_key": None}, {"livemode": True}, "read"),
        ({}, {"livemode": True}, "warned of"),
        ({"stripe_account": "acct_1"}, {"account": "acct_1"}, "read"),
        ({"stripe_account": "acct_1"}, {"account": "acct_2"}, "ignored"),
        ({"stripe_account": "acct_1"}, {}, "warned of"),
        ({}, {"account": "acct_2"}, "warned of"),
    ],
)
def test_only_our_mode_and_account_are_read(adapter_for, settings, envelope, fate):
    callback = signed_by_sdk(event("checkout.session.completed", PAID) | envelope)
    try:
        seen = "read" if adapter_for("stripe", **settings).read_callback(*callback) else "ignored"
    except NotOurs:
        seen = "warned of"
    assert seen == fate


async def test_calls_name_the_connected_account(fake, adapter, adapter_for, close):
    reference = fake.open("stripe", None, 500, "USD", account="acct_1").reference
    with pytest.raises(NoAnswer, match="404"):
        await close(adapter, reference)
    assert await close(adapter_for("stripe", stripe_account="acct_1"), reference) == "closed"


@pytest.mark.parametrize("version", ["2020-08-27", "2024-06-20", "2025-03-31.basil"])
@pytest.mark.parametrize(
    ("amount", "currency", "terms"),
    [
        (2380, "USD", {}),
        (1800, "USD", {}),
        (2880, "USD", {"shipping": 500}),
        (2380, "USD", {"buyer_pays": (3650, "JPY")}),
        (1800, "ISK", {"buyer_pays": (1290, "EUR")}),
        (2380, "EUR", {"buyer_pays": (3300, "ISK")}),
        (0, "USD", {}),
    ],
)
async def test_a_session_has_its_price_in_the_shops_currency(
    fake, adapter, close, version, amount, currency, terms
):
    fake.dialects["stripe"].version = version
    checkout = fake.open("stripe", None, amount, currency, price=2000, **terms)
    fake.pay(checkout.reference)
    told = adapter.read_callback(*fake.callbacks_for(checkout)[0]).answer
    found = await close(adapter, checkout.reference)
    for money in (told, found):
        assert (money.amount, money.price, money.currency) == (amount, 2000, currency)
    assert told.reference == found.reference


def test_a_total_that_was_converted_back_to_kronur_is_rounded(read):
    source = {"source_currency": "isk", "amount_subtotal": 200_000, "amount_total": 247_987}
    money = read(currency_conversion=source).answer
    assert (money.amount, money.price, money.currency) == (2480, 2000, "ISK")


def test_a_free_session_that_is_not_complete_pays_nothing(read):
    assert read(status="open", payment_status="no_payment_required", amount_total=0) is None
