"""The countdown page as a buyer meets it, on a phone."""

import re
import sqlite3
import threading
import time
from contextlib import ExitStack, closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.browser import PHONE, Visit
from tests.support.calls import (
    cancel,
    create,
    extend,
    ok,
    overdue,
    pay,
    read,
    refunds,
    report,
    update,
)

pytestmark = pytest.mark.slow

# Counts the page's requests, and lets a test wait until the last has been read.
COUNT_REQUESTS = """
    const realFetch = fetch;
    window.asked = 0;
    window.fetch = (...args) => (asked++, window.answered = realFetch(...args).then(async (r) => {
        const body = await r.json();
        return { ok: r.ok, json: async () => body };
    }));
"""


@pytest.fixture
def phone(browser):
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(Visit(browser, **PHONE | options))


@pytest.fixture
def shop():
    """Another origin: a shop's own pages."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.referrers[self.path] = self.headers["Referer"]
            reply = httpx.Response(200, html="<h1>Shop</h1>")
            self.send_response_only(reply.status_code)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.referrers = f"http://127.0.0.1:{server.server_port}", {}
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


def opened(visit, order, stop_clocks=False):
    """With its clocks stopped, a page's timers fire only as the test runs them."""
    if stop_clocks:
        visit.page.clock.install(time=time.time() - 3600)
        visit.page.clock.pause_at(time.time())
    visit.page.goto(order["countdown_url"])
    return visit.page


def set_hidden(page, *states):
    """Go through the states in one step, so that no answer can arrive between two of them."""
    page.evaluate(
        """(states) => states.forEach((value) => {
            Object.defineProperty(document, "hidden", { value, configurable: true });
            document.dispatchEvent(new Event("visibilitychange"));
        })""",
        list(states),
    )


def run_clocks(page, seconds):
    for _ in range(seconds):
        page.clock.run_for(1000)
        page.evaluate("window.answered?.then(() => {})")


def assert_on_the_servers_time(page, client, order):
    before = read(client, order)["remaining_ms"] / 1000
    minutes, seconds = map(int, page.inner_text("#digits").split(":"))
    after = read(client, order)["remaining_ms"] / 1000
    # The digits round up, so each stands for the second whose middle lies half a second below.
    assert after - 1 <= minutes * 60 + seconds - 0.5 <= before + 1


@pytest.mark.parametrize(("end", "title"), [(pay, "Paid"), (cancel, "Order cancelled")])
def test_it_shows_the_end_without_a_reload_or_an_outside_request(phone, client, end, title):
    visit, order = phone(), create(client, payment_url="https://shop.test/pay")
    page = opened(visit, order)
    expect(page.get_by_role("link", name="Pay now")).to_be_in_viewport()
    end(client, order).raise_for_status()
    expect(page.locator("h1")).to_have_text(title)
    expect(page.get_by_role("status")).to_contain_text(title)
    expect(page.locator("#pay")).to_be_hidden()
    expect(page.get_by_role("timer")).to_be_hidden()
    assert visit.requests.count(order["countdown_url"]) == 1
    assert visit.requests_outside(f"{client.base_url}/c/") == visit.errors == []


def test_it_shows_an_extension_and_a_part_payment_in_chinese(phone, client):
    order = create(client, currency="CNY")
    page = opened(phone(locale="zh-CN"), order)
    expect(page.locator("#extended")).to_be_hidden()
    ok(report(client, order, amount=400, currency="CNY"), 201)
    ok(extend(client, order, expires_in="2d3h30m"))
    expect(page.locator("#extended")).to_be_visible()
    expect(page.locator("#days")).to_have_text("2天")
    expect(page.locator("#digits")).to_have_text(re.compile(r"03:29:\d\d"))
    expect(page.locator("#due dd")).to_have_text("¥6.00")
    page.locator("summary").click()
    page.get_by_role("link", name="English").click()
    expect(page.locator("#days")).to_have_text("2 days")


def test_it_follows_each_change_to_the_order(phone, client):
    visit, order = phone(), create(client)
    page = opened(visit, order)
    button, url = page.get_by_role("link", name="Pay now"), "https://shop.test/pay?coupon=1"
    expect(button).to_be_hidden()
    ok(extend(client, order, expires_in="30m"))
    expect(page.locator("#extended")).to_be_visible()

    terms = {"amount": 750, "description": "<b>Coupon</b>", "payment_url": url}
    ok(update(client, order, expires_in="5m", **terms))
    expect(page.locator("#amount")).to_have_text("$7.50")
    expect(page.get_by_text("<b>Coupon</b>")).to_be_visible()
    expect(button).to_have_attribute("href", url)
    expect(page.locator("#shortened")).to_be_visible()
    expect(page.locator("#extended")).to_be_hidden()
    assert_on_the_servers_time(page, client, order)

    ok(update(client, order, amount=0, description=None, payment_url=None))
    expect(page.locator("h1")).to_have_text("Waiting for you to confirm")
    expect(page.locator("#description")).to_be_hidden()
    expect(page.locator("#pay")).to_be_hidden()
    assert "pay" not in page.inner_text("main").lower()

    ok(update(client, order, amount=750))
    ok(report(client, order, amount=400), 201)
    ok(update(client, order, amount=400))
    expect(page.locator("h1")).to_have_text("Paid")
    expect(page.locator("#amount")).to_have_text("$4.00")
    assert (visit.requests.count(order["countdown_url"]), visit.errors) == (1, [])


@pytest.mark.parametrize(
    ("locale", "button", "done", "to_pay"),
    [("en-US", "Confirm now", "Confirmed", "pay"), ("zh-CN", "立即确认", "订单已确认", "付")],
)
def test_a_free_order_is_confirmed_and_never_paid(phone, client, locale, button, done, to_pay):
    order = create(client, amount=0, payment_url="https://shop.test/confirm")
    without_script = opened(phone(locale=locale, java_script_enabled=False), order)
    page = opened(phone(locale=locale), order)
    for each in (without_script, page):
        expect(each.get_by_role("link", name=button)).to_be_visible()
        assert to_pay not in each.inner_text("main").lower()
    ok(pay(client, order), 201)
    expect(page.locator("h1")).to_have_text(done)


def test_at_zero_it_is_checking_until_the_server_decides(phone, client):
    order = create(client, expires_in=2, payment_url="https://shop.test/pay")
    page = opened(phone(), order)
    expect(page.locator("h1")).to_have_text("Checking payment")
    expect(page.locator("#pay")).to_be_hidden()
    for _ in range(2):
        page.wait_for_event("requestfinished")
    assert page.inner_text("h1") == "Checking payment"
    ok(report(client, order), 201)  # too late, which ends the order
    expect(page.locator("#hint")).to_contain_text("The time to pay ran out")


@pytest.mark.parametrize("hours_off", [1, -1])
def test_a_phone_that_is_an_hour_off_counts_on_the_servers_time(phone, client, hours_off):
    visit, order = phone(), create(client, expires_in="15m")
    visit.page.add_init_script(f"""
        const Real = Date, now = () => Real.now() + {hours_off * 3_600_000};
        window.Date = class extends Real {{
            constructor(time = now()) {{ super(time); }}
            static now = now;
        }};
    """)
    page = opened(visit, order)
    assert_on_the_servers_time(page, client, order)
    page.wait_for_event("requestfinished")
    assert_on_the_servers_time(page, client, order)


@pytest.mark.parametrize("cue", ["the tab is shown", "the wall clock jumps"])
def test_after_five_minutes_asleep_it_catches_up(phone, client, database_file, cue):
    order = create(client, expires_in="15m")
    page = opened(phone(), order, stop_clocks=True)
    with closing(sqlite3.connect(database_file)) as database, database:
        five_minutes_pass = "UPDATE orders SET expires_at = expires_at - 300000 WHERE id = ?"
        database.execute(five_minutes_pass, [order["id"]])
    if cue == "the tab is shown":
        set_hidden(page, False)
    else:
        page.clock.set_system_time(time.time() + 300)
        page.clock.run_for(1000)  # less than the pause between polls
    expect(page.locator("#digits")).to_have_text(re.compile(r"10:00|09:[45]\d"))


def test_offline_a_clock_that_is_set_forward_never_makes_the_time_run_out(phone, client):
    visit = phone()
    page = opened(visit, create(client, expires_in="15m"), stop_clocks=True)
    visit.context.set_offline(True)
    page.clock.set_system_time(page.evaluate("Date.now()") / 1000 + 3600)
    page.clock.run_for(1000)
    expect(page.locator("h1")).to_have_text("We can't check your order just now")
    expect(page.get_by_role("timer")).to_be_hidden()
    visit.context.set_offline(False)
    expect(page.locator("h1")).to_have_text("Waiting for payment")
    expect(page.locator("#digits")).to_have_text(re.compile(r"15:00|14:\d\d"))


def test_a_deadline_that_passes_in_a_pause_leaves_the_button(phone, client):
    ok(client.post("/v1/pause", json={"expires_in": "1h"}))
    try:
        page = opened(phone(), create(client, expires_in=1, payment_url="https://shop.test/pay"))
        expect(page.locator("h1")).to_have_text("Your order is still held")
        expect(page.get_by_role("link", name="Pay now")).to_be_visible()
    finally:
        ok(client.delete("/v1/pause"))


def test_if_its_script_fails_to_load_it_says_so_and_loads_again(phone, client):
    visit, order = phone(), create(client)
    visit.page.route("**/watch.js", lambda route: route.abort(), times=1)
    page = opened(visit, order, stop_clocks=True)
    expect(page.get_by_role("link", name="Refresh")).to_be_visible()
    with page.expect_event("load"):
        page.clock.run_for(5000)
    expect(page.locator("#still")).to_be_hidden()
    ok(pay(client, order), 201)
    page.clock.run_for(2000)
    expect(page.locator("h1")).to_have_text("Paid")


def test_a_page_that_is_left_open_shows_late_money_and_then_its_refund(phone, client):
    order = ok(cancel(client, create(client)))
    page = opened(phone(locale="de-DE"), order, stop_clocks=True)
    expect(page.locator("#hint")).to_contain_text("Falls Ihnen Geld abgebucht wurde")
    ok(report(client, order), 201)
    page.clock.run_for(15_000)
    expect(page.locator("#due_back dd")).to_have_text("10,00\xa0$")
    expect(page.locator("#hint")).to_contain_text("eine Erstattung zusteht")
    ok(client.post(f"/v1/refunds/{refunds(client, order)[0]['id']}/settle"))
    page.clock.run_for(15_000)
    expect(page.locator("#hint")).to_contain_text("wurde erstattet")
    page.reload()
    expect(page.locator("#hint")).to_contain_text("wurde erstattet")


def test_offline_it_counts_on_and_never_ends_the_order_itself(phone, client):
    visit, order = phone(), create(client, expires_in=60)
    page = opened(visit, order, stop_clocks=True)
    visit.context.set_offline(True)
    ok(pay(client, order), 201)
    run_clocks(page, 30)
    expect(page.locator("#offline")).to_be_visible()
    expect(page.locator("#digits")).to_have_text(re.compile(r"00:[23]\d"))
    page.clock.run_for(300_000)
    expect(page.locator("h1")).to_have_text("We can't check your order just now")
    visit.context.set_offline(False)
    expect(page.locator("h1")).to_have_text("Paid")
    expect(page.locator("#offline")).to_be_hidden()


def test_it_asks_seldom_when_the_end_is_far_or_the_tab_hidden_and_never_after(phone, client):
    visit, order = phone(), create(client, expires_in="2d")
    visit.page.add_init_script(COUNT_REQUESTS)
    page = opened(visit, order, stop_clocks=True)

    def asked_in(seconds):
        before = page.evaluate("asked")
        run_clocks(page, seconds)
        return page.evaluate("asked") - before

    assert asked_in(62) >= 20
    assert 1 <= asked_in(40) <= 2
    set_hidden(page, False, True)
    assert asked_in(70) == 1
    ok(pay(client, order), 201)
    set_hidden(page, False)
    expect(page.locator("h1")).to_have_text("Paid")
    assert asked_in(20) == 0


def test_while_a_payment_is_on_its_way_it_has_no_button_and_asks_seldom(
    phone, client, database_file
):
    visit, order = phone(), create(client, payment_url="https://shop.test/pay")
    path, checkout = f"/v1/orders/{order['id']}/attempts", {"provider": "bank"}
    attempt = ok(client.post(path, json=checkout | {"reference": order["id"]}), 201)
    with closing(sqlite3.connect(database_file)) as database, database:
        starts = "UPDATE attempts SET progress = 'processing' WHERE id = ?"
        database.execute(starts, [attempt["id"]])
    visit.page.add_init_script(COUNT_REQUESTS)
    page = opened(visit, order, stop_clocks=True)
    expect(page.locator("h1")).to_have_text("Your payment is on its way")
    expect(page.locator("#pay")).to_be_hidden()
    expect(page.get_by_role("timer")).to_be_hidden()
    run_clocks(page, 6)
    assert page.evaluate("asked") == 1

    ok(client.post(f"{path}/{attempt['id']}/close"))
    page.clock.run_for(5000)
    expect(page.get_by_role("link", name="Pay now")).to_be_visible()


def test_a_screen_reader_is_told_at_the_last_minute_and_not_each_second(phone, client):
    visit = phone()
    visit.page.route("**/status*", lambda route: None)  # unanswered: only the page's clock runs
    page = opened(visit, create(client, expires_in=66), stop_clocks=True)
    page.evaluate("""() => {
        window.told = [];
        const live = document.querySelector("[role=status]");
        new MutationObserver(() => told.push(live.textContent)).observe(live, {childList: true});
    }""")
    run_clocks(page, 15)
    assert page.evaluate("told") == ["1 minute left to pay"]
    assert page.get_by_role("timer").aria_snapshot() == "- timer: Less than a minute left to pay"


@pytest.mark.parametrize(("wish", "moving"), [("reduce", 0), ("no-preference", 1)])
def test_nothing_moves_for_a_buyer_who_asks_for_that(phone, client, wish, moving):
    page = opened(phone(reduced_motion=wish), overdue(client))
    assert page.evaluate("document.getAnimations().length") == moving


def test_the_longest_order_fits_the_narrowest_phone(phone, client):
    terms = {"id": "W" * 64, "amount": 2**53 - 1, "currency": "KWD", "description": "W" * 500}
    order = create(client, **terms, payment_url="https://shop.test/pay")
    page = opened(phone(viewport={"width": 320, "height": 568}), order)
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    assert page.locator("#amount").bounding_box()["height"] < 30  # one line
    expect(page.locator("#pay")).to_be_in_viewport()


def test_without_scripts_it_reloads_at_the_deadline(phone, client):
    page = opened(phone(java_script_enabled=False), create(client, expires_in=2))
    expect(page.locator("h1")).to_have_text("Checking payment")
    expect(page.get_by_role("link", name="Refresh")).to_be_visible()


def test_the_payment_site_never_learns_the_link(phone, client, shop):
    page = opened(phone(), create(client, payment_url=f"{shop.url}/pay?a=1&copy=2"))
    page.get_by_role("link", name="Pay now").click()
    expect(page.locator("h1")).to_have_text("Shop")
    assert shop.referrers["/pay?a=1&copy=2"] is None


def test_a_shops_own_page_can_read_the_status(phone, client, shop):
    page = phone().page
    page.goto(shop.url)
    ask = "url => fetch(url, {headers: {'X-Widget': '1'}}).then((answer) => answer.json())"
    assert page.evaluate(ask, create(client)["countdown_url"] + "/status")["status"] == "pending"
