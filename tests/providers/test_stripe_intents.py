"""PaymentIntents, as attempts of their own and behind a session."""

import pytest
import stripe as sdk
from aiohttp import web

from app.providers.base import NoAnswer
from tests.support.fake_provider import stripe as fake_stripe
from tests.support.fake_provider.stripe import API_KEY, event
from tests.support.fake_provider.stripe_objects import intent

each_kind = pytest.mark.parametrize("kind", ["session", "intent"])


@pytest.fixture
def adapter(adapter_for):
    return adapter_for("stripe")


@pytest.fixture
def start(fake):
    def start_(kind="intent", **terms):
        if kind == "intent":
            return fake.open_intent("order-1", 500, "USD", **terms)
        return fake.open("stripe", "order-1", 500, "USD", **terms)

    return start_


@pytest.fixture
def show(monkeypatch):
    """Have the fake show every intent with these fields changed."""
    return lambda **changes: monkeypatch.setattr(
        fake_stripe, "intent", lambda *args: intent(*args) | changes
    )


@pytest.fixture
def pay_after_the_read(fake, monkeypatch):
    answer = fake.answer

    async def answer_then_pay(request, action, reference, act):
        response = await answer(request, action, reference, act)
        fake.pay(reference)
        return response

    monkeypatch.setattr(fake, "answer", answer_then_pay)


def test_the_sdk_expands_and_cancels_an_authorisation_at_the_fake(fake, start):
    checkout = start(awaits_capture=True)
    fake.pay(checkout.reference)
    intents = sdk.StripeClient(API_KEY, base_addresses={"api": fake.url}).v1.payment_intents
    found = intents.retrieve(checkout.reference, {"expand": ["latest_charge"]})
    assert (found.status, found.latest_charge.captured) == ("requires_capture", False)
    assert intents.cancel(checkout.reference).status == "canceled"


async def test_closing_cancels_an_intent_once(fake, adapter, start, close):
    reference = start().reference
    assert [await close(adapter, reference) for _ in range(2)] == ["closed", "closed"]
    assert not fake.pay(reference)
    assert fake.calls["close", reference] == 1


async def test_a_processing_intent_is_not_cancelled_until_it_fails(fake, adapter, start, close):
    reference = start().reference
    fake.start_slow_payment(reference)
    assert await close(adapter, reference) == "processing"
    assert fake.calls.total() == 1
    fake.fail(reference)
    assert await close(adapter, reference) == "closed"


@each_kind
@pytest.mark.parametrize("expansions", ["done", "ignored", "refused"])
async def test_an_authorisation_is_paid_and_is_left_alone(
    fake, adapter, start, close, kind, expansions
):
    fake.dialects["stripe"].expansions = expansions
    checkout = start(kind, awaits_capture=True)
    fake.pay(checkout.reference)
    money = await close(adapter, checkout.reference, said_open=True)
    assert (money.reference, money.amount) == (checkout.payment_reference, 500)
    assert not fake.calls["close", checkout.payment_reference]


@pytest.mark.usefixtures("pay_after_the_read")
async def test_money_taken_between_the_read_and_the_cancel_is_found(adapter, start, close):
    assert (await close(adapter, start().reference)).amount == 500


@pytest.mark.usefixtures("pay_after_the_read")
async def test_an_authorisation_just_after_the_first_read_is_kept(adapter, start, close):
    reference = start(awaits_capture=True).reference
    assert await close(adapter, reference) == "open"
    assert (await close(adapter, reference, said_open=True)).amount == 500


async def test_an_idle_intent_for_manual_capture_is_cancelled_on_the_second_call(
    adapter, start, close
):
    reference = start(awaits_capture=True).reference
    assert await close(adapter, reference) == "open"
    assert await close(adapter, reference, said_open=True) == "closed"


@pytest.mark.parametrize(
    "manual",
    [
        {"capture_method": "manual"},
        {"payment_method_options": {"card": {"capture_method": "manual"}}},
    ],
)
async def test_a_buyer_who_is_authorising_is_not_cut_off(adapter, start, close, show, manual):
    show(status="requires_action", **manual)
    checkout = start()
    assert await close(adapter, checkout.reference, said_open=True) == "open"
    assert checkout.state == "open"


async def test_a_cancel_that_is_refused_for_no_race_is_no_answer(
    fake, adapter, start, close, monkeypatch
):
    monkeypatch.setattr(fake, "cancel_intent", lambda reference: False)
    with pytest.raises(NoAnswer, match="HTTP 400"):
        await close(adapter, start().reference)


@pytest.mark.parametrize(
    ("status", "answer"),
    [
        ("processing", "processing"),
        ("requires_payment_method", "failed"),
        ("canceled", "failed"),
        ("requires_action", "open"),  # a voucher that the buyer has yet to pay
    ],
)
async def test_a_completed_but_unpaid_session_is_judged_by_its_intent(
    fake, adapter, start, close, show, status, answer
):
    fake.dialects["stripe"].expansions = "ignored"
    show(status=status)
    reference = start("session").reference
    fake.start_slow_payment(reference)
    assert await close(adapter, reference) == answer


async def test_an_unpaid_session_is_processing_if_the_key_cannot_read_its_intent(
    fake, adapter, start, close
):
    async def sessions_only(request):
        return web.Response(status=403) if "payment_intent" in request.raw_path else None

    fake.intercept, reference = sessions_only, start("session").reference
    fake.start_slow_payment(reference)
    assert await close(adapter, reference) == "processing"


@each_kind
@pytest.mark.parametrize("version", ["2020-08-27", "2025-03-31.basil"])
async def test_money_found_by_a_call_has_its_time(fake, adapter, start, close, kind, version):
    fake.dialects["stripe"].version = version
    checkout = start(kind)
    fake.pay(checkout.reference)
    checkout.paid_at = 1_700_000_000
    assert (await close(adapter, checkout.reference)).paid_at == 1_700_000_000_000
    assert fake.calls["query", checkout.reference] == 1
    assert (await close(adapter, checkout.reference, said_open=True)).paid_at is None


@each_kind
@pytest.mark.parametrize(("expansions", "reads"), [("ignored", 3), ("refused", 4)])
async def test_money_is_found_with_no_expansion_in_few_calls(
    fake, adapter, start, close, kind, expansions, reads
):
    fake.dialects["stripe"].expansions = expansions
    reference = start(kind).reference
    fake.pay(reference)
    for _ in range(3):
        money = await close(adapter, reference)
        assert (money.amount, money.paid_at) == (500, None)
    assert sum(n for (action, _), n in fake.calls.items() if action == "query") == reads


def test_each_event_of_an_intent_has_its_meaning(fake, adapter, start):
    def said(checkout):
        notice = adapter.read_callback(*fake.callbacks_for(checkout)[0])
        return notice.attempt_reference, getattr(notice.answer, "amount", notice.answer)

    slow, held = start(), start(awaits_capture=True)
    for step, word in ((fake.start_slow_payment, "processing"), (fake.fail, "declined")):
        step(slow.reference)
        assert said(slow) == (slow.reference, word)
    fake.pay(held.reference)
    assert said(held) == (held.reference, 500)
    fake.drop_authorisation(held.reference)
    assert said(held) == (held.reference, "closed")
    dropped = event("payment_intent.amount_capturable_updated", intent(held))
    assert adapter.read_callback(*fake.dialects["stripe"].sign_callback(dropped)) is None


@pytest.mark.parametrize(
    ("changes", "amount", "price"),
    [
        ({"amount_received": 300}, 500, 500),  # the rest has gone back
        ({"amount_received": 600}, 600, 500),
        (
            {
                "amount_details": {
                    "line_items": {
                        "data": [{"discount_amount": 5, "tax": {"total_tax_amount": 40}}] * 2
                    }
                }
            },
            500,
            430,
        ),
        ({"amount_details": {"tip": {"amount": 100}}}, 500, 400),
        ({"amount_details": {"discount_amount": 50, "tax": {"total_tax_amount": 80}}}, 500, 470),
        ({"amount_details": {"shipping": {"amount": 90}}}, 500, 410),
    ],
)
async def test_an_intents_price_is_what_it_asked_for_the_goods(
    fake, adapter, start, close, show, changes, amount, price
):
    show(**changes)
    reference = start().reference
    fake.pay(reference)
    money = await close(adapter, reference)
    assert (money.amount, money.price) == (amount, price)
    assert money.shipping == (90 if "shipping" in changes.get("amount_details", {}) else 0)
