"""Alipay's own ways, with its SDK as the judge of signatures."""

from hashlib import md5
from urllib.parse import parse_qsl, urlencode

import httpx
import pytest
from alipay.aop.api.AlipayClientConfig import AlipayClientConfig
from alipay.aop.api.DefaultAlipayClient import DefaultAlipayClient
from alipay.aop.api.request.AlipayTradeQueryRequest import AlipayTradeQueryRequest
from alipay.aop.api.util.SignatureUtils import get_sign_content, sign_with_rsa2, verify_with_rsa
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import PrivateFormat

from app.kit.times import parse_time
from app.providers.base import Malformed, NoAnswer, NotAuthentic
from tests.support.fake_provider import keys
from tests.support.fake_provider.alipay import APP_ID, SELLER_ID

OTHER_APP = "2021000000000002"
NOTICE = {
    "app_id": APP_ID,
    "charset": "utf-8",
    "subject": "门票 A+B & 100%25",
    "body": "",
    "out_trade_no": "order-1",
    "trade_no": "2026030122001",
    "trade_status": "TRADE_SUCCESS",
    "total_amount": "19.99",
    "gmt_payment": "2026-03-01 12:00:00",
}


def pkcs1(owner):
    return keys.private_pem(owner, PrivateFormat.TraditionalOpenSSL).strip()


def sdk_accepts(owner, fields):
    content = get_sign_content({name: fields[name] for name in fields.keys() - {"sign"}})
    return verify_with_rsa(keys.public_pem(owner).strip(), content.encode(), fields["sign"])


@pytest.fixture
def adapter(adapter_for):
    return adapter_for("alipay")


@pytest.fixture
def read(adapter):
    def read_(signer="alipay", **changes):
        fields = NOTICE | changes
        signature = sign_with_rsa2(pkcs1(signer), get_sign_content(fields), fields["charset"])
        form = fields | {"sign": signature, "sign_type": "RSA2"}
        return adapter.read_callback({}, urlencode(form, encoding=fields["charset"]).encode())

    return read_


async def test_the_sdk_accepts_our_requests(fake, adapter, close):
    await close(adapter, "订单-1")
    assert sdk_accepts("shop", fake.dialects["alipay"].last_request)


def test_the_sdk_accepts_the_fakes_notices_and_replies(fake):
    checkout = fake.open("alipay", None, 1999, "CNY", "order-1")
    fake.pay("order-1")
    notice = dict(parse_qsl(fake.callbacks_for(checkout)[0][1].decode()))
    del notice["sign_type"]
    assert sdk_accepts("alipay", notice)

    config = AlipayClientConfig()
    config.server_url, config.app_id = f"{fake.url}/gateway.do", APP_ID
    config.app_private_key = pkcs1("shop")
    config.alipay_public_key = keys.public_pem("alipay").strip()
    request = AlipayTradeQueryRequest(biz_model=None)
    request.udf_params = {"biz_content": '{"out_trade_no":"order-1"}'}
    # The SDK's own transport can't take a URL with a port, so it only signs and verifies.
    sdk = DefaultAlipayClient(config)
    reply = httpx.post(f"{config.server_url}?{sdk.sdk_execute(request)}", trust_env=False)
    assert "TRADE_SUCCESS" in sdk._DefaultAlipayClient__parse_response(reply.content)


@pytest.mark.parametrize("charset", ["utf-8", "GBK"])
def test_a_notice_signed_by_the_sdk_is_read_in_beijing_time(read, charset):
    assert read(charset=charset).answer.paid_at == parse_time("2026-03-01T04:00:00Z")


@pytest.mark.parametrize(
    ("yuan", "fen"),
    [("19.99", 1999), ("0.29", 29), ("1.1", 110), ("7", 700), ("90071992547409.91", 2**53 - 1)],
)
def test_yuan_become_fen_exactly(read, yuan, fen):
    assert read(total_amount=yuan).answer.amount == fen


@pytest.mark.parametrize("yuan", ["", "0.00", "19.999", "1,999", "NaN", "1e999999999"])
def test_an_amount_is_never_rounded_or_guessed(read, yuan):
    with pytest.raises(Malformed):
        read(total_amount=yuan)


def test_each_status_has_its_meaning(read):
    assert read(trade_status="TRADE_FINISHED").answer == read().answer
    assert [each.total for each in read(refund_fee="5.00").answer.reversals] == [500]
    assert read(trade_status="TRADE_CLOSED").answer == "closed"
    assert read(trade_status="WAIT_BUYER_PAY") is None


def test_money_is_kept_when_its_time_is_unreadable(read):
    money = read(gmt_payment="soon").answer
    assert (money.amount, money.paid_at) == (1999, None)


def test_a_notice_for_another_application_is_refused(read):
    with pytest.raises(NotAuthentic, match="app_id"):
        read(app_id=OTHER_APP)


def test_a_notice_signed_with_another_key_is_refused(read):
    with pytest.raises(NotAuthentic, match="ORDERCLOCK_ALIPAY_PUBLIC_KEY"):
        read(signer="shop")


async def test_a_reply_signed_with_another_key_is_no_answer(fake, adapter, close):
    fake.dialects["alipay"].signer = "shop"
    with pytest.raises(NoAnswer, match="not authentic"):
        await close(adapter, fake.open("alipay", None, 1999, "CNY").reference)


async def test_a_refused_request_is_named_by_its_code(adapter_for, close):
    with pytest.raises(NoAnswer, match=r"isv\.invalid-signature"):
        await close(adapter_for("alipay", alipay_private_key=pkcs1("alipay")), "order-1")


def test_a_notice_for_another_seller_is_refused(fake, adapter_for):
    checkout = fake.open("alipay", None, 1999, "CNY")
    fake.pay(checkout.reference)
    [callback] = fake.callbacks_for(checkout)
    ours = adapter_for("alipay", alipay_seller_id=f"2088000000000002,{SELLER_ID}")
    assert ours.read_callback(*callback).answer.amount == 1999
    with pytest.raises(NotAuthentic, match="ORDERCLOCK_ALIPAY_SELLER_ID"):
        adapter_for("alipay", alipay_seller_id="2088000000000002").read_callback(*callback)


@pytest.mark.parametrize("owners", [["shop"], ["shop", "alipay"]])
async def test_a_second_application_is_heard_and_asked(fake, adapter_for, close, owners):
    adapter = adapter_for(
        "alipay",
        alipay_app_id=f"{APP_ID}, {OTHER_APP}",
        alipay_private_key=",".join(map(keys.private_pem, owners)),
        alipay_public_key=",".join(map(keys.public_pem, ["shop", "alipay"])),
    )
    paid, unpaid = (fake.open("alipay", None, 1999, "CNY") for _ in range(2))
    gateway = fake.dialects["alipay"]
    gateway.apps[OTHER_APP] = owners[-1]
    gateway.app_of = {paid.reference: OTHER_APP, unpaid.reference: OTHER_APP}
    fake.pay(paid.reference)
    assert adapter.read_callback(*fake.callbacks_for(paid)[0]).answer.amount == 1999
    assert await close(adapter, "unknown") == "not_begun"
    assert await close(adapter, unpaid.reference) == "closed"

    del gateway.apps[APP_ID]  # so the first application's calls fail
    assert (await close(adapter, paid.reference)).amount == 1999
    with pytest.raises(NoAnswer):
        await close(adapter, "unknown")


async def test_certificate_mode_sends_the_serials_of_the_rsa_certificates(
    fake, adapter, adapter_for, close
):
    issuer = "CN=Class 2 R1,OU=Certification Authority,O=Ant Financial,C=CN"
    app, first, second = (md5(f"{issuer}{n}".encode()).hexdigest() for n in (2**70, 11, 12))
    fake.dialects["alipay"].serials = {
        "app_cert_sn": app,
        "alipay_root_cert_sn": f"{first}_{second}",
    }
    not_rsa = keys.certificate_pem("alipay", 10, issuer, ec.generate_private_key(ec.SECP256R1()))
    roots = not_rsa + "".join(keys.certificate_pem("alipay", n, issuer) for n in (11, 12))
    certified = adapter_for(
        "alipay",
        alipay_public_key=keys.certificate_pem("alipay") + keys.certificate_pem("shop"),
        alipay_app_cert=keys.certificate_pem("shop", 2**70, issuer),
        alipay_root_cert=roots,
    )
    reference = fake.open("alipay", None, 1999, "CNY").reference
    with pytest.raises(NoAnswer, match="missing-app-cert-sn"):
        await close(adapter, reference)
    assert await close(certified, reference) == "closed"
    assert sdk_accepts("shop", fake.dialects["alipay"].last_request)
