"""Every page in Chromium, behind an nginx that serves orderclock under a path prefix."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.browser import DESKTOP, PHONE, Visit
from tests.support.calls import create, ok, pay
from tests.support.nginx import Nginx
from tests.support.processes import API_KEY

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def root(site, client):
    """orderclock has no setting that tells it of this address."""
    with Nginx(site.directory) as nginx:
        nginx.serve({"/clock": client.base_url})
        yield f"{nginx.url}/clock/"


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def authorize(page):
    page.get_by_role("button", name="Authorize", exact=True).click()
    dialog = page.locator(".modal-ux")
    dialog.get_by_role("textbox").fill(API_KEY)
    dialog.get_by_role("button", name="Apply credentials").click()
    dialog.locator(".btn-done").click()


def execute(page, name):
    """Run an operation's example as it stands, and return the status and the body."""
    operation = page.locator(f".opblock[id$='-{name}']")
    if "is-open" not in operation.get_attribute("class"):
        operation.locator(".opblock-summary-control").click()
    expect(operation.locator("textarea")).not_to_have_value("")
    with page.expect_response(lambda response: "/v1/" in response.url) as answer:
        operation.get_by_role("button", name="Execute").click()
    assert answer.value.request.post_data == operation.locator("textarea").input_value()
    shown = operation.locator(".live-responses-table tbody .response-col_status")
    expect(shown).to_have_text(str(answer.value.status))
    return answer.value.status, json.loads(answer.value.body())


def test_a_newcomer_finds_each_page_and_the_examples_go_as_they_are_shown(browser, root):
    with Visit(browser, **PHONE) as visit:
        page = visit.page
        page.goto(root)
        assert fits(page)
        page.get_by_role("link", name="Dashboard").click()
        page.locator("input[type=password]").fill(API_KEY)
        with page.expect_response(f"{root}v1/stats*") as stats:
            page.keyboard.press("Enter")
        assert stats.value.ok
        assert [each["path"] for each in visit.context.cookies()] == ["/clock/v1"]

        page.goto(root)
        page.get_by_role("link", name="API docs").click()
        authorize(page)
        status, order = execute(page, "create_order")
        assert (status, order["remaining_ms"] <= 30_000) == (201, True)
        for _ in range(2):
            assert execute(page, "create_orders")[0] == 200
        assert execute(page, "pay_order")[0] == 201
        assert fits(page)
        assert visit.requests_outside(root) == visit.errors == []


def test_the_countdown_follows_an_order_even_with_a_trailing_slash(browser, root, client):
    order = create(client, payment_url="https://shop.test/pay")
    with Visit(browser, **DESKTOP) as visit:
        page = visit.page
        page.goto(order["countdown_url"].replace(f"{client.base_url}/", root) + "/")
        expect(page.get_by_role("link", name="Pay now")).to_be_in_viewport()
        ok(pay(client, order), 201)
        expect(page.locator("h1")).to_have_text("Paid")
        assert fits(page)
        assert visit.requests_outside(f"{root}c/") == visit.errors == []
