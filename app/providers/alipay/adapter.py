"""Alipay, with RSA2 signatures. An attempt is an `out_trade_no`, and a payment a `trade_no`."""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from typing import Self
from urllib.parse import parse_qsl, urlencode

import msgspec
from aiohttp import ClientSession
from msgspec import Raw, Struct

from app.orders.models import Answer, Attempt, Notice, Order
from app.providers import api_client, keys, reading
from app.providers.alipay.apps import App, calling_apps
from app.providers.alipay.settings import AlipaySettings
from app.providers.base import Callback, MalformedPayment, NoAnswer, NotAuthentic, Provider
from app.providers.setting_types import items

BEIJING = timezone(timedelta(hours=8))  # Alipay's times name no zone
# A form must be decoded before it can be verified, and 16 MiB of one would hold up the timers.
LONGEST_NOTICE = 64 * 1024

_FORM = {"Content-Type": "application/x-www-form-urlencoded;charset=utf-8"}
_NO_SUCH_TRADE = "ACQ.TRADE_NOT_EXIST"
# The gateway says so with HTTP 200, and does not always sign it.
_CALL_LIMITED = re.compile(rb'"code"\s*:\s*"40005"|"sub_code"\s*:\s*"[\w.-]{0,32}call-limited"')


class _Trade(Struct):
    """A notice, or the result of a call."""

    code: str = ""
    sub_code: str = ""
    out_trade_no: str = ""
    trade_no: str = ""
    trade_status: str = ""
    total_amount: Decimal = Decimal(0)  # before any coupon, and never through a float
    trans_currency: str = ""
    gmt_payment: str = ""  # in a notice
    send_pay_date: str = ""  # in a query's result


class Alipay(Provider):
    name = "alipay"
    acknowledgement = ("text/plain", b"success")
    callback = Callback(
        "Alipay's notice",
        "For Alipay to call, as a trade's `notify_url`. On with `ORDERCLOCK_ALIPAY_PUBLIC_KEY`.",
        "application/x-www-form-urlencoded",
    )

    def __init__(self, settings: AlipaySettings) -> None:
        assert settings.alipay_public_key is not None
        self._app_ids = items(settings.alipay_app_id)
        self._seller_ids = items(settings.alipay_seller_id)
        self._their_keys = list(map(keys.load_public_key, keys.split(settings.alipay_public_key)))
        self._apps = calling_apps(settings)
        self.can_close = bool(self._apps)
        self._base = settings.alipay_api_base.removesuffix("/gateway.do")

    @classmethod
    def if_set_up(cls, settings: AlipaySettings) -> Self | None:
        return cls(settings) if settings.alipay_app_id else None

    async def close(self, http: ClientSession, order: Order, attempt: Attempt) -> Answer:
        """An attempt does not say which application made it, so ask until one knows the trade."""
        failure = None
        for app in self._apps:
            try:
                if (answer := await self._close_as(http, app, attempt.reference)) is not None:
                    return answer
            except NoAnswer as error:
                failure = error
        if failure is not None:
            raise failure
        return "not_begun"  # a trade exists only once the buyer acts, which they still may

    async def try_key(self, http: ClientSession) -> str:
        for app in self._apps:
            try:
                await self._ask(http, app, "alipay.trade.query", reading.NO_SUCH_REFERENCE)
            except NoAnswer as error:
                raise NoAnswer(f"{error}, for application {app.identity['app_id']}") from None
        mode = "sandbox" if "alipaydev.com" in self._base else "live"
        signing = "certificates" if "app_cert_sn" in self._apps[0].identity else "public keys"
        return f"{mode} mode, with {signing}"

    def read_callback(self, headers: Mapping[str, str], body: bytes) -> Notice | None:
        if len(body) > LONGEST_NOTICE:
            raise NotAuthentic("it is longer than any notice of Alipay's")
        # Latin-1 keeps the signed bytes as they are, whether they are UTF-8 or GBK.
        pairs = parse_qsl(body.decode("latin-1"), keep_blank_values=True, encoding="latin-1")
        fields = dict(pairs)
        signature = fields.pop("sign", "")
        fields.pop("sign_type", None)
        self._verify(_signed_text(fields).encode("latin-1"), signature)
        if fields.get("app_id") not in self._app_ids:
            raise NotAuthentic("its app_id is not in ORDERCLOCK_ALIPAY_APP_ID")
        seller = fields.get("seller_id")  # not every product's notice has one
        if seller and self._seller_ids and seller not in self._seller_ids:
            raise NotAuthentic("its seller_id is not in ORDERCLOCK_ALIPAY_SELLER_ID")
        trade = reading.decode(msgspec.json.encode(fields), _Trade)
        return reading.notice(self.name, _answer(trade), trade.out_trade_no, trade.out_trade_no)

    async def _close_as(self, http: ClientSession, app: App, reference: str) -> Answer | None:
        # Never alipay.trade.cancel, which refunds a trade that has been paid.
        refusal = NoAnswer(_NO_SUCH_TRADE)
        try:
            if await self._ask(http, app, "alipay.trade.close", reference) is not None:
                return "closed"
        except NoAnswer as error:
            refusal = error
        trade = await self._ask(http, app, "alipay.trade.query", reference)
        with reading.reading_reply():
            answer = None if trade is None else _answer(trade)
        if answer == "open":
            raise api_client.refused_close(refusal)
        return answer

    async def _ask(
        self, http: ClientSession, app: App, method: str, reference: str
    ) -> _Trade | None:
        """Return None if Alipay knows no such trade."""
        path, body = self._request(app, method, reference)
        reply = await api_client.call(http, "POST", self._base, path, _FORM, body)
        api_client.refuse_if_throttled(reply, _CALL_LIMITED)
        if reply.status != 200:
            raise api_client.refusal(reply)
        with reading.reading_reply():
            members = reading.decode(reply.body, dict[str, Raw])
            result = members.get(f"{method.replace('.', '_')}_response")
            if result is None or "sign" not in members:
                raise api_client.refusal(reply)
            self._verify(bytes(result), reading.decode(members["sign"], str))
            trade = reading.decode(result, _Trade)
        if trade.sub_code == _NO_SUCH_TRADE:
            return None
        if trade.code != "10000":
            raise api_client.refusal(reply)
        if trade.out_trade_no not in ("", reference):
            raise NoAnswer("the reply is about another trade")
        return trade

    def _request(self, app: App, method: str, reference: str) -> tuple[str, bytes]:
        query = app.identity | {
            "method": method,
            "charset": "utf-8",
            "format": "json",
            "sign_type": "RSA2",
            "timestamp": f"{datetime.now(BEIJING):%Y-%m-%d %H:%M:%S}",
            "version": "1.0",
        }
        form = {"biz_content": msgspec.json.encode({"out_trade_no": reference}).decode()}
        query["sign"] = keys.sign(app.key, _signed_text(query | form).encode())
        return f"/gateway.do?{urlencode(query)}", urlencode(form).encode()

    def _verify(self, message: bytes, signature: str) -> None:
        if not any(keys.is_signed(key, message, signature) for key in self._their_keys):
            raise NotAuthentic(
                "its signature does not match ORDERCLOCK_ALIPAY_PUBLIC_KEY,"
                " which must be Alipay's key and not the application's"
            )


def _signed_text(fields: Mapping[str, str]) -> str:
    return "&".join(f"{name}={value}" for name, value in sorted(fields.items()))


def _answer(trade: _Trade) -> Answer:
    if trade.trade_status == "TRADE_CLOSED":  # never paid, or refunded in full
        return "closed"
    if trade.trade_status not in ("TRADE_SUCCESS", "TRADE_FINISHED"):
        return "open"
    if not re.fullmatch(r"[0-9]{1,20}(\.[0-9]{1,20})?", str(trade.total_amount)):
        raise MalformedPayment("has no total_amount such as 19.99")
    currency = trade.trans_currency or "CNY"
    amount = reading.minor_units(Fraction(trade.total_amount), currency)
    paid_at = reading.time_if_any(f"{trade.gmt_payment or trade.send_pay_date}+08:00")
    return reading.money(Alipay.name, trade.trade_no, amount, currency, paid_at)
