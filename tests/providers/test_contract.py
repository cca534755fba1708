"""What every adapter must do, whichever provider it speaks to."""

import asyncio
import time

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from msgspec.structs import replace

from app.orders.money import Money
from app.orders.refund_calls import RefundOrder, RefundRefused
from app.providers.api_client import LONGEST_REPLY
from app.providers.base import Malformed, NoAnswer, NoHint, NotAuthentic, Throttled
from app.providers.registry import adapters
from tests.support.fake_provider import Faults

UNSTORABLE = ["a\0b", "x" * 256]
LIMITS = {
    "stripe": (429, {"error": {"code": "rate_limit"}}),
    "paypal": (429, {"name": "RATE_LIMIT_REACHED"}),
    "mollie": (429, {"status": 429, "title": "Too Many Requests"}),
    "alipay": (200, {"error_response": {"code": "40005", "sub_code": "isv.app-call-limited"}}),
    "wechatpay": (403, {"code": "FREQUENCY_LIMITED"}),
}
# Only PayPal can't. There, no money moves until the shop captures it.
CAN_CANCEL = [each.name for each in adapters() if each.name != "paypal"]
SIGNED = [each.name for each in adapters() if not each.sends_hints]
READS_FIRST = ("paypal", "mollie")
KEY = f"oc{'0' * 30}"


def only(names):
    return pytest.mark.parametrize("adapter", names, indirect=True)


@pytest.fixture(params=[each.name for each in adapters()])
def adapter(request, adapter_for):
    return adapter_for(request.param)


@pytest.fixture
def checkout(fake, adapter):
    return fake.open(adapter.name, "order-1", 1999, "CNY")


@pytest.fixture
def adapter_behind(stack, adapter, adapter_for):
    """Return the adapter, with every call of its answered by `handler`."""

    async def make(handler):
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", handler)
        server = await stack.enter_async_context(Server(app, host="127.0.0.1"))
        return adapter_for(adapter.name, **{f"{adapter.name}_api_base": str(server.make_url("/"))})

    return make


def money_of(checkout):
    return Money(checkout.provider, checkout.payment_reference, 1999, "CNY", price=1999)


def plainly(money):
    return replace(money, paid_at=None, aliases=())


def first_callback_once_paid(fake, checkout):
    assert fake.pay(checkout.reference)
    return fake.callbacks_for(checkout)[0]


@only(CAN_CANCEL)
async def test_a_closed_checkout_takes_no_money(fake, adapter, checkout, close):
    assert await close(adapter, checkout.reference) == "closed"
    assert not fake.pay(checkout.reference)
    assert fake.calls["close", checkout.reference] == 1
    assert fake.calls["query", checkout.reference] == (adapter.name in ("wechatpay", "mollie"))


async def test_closing_again_says_closed_again(fake, adapter, checkout, close):
    fake.expire(checkout.reference)
    assert [await close(adapter, checkout.reference) for _ in range(2)] == ["closed", "closed"]


async def test_closing_a_paid_checkout_finds_its_money(fake, adapter, checkout, close):
    fake.pay(checkout.reference)
    assert plainly(await close(adapter, checkout.reference)) == money_of(checkout)
    assert fake.calls.total() == (1 if adapter.name in READS_FIRST else 2)


@only(CAN_CANCEL)
async def test_a_refused_close_of_an_open_checkout_is_no_answer(
    fake, adapter, checkout, close, monkeypatch
):
    monkeypatch.setattr(fake, "expire", lambda reference: False)
    with pytest.raises(NoAnswer, match="the close of an open checkout was refused: HTTP") as raised:
        await close(adapter, checkout.reference)
    assert raised.value.kind == "declined"  # so the provider does not count as down


@only(CAN_CANCEL)
async def test_the_answer_is_true_when_closing_races_paying(fake, adapter, close):
    fake.api_faults = Faults(delay=0.1, drop=0.2, error=0.2)
    checkouts = [fake.open(adapter.name, None, 1999, "CNY") for _ in range(40)]

    fake.pay(checkouts[0].reference)  # so that there is money to find, however the races go

    async def pay(checkout, after):
        await asyncio.sleep(after)
        fake.pay(checkout.reference)

    async def settle(checkout):
        for _ in range(50):
            try:
                return await close(adapter, checkout.reference)
            except NoAnswer:
                continue
        raise AssertionError("no answer in 50 tries")

    buyers = asyncio.gather(*(pay(each, n * 0.005) for n, each in enumerate(checkouts)))
    answers = await asyncio.gather(*map(settle, checkouts))
    await buyers
    found = {answer.reference for answer in answers if answer != "closed"}
    assert found == {charge.reference for charge in fake.ledger}
    assert found


async def test_a_failing_provider_gives_no_answer(fake, adapter, checkout, close):
    fake.api_faults = Faults(error=1)
    with pytest.raises(NoAnswer, match="HTTP 500"):
        await close(adapter, checkout.reference)
    assert fake.calls.total() == (1 if adapter.name in READS_FIRST else 2)


async def test_a_lost_reply_is_no_answer_and_the_next_call_has_it(fake, adapter, checkout, close):
    fake.api_faults = Faults(drop=1)
    with pytest.raises(NoAnswer):
        await close(adapter, checkout.reference)
    fake.api_faults = Faults()
    unpaid = "closed" if adapter.name in CAN_CANCEL else "not_begun"
    assert await close(adapter, checkout.reference) == unpaid


async def test_the_caller_can_give_up_on_a_hung_provider(fake, adapter, checkout, close):
    fake.api_faults = Faults(hang=1)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(close(adapter, checkout.reference), 0.1)


async def test_an_unknown_checkout_is_not_taken_to_be_closed(adapter, close):
    if adapter.name == "alipay":  # where a trade exists only once the buyer acts
        assert await close(adapter, "unknown") == "not_begun"
    else:
        with pytest.raises(NoAnswer, match="HTTP 404"):
            await close(adapter, "unknown")


@pytest.mark.parametrize("reference", ["../a/b?c=d#e", "a b+c%2F&d", "..", "订单|*@"])
async def test_a_reference_reaches_the_provider_as_it_is(fake, adapter, close, reference):
    fake.pay(fake.open(adapter.name, None, 1999, "CNY", reference).reference)
    assert (await close(adapter, reference)).amount == 1999
    assert {named for _, named in fake.calls} == {reference}


async def test_a_redirect_is_not_followed(fake, adapter_behind, checkout, close):
    async def redirect(request):
        return web.Response(status=307, headers={"Location": fake.url + request.raw_path})

    with pytest.raises(NoAnswer, match="HTTP 307"):
        await close(await adapter_behind(redirect), checkout.reference)
    assert not fake.calls


@pytest.mark.parametrize("body", [b"", b"<html>Sign in to Wi-Fi", b"{}", b"[]", b'"\xff"'])
async def test_a_reply_that_makes_no_sense_is_no_answer(adapter_behind, close, body):
    async def nonsense(request):
        return web.Response(body=body)

    with pytest.raises(NoAnswer):
        await close(await adapter_behind(nonsense), "any")


async def test_a_limit_is_followed_by_no_second_call(adapter, adapter_behind, close):
    seen, (status, body) = [], LIMITS[adapter.name]

    async def limited(request):
        seen.append(request.path)
        return web.json_response(body, status=status)

    with pytest.raises(Throttled):
        await close(await adapter_behind(limited), "any")
    assert len(seen) == 1


async def test_a_reply_is_read_only_up_to_a_limit(adapter_behind, close):
    async def flood(request):
        return web.Response(body=b" " * (LONGEST_REPLY + 1))

    with pytest.raises(NoAnswer, match="longer than"):
        await close(await adapter_behind(flood), "any")


async def test_a_callback_names_the_money_the_attempt_and_the_time(fake, adapter, checkout, hear):
    notice = await hear(adapter, *first_callback_once_paid(fake, checkout))
    assert plainly(notice.answer) == money_of(checkout)
    assert (notice.provider, notice.attempt_reference) == (adapter.name, checkout.reference)
    assert notice.order_id == (
        checkout.reference if adapter.name in ("alipay", "wechatpay") else "order-1"
    )
    assert checkout.paid_at - 1 <= notice.answer.paid_at / 1000 <= time.time()


@only(READS_FIRST)
async def test_a_hint_is_not_believed(fake, adapter, checkout, hear):
    headers, body = first_callback_once_paid(fake, checkout)
    checkout.state, checkout.paid_at = "open", None
    assert await hear(adapter, headers, body) is None


@only(SIGNED)
def test_a_callback_with_any_byte_changed_says_nothing_new(fake, adapter, checkout):
    headers, body = first_callback_once_paid(fake, checkout)
    true, accepted = adapter.read_callback(headers, body), 0
    for at in range(len(body)):
        changed = body[:at] + bytes([body[at] ^ 1]) + body[at + 1 :]
        try:
            assert adapter.read_callback(headers, changed) == true
        except NotAuthentic:
            continue
        accepted += 1
    assert accepted <= len("RSA2") + 1  # Alipay signs neither sign_type nor base64's spare bits


@pytest.mark.parametrize("body", [b"", b"{}", b"\xff\0", b"sign=%ff&a", b"[" * 100_000], ids=len)
@pytest.mark.parametrize("value", [None, "", "t=é,v1=é", "9" * 5000], ids=lambda v: str(v)[:9])
def test_a_callback_that_makes_no_sense_is_refused(fake, adapter, checkout, body, value):
    names, _ = first_callback_once_paid(fake, checkout)
    with pytest.raises(NotAuthentic if adapter.name in SIGNED else NoHint):
        adapter.read_callback({} if value is None else dict.fromkeys(names, value), body)


@only(SIGNED)
@pytest.mark.parametrize("text", UNSTORABLE, ids=len)
def test_money_is_kept_when_its_order_has_an_impossible_name(fake, adapter, text):
    checkout = fake.open(adapter.name, text, 1999, "CNY", text)
    notice = adapter.read_callback(*first_callback_once_paid(fake, checkout))
    assert (notice.answer.amount, notice.attempt_reference, notice.order_id) == (1999, None, None)


@pytest.mark.parametrize(
    ("field", "value"),
    [*(("payment_reference", text) for text in UNSTORABLE), ("amount", -100), ("amount", 2**53)],
    ids=["NUL", "long", "negative", "huge"],
)
async def test_money_that_cannot_be_stored_is_an_error(
    fake, adapter, checkout, close, hear, field, value
):
    reference, callback = checkout.reference, first_callback_once_paid(fake, checkout)
    setattr(checkout, field, value)
    if adapter.name in SIGNED:
        callback = fake.callbacks_for(checkout)[0]
    else:  # which know a checkout and its payment by one id
        checkout.reference = checkout.payment_reference
    with pytest.raises(Malformed if adapter.name in SIGNED else NoAnswer):
        await hear(adapter, *callback)
    with pytest.raises(NoAnswer):
        await close(adapter, reference)


async def test_a_refund_is_paid_once_and_then_found_under_its_key(fake, adapter, checkout, http):
    fake.pay(checkout.reference)
    order = RefundOrder(checkout.payment_reference, 1999, 105, "CNY", KEY, 1)
    assert not (await adapter.find_refunds(http, order)).reversals
    for _ in range(2):
        await adapter.send_refund(http, order)
    [found] = (await adapter.find_refunds(http, order)).reversals
    assert (found.payment_reference, found.send_key) == (checkout.payment_reference, KEY)
    assert [each.amount for each in fake.refunds] == [found.amount] == [105]


async def test_only_a_verdict_shows_that_a_refund_was_not_paid(fake, adapter, checkout, http):
    fake.pay(checkout.reference)
    order = RefundOrder(checkout.payment_reference, 1999, 2000, "CNY", KEY, 1)
    with pytest.raises(RefundRefused):
        await adapter.send_refund(http, order)
    fake.api_faults = Faults(error=1)
    with pytest.raises(NoAnswer):
        await adapter.send_refund(http, order._replace(amount=1, sent_at=2))
