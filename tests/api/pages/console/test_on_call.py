"""Signing in, the overview and the webhooks, as whoever is on call meets them."""

import re

import pytest
from aiohttp import web
from playwright.sync_api import expect

from tests.support.browser import Visit
from tests.support.calls import create, ended, ok, overdue
from tests.support.console import (
    MARKUP,
    downloaded,
    execute,
    failed_webhooks,
    go,
    owed,
    press,
    rows,
    sign_in,
    toast,
    unmatched,
)
from tests.support.processes import API_KEY, READ_KEY
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow


def test_a_key_is_asked_for_once_and_never_put_in_an_address(browser, system):
    with Visit(browser) as visit:
        page = visit.page
        page.goto(f"{system.api.url}/dashboard")
        for wrong in ("not-the-key-0123456789", "钥匙"):
            sign_in(page, wrong)
            expect(page.get_by_role("alert")).to_contain_text("doesn't know this key")
        sign_in(page, API_KEY)
        expect(page.get_by_role("heading", name="All clear")).to_be_visible()
        page.reload()
        expect(page.locator("#processes")).to_contain_text(f"pid {system.worker.pid}")

        page.get_by_role("button", name="Sign out").click()
        assert f"pid {system.worker.pid}" not in page.content()
        page.reload()
        expect(page.get_by_label("API key")).to_be_focused()
        assert [url for url in visit.requests if API_KEY in url] == []
        assert visit.requests_outside(system.api.url) == []


def test_a_revoked_key_returns_to_sign_in(signed_in, system):
    page = signed_in(key=READ_KEY).page
    stranger = {"Authorization": "Bearer no-longer-in-the-settings"}
    page.route("**/v1/**", lambda route: route.continue_(headers=stranger))
    expect(page.get_by_role("alert")).to_contain_text("no longer accepted")
    expect(page.locator("#board")).to_be_hidden()
    assert page.evaluate("localStorage.length") == 0


def test_it_shows_the_figures_of_stats_behind_a_path_prefix(browser, system, client):
    ended(client, create(client, expires_in=0.05))
    create(client, expires_in="30m")
    wait_for(lambda: ok(client.get("/v1/stats?minutes=60"))["lateness_ms"]["count"])
    prefix = f"{system.api.url}/ops/"

    def strip_prefix(route):
        route.fulfill(response=route.fetch(url=route.request.url.replace("/ops/", "/", 1)))

    with Visit(browser) as visit:
        page = visit.page
        page.route(f"{prefix}**", strip_prefix)
        page.goto(f"{prefix}dashboard")
        sign_in(page, READ_KEY)
        page.get_by_text("60 minutes", exact=True).click()
        expect(page.locator("#traffic rect.created")).to_have_count(60)
        stats = ok(client.get("/v1/stats?minutes=60"))
        for chart, series, field in (
            ("traffic", "orders", "cancelled"),
            ("ahead", "deadlines_ahead", "orders"),
        ):
            total = sum(minute[field] for minute in stats[series])
            expect(page.locator(f"#{chart} li.{field} b")).to_have_text(str(total))
            assert page.locator(f"#{chart} rect.{field}:not([height='0'])").count() > 0
        for panel in ("#lateness", "#latency"):
            names = ["Average", "TP50", "TP99", "TP999", "Maximum"]
            expect(page.locator(f"{panel} dt")).to_have_text(names)
            expect(page.locator(f"{panel} dd")).to_have_text([re.compile(r"^[\d.]+ m?s$")] * 5)
        pending = page.locator("#tiles .card", has_text="Pending orders")
        expect(pending.locator(".figure")).to_have_text("1")
        pending.click()
        expect(rows(page)).to_contain_text(["Pending"])
        assert [order["status"] for order in downloaded(page)] == ["pending"]
        assert (visit.requests_outside(prefix), visit.errors) == ([], [])
        page.unroute_all(behavior="ignoreErrors")


def test_the_overview_links_to_whatever_needs_a_person(signed_in, system, client):
    order, payment = owed(client), unmatched(system, 500)
    page = signed_in().page
    expect(page.locator("#verdict")).to_contain_text("1 refund to pay back")
    expect(page.get_by_role("heading", name="Worth a look")).to_be_visible()
    page.get_by_role("link", name="See the payments").click()
    expect(page.locator("#view h1")).to_have_text("Unmatched payments")
    expect(rows(page)).to_contain_text([payment])
    page.go_back()
    page.get_by_role("link", name="See the refunds").click()
    expect(rows(page)).to_contain_text([order["id"]])


def test_a_pause_has_a_banner_and_is_why_an_order_is_still_pending(signed_in, client):
    page = signed_in().page
    press(page, "Pause timeouts")
    page.get_by_label("Note").fill(MARKUP)
    press(page, "Pause")
    expect(page.locator("#pause")).to_contain_text(MARKUP)
    expect(page.locator("#verdict")).to_contain_text("Timeouts are paused")

    order = overdue(client)
    go(page, "orders?overdue=true")
    expect(rows(page)).to_have_count(1)
    page.get_by_role("link", name=order["id"]).click()
    expect(page.locator("#story")).to_contain_text(re.compile("still pending.*are paused"))
    press(page, "Resume")
    press(page, "Resume timeouts")
    expect(page.locator("#pause")).to_be_hidden()
    assert ended(client, order)["cancel_reason"] == "timeout"


def test_a_dead_receiver_is_a_warning_and_gets_all_that_waits_when_it_is_back(
    signed_in, system, client
):
    [failed] = failed_webhooks(system, 1)
    system.shop.answer = lambda received: web.Response(status=503)
    orders = [failed, *(create(client) for _ in range(12))]
    page = signed_in().page
    expect(page.locator("#verdict")).to_contain_text(re.compile("has taken no event.*HTTP 503"))
    page.get_by_role("link", name="See the webhooks").first.click()
    expect(page.locator("#receivers")).to_contain_text(re.compile("Down.*1 failed.*HTTP 503"))
    page.get_by_label("Status").select_option("Failed")
    expect(page.locator("#deliveries tbody tr")).to_have_text([re.compile(failed["id"])])
    assert [each["order_id"] for each in downloaded(page)] == [failed["id"]]

    system.shop.answer, system.shop.received = lambda received: None, []
    press(page, "Resend all")
    expect(page.locator("#receivers")).to_contain_text(re.compile("Working.*0 waiting, 0 failed"))
    wait_for(lambda: all(system.shop.about(order["id"]) for order in orders))


def test_a_refused_webhook_about_no_order_is_listed_with_no_link(signed_in, system, client):
    system.shop.answer = lambda received: web.Response(
        status=200 if received.body["data"]["order"] else 400
    )
    ok(client.post(f"/v1/payments/{unmatched(system, 500)}/dismiss"))
    visit = signed_in("webhooks")
    row = rows(visit.page).filter(has_text="payment.dismissed").last
    expect(row.get_by_role("button", name="Resend payment.dismissed", exact=True)).to_be_visible()
    assert (row.get_by_role("link").count(), visit.errors) == (0, [])


def test_a_resend_to_a_receiver_that_is_gone_says_what_to_do(signed_in, system, client):
    [order] = failed_webhooks(system, 1)
    page = signed_in("webhooks").page
    refusal = {"code": "receiver_not_configured", "detail": "Replay with `to_receiver_id`."}
    page.route("**/replay", lambda route: route.fulfill(status=409, json=refusal))
    press(page, f"Resend order.created for order {order['id']}")
    expect(toast(page)).to_contain_text("Refused. This receiver is no longer in WEBHOOK_URLS.")


def test_an_order_that_fails_to_end_is_listed_with_its_error(signed_in, system, client):
    rule = "ALTER TABLE orders {} CONSTRAINT broken"
    execute(system, rule.format("ADD") + " CHECK (id <> 'stuck' OR status = 'pending')")
    create(client, id="stuck", expires_in=0.05)
    try:
        page = signed_in("failing").page
        expect(rows(page)).to_contain_text([re.compile("stuck.*broken", re.S)])
        assert [row["order_id"] for row in downloaded(page)] == ["stuck"]
    finally:
        execute(system, rule.format("DROP"))


def test_when_the_database_or_the_api_stops_answering_it_says_so_until_they_do(signed_in, system):
    page = signed_in().page
    verdict = page.locator("#verdict")
    system.wire.tap = lambda *_: False
    try:
        expect(verdict).to_contain_text(re.compile("is not answering.*database", re.I))
        expect(page).to_have_title(re.compile("not answering"))
        page.context.set_offline(True)
        expect(verdict).to_contain_text("The API can't be reached")
    finally:
        system.wire.tap = None
    page.context.set_offline(False)
    expect(verdict).to_contain_text("All clear")


def test_when_every_worker_has_died_the_page_says_to_act_now(signed_in, system, client):
    """It leaves no worker, so it comes last."""
    page = signed_in().page
    expect(page.get_by_role("heading", name="All clear")).to_be_visible()
    system.worker.kill()
    create(client, expires_in=0.05)
    execute(system, "UPDATE processes SET seen_at = seen_at - 5000 WHERE role = 'worker'")
    expect(page.locator("#announcement")).to_contain_text("No worker is running")
    expect(page.locator("#verdict")).to_contain_text("1 order is overdue")
    expect(page).to_have_title(re.compile("^Act now"))
