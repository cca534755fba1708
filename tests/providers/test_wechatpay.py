"""WeChat Pay's own ways, with `wechatpayv3.utils` as the judge of signatures and encryption."""

import json

import pytest
from aiohttp import ClientSession
from wechatpayv3 import utils

from app.providers.base import NoAnswer, NotAuthentic
from tests.support.fake_provider import keys
from tests.support.fake_provider.wechatpay import (
    API_V3_KEY,
    CERT_SERIAL,
    MCH_ID,
    PLATFORM,
    platform_certificate,
    transaction,
)


@pytest.fixture
def adapter(adapter_for):
    return adapter_for("wechatpay")


@pytest.fixture
def paid(fake):
    checkout = fake.open("wechatpay", None, 1999, "CNY")
    fake.pay(checkout.reference)
    return transaction(checkout)


@pytest.fixture
def sign(fake):
    return fake.dialects["wechatpay"].sign_callback


@pytest.mark.parametrize("method", ["POST", "GET"])
async def test_the_library_signs_our_requests_as_we_do(fake, adapter, close, monkeypatch, method):
    sent = {}

    async def note(request):
        sent[request.method] = (request.raw_path, await request.text(), request.headers)

    fake.intercept = note
    await close(adapter, fake.open("wechatpay", None, 1999, "CNY", "order|1").reference)
    path, body, headers = sent[method]
    ours = headers["authorization"]
    _, nonce, _, timestamp, _ = ours.split('"')[1::2]
    with monkeypatch.context() as patch:
        patch.setattr(utils, "time", type("Clock", (), {"time": lambda: int(timestamp)}))
        key = keys.key_of("shop")
        theirs = utils.build_authorization(path, method, MCH_ID, CERT_SERIAL, key, body, nonce)
    assert ours == theirs


def test_the_library_verifies_and_decrypts_the_fakes_callbacks(sign, paid):
    headers, body = sign(paid)
    timestamp, nonce, signature = (
        headers[f"wechatpay-{name}"] for name in ("timestamp", "nonce", "signature")
    )
    key = keys.key_of("wechatpay").public_key()
    assert utils.rsa_verify(timestamp, nonce, body.decode(), signature, key)
    resource = json.loads(body)["resource"]
    del resource["algorithm"]
    assert json.loads(utils.aes_decrypt(**resource, apiv3_key=API_V3_KEY)) == paid


def test_a_callback_signed_by_the_library_is_read(adapter, sign, paid):
    headers, body = sign(paid)
    text = f"{headers['wechatpay-timestamp']}\nanother\n{body.decode()}\n"
    signature = utils.rsa_sign(keys.key_of("wechatpay"), text)
    headers |= {"wechatpay-nonce": "another", "wechatpay-signature": signature}
    assert adapter.read_callback(headers, body).answer.amount == 1999


def test_a_signature_probe_is_refused(adapter, sign, paid):
    headers, body = sign(paid)
    headers["wechatpay-signature"] = "WECHATPAY/SIGNTEST/" + headers["wechatpay-signature"]
    with pytest.raises(NotAuthentic):
        adapter.read_callback(headers, body)


@pytest.mark.parametrize("age", [310, -310])
def test_a_callback_from_another_time_is_refused(adapter, sign, paid, age):
    with pytest.raises(NotAuthentic, match="timestamp"):
        adapter.read_callback(*sign(paid, age=age))


@pytest.mark.parametrize(
    ("setting", "value"),
    [("mch_id", "1900000002"), ("api_v3_key", "k" * 32), ("public_key_id", "PUB_KEY_ID_2")],
)
def test_a_callback_for_another_account_names_the_setting(adapter_for, sign, paid, setting, value):
    adapter = adapter_for("wechatpay", **{f"wechatpay_{setting}": value})
    with pytest.raises(NotAuthentic, match=f"ORDERCLOCK_WECHATPAY_{setting.upper()}"):
        adapter.read_callback(*sign(paid))


def test_a_refund_that_is_abnormal_has_neither_moved_nor_failed(adapter, sign, paid):
    assert adapter.read_callback(*sign(paid, event_type="REFUND.ABNORMAL")) is None


async def test_a_buyer_who_is_paying_is_no_answer_until_that_fails(fake, adapter, close):
    reference = fake.open("wechatpay", None, 1999, "CNY").reference
    fake.start_slow_payment(reference)
    with pytest.raises(NoAnswer, match="refused: HTTP 400"):
        await close(adapter, reference)
    fake.fail(reference)
    assert await close(adapter, reference) == "failed"


async def test_a_204_for_an_unknown_number_closes_nothing(adapter, close):
    statuses = []

    async def note(request, send):
        statuses.append((reply := await send(request)).status)
        return reply

    async with ClientSession(middlewares=[note]) as http:
        with pytest.raises(NoAnswer, match="HTTP 404 ORDER_NOT_EXIST"):
            await close(adapter, "mistyped", http)
    assert statuses == [204, 404]


async def test_a_204_counts_only_if_the_query_agrees(fake, adapter, close, monkeypatch):
    monkeypatch.setattr(fake, "expire", lambda reference: True)
    reference = fake.open("wechatpay", None, 1999, "CNY").reference
    with pytest.raises(NoAnswer, match="still open"):
        await close(adapter, reference)
    fake.pay(reference)
    assert (await close(adapter, reference)).amount == 1999


async def test_a_reply_signed_with_another_key_is_no_answer(fake, adapter, close):
    fake.dialects["wechatpay"].signer = "shop"
    with pytest.raises(NoAnswer, match="not authentic"):
        await close(adapter, fake.open("wechatpay", None, 1999, "CNY").reference)


@pytest.mark.parametrize("old", [platform_certificate, lambda: keys.public_pem(PLATFORM)])
async def test_both_keys_are_trusted_in_a_changeover(
    fake, adapter, adapter_for, close, sign, paid, old
):
    both = adapter_for("wechatpay", wechatpay_public_key=f"{old()},{keys.public_pem('wechatpay')}")
    for signer in (PLATFORM, "wechatpay"):
        fake.dialects["wechatpay"].signer = signer
        assert both.read_callback(*sign(paid, signer=signer)).answer.amount == 1999
        assert (await close(both, paid["out_trade_no"])).amount == 1999
    for trusting, signer in ((both, "shop"), (adapter, PLATFORM)):
        with pytest.raises(NotAuthentic):
            trusting.read_callback(*sign(paid, signer=signer))


def test_any_api_v3_key_of_a_list_will_do(adapter_for, sign, paid):
    adapter = adapter_for("wechatpay", wechatpay_api_v3_key=f"{'a,' * 16}, {API_V3_KEY}")
    assert adapter.read_callback(*sign(paid)).answer.amount == 1999


def test_what_a_foreign_card_or_a_coupon_paid_is_not_the_sum(adapter, sign, paid):
    paid["amount"] = {"total": 1999, "currency": None, "payer_total": 210, "payer_currency": "HKD"}
    money = adapter.read_callback(*sign(paid)).answer
    assert (money.amount, money.price, money.currency) == (1999, 1999, "CNY")
