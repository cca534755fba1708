"""A shop that sells seats. It has no timer of its own: orderclock tells it how each order ended."""

import asyncio
import logging
import os
import sys
from asyncio import to_thread
from collections.abc import AsyncIterator, Awaitable
from datetime import UTC, datetime, timedelta
from uuid import uuid4

from aiohttp import ClientError, ClientSession, ClientTimeout, web
from aiohttp.typedefs import Handler

from examples.pages import is_browser, message, page
from examples.seats import Seats
from orderclock_client import Client, ConfirmAnswer, Hooks, Order, OrderState, Paid, errors

PRICE, CURRENCY = 4500, "USD"
HOLD = timedelta(seconds=float(os.environ["SHOP_HOLD"].removesuffix("s")))
PORT = int(os.environ["SHOP_PORT"])
URL = os.environ.get("SHOP_PUBLIC_URL", f"http://127.0.0.1:{PORT}")
ORDER = "/orders/{id:[0-9a-f]{32}}"
CLOCK_IS_DOWN = "orderclock is down, so no order can go ahead just now. Please try again soon."
TOO_LATE = "This order takes no more payment: it is paid, or its time is up."
REFUSALS = {404: "There is no such order.", 409: TOO_LATE}

seats = Seats(os.environ["SHOP_DATABASE"], int(os.environ["SHOP_SEATS"]))
hooks = Hooks(os.environ["SHOP_WEBHOOK_SECRET"])
# No retries, so that no buyer waits: `send_leftovers` and `confirm` make up for a lost call.
# Calls run in threads, which costs a third of the CPU time that AsyncClient does.
clock = Client(
    os.environ["SHOP_ORDERCLOCK_URL"], os.environ["SHOP_ORDERCLOCK_KEY"], retries=0, trust_env=False
)
stripe: ClientSession  # opened by `while_serving`
routes = web.RouteTableDef()


@routes.get("/")
async def show_theatre(request: web.Request) -> web.Response:
    values = {"price": f"{PRICE / 100:.2f} {CURRENCY}", "hold": f"{HOLD.total_seconds():g}"}
    try:
        await to_thread(clock.pause.get)  # any call would do
    except errors.OrderclockError:
        values["trouble"] = CLOCK_IS_DOWN
    return page("seats.html", 200, seats=seats.plan(), visit=uuid4().hex, **values)


@routes.get("/seats")
async def list_seats(request: web.Request) -> web.Response:
    taken = {state: seats.in_state(state) for state in ("reserved", "held", "sold")}
    return web.json_response({"free": len(seats.in_state("free")), **taken})


@routes.post("/orders")
async def buy(request: web.Request) -> web.Response:
    """Reserve first, so that no order can be paid without a seat behind it."""
    form = await request.post()
    wanted = str(form.get("seat", "")) or None
    click = f"{form.get('visit') or uuid4().hex!s} {wanted}"  # the same for a double click
    reservation = seats.reserve(click, uuid4().hex, (datetime.now(UTC) + HOLD).isoformat(), wanted)
    if reservation is None:
        text = "That seat is not free." if wanted else "No seat is free just now."
        return message(request, 409, text, f"{URL}/")
    order = await register(*reservation)
    if is_browser(request):
        raise web.HTTPSeeOther(order.countdown_url)
    names = ("id", "description", "countdown_url", "payment_url")
    shown = {name: getattr(order, name) for name in names}
    return web.json_response(shown | {"expires_at": order.expires_at.isoformat()}, status=201)


async def register(order_id: str, seat: int, expires_at: str) -> Order:
    """Start the order's clock. The id makes this safe to repeat."""
    order = await to_thread(
        clock.orders.create,
        id=order_id,
        amount=PRICE,
        currency=CURRENCY,
        description=f"Seat {seat}",
        expires_at=expires_at,
        allow_overdue=True,  # a retry may come after the deadline, and must still free the seat
        payment_url=f"{URL}/orders/{order_id}/checkout",
    )
    seats.hold_if_reserved(order_id)
    return order


async def report(order_id: str, voucher: str) -> str:
    """Tell orderclock of a voucher, and return what became of it. It counts once."""
    receipt = await to_thread(
        clock.payments.report,
        order_id,
        provider="voucher",
        reference=voucher,
        amount=PRICE,
        currency=CURRENCY,
    )
    seats.note_reported(order_id)
    return receipt.payment.outcome


async def send_leftovers() -> None:
    """Finish what a crash or an outage cut short: only a registered order is ever released.

    An order that has already ended is refused, and stays on the list until its webhook comes.
    """
    while True:
        for reservation in seats.leftovers():
            await try_to(register(*reservation), f"register {reservation.order_id}")
        for order_id, voucher in seats.unreported():
            await try_to(report(order_id, voucher), f"report the payment for {order_id}")
        await asyncio.sleep(1)


async def try_to(call: Awaitable[object], what: str) -> None:
    try:
        await call
    except errors.OrderclockError as error:
        logging.warning("Could not %s yet: %s", what, error)


@routes.get(ORDER)
async def show_order(request: web.Request) -> web.Response:
    order = await to_thread(clock.orders.get, request.match_info["id"])
    raise web.HTTPSeeOther(order.countdown_url)


@routes.get(f"{ORDER}/checkout")
async def check_out(request: web.Request) -> web.Response:
    """Register the attempt before the buyer sees it, so that orderclock can always close it."""
    order_id = request.match_info["id"]
    form = {
        "mode": "payment",
        "client_reference_id": order_id,
        "success_url": f"{URL}/orders/{order_id}",
        "line_items[0][quantity]": 1,
        "line_items[0][price_data][unit_amount]": PRICE,
        "line_items[0][price_data][currency]": CURRENCY.lower(),
        "line_items[0][price_data][product_data][name]": "A seat",
    }
    async with stripe.post("/v1/checkout/sessions", data=form) as reply:
        session = await reply.json()
    await to_thread(clock.attempts.create, order_id, provider="stripe", reference=session["id"])
    raise web.HTTPSeeOther(session["url"])


@routes.post(f"{ORDER}/voucher")
async def pay_by_voucher(request: web.Request) -> web.Response:
    """Take the money here, then report it. `send_leftovers` makes up for a report that is lost."""
    order_id = request.match_info["id"]
    if not (voucher := seats.take_voucher(order_id, uuid4().hex)):  # a real shop would check a code
        return message(request, 409, TOO_LATE, f"{URL}/")
    try:
        is_used = await report(order_id, voucher) == "paid"
        text = "Paid." if is_used else "The order had already ended, so your voucher is due back."
    except errors.OrderclockError as error:
        logging.warning("The payment for %s is not reported yet: %s", order_id, error)
        text = "We have your voucher. The order's page will show it soon."
    return message(request, 200, text, f"{URL}/")


@routes.post("/confirm")
async def confirm(request: web.Request) -> web.Response:
    """orderclock asks here before it lets any order time out."""

    def decide(order: OrderState) -> ConfirmAnswer:
        if voucher := seats.stop_taking_payment(order.id):
            # Named as in the report, so that it counts once.
            return Paid(provider="voucher", reference=voucher, amount=PRICE, currency=CURRENCY)
        return "unpaid"

    return web.json_response(hooks.confirm(await request.read(), request.headers, decide))


@routes.post("/webhook")
async def hear(request: web.Request) -> web.Response:
    """Sell or release. If the shop dies before it answers, the event comes again."""
    event = hooks.event(await request.read(), request.headers)
    if order := event.data.order:  # a dismissed payment is about no order
        seats.apply_once(event.id, event.type, order.id)
    return web.Response(status=204)


@web.middleware
async def explain_failures(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except errors.VerificationError:
        status, text = 400, "The signature is wrong."
    except errors.OrderclockError as error:
        logging.warning("%s failed: %s", request.path, error)
        status = error.status if isinstance(error, errors.ApiError) else 503
        status, text = (status, REFUSALS[status]) if status in REFUSALS else (503, CLOCK_IS_DOWN)
    except (ClientError, TimeoutError):
        status, text = 503, "The payment provider is down. Please try again soon."
    return message(request, status, text, f"{URL}/")


async def while_serving(app: web.Application) -> AsyncIterator[None]:
    global stripe
    stripe = ClientSession(
        os.environ["SHOP_STRIPE_URL"],
        headers={"Authorization": f"Bearer {os.environ['SHOP_STRIPE_KEY']}"},
        timeout=ClientTimeout(total=10),
        raise_for_status=True,
    )
    async with stripe:
        leftovers = asyncio.create_task(send_leftovers())
        yield
        leftovers.cancel()


if __name__ == "__main__":
    app = web.Application(middlewares=[explain_failures])
    app.add_routes(routes)
    app.cleanup_ctx.append(while_serving)
    opened = f"The shop is open: {URL}/"
    try:
        web.run_app(app, host="127.0.0.1", port=PORT, print=lambda _: print(opened, flush=True))
    except OSError as error:
        sys.exit(f"The shop can't use port {PORT}: {error.strerror}")
