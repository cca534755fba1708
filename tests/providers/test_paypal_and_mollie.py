"""What each state means at the deadline, decimal amounts, and PayPal's token."""

import asyncio

import pytest
from aiohttp import web

from app.orders.refund_calls import RefundOrder, RefundRefused
from app.providers.base import NoAnswer, UnreadablePayment
from tests.support.fake_provider.paypal import capture_id

both = pytest.mark.parametrize("name", ["paypal", "mollie"])
KEY = f"oc{'0' * 30}"


def answering(body):
    async def answer(request):
        return None if request.method == "POST" else web.json_response(body)

    return answer


@pytest.mark.parametrize(
    ("name", "terms", "steps", "expected"),
    [
        ("paypal", {}, [], "not_begun"),
        ("paypal", {"is_approved": True}, [], "open"),
        ("paypal", {}, ["start_slow_payment"], "processing"),
        ("paypal", {}, ["start_slow_payment", "fail"], "failed"),
        ("paypal", {"awaits_capture": True}, ["pay"], 1999),
        ("paypal", {"awaits_capture": True}, ["pay", "drop_authorisation"], "closed"),
        ("mollie", {"can_cancel": False}, [], "open"),
        ("mollie", {"awaits_capture": True}, [], "open"),
        ("mollie", {}, ["start_slow_payment"], "processing"),
        ("mollie", {}, ["start_slow_payment", "fail"], "failed"),
        ("mollie", {"awaits_capture": True}, ["pay"], 1999),
        ("mollie", {"awaits_capture": True}, ["pay", "drop_authorisation"], "closed"),
    ],
)
async def test_the_deadline_only_reads_what_it_must_not_cancel(
    fake, adapter_for, close, name, terms, steps, expected
):
    checkout = fake.open(name, "order-1", 1999, "EUR", **terms)
    assert all(getattr(fake, step)(checkout.reference) for step in steps)
    answer = await close(adapter_for(name), checkout.reference)
    assert getattr(answer, "amount", answer) == expected
    assert fake.calls == {("query", checkout.reference): 1}


async def test_mollies_manual_capture_is_cancelled_once_the_order_has_ended(
    fake, adapter_for, close
):
    checkout = fake.open("mollie", "order-1", 1999, "EUR", awaits_capture=True)
    assert await close(adapter_for("mollie"), checkout.reference, status="cancelled") == "closed"


@pytest.mark.parametrize("known", [{"said_open": True}, {"status": "cancelled"}])
async def test_an_order_that_paypal_has_forgotten_is_closed_if_that_is_safe(
    adapter_for, close, known
):
    assert await close(adapter_for("paypal"), "FORGOTTEN", **known) == "closed"


async def test_an_order_that_paypal_captures_by_itself_stays_open(fake, adapter_for, close):
    instruction = {"processing_instruction": "ORDER_COMPLETE_ON_PAYMENT_APPROVAL"}
    fake.intercept = answering({"id": "A", "status": "PAYER_ACTION_REQUIRED"} | instruction)
    assert await close(adapter_for("paypal"), "A") == "open"


async def test_a_completed_order_that_shows_no_payment_is_not_unpaid(fake, adapter_for, close):
    fake.intercept = answering({"id": "A", "status": "COMPLETED"})
    with pytest.raises(UnreadablePayment):
        await close(adapter_for("paypal"), "A")


async def test_paypals_shipping_explains_a_higher_sum(fake, adapter_for, close):
    checkout = fake.open("paypal", "order-1", 2499, "EUR", price=1999)
    fake.pay(checkout.reference)
    money = await close(adapter_for("paypal"), checkout.reference)
    assert (money.explains(1999), money.explains(2000)) == (True, False)
    assert money.aliases == (capture_id(checkout),)


@both
@pytest.mark.parametrize(
    ("written", "currency", "amount"),
    [
        ("1999", "JPY", 1999),
        ("1999.00", "JPY", 1999),
        ("1999", "HUF", 199_900),
        ("19.9", "EUR", 1990),
        ("19.990", "EUR", 1999),
        (".5", "EUR", 50),
        ("1.999", "KWD", 1999),
        *((text, "EUR", None) for text in ("19.999", "1e3", "1/3", "19,99", "", ".", "NaN", "٣")),
        ("1999.5", "JPY", None),
    ],
)
async def test_a_decimal_string_is_read_exactly_or_not_at_all(
    fake, adapter_for, close, name, written, currency, amount
):
    checkout = fake.open(name, "order-1", 1, currency)
    fake.pay(checkout.reference)
    checkout.amount = written
    if amount:
        assert (await close(adapter_for(name), checkout.reference)).amount == amount
    else:
        with pytest.raises(UnreadablePayment):
            await close(adapter_for(name), checkout.reference)


@both
@pytest.mark.parametrize("currency", ["EUR", "JPY", "HUF", "ISK"])
async def test_a_refund_has_its_currencys_decimals(fake, adapter_for, http, name, currency):
    checkout = fake.open(name, "order-1", 5000, currency)
    fake.pay(checkout.reference)
    order = RefundOrder(checkout.reference, 5000, 1000, currency, KEY, 1)
    [sent] = (await adapter_for(name).send_refund(http, order)).reversals
    assert sent.amount == fake.refunds[0].amount == 1000


async def test_paypal_cannot_refund_part_of_a_forint(fake, adapter_for, http):
    checkout = fake.open("paypal", "order-1", 5000, "HUF")
    fake.pay(checkout.reference)
    order = RefundOrder(checkout.reference, 5000, 1050, "HUF", KEY, 1)
    with pytest.raises(RefundRefused, match="only whole HUF"):
        await adapter_for("paypal").send_refund(http, order)


async def test_one_token_serves_many_calls_until_it_ends(fake, adapter_for, close):
    paypal, adapter = fake.dialects["paypal"], adapter_for("paypal")
    reference = fake.open("paypal", "order-1", 1999, "EUR").reference

    async def tokens_after_many_calls():
        answers = await asyncio.gather(*(close(adapter, reference) for _ in range(20)))
        assert set(answers) == {"not_begun"}
        return paypal.tokens_issued

    assert await tokens_after_many_calls() == 1
    paypal.tokens.clear()
    assert await tokens_after_many_calls() == 2

    paypal.tokens.clear()
    paypal.token_seconds = 30  # so it is about to end
    await close(adapter, reference)
    fake.calls.clear()
    await close(adapter, reference)
    assert (paypal.tokens_issued, fake.calls.total()) == (4, 1)


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("paypal", {"paypal_client_secret": "hunter2"}),
        ("mollie", {"mollie_api_key": "live_hunter2"}),
    ],
)
async def test_a_refused_key_is_no_answer(fake, adapter_for, close, name, wrong):
    with pytest.raises(NoAnswer, match="HTTP 401") as raised:
        await close(adapter_for(name, **wrong), "any", said_open=True)
    assert (raised.value.kind, "hunter2" in str(raised.value)) == ("failing", False)


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (b'{"entityId": "tr_1", "type": "payment.paid"}', "tr_1"),
        (b'{"entityId": "re_1", "_embedded": {"entity": {"paymentId": "tr_1"}}}', "tr_1"),
        (b'{"entityId": "hook_1", "type": "hook.ping"}', None),
        (b"id=ord_1", None),
    ],
)
def test_mollies_newer_webhooks_are_hints_too(adapter_for, body, named):
    hint = adapter_for("mollie").read_callback({}, body)
    assert (hint and hint.reference) == named


async def test_money_on_its_way_is_not_given_up_for_a_404(adapter_for, close):
    with pytest.raises(NoAnswer, match="404"):
        await close(adapter_for("paypal"), "GONE", said_open=True, progress="processing")
