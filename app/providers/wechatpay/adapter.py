"""WeChat Pay API v3. An attempt is an `out_trade_no`, and a payment a `transaction_id`."""

import re
import secrets
import time
from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress
from typing import Self

import msgspec
from aiohttp import ClientSession
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from msgspec import Struct
from msgspec.structs import replace

from app.orders.models import Answer, Attempt, Notice, Order, Standing
from app.orders.money import Reversal
from app.orders.refund_calls import RefundNews, RefundOrder
from app.providers import api_client, keys, reading
from app.providers.api_client import Reply
from app.providers.base import Callback, Malformed, NoAnswer, NotAuthentic, Provider, SignatureProbe
from app.providers.setting_types import items
from app.providers.wechatpay.settings import WeChatPaySettings, api_v3_keys

_PAID = ("SUCCESS", "REFUND")  # REFUND was paid, and may have been given back only in part
_ENDED: dict[str, Standing] = {"CLOSED": "closed", "REVOKED": "closed", "PAYERROR": "failed"}
_TRANSACTIONS = "/v3/pay/transactions/out-trade-no"
_REFUNDS = "/v3/refund/domestic/refunds"
_CALL_LIMITED = re.compile(rb'"code"\s*:\s*"(FREQUENCY_LIMIT|RATELIMIT_EXCEEDED)')
_NOT_FOUND = re.compile(rb'"code"\s*:\s*"(ORDER_?NOT_?EXIST|RESOURCE_NOT_EXISTS)"')


class _Resource(Struct):
    ciphertext: str
    nonce: str
    associated_data: str | None = None


class _Notification(Struct):
    event_type: str
    resource: _Resource | None = None


class _Amount(Struct, frozen=True):
    total: int = 0  # not payer_total, which leaves out what coupons paid
    currency: str | None = None  # not payer_currency, which is what a foreign card was charged in
    refund: int = 0


class _Transaction(Struct):
    mchid: str = ""
    out_trade_no: str = ""
    trade_state: str = ""
    transaction_id: str | None = None
    success_time: str | None = None
    amount: _Amount | None = None


class _Refund(Struct):
    refund_id: str
    transaction_id: str
    amount: _Amount
    out_refund_no: str = ""
    mchid: str = ""  # in a notification, which has `refund_status` in place of `status`
    refund_status: str = ""
    status: str = ""
    success_time: str | None = None

    def news(self) -> RefundNews:
        status = self.status or self.refund_status
        if status == "ABNORMAL":  # it may yet be paid, so it has not failed
            trouble = "the buyer's bank refused it: redirect it in WeChat Pay's merchant platform"
            return RefundNews(is_pending=True, trouble=trouble)
        if status not in ("SUCCESS", "CLOSED"):
            return RefundNews(is_pending=True)
        reversal = Reversal(
            WeChatPay.name,
            self.transaction_id,
            self.refund_id,
            self.amount.currency or "CNY",
            amount=self.amount.refund,
            moved_at=reading.time_if_any(self.success_time or ""),
            failure="closed at WeChat Pay" if status == "CLOSED" else None,
            send_key=self.out_refund_no,
        )
        return RefundNews([reading.checked(reversal)])


class WeChatPay(Provider):
    name = "wechatpay"
    acknowledgement = ("application/json", b'{"code":"SUCCESS"}')
    callback = Callback(
        "WeChat Pay's notification",
        "For WeChat Pay to call, as `notify_url`. On with `ORDERCLOCK_WECHATPAY_API_V3_KEY`.",
    )

    def __init__(self, settings: WeChatPaySettings) -> None:
        assert settings.wechatpay_api_v3_key is not None
        assert settings.wechatpay_public_key is not None
        self._mch_id = settings.wechatpay_mch_id
        self._ciphers = [AESGCM(key.encode()) for key in api_v3_keys(settings.wechatpay_api_v3_key)]
        self._key_ids = items(settings.wechatpay_public_key_id)
        self._their_keys: list[RSAPublicKey] = []
        self._certified: dict[str, RSAPublicKey] = {}  # by serial number, with no leading zeros
        for each in keys.split(settings.wechatpay_public_key):
            self._their_keys.append(keys.load_public_key(each))
            for certificate in keys.load_certificates(each)[:1]:
                self._certified[f"{certificate.serial_number:X}"] = self._their_keys[-1]
        private = settings.wechatpay_private_key
        self._our_key = keys.load_private_key(private) if private else None
        self._our_serial = settings.wechatpay_cert_serial
        self._base = settings.wechatpay_api_base
        self.can_close = self._our_key is not None

    @classmethod
    def if_set_up(cls, settings: WeChatPaySettings) -> Self | None:
        return cls(settings) if settings.wechatpay_mch_id else None

    async def close(self, http: ClientSession, order: Order, attempt: Attempt) -> Answer:
        """Always read it afterwards: a close answers 204 for an unknown `out_trade_no` too."""
        path = f"{_TRANSACTIONS}/{api_client.segment(attempt.reference)}"
        refusal = NoAnswer("it is still open")
        try:
            merchant = msgspec.json.encode({"mchid": self._mch_id})
            await self._ask(http, "POST", f"{path}/close", merchant)
        except NoAnswer as error:  # it is paid, or closed, or too young to close
            refusal = error
        found = await self._ask(http, "GET", f"{path}?mchid={self._mch_id}", b"")
        with reading.reading_reply():
            transaction = self._read_transaction(found)
            if transaction.out_trade_no != attempt.reference:
                raise NoAnswer("the reply is about another transaction")
            if (answer := _answer(transaction)) == "open":
                raise api_client.refused_close(refusal)
            return answer

    async def try_key(self, http: ClientSession) -> str:
        path = f"{_TRANSACTIONS}/{reading.NO_SUCH_REFERENCE}?mchid={self._mch_id}"
        reply = await self._call(http, "GET", path, b"")
        if not _NOT_FOUND.search(reply.body):
            raise api_client.refusal(reply)
        if "wechatpay-signature" in reply.headers:  # an error need not be signed
            with reading.reading_reply():
                self._verify(reply.headers, reply.body)
        return "live mode, which is the only one"

    def read_callback(self, headers: Mapping[str, str], body: bytes) -> Notice | None:
        self._verify(headers, body)
        notification = reading.decode(body, _Notification)
        is_refund = notification.event_type in ("REFUND.SUCCESS", "REFUND.CLOSED")
        if notification.event_type != "TRANSACTION.SUCCESS" and not is_refund:
            return None
        if notification.resource is None:
            raise Malformed("has no resource")
        if is_refund:
            refund = reading.decode(self._decrypt(notification.resource), _Refund)
            self._check_merchant(refund.mchid)
            return Notice(self.name, None, reversals=tuple(refund.news().reversals))
        transaction = self._read_transaction(self._decrypt(notification.resource))
        reference = transaction.out_trade_no
        return reading.notice(self.name, _answer(transaction), reference, reference)

    async def find_refunds(self, http: ClientSession, order: RefundOrder) -> RefundNews:
        reply = await self._call(http, "GET", f"{_REFUNDS}/{order.key}", b"")
        if reply.status == 404 and _NOT_FOUND.search(reply.body):
            return RefundNews()
        if reply.status != 200:
            raise api_client.refusal(reply)
        return self._read_refund(reply)

    async def send_refund(self, http: ClientSession, order: RefundOrder) -> RefundNews:
        request = {
            "transaction_id": order.payment_reference,
            "out_refund_no": order.key,
            "amount": {"refund": order.amount, "total": order.paid, "currency": order.currency},
        }
        reply = await self._call(http, "POST", _REFUNDS, msgspec.json.encode(request))
        if reply.status != 200:
            raise api_client.refund_refusal(reply)
        return self._read_refund(reply)

    def _read_refund(self, reply: Reply) -> RefundNews:
        with reading.reading_reply():
            self._verify(reply.headers, reply.body)
            return reading.decode(reply.body, _Refund).news()

    async def _ask(self, http: ClientSession, method: str, path: str, body: bytes) -> bytes:
        reply = await self._call(http, method, path, body)
        if reply.status not in (200, 204):
            raise api_client.refusal(reply)
        with reading.reading_reply():
            self._verify(reply.headers, reply.body)
        return reply.body

    async def _call(self, http: ClientSession, method: str, path: str, body: bytes) -> Reply:
        headers = {
            "Accept": "application/json",
            "Content-Type": "application/json",
            "Authorization": self._authorization(method, path, body),
        }
        if self._key_ids:  # asks for a reply signed with that key
            headers["Wechatpay-Serial"] = self._key_ids[0]
        reply = await api_client.call(http, method, self._base, path, headers, body)
        api_client.refuse_if_throttled(reply, _CALL_LIMITED)
        return reply

    def _authorization(self, method: str, path: str, body: bytes) -> str:
        assert self._our_key is not None
        timestamp, nonce = str(int(time.time())), secrets.token_hex(16).upper()
        signature = keys.sign(
            self._our_key, _signed_text(method, path, timestamp, nonce, body=body)
        )
        return (
            f'WECHATPAY2-SHA256-RSA2048 mchid="{self._mch_id}",nonce_str="{nonce}",'
            f'signature="{signature}",timestamp="{timestamp}",serial_no="{self._our_serial}"'
        )

    def _verify(self, headers: Mapping[str, str], body: bytes) -> None:
        timestamp, nonce, serial, signature = (
            headers.get(f"wechatpay-{name}", "")
            for name in ("timestamp", "nonce", "serial", "signature")
        )
        if signature.startswith("WECHATPAY/SIGNTEST/"):
            raise SignatureProbe("it is a probe, whose signature is wrong on purpose")
        signed = _signed_text(timestamp, nonce, body=body)
        if not any(keys.is_signed(key, signed, signature) for key in self._keys_named(serial)):
            raise NotAuthentic("its signature does not match ORDERCLOCK_WECHATPAY_PUBLIC_KEY")
        reading.check_age(timestamp)

    def _keys_named(self, serial: str) -> list[RSAPublicKey]:
        """In a changeover, some messages are signed under a certificate and some under a key."""
        if certified := self._certified.get(serial.upper().lstrip("0")):
            return [certified]
        has_unnamed_keys = len(self._their_keys) > len(self._certified) + len(self._key_ids)
        if serial in self._key_ids or not self._key_ids or has_unnamed_keys:
            return self._their_keys
        raise NotAuthentic(
            "Wechatpay-Serial is neither in ORDERCLOCK_WECHATPAY_PUBLIC_KEY_ID,"
            " nor that of a certificate in ORDERCLOCK_WECHATPAY_PUBLIC_KEY"
        )

    def _decrypt(self, resource: _Resource) -> bytes:
        nonce, label = resource.nonce.encode(), (resource.associated_data or "").encode()
        for cipher in self._ciphers:
            with suppress(InvalidTag, ValueError):
                return cipher.decrypt(nonce, b64decode(resource.ciphertext), label)
        raise NotAuthentic("ORDERCLOCK_WECHATPAY_API_V3_KEY does not decrypt it")

    def _read_transaction(self, body: bytes) -> _Transaction:
        transaction = reading.decode(body, _Transaction)
        self._check_merchant(transaction.mchid)
        return transaction

    def _check_merchant(self, mchid: str) -> None:
        if mchid != self._mch_id:
            raise NotAuthentic("its mchid is not ORDERCLOCK_WECHATPAY_MCH_ID")


def _signed_text(*lines: str, body: bytes) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode(errors="replace") + body + b"\n"


def _answer(transaction: _Transaction) -> Answer:
    if transaction.trade_state not in _PAID:
        return _ENDED.get(transaction.trade_state, "open")
    reference, amount = transaction.transaction_id or "", transaction.amount or _Amount()
    paid_at = reading.time_if_any(transaction.success_time or "")
    money = reading.money(
        WeChatPay.name, reference, amount.total, amount.currency or "CNY", paid_at
    )
    return replace(money, may_be_gone=transaction.trade_state == "REFUND")
