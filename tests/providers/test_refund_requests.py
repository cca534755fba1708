"""Each request about a refund is the one that the provider's SDK would make."""

import json
from types import SimpleNamespace

import pytest
from aiohttp import ClientSession
from alipay.aop.api.domain.AlipayTradeFastpayRefundQueryModel import (
    AlipayTradeFastpayRefundQueryModel,
)
from alipay.aop.api.domain.AlipayTradeRefundModel import AlipayTradeRefundModel
from alipay.aop.api.request.AlipayTradeFastpayRefundQueryRequest import (
    AlipayTradeFastpayRefundQueryRequest,
)
from alipay.aop.api.request.AlipayTradeRefundRequest import AlipayTradeRefundRequest
from wechatpayv3 import transaction

from app.orders.refund_calls import RefundOrder

KEY = f"oc{'0' * 30}"


@pytest.fixture
def requests_for(fake, adapter_for):
    async def send(provider):
        checkout, sent = fake.open(provider, "a", 1999, "CNY"), []
        fake.pay(checkout.reference)

        async def note(request):
            form = await request.post() if provider == "alipay" else await request.text()
            sent.append((request.rel_url, form))

        fake.intercept, adapter = note, adapter_for(provider)
        order = RefundOrder(checkout.payment_reference, 1999, 105, "CNY", KEY, 1)
        async with ClientSession() as http:
            await adapter.find_refunds(http, order)
            await adapter.send_refund(http, order)
        return checkout.payment_reference, sent

    return send


async def test_alipays_models_keep_every_field(requests_for):
    trade_no, sent = await requests_for("alipay")
    models = [
        (AlipayTradeFastpayRefundQueryRequest, AlipayTradeFastpayRefundQueryModel),
        (AlipayTradeRefundRequest, AlipayTradeRefundModel),
    ]
    for (url, form), (request, model) in zip(sent, models, strict=True):
        content = json.loads(form["biz_content"])
        theirs = request(model.from_alipay_dict(content)).get_params()
        assert (url.query["method"], content) == (
            theirs["method"],
            json.loads(theirs["biz_content"]),
        )
    assert content == {"trade_no": trade_no, "out_request_no": KEY, "refund_amount": "1.05"}


async def test_wechat_pays_sdk_builds_the_same_requests(requests_for):
    transaction_id, sent = await requests_for("wechatpay")
    core = SimpleNamespace(request=lambda path, method=None, data=None: (path, data))
    sdk = SimpleNamespace(_core=core, _notify_url=None, _partner_mode=False)
    amount = {"refund": 105, "total": 1999, "currency": "CNY"}
    theirs = [
        transaction.query_refund(sdk, KEY),
        transaction.refund(sdk, KEY, amount, transaction_id),
    ]
    assert [(str(url), json.loads(body or "null")) for url, body in sent] == theirs
