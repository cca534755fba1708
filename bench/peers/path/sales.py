"""The three routes of a sale, for the peers in Python."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import asyncpg
from aiohttp import web

CONNECTIONS = 16
_TEXT = Path(__file__).with_name("statements.sql").read_text()
SQL = dict(part.split("\n", 1) for part in re.split("(?m)^-- name: ", _TEXT)[1:])


async def open_pool() -> Any:
    async def keep_session(_: object) -> None:
        """Spare the round trip with which the pool would reset a connection after each use."""

    url = os.environ["DATABASE_URL"]
    return await asyncpg.create_pool(
        url, min_size=CONNECTIONS, max_size=CONNECTIONS, reset=keep_session
    )


async def serve(
    pool: Any,
    schedule: Callable[[str, datetime], Awaitable[None]],
    on_paid: Callable[[str], None] = lambda order_id: None,
) -> None:
    async def write(statement: str, *values: object) -> web.Response:
        wrote = await pool.execute(SQL[statement], *values) != "INSERT 0 0"
        return web.json_response({}, status=201 if wrote else 409)

    async def create(request: web.Request) -> web.Response:
        order = await request.json()
        due = datetime.fromisoformat(order["expires_at"])
        terms = (order["amount"], order["currency"], round(due.timestamp() * 1000))
        if checkout := order.get("attempt"):
            name = (checkout["provider"], checkout["reference"])
            response = await write("create_with_attempt", order["id"], *terms, *name)
        else:
            response = await write("create", order["id"], *terms)
        await schedule(order["id"], due)
        return response

    async def attempt(request: web.Request) -> web.Response:
        id_, body = request.match_info["id"], await request.json()
        return await write("attempt", id_, body["provider"], body["reference"])

    async def pay(request: web.Request) -> web.Response:
        id_, body = request.match_info["id"], await request.json()
        on_paid(id_)
        return await write("pay", id_, body["provider"], body["reference"], body["amount"])

    app = web.Application()
    app.router.add_post("/v1/orders", create)
    app.router.add_post("/v1/orders/{id}/attempts", attempt)
    app.router.add_post("/v1/orders/{id}/payments", pay)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", int(os.environ["PORT"])).start()
    print("ready", flush=True)
    await asyncio.Event().wait()
