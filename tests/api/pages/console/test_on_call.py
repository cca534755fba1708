"""Signing in, the overview and the webhooks, as whoever is on call meets them."""

import re

import pytest
from aiohttp import web
from playwright.sync_api import expect

from tests.support.browser import Visit
from tests.support.calls import create, ended, listed, ok, overdue, read, seconds_between
from tests.support.console import (
    FOR_PROGRAMS,
    MARKUP,
    NAME,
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
        page.evaluate("localStorage.setItem('orderclock key for /dashboard', 'left by 0.2.0')")
        page.reload()
        expect(page).to_have_title(f"All clear · Overview · {NAME} · orderclock")
        expect(page.get_by_role("banner")).to_contain_text(NAME)
        assert page.evaluate("[localStorage.length, sessionStorage.length]") == [0, 0]
        expect(page.locator("#processes")).to_contain_text(f"pid {system.worker.pid}")

        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_label("API key")).to_be_focused()
        assert f"pid {system.worker.pid}" not in page.content()
        page.reload()
        expect(page.get_by_label("API key")).to_be_focused()
        assert [url for url in visit.requests if API_KEY in url] == []
        assert visit.requests_outside(system.api.url) == []


def test_a_revoked_key_returns_to_sign_in(signed_in, system):
    page = signed_in(key=system.deployment.key("leaver", "admin")).page
    system.deployment.run("keys", "revoke", "leaver")
    expect(page.get_by_role("alert")).to_contain_text("no longer accepted")
    expect(page.locator("#board")).to_be_hidden()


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
    expect(page.locator("#verdict")).not_to_contain_text(re.compile(FOR_PROGRAMS))
    page.get_by_role("link", name="See the payments").click()
    expect(page.locator("#view h1")).to_have_text("Unmatched payments")
    expect(rows(page)).to_contain_text([payment])
    page.go_back()
    page.get_by_role("link", name="See the refunds").click()
    expect(rows(page)).to_contain_text([order["id"]])


def test_a_pause_has_a_banner_and_is_why_an_order_is_still_pending(signed_in, system, client):
    page = signed_in().page
    press(page, "Pause timeouts")
    page.get_by_label("Note").fill(MARKUP)
    press(page, "Pause")
    expect(page.locator("#pause")).to_contain_text(MARKUP)
    expect(page.locator("#verdict")).to_contain_text("Timeouts are paused")

    order = overdue(client)
    tile = page.locator("#tiles .card", has_text="Overdue or held")
    expect(tile.locator("dd")).to_have_text(["1", "held by the pause"])
    tile.click()
    expect(rows(page)).to_have_count(1)
    page.get_by_role("link", name=order["id"]).click()
    expect(page.locator("#story")).to_contain_text(re.compile("still pending.*are paused"))

    go(page, "orders?overdue=true")
    expect(rows(page)).to_have_count(1)
    execute(system, "ALTER TABLE orders ADD CONSTRAINT slow CHECK (status = 'pending') NOT VALID")
    press(page, "Resume")
    press(page, "Resume timeouts")
    expect(page.locator("#pause")).to_be_hidden()
    execute(system, "ALTER TABLE orders DROP CONSTRAINT slow")  # it ends after the list's reload
    expect(page.locator("#view")).to_contain_text("No order matches")
    assert ended(client, order)["cancel_reason"] == "timeout"


def test_a_pause_is_lengthened_and_an_old_form_leaves_a_newer_pause_alone(signed_in, client):
    page = signed_in().page
    dialog = page.get_by_role("dialog")
    press(page, "Pause timeouts")
    theirs = ok(client.post("/v1/pause", json={"expires_in": "23h", "note": "The bank is down"}))
    order = overdue(client)
    press(dialog, "Pause")
    expect(dialog).to_contain_text(re.compile("changed nothing.*The bank is down"))
    assert ok(client.get("/v1/pause")) == theirs
    press(dialog, "Close")

    press(page, "Make it longer")
    dialog.get_by_label("By").select_option("4 hours")
    press(dialog, "Lengthen the pause")
    expect(dialog).to_contain_text("24 hours from now at the latest")
    dialog.get_by_label("By").select_option("30 minutes")
    press(dialog, "Lengthen the pause")
    expect(toast(page)).to_contain_text("Timeouts are paused until")
    longer = ok(client.get("/v1/pause"))
    assert seconds_between(theirs["expires_at"], longer["expires_at"]) == 1800
    assert (longer["note"], read(client, order)["status"]) == ("The bank is down", "pending")


def test_a_receiver_that_refuses_every_event_is_counted_and_is_not_all_clear(
    signed_in, system, client
):
    system.shop.answer = lambda received: web.Response(status=401)
    last = [create(client) for _ in range(3)][-1]
    wait_for(lambda: system.shop.about(last["id"]))
    waiting = len(listed(client, "/v1/deliveries"))  # with any that the test before left
    page = signed_in().page
    expect(page.get_by_role("link", name="See the webhooks")).to_be_visible()
    expect(page.locator("#webhooks-badge")).to_have_text(f"{waiting} waiting")
    page.get_by_role("link", name="Waiting webhooks").click()
    expect(rows(page.locator("#deliveries"))).to_have_count(waiting)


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


def test_a_receiver_that_is_gone_stands_out_and_its_backlog_is_moved(signed_in, system, client):
    [order] = failed_webhooks(system, 1)
    gone = "'00000000000000aa'"
    execute(
        system,
        "CREATE TEMP TABLE old AS SELECT * FROM receivers LIMIT 1;"
        f"UPDATE old SET id = {gone}, url = 'http://old.example/hook';"
        f"INSERT INTO receivers SELECT * FROM old; UPDATE deliveries SET receiver_id = {gone}",
    )
    system.shop.answer, system.shop.received = lambda received: None, []
    page = signed_in("webhooks").page
    expect(rows(page).filter(has_text="Not configured")).to_contain_text("1 failed")
    expect(rows(page.locator("#deliveries"))).to_contain_text(["No receiver"])
    assert page.get_by_role("button", name="Resend order").count() == 0
    press(page, "Move the webhooks for http://old.example/hook")
    press(page, "Move them")
    wait_for(lambda: system.shop.about(order["id"]))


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
