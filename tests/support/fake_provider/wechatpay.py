"""WeChat Pay's API v3 and its notifications."""

import json
import re
import time
from base64 import b64encode
from datetime import datetime
from secrets import token_hex

from aiohttp import web
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from tests.support.fake_provider import keys
from tests.support.fake_provider.alipay import BEIJING

MCH_ID = "1900000001"
API_V3_KEY = "api-v3-key-for-the-fake-provider"
PUBLIC_KEY_ID = "PUB_KEY_ID_0119000000012026"
CERT_SERIAL = "5157F09EFDC096DE15EBE81A47057A7232F1B8E1"
PLATFORM_SERIAL = "0A3F09EFDC096DE15EBE81A47057A7232F1B8E77"
PLATFORM = "wechatpay-platform"  # the owner of the certificate that a public key replaces

_STATES = {
    "open": "NOTPAY",
    "processing": "USERPAYING",
    "paid": "SUCCESS",
    "failed": "PAYERROR",
    "closed": "CLOSED",
}


def transaction(checkout):
    fields = {
        "mchid": MCH_ID,
        "out_trade_no": checkout.reference,
        "trade_state": _STATES[checkout.state],
        "amount": {"payer_currency": "CNY"},
    }
    if checkout.paid_at:
        fields["transaction_id"] = checkout.payment_reference
        fields["success_time"] = datetime.fromtimestamp(int(checkout.paid_at), BEIJING).isoformat()
        # A coupon of WeChat's paid the rest.
        fields["amount"] |= {"total": checkout.amount, "payer_total": 1, "currency": "CNY"}
    return fields


def refund(it, status_field="status"):
    fields = {
        "refund_id": it.reference,
        "out_refund_no": it.key or it.reference,
        "transaction_id": it.checkout.payment_reference,
        "out_trade_no": it.checkout.reference,
        status_field: {"done": "SUCCESS", "pending": "PROCESSING", "failed": "CLOSED"}[it.state],
        "amount": {"total": it.checkout.amount, "refund": it.amount, "payer_refund": 1},
    }
    if it.state == "done":
        fields["success_time"] = datetime.fromtimestamp(int(it.at), BEIJING).isoformat()
    return fields


def platform_certificate():
    return keys.certificate_pem(PLATFORM, int(PLATFORM_SERIAL, 16))


def signed_headers(body, signer="wechatpay", age=0):
    timestamp, nonce = str(int(time.time() - age)), token_hex(16)
    return {
        "content-type": "application/json",
        "wechatpay-timestamp": timestamp,
        "wechatpay-nonce": nonce,
        "wechatpay-serial": PLATFORM_SERIAL if signer == PLATFORM else PUBLIC_KEY_ID,
        "wechatpay-signature-type": "WECHATPAY2-SHA256-RSA2048",
        "wechatpay-signature": keys.sign(signer, f"{timestamp}\n{nonce}\n".encode() + body + b"\n"),
    }


class WeChatPay:
    name = "wechatpay"

    def __init__(self, fake):
        self._fake = fake
        self.signer = "wechatpay"  # whose key signs replies

    def settings(self):
        return {
            "wechatpay_mch_id": MCH_ID,
            "wechatpay_api_v3_key": API_V3_KEY,
            "wechatpay_public_key": keys.public_pem("wechatpay"),
            "wechatpay_public_key_id": PUBLIC_KEY_ID,
            "wechatpay_private_key": keys.private_pem("shop"),
            "wechatpay_cert_serial": CERT_SERIAL,
            "wechatpay_api_base": self._fake.url,
        }

    def routes(self):
        path = "/v3/pay/transactions/out-trade-no/{id}"
        return [
            web.get(path, self._call),
            web.post(f"{path}/close", self._call),
            web.get("/v3/refund/domestic/refunds/{key}", self._about_refund),
            web.post("/v3/refund/domestic/refunds", self._about_refund),
        ]

    def events(self, checkout):
        return [transaction(checkout)] if checkout.state == "paid" else []

    def refund_events(self, it):
        return [] if it.state == "pending" else [refund(it, "refund_status") | {"mchid": MCH_ID}]

    def sign_callback(self, event, age=0, event_type="TRANSACTION.SUCCESS", signer="wechatpay"):
        if "refund_status" in event:
            event_type = f"REFUND.{event['refund_status']}"
        nonce = token_hex(6)
        sealed = AESGCM(API_V3_KEY.encode()).encrypt(
            nonce.encode(), json.dumps(event).encode(), b"transaction"
        )
        resource = {
            "algorithm": "AEAD_AES_256_GCM",
            "ciphertext": b64encode(sealed).decode(),
            "associated_data": "transaction",
            "nonce": nonce,
        }
        notification = {"event_type": event_type, "summary": "支付成功", "resource": resource}
        body = json.dumps(notification, ensure_ascii=False).encode()
        return signed_headers(body, signer, age), body

    def is_acknowledged(self, status, body):
        return status in (200, 204)

    async def _call(self, request):
        reference, sent = request.match_info["id"], await request.text()
        action = "close" if request.method == "POST" else "query"
        mch_id = json.loads(sent)["mchid"] if action == "close" else request.query["mchid"]

        def act():
            if mch_id != MCH_ID or not _is_signed(request, sent):
                return web.json_response({"code": "SIGN_ERROR"}, status=401)
            if reference not in self._fake.checkouts:
                if action == "close":
                    return self._reply(204, None)
                return self._reply(404, {"code": "ORDER_NOT_EXIST"})
            checkout = self._fake.checkouts[reference]
            if action == "query":
                refunded = {"trade_state": "REFUND"} if self._fake.refunds_of(checkout) else {}
                return self._reply(200, transaction(checkout) | refunded)
            if self._fake.expire(reference):
                return self._reply(204, None)
            code = "ORDERPAID" if checkout.state == "paid" else "INVALID_REQUEST"
            return self._reply(400, {"code": code})

        return await self._fake.answer(request, action, reference, act)

    async def _about_refund(self, request):
        sent = await request.text()
        asked = json.loads(sent) if sent else {"out_refund_no": request.match_info["key"]}

        def act():
            if not _is_signed(request, sent):
                return web.json_response({"code": "SIGN_ERROR"}, status=401)
            known = next(
                (r for r in self._fake.refunds[:] if r.key == asked["out_refund_no"]), None
            )
            checkout = self._fake.paid_by(asked["transaction_id"]) if sent else None
            if not (known or checkout):
                return self._reply(404, {"code": "RESOURCE_NOT_EXISTS"})
            if not known and asked["amount"]["total"] == checkout.amount:
                known = self._fake.refund(
                    checkout, asked["amount"]["refund"], asked["out_refund_no"]
                )
            return (
                self._reply(200, refund(known))
                if known
                else self._reply(400, {"code": "INVALID_REQUEST"})
            )

        action = "refund" if sent else "find_refunds"
        return await self._fake.answer(request, action, asked.get("transaction_id"), act)

    def _reply(self, status, content):
        body = b"" if content is None else json.dumps(content).encode()
        return web.Response(status=status, body=body, headers=signed_headers(body, self.signer))


def _is_signed(request, sent):
    claims = dict(re.findall(r'(\w+)="([^"]*)"', request.headers["authorization"]))
    lines = (request.method, request.raw_path, claims["timestamp"], claims["nonce_str"], sent)
    message = "".join(f"{line}\n" for line in lines).encode()
    is_known = (claims["mchid"], claims["serial_no"]) == (MCH_ID, CERT_SERIAL)
    return is_known and keys.is_signed("shop", message, claims["signature"])
