"""Held orders: finding out why, and releasing or extending them."""

import re

import pytest
from aiohttp import web
from playwright.sync_api import expect

from tests.support.browser import PHONE
from tests.support.calls import create, listed, ok, read, unique, update
from tests.support.console import MARKUP, downloaded, go, press, rows, toast
from tests.support.processes import READ_KEY
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow


def held(system, client, said, provider="bank"):
    """Return an order whose close hook says this, or fails for None."""

    def answer(received):
        status = received.body["order"]["metadata"]["said"]
        return web.json_response({"status": status}, status=200 if status else 400)

    system.bank.answer = answer
    order = create(client, description=MARKUP, metadata={"said": said})
    attempt = {"provider": provider, "reference": unique()}
    ok(client.post(f"/v1/orders/{order['id']}/attempts", json=attempt), 201)
    ok(update(client, order, expires_in=0))
    wait_for(lambda: listed(client, "/v1/events", order_id=order["id"], type="order.held"))
    return order


def test_the_warning_leads_to_the_held_orders_which_only_a_full_key_releases(
    signed_in, system, client
):
    one, other, debit = (held(system, client, said) for said in (None, None, "processing"))
    elsewhere = held(system, client, None, provider="wallet")
    reader = signed_in("held", key=READ_KEY, **PHONE).page
    expect(rows(reader.locator("#held"))).to_have_count(4)
    assert reader.get_by_role("button", name="Release").count() == 0
    assert reader.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
    reader.context.close()

    visit = signed_in()
    page, dialog = visit.page, visit.page.get_by_role("dialog")
    page.locator("[data-key=orders_held]").get_by_role("link").click()
    page.locator("#reasons").get_by_role("link", name="Waiting for the provider").click()
    expect(rows(page.locator("#held"))).to_have_text([re.compile(r"<b>.*for \d+ sec.*400")] * 3)
    assert [row["id"] for row in downloaded(page)] == [o["id"] for o in (one, other, elsewhere)]

    press(page, f"Release order {one['id']}")
    expect(dialog).to_contain_text("may have been paid")
    page.get_by_label("Note").fill("The bank rang")
    press(page, "Release the order")
    expect(toast(page)).to_have_text("Released 1 order.")
    assert read(client, one)["cancel_note"] == "The bank rang"

    press(page, "Release all under Waiting for the provider")
    expect(dialog).to_contain_text("may have been paid")
    page.get_by_label("Only at this provider").fill("bank")
    press(page, "Release them all")
    expect(rows(page.locator("#held"))).to_have_text([re.compile(elsewhere["id"])])
    statuses = [read(client, each)["status"] for each in (other, debit, elsewhere)]
    assert (statuses, visit.errors) == (["cancelled", "pending", "pending"], [])


def test_an_order_explains_its_hold_and_is_extended_but_not_released_in_a_pause(
    signed_in, system, client
):
    order = held(system, client, "processing")
    visit = signed_in(f"order={order['id']}")
    page, dialog = visit.page, visit.page.get_by_role("dialog")
    expect(page.locator("#story")).to_contain_text(re.compile("slow method.*held since.*next try"))
    expect(page.locator(".timeline b")).to_contain_text(["Payment on its way", "Held"])
    expect(page.locator("#checkouts")).to_contain_text("Processing")

    press(page, "Release")
    ok(client.post("/v1/pause", json={"expires_in": "1h"}))
    press(page, "Release the order")
    expect(dialog).to_contain_text(re.compile("Nothing was released.*during a pause", re.S))
    press(page, "Close")
    go(page, "held?held_by=payment_processing")
    expect(page.locator("#view")).to_contain_text(re.compile(f"during a pause.*{order['id']}"))
    assert page.get_by_role("button", name="Release").count() == 0

    ok(client.delete("/v1/pause"))
    go(page, f"order={order['id']}")
    press(page, "Extend")
    press(dialog, "Extend")
    expect(page.locator("#story")).to_contain_text("will wait for it, even past its deadline")
    assert (read(client, order)["held_by"], visit.errors) == (None, [])
