"""Alipay's gateway and its notices."""

import json
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from urllib.parse import urlencode
from uuid import uuid4

from aiohttp import web

from tests.support.fake_provider import keys

APP_ID = "2021000000000001"
SELLER_ID = "2088000000000001"
BEIJING = timezone(timedelta(hours=8))

_ACTIONS = {
    "alipay.trade.close": "close",
    "alipay.trade.query": "query",
    "alipay.trade.refund": "refund",
    "alipay.trade.fastpay.refund.query": "find_refunds",
}
_STATUS = {"paid": "TRADE_SUCCESS", "closed": "TRADE_CLOSED", "failed": "TRADE_CLOSED"}
_SUCCESS = {"code": "10000", "msg": "Success"}


def yuan(amount):
    return f"{amount // 100}.{amount % 100:02}"


def beijing(at):
    return f"{datetime.fromtimestamp(at, BEIJING):%F %T}"


def trade(checkout, time_field):
    fields = {
        "out_trade_no": checkout.reference,
        "trade_no": checkout.payment_reference,
        "trade_status": _STATUS.get(checkout.state, "WAIT_BUYER_PAY"),
        "total_amount": yuan(checkout.amount),
        "buyer_pay_amount": "0.01",  # a coupon of Alipay's paid the rest
    }
    if checkout.paid_at:
        fields[time_field] = beijing(checkout.paid_at)
    return fields


def _content(fields):
    return "&".join(f"{name}={fields[name]}" for name in sorted(fields))


class Alipay:
    name = "alipay"

    def __init__(self, fake):
        self._fake = fake
        self.signer = "alipay"  # whose key signs replies
        self.last_request = None
        self.apps = {APP_ID: "shop"}  # whose key signs each application's calls
        self.app_of = {}  # by reference, where it is not APP_ID. No other one sees the trade.
        self.serials = {}  # what every call must carry in certificate mode

    def settings(self):
        return {
            "alipay_app_id": APP_ID,
            "alipay_public_key": keys.public_pem("alipay"),
            "alipay_private_key": keys.private_pem("shop"),
            "alipay_api_base": self._fake.url,
        }

    def routes(self):
        return [web.post("/gateway.do", self._call)]

    def events(self, checkout):
        notice = {
            "app_id": self.app_of.get(checkout.reference, APP_ID),
            "seller_id": SELLER_ID,
            "charset": "utf-8",
            "notify_id": uuid4().hex,
            "notify_time": beijing(self._fake.now()),
            "notify_type": "trade_status_sync",
            "subject": "门票 A+B & 100%25",
        }
        return [notice | trade(checkout, "gmt_payment")] if checkout.state in _STATUS else []

    def refund_events(self, refund):
        """The trade's notice comes again, with the total of its refunds."""
        told = {
            "out_biz_no": refund.key or refund.reference,
            "refund_fee": yuan(refund.total),
            "gmt_refund": beijing(refund.at) + ".123",
            "trade_status": "TRADE_CLOSED"
            if refund.total == refund.checkout.amount
            else "TRADE_SUCCESS",
        }
        return [each | told for each in self.events(refund.checkout)]

    def sign_callback(self, event):
        charset = event["charset"]
        signature = keys.sign("alipay", _content(event).encode(charset))
        body = urlencode({"sign": signature, **event, "sign_type": "RSA2"}, encoding=charset)
        headers = {"content-type": f"application/x-www-form-urlencoded; charset={charset}"}
        return headers, body.encode()

    def is_acknowledged(self, status, body):
        return (status, body) == (200, b"success")

    async def _call(self, request):
        self.last_request = fields = {**request.query, **await request.post()}
        method, content = fields["method"], json.loads(fields["biz_content"])
        paid = self._fake.paid_by(content["trade_no"]) if "trade_no" in content else None
        reference = paid.reference if paid else content.get("out_trade_no")

        def act():
            # The signature is over these very bytes, so they are unlike any re-encoding.
            result = json.dumps(
                self._result(fields, reference), ensure_ascii=False, separators=(" ,", ":")
            ).replace("/", "\\/")
            signature = keys.sign(self.signer, result.encode())
            body = f'{{"{method.replace(".", "_")}_response":{result},"sign":"{signature}"}}'
            return web.Response(text=body, content_type="text/html")

        return await self._fake.answer(request, _ACTIONS[method], reference, act)

    def _result(self, fields, reference):
        signed = _content({name: fields[name] for name in fields.keys() - {"sign"}}).encode()
        if any(fields.get(name) != serial for name, serial in self.serials.items()):
            return {
                "code": "40002",
                "sub_code": "isv.missing-app-cert-sn",
                "sub_msg": "缺少证书序列号",
            }
        owner = self.apps.get(fields["app_id"])
        if owner is None or not keys.is_signed(owner, signed, fields["sign"]):
            return {"code": "40002", "sub_code": "isv.invalid-signature", "sub_msg": "验签出错"}
        checkout = self._fake.checkouts.get(reference)
        if checkout is None or self.app_of.get(reference, APP_ID) != fields["app_id"]:
            return {"code": "40004", "sub_code": "ACQ.TRADE_NOT_EXIST", "sub_msg": "交易不存在"}
        if fields["method"] == "alipay.trade.query":
            gone = checkout.paid_at and not self._fake.left_of(checkout)
            closed = {"trade_status": "TRADE_CLOSED"} if gone else {}
            return _SUCCESS | trade(checkout, "send_pay_date") | closed
        if "refund" in fields["method"]:
            return self._about_refund(checkout, json.loads(fields["biz_content"]))
        if not self._fake.expire(reference):
            return {"code": "40004", "sub_code": "ACQ.TRADE_STATUS_ERROR", "sub_msg": "状态不合法"}
        return _SUCCESS | {"out_trade_no": reference, "trade_no": checkout.payment_reference}

    def _about_refund(self, checkout, content):
        key = content["out_request_no"]
        known = next((each for each in self._fake.refunds_of(checkout) if each.key == key), None)
        if "refund_amount" not in content:
            if known is None:
                return _SUCCESS
            found = {"refund_amount": yuan(known.amount), "gmt_refund_pay": beijing(known.at)}
            return _SUCCESS | found | {"refund_status": "REFUND_SUCCESS"}
        made = known or self._fake.refund(
            checkout, int(Decimal(content["refund_amount"]) * 100), key
        )
        if made is None:
            return {"code": "40004", "sub_code": "ACQ.REFUND_AMT_NOT_EQUAL_TOTAL"}
        return _SUCCESS | {"fund_change": "N" if known else "Y", "refund_fee": yuan(made.total)}
