"""The countdown page as the server renders it: complete, so that its script only keeps it fresh."""

import base64
import hashlib
import math
from datetime import UTC, datetime
from typing import Literal

from babel.dates import format_date
from babel.units import format_unit
from fastapi import Response

from app.api.pages.amounts import format_amount
from app.api.pages.assets import asset_link, asset_text
from app.api.pages.countdown.languages import Reader, tag_of
from app.api.pages.countdown.words import Words
from app.api.pages.render import HEADERS, render
from app.kit.times import SECOND, format_time
from app.orders.models import Order
from app.schemas.base import View

RETRY_SECONDS = 5
SLOW_RETRY_SECONDS = 60

# It is written into the page, since it has to run when files fail to load. Its hash lets it.
_FALLBACK = asset_text("countdown-fallback.js")
_FALLBACK_HASH = base64.b64encode(hashlib.sha256(_FALLBACK.encode()).digest()).decode()
_POLICY = HEADERS["Content-Security-Policy"].replace(
    "script-src 'self'", f"script-src 'self' 'sha256-{_FALLBACK_HASH}'"
)


def status_view(
    order: Order, now: int, is_paying: bool, reader: Reader, shop_url: str | None
) -> View:
    """Return what anyone who holds the link may know. The shop's metadata and notes stay out."""

    def unless_zero(minor_units: int) -> str | None:
        return format_amount(minor_units, order.currency, reader.locale) if minor_units else None

    is_mismatch = order.held_by is not None and order.mismatches is not None and not is_paying
    partly_paid = order.status == "pending" and order.amount_kept > 0 and not is_mismatch
    due = order.amount - order.amount_kept
    amount = format_amount(order.amount, order.currency, reader.locale)
    return {
        "status": order.status,
        "expires_at": format_time(order.expires_at),
        "remaining_ms": order.remaining_ms(now),
        "payment_processing": is_paying,
        "payment_mismatch": is_mismatch,
        "paused": order.held_by == "pause",
        "cancel_reason": order.cancel_reason,
        "still_to_pay": format_amount(due, order.currency, reader.locale) if partly_paid else None,
        "total": amount if order.amount else reader.language.free["free"],
        "free": not order.amount,
        "description": order.description,
        "payment_url": order.payment_url,
        "received": unless_zero(order.amount_received),
        "due_back": unless_zero(order.amount_refund_due),
        "refunded": unless_zero(order.amount_refunded),
        "shop_url": shop_url,
    }


def order_page(
    order: Order, now: int, is_paying: bool, reader: Reader, shop_url: str | None, up: str
) -> Response:
    """`up` leads from the page's address to /c/."""
    status, language = status_view(order, now, is_paying, reader, shop_url), reader.language
    seconds = math.ceil(status["remaining_ms"] / SECOND)
    deadline = datetime.fromtimestamp(order.expires_at // SECOND, UTC)
    words = language.free if status["free"] else language.priced
    is_slow = is_paying or status["payment_mismatch"] or order.status != "pending"
    response = _render(
        "countdown.html",
        200,
        reader,
        up,
        shop_url=shop_url,
        fallback=_FALLBACK,
        words=words,
        facts={
            "status": status,
            "created_at": format_time(order.created_at),
            "locale": tag_of(reader.locale),
            "wordings": {"priced": language.priced, "free": language.free},
        },
        state=_state(status, seconds),
        money=words["money"][_money(status)] if order.status == "cancelled" else "",
        order=order,
        status=status,
        deadline=f"{format_date(deadline, locale=reader.locale)} {deadline:%H:%M} UTC",
        share_left=status["remaining_ms"] / max(order.expires_at - order.created_at, 1),
        refresh_in=SLOW_RETRY_SECONDS if is_slow else seconds + 1 if seconds else RETRY_SECONDS,
        **_clock_face(seconds, reader, words),
    )
    response.headers["Content-Security-Policy"] = _POLICY
    return response


def notice_page(
    state: Literal["missing", "unavailable"], reader: Reader, shop_url: str | None, up: str
) -> Response:
    if state == "missing":
        return _render("countdown-frame.html", 404, reader, up, state=state, shop_url=shop_url)
    response = _render("countdown-frame.html", 503, reader, up, state=state, shop_url=None)
    response.headers["Retry-After"] = response.headers["Refresh"] = str(RETRY_SECONDS)
    return response


def _render(template: str, code: int, reader: Reader, up: str, **values: object) -> Response:
    values["asset"] = lambda name: up + asset_link(name)
    values.setdefault("words", reader.language.priced)
    response = render(template, code, language=reader.language, offered=reader.offered, **values)
    response.headers["Content-Language"] = reader.language.tag
    return response


def _state(status: View, seconds: int) -> str:
    """This and the two below do as static/countdown.js does."""
    if status["status"] != "pending":
        return "timeout" if status["cancel_reason"] == "timeout" else str(status["status"])
    flags = {"payment_mismatch": "mismatch", "payment_processing": "processing", "paused": "paused"}
    usual = "pending" if seconds else "checking"
    return next((state for flag, state in flags.items() if status[flag]), usual)


def _money(status: View) -> str:
    fates = {"due_back": "due", "refunded": "refunded", "received": "kept"}
    return next((fate for name, fate in fates.items() if status[name]), "none")


def _clock_face(seconds: int, reader: Reader, words: Words) -> dict[str, str]:
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    counts = {"duration-day": days, "duration-hour": hours, "duration-minute": minutes}
    locale = reader.language.locale
    named = [format_unit(count, unit, locale=locale) for unit, count in counts.items() if count]
    return {
        "days": named[0] if days else "",
        "digits": (f"{hours:02}:" if days or hours else "") + f"{minutes:02}:{seconds:02}",
        "spoken": words["spoken"].replace("{time}", " ".join(named) or words["under_a_minute"]),
    }
