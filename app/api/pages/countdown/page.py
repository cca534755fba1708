"""The countdown page as the server renders it: complete, so that its script only keeps it fresh."""

import base64
import hashlib
import math
from datetime import UTC, datetime
from typing import Any, Literal

from babel.dates import format_date
from babel.units import format_unit
from fastapi import Request, Response

from app.api.pages.amounts import format_amount
from app.api.pages.assets import asset_link, asset_text
from app.api.pages.countdown.words import FREE_WORDS, WORDS
from app.api.pages.languages import choose_language
from app.api.pages.render import HEADERS, render
from app.kit.times import SECOND, format_time
from app.kit.urls import origin_of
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


def status_view(order: Order, now: int, is_paying: bool, language: str, shop: str | None) -> View:
    """Return what anyone who holds the link may know. The shop's metadata and notes stay out."""

    def unless_zero(minor_units: int) -> str | None:
        return format_amount(minor_units, order.currency, language) if minor_units else None

    is_mismatch = order.held_by == "payment_mismatch"
    partly_paid = order.status == "pending" and order.amount_kept > 0 and not is_mismatch
    due = order.amount - order.amount_kept
    amount = format_amount(order.amount, order.currency, language)
    return {
        "status": order.status,
        "expires_at": format_time(order.expires_at),
        "remaining_ms": order.remaining_ms(now),
        "payment_processing": is_paying,
        "payment_mismatch": is_mismatch,
        "cancel_reason": order.cancel_reason,
        "still_to_pay": format_amount(due, order.currency, language) if partly_paid else None,
        "total": amount if order.amount else FREE_WORDS[language]["free"],
        "free": not order.amount,
        "description": order.description,
        "payment_url": order.payment_url,
        "received": unless_zero(order.amount_received),
        "due_back": unless_zero(order.amount_refund_due),
        "refunded": unless_zero(order.amount_refunded),
        # Both were checked to be http(s) when they were given.
        "shop_url": shop or (order.payment_url and f"{origin_of(order.payment_url)}/"),
    }


def language_of(request: Request) -> str:
    return choose_language(request, tuple(WORDS))


def order_page(
    order: Order, now: int, is_paying: bool, language: str, shop_url: str | None, up: str
) -> Response:
    """`up` leads from the page's address to /c/."""
    status = status_view(order, now, is_paying, language, shop_url)
    seconds = math.ceil(status["remaining_ms"] / SECOND)
    deadline = datetime.fromtimestamp(order.expires_at // SECOND, UTC)
    words = (FREE_WORDS if status["free"] else WORDS)[language]
    is_slow = is_paying or status["payment_mismatch"]
    response = _render(
        "countdown.html",
        200,
        language,
        up,
        shop_url=status["shop_url"],
        fallback=_FALLBACK,
        words=words,
        wordings={"priced": WORDS[language], "free": FREE_WORDS[language]},
        state="processing" if is_paying else _state(order, seconds),
        order=order,
        status=status,
        created_at=format_time(order.created_at),
        deadline=f"{format_date(deadline, locale=language)} {deadline:%H:%M} UTC",
        share_left=status["remaining_ms"] / max(order.expires_at - order.created_at, 1),
        refresh_in=SLOW_RETRY_SECONDS if is_slow else seconds + 1 if seconds else RETRY_SECONDS,
        **_clock_face(seconds, language, words),
    )
    response.headers["Content-Security-Policy"] = _POLICY
    return response


def notice_page(
    state: Literal["missing", "unavailable"], language: str, shop_url: str | None, up: str
) -> Response:
    if state == "missing":
        return _render("countdown-frame.html", 404, language, up, state=state, shop_url=shop_url)
    response = _render("countdown-frame.html", 503, language, up, state=state, shop_url=None)
    response.headers["Retry-After"] = response.headers["Refresh"] = str(RETRY_SECONDS)
    return response


def _render(template: str, code: int, language: str, up: str, **values: object) -> Response:
    values["asset"] = lambda name: up + asset_link(name)
    values.setdefault("words", WORDS[language])
    response = render(template, code, language=language, languages=WORDS, **values)
    response.headers["Content-Language"] = WORDS[language]["tag"]
    return response


def _state(order: Order, seconds: int) -> str:
    if order.held_by == "payment_mismatch":
        return "mismatch"
    if order.status == "pending":
        return "pending" if seconds else "checking"
    return "timeout" if order.cancel_reason == "timeout" else order.status


def _clock_face(seconds: int, language: str, words: dict[str, Any]) -> dict[str, str]:
    """Write the time left as static/clock-face.js does."""
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    counts = {"duration-day": days, "duration-hour": hours, "duration-minute": minutes}
    named = [format_unit(count, unit, locale=language) for unit, count in counts.items() if count]
    return {
        "days": named[0] if days else "",
        "digits": (f"{hours:02}:" if days or hours else "") + f"{minutes:02}:{seconds:02}",
        "spoken": words["spoken"].format(time=" ".join(named) or words["under_a_minute"]),
    }
