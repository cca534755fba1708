"""The buyer's routes. The token is their only key, and all lie under /c/ for a proxy to expose."""

from urllib.parse import urlsplit

from fastapi import APIRouter, Response

from app.api import links
from app.api.call import Call, answer
from app.api.pages import assets
from app.api.pages.countdown.languages import Reader, languages, reader_of
from app.api.pages.countdown.page import notice_page, order_page, status_view
from app.api.problems import problem
from app.api.routing import OpenRoute
from app.kit.errors import Outage
from app.kit.urls import origin_of
from app.orders.models import Order
from app.orders.store import lookups

router = APIRouter(prefix="/c", route_class=OpenRoute, include_in_schema=False)
router.add_api_route(f"/{assets.ROUTE}", assets.serve_asset)

_FOR_ANY_ORIGIN = {"Access-Control-Allow-Origin": "*", "Cache-Control": "no-store"}


@router.get("/{token}/status")
async def read_countdown_status(call: Call, token: str) -> Response:
    try:
        if found := await _find(call, token):
            response = answer(status_view(*found, _reader(call), _way_back(call, found[0])))
        else:
            response = problem("order_not_found", "No order has this link.")
    except Outage as outage:
        response = problem(call.admission.note_refusal(outage))
    response.headers.update(_FOR_ANY_ORIGIN)  # errors too, or a script could not tell them apart
    return response


@router.options("/{token}/status")
async def allow_any_origin() -> Response:
    allowed = {"Access-Control-Allow-Headers": "*", "Access-Control-Max-Age": "7200"}
    return Response(status_code=204, headers=_FOR_ANY_ORIGIN | allowed)


@router.api_route("", methods=["GET", "HEAD"])
@router.api_route("/{rest:path}", methods=["GET", "HEAD"])
async def show_countdown(call: Call) -> Response:
    """Whatever has become of a link, a buyer gets a page."""
    rest = call.path_params.get("rest")
    up = "c/" if rest is None else "../" * rest.count("/")
    try:
        found = await _find(call, (rest or "").removesuffix("/"))
    except Outage as outage:
        call.admission.note_refusal(outage)
        return notice_page("unavailable", _reader(call), None, up)
    if found is None:
        return notice_page("missing", _reader(call), call.service.settings.shop_url, up)
    return order_page(*found, _reader(call), _way_back(call, found[0]), up)


def _reader(call: Call) -> Reader:
    return reader_of(call, languages(call.service.settings.locales_dir))


def _way_back(call: Call, order: Order) -> str | None:
    """A payment URL is the shop's own only if this page is on its host, or on one below it."""
    settings = call.service.settings
    if settings.shop_url or not order.payment_url:
        return settings.shop_url
    origin, here = origin_of(order.payment_url), urlsplit(settings.public_url or str(call.url))
    site = urlsplit(origin).netloc.removeprefix("www.")
    return f"{origin}/" if f".{here.netloc}".endswith(f".{site}") else None


async def _find(call: Call, token: str) -> tuple[Order, int, bool] | None:
    """Return the order, the time, and whether a slow payment for it is on its way."""
    seq = links.seq_in(call.service.tokens, token)
    if seq is None:
        return None
    with call.admission.pages.place():
        found = await lookups.order_and_now(call.service.database, "seq", seq)
        if not found or links.token_of(call.service.tokens, found[0]) != token:
            return None
        order, now = found
        if order.status != "pending" or not order.open_attempts:
            return order, now, False
        async with call.service.database.reading() as session:
            attempts = await lookups.attempts.find_all(session, "order_id", [order.id])
    return order, now, any(each.processing for each in attempts)
