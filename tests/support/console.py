"""Working the console in Chromium, and giving it rows to show."""

import csv
import subprocess
from datetime import datetime

import pytest
from aiohttp import web

from app.orders.models import new_id
from tests.support.calls import (
    cancel,
    create,
    listed,
    ok,
    refunds,
    report,
    unique,
)
from tests.support.servers import find_program
from tests.support.waiting import wait_for

NAME = "Brand A, staging"
FOR_PROGRAMS = r"/v1/|minor unit|\b(expires_at|held_by|order_id|attempts_unverified)\b"
MARKUP = '</script><img src=x onerror="document.title=1"> <b>bold</b> & more'


def sign_in(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def go(page, address):
    """Return once the page has left the view that it had."""
    script = """address => location.hash === `#${address}` || new Promise((arrived) => {
        addEventListener("hashchange", () => arrived(), { once: true });
        location.hash = address;
    })"""
    page.evaluate(script, address)


def search(page, text):
    page.get_by_role("searchbox").fill(text)
    page.keyboard.press("Enter")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def toast(page):
    return page.get_by_role("status")


def rows(page):
    return page.locator("table.list tbody tr")


def tab_to(target):
    """Press Tab or Shift+Tab, whichever leads there."""
    way = """element => element === document.activeElement ? null
        : document.activeElement.compareDocumentPosition(element) & 2 ? "Shift+Tab" : "Tab" """
    for _ in range(60):
        if not (key := target.evaluate(way)):
            return
        target.page.keyboard.press(key)
    pytest.fail(f"Tab never reaches {target}")


def downloaded(page, part="#view"):
    with page.expect_download() as download:
        press(page.locator(part), "Download CSV")
    text = download.value.path().read_text(encoding="utf-8")
    assert text.startswith("\ufeff")
    return list(csv.DictReader(text[1:].splitlines()))


def statuses(client, *orders):
    return [refund["status"] for order in orders for refund in refunds(client, order)]


def execute(system, sql):
    subprocess.run([find_program("psql"), system.database_url, "-qXc", sql], check=True)


def owed(client, amount=1000, currency="USD", **fields):
    """Return an order that was paid after it was cancelled."""
    order = create(client, amount=amount, currency=currency, **fields)
    ok(cancel(client, order))
    ok(report(client, order, amount=amount, currency=currency), 201)
    return order


def unmatched(system, amount):
    """Return the id of a payment for no order, which is its reference too."""
    id_ = new_id("pay_")
    execute(
        system,
        "INSERT INTO payments"
        " (id, provider, reference, amount, currency, paid_at, recorded_at, outcome)"
        f" VALUES ('{id_}', 'stripe', '{id_}', {amount}, 'USD', 0, 0, 'unmatched')",
    )
    return id_


def backdate(system, order, created_at, paid_after=0, hold=900):
    start = int(datetime.fromisoformat(created_at).timestamp() * 1000)
    paid_at = start + paid_after * 1000
    execute(
        system,
        f"UPDATE orders SET created_at = {start}, expires_at = {start + hold * 1000},"
        f" paid_at = CASE status WHEN 'paid' THEN {paid_at} END WHERE id = '{order['id']}';"
        f"UPDATE payments SET paid_at = {paid_at} WHERE order_id = '{order['id']}'",
    )


def failed_webhooks(system, count):
    """Return orders whose one event is out of retries. The shop goes on refusing those events."""
    client, ids = system.api.client, [unique() for _ in range(count)]

    def refuse_only_theirs(received):
        if (received.body["data"]["order"] or {}).get("id") in ids:
            return web.Response(status=503, headers={"Retry-After": "3600"})
        return None

    def refused():
        return {d["order_id"] for d in listed(client, "/v1/deliveries") if d["last_error"]}

    system.shop.answer = refuse_only_theirs
    orders = [create(client, id=id_) for id_ in ids]
    wait_for(lambda: refused() == set(ids), 30)
    execute(system, "UPDATE deliveries SET next_at = NULL WHERE last_error IS NOT NULL")
    return orders
