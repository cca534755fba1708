"""Just enough of Stripe Checkout to try the shop with no account."""

import hmac
import json
import logging
import os
import time
from pathlib import Path
from typing import Any
from uuid import uuid4

from aiohttp import ClientError, ClientSession, web

from examples.pages import message, page

FILE = Path("pretend-stripe.json")

sessions: dict[str, dict[str, Any]] = json.loads(FILE.read_text()) if FILE.exists() else {}
routes = web.RouteTableDef()


def save() -> None:
    draft = FILE.with_suffix(".new")
    draft.write_text(json.dumps(sessions))
    draft.replace(FILE)


def find(request: web.Request) -> dict[str, Any]:
    if session := sessions.get(request.match_info["id"]):
        return session
    error = {"code": "resource_missing", "message": "There is no such checkout."}
    raise web.HTTPNotFound(text=json.dumps({"error": error}), content_type="application/json")


@routes.post("/v1/checkout/sessions")
async def create(request: web.Request) -> web.Response:
    form, session_id = await request.post(), f"cs_{uuid4().hex}"
    price = int(str(form["line_items[0][price_data][unit_amount]"]))
    sessions[session_id] = {
        "id": session_id,
        "mode": "payment",
        "status": "open",
        "payment_status": "unpaid",
        "payment_intent": None,
        "amount_subtotal": price,
        "amount_total": price,
        "currency": form["line_items[0][price_data][currency]"],
        "client_reference_id": form["client_reference_id"],
        "success_url": form["success_url"],
        "url": f"{request.url.origin()}/pay/{session_id}",
    }
    save()
    return web.json_response(sessions[session_id])


@routes.get("/v1/checkout/sessions/{id}")
async def read(request: web.Request) -> web.Response:
    return web.json_response(find(request))


@routes.post("/v1/checkout/sessions/{id}/expire")
async def expire(request: web.Request) -> web.Response:
    session = find(request)
    if session["status"] != "open":
        return web.json_response({"error": {"type": "invalid_request_error"}}, status=400)
    session["status"] = "expired"
    save()
    return web.json_response(session)


@routes.get("/pay/{id}")
async def show_page(request: web.Request) -> web.Response:
    return page("checkout.html", session=find(request))


@routes.post("/pay/{id}")
async def pay(request: web.Request) -> web.Response:
    """Pay at once, start a slow debit, or let that debit arrive."""
    session, slowly = find(request), "slowly" in await request.post()
    if session["status"] == "expired":
        return message(request, 409, "This checkout is expired.", session["success_url"])
    if session["payment_status"] == "unpaid":
        kind = "completed" if session["status"] == "open" else "async_payment_succeeded"
        session.update(status="complete", payment_status="unpaid" if slowly else "paid")
        session["payment_intent"] = session["payment_intent"] or f"pi_{uuid4().hex}"
        save()
        if kind == "completed" or not slowly:
            await call_back(f"checkout.session.{kind}", session)
    response = page("checkout.html", session=session)
    if not slowly:
        response.headers["Refresh"] = f"1; url={session['success_url']}"
    return response


@routes.post("/pay/{id}/fail")
async def fail(request: web.Request) -> web.Response:
    session = find(request)
    if (session["status"], session["payment_status"]) == ("complete", "unpaid"):
        session["status"] = "expired"  # Stripe would say so in the PaymentIntent, which this lacks
        save()
        await call_back("checkout.session.async_payment_failed", session)
    raise web.HTTPSeeOther(session["success_url"])


async def call_back(kind: str, session: dict[str, Any]) -> None:
    now = int(time.time())
    event = {"id": f"evt_{uuid4().hex}", "type": kind, "created": now}
    body = json.dumps(event | {"livemode": False, "data": {"object": session}})
    secret = os.environ["ORDERCLOCK_STRIPE_WEBHOOK_SECRET"]
    digest = hmac.digest(secret.encode(), f"{now}.{body}".encode(), "sha256")
    url = f"{os.environ['SHOP_ORDERCLOCK_URL']}/v1/providers/stripe"
    headers = {"Stripe-Signature": f"t={now},v1={digest.hex()}"}
    try:
        async with ClientSession(raise_for_status=True) as http:
            await http.post(url, data=body, headers=headers)
    except ClientError as error:
        logging.warning("The callback was lost, so orderclock will have to ask: %s", error)


if __name__ == "__main__":
    app = web.Application()
    app.add_routes(routes)
    web.run_app(app, host="127.0.0.1", port=int(os.environ["PRETEND_STRIPE_PORT"]), print=None)
