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
from msgspec.structs import replace

from app.kit.times import DAY, END_OF_TIME
from app.orders.models import Answer, Attempt, Notice, Order
from app.orders.money import Reversal
from app.orders.refund_calls import RefundNews, RefundOrder, RefundRefused
from app.providers import api_client, keys, reading
from app.providers.alipay.apps import App, calling_apps
from app.providers.alipay.settings import AlipaySettings
from app.providers.api_client import Reply
from app.providers.base import Callback, MalformedPayment, NoAnswer, NotAuthentic, Provider
from app.providers.setting_types import items

BEIJING = timezone(timedelta(hours=8))  # Alipay's times name no zone
# A form must be decoded before it can be verified, and 16 MiB of one would hold up the timers.
LONGEST_NOTICE = 64 * 1024
LAST_RETRY = 2 * DAY  # of a payment's own notice, with room. TRADE_FINISHED can come months later

_FORM = {"Content-Type": "application/x-www-form-urlencoded;charset=utf-8"}
_SUCCESS = "10000"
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
    notify_time: str = ""
    out_biz_no: str = ""  # in a notice of a refund, its `out_request_no`
    refund_fee: Decimal = Decimal(0)  # all the trade's refunds so far
    gmt_refund: str = ""
    fund_change: str = ""  # this and the rest are in the results of calls about a refund
    refund_status: str = ""
    refund_amount: Decimal = Decimal(0)
    gmt_refund_pay: str = ""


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
        notice = reading.notice(self.name, _answer(trade), trade.out_trade_no, trade.out_trade_no)
        age = (_time(trade.notify_time) or 0) - (_time(trade.gmt_payment) or END_OF_TIME)
        return notice and replace(notice, is_news=not trade.refund_fee and age < LAST_RETRY)

    async def find_refunds(self, http: ClientSession, order: RefundOrder) -> RefundNews:
        method = "alipay.trade.fastpay.refund.query"
        found = await self._about_refund(http, method, order, query_options=["gmt_refund_pay"])
        if found.code != _SUCCESS:
            raise NoAnswer(f"the query of a refund failed: {_code_of(found)}", "declined")
        if found.refund_status != "REFUND_SUCCESS":
            return RefundNews()
        with reading.reading_reply():
            return RefundNews(
                [_sent(order, found, _minor_units(found.refund_amount, order.currency))]
            )

    async def send_refund(self, http: ClientSession, order: RefundOrder) -> RefundNews:
        sums = {"refund_amount": str(reading.major_units(order.amount, order.currency))}
        sums |= {} if order.currency == "CNY" else {"refund_currency": order.currency}
        result = await self._about_refund(http, "alipay.trade.refund", order, **sums)
        if result.code == "40004" and "SYSTEM_ERROR" not in result.sub_code:
            raise RefundRefused(f"the provider refused it: {_code_of(result)}")
        if result.code != _SUCCESS:
            raise NoAnswer(_code_of(result))
        if result.fund_change != "Y":  # a repeat, which the next query settles
            return RefundNews(is_pending=True)
        with reading.reading_reply():
            return RefundNews([_sent(order, result, order.amount)])

    async def _about_refund(
        self, http: ClientSession, method: str, order: RefundOrder, **more: object
    ) -> _Trade:
        content = {"trade_no": order.payment_reference, "out_request_no": order.key, **more}
        for app in self._apps:
            if (
                result := (await self._call(http, app, method, content))[0]
            ).sub_code != _NO_SUCH_TRADE:
                return result
        raise RefundRefused("Alipay knows no trade with its payment's reference")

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
        trade, reply = await self._call(http, app, method, {"out_trade_no": reference})
        if trade.sub_code == _NO_SUCH_TRADE:
            return None
        if trade.code != _SUCCESS:
            raise api_client.refusal(reply)
        if trade.out_trade_no not in ("", reference):
            raise NoAnswer("the reply is about another trade")
        return trade

    async def _call(
        self, http: ClientSession, app: App, method: str, content: Mapping[str, object]
    ) -> tuple[_Trade, Reply]:
        path, body = self._request(app, method, content)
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
            return reading.decode(result, _Trade), reply

    def _request(self, app: App, method: str, content: Mapping[str, object]) -> tuple[str, bytes]:
        query = app.identity | {
            "method": method,
            "charset": "utf-8",
            "format": "json",
            "sign_type": "RSA2",
            "timestamp": f"{datetime.now(BEIJING):%Y-%m-%d %H:%M:%S}",
            "version": "1.0",
        }
        form = {"biz_content": msgspec.json.encode(content).decode()}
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
    """A trade that is refunded in full is closed, and only its notice says that it was paid."""
    if trade.trade_status not in ("TRADE_SUCCESS", "TRADE_FINISHED") and not trade.refund_fee:
        return "closed" if trade.trade_status == "TRADE_CLOSED" else "open"
    currency = trade.trans_currency or "CNY"
    amount = _minor_units(trade.total_amount, currency)
    paid_at = _time(trade.gmt_payment or trade.send_pay_date)
    money = reading.money(Alipay.name, trade.trade_no, amount, currency, paid_at)
    if not trade.refund_fee:
        return money
    total = _minor_units(trade.refund_fee, currency)
    reference = trade.out_biz_no or f"{trade.trade_no}-{total}"
    refunded = Reversal(
        Alipay.name,
        trade.trade_no,
        reference,
        currency,
        total=total,
        moved_at=_time(trade.gmt_refund),
        send_key=reference,
    )
    return replace(money, reversals=(reading.checked(refunded),))


def _sent(order: RefundOrder, result: _Trade, amount: int) -> Reversal:
    about = (Alipay.name, order.payment_reference, order.key, order.currency)
    moved_at = _time(result.gmt_refund_pay)
    return reading.checked(Reversal(*about, amount=amount, moved_at=moved_at, send_key=order.key))


def _minor_units(amount: Decimal, currency: str) -> int:
    is_plain = re.fullmatch(r"[0-9]{1,20}(\.[0-9]{1,20})?", str(amount))
    if not is_plain or (units := reading.minor_units(Fraction(amount), currency)).denominator != 1:
        raise MalformedPayment("has no total_amount or refund in whole minor units, such as 19.99")
    return int(units)


def _time(text: str) -> int | None:
    return reading.time_if_any(f"{text}+08:00")


def _code_of(result: _Trade) -> str:
    return " ".join(re.findall(r"[\w.-]{1,64}", f"{result.code} {result.sub_code}", re.ASCII)[:2])
