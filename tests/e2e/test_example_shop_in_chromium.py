"""The example shop as a person uses it. The shop and orderclock are under prefixes of nginx."""

from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.support.browser import DESKTOP, PHONE, Visit, chromium
from tests.support.example_shop import WholeExample
from tests.support.nginx import Nginx

pytestmark = pytest.mark.slow


@pytest.fixture
def visit(tmp_path, screen):
    with ExitStack() as stack:
        nginx = stack.enter_context(Nginx(tmp_path))
        example = WholeExample(
            tmp_path,
            SHOP_PUBLIC_URL=f"{nginx.url}/shop",
            SHOP_ORDERCLOCK_PUBLIC_URL=f"{nginx.url}/clock",
        )
        stack.enter_context(example)
        nginx.serve({"/shop": example.url, "/clock": example.clock_url})
        visit = stack.enter_context(Visit(stack.enter_context(chromium()), **screen))
        visit.example, visit.proxy = example, nginx.url
        yield visit


@pytest.mark.parametrize("screen", [PHONE, DESKTOP], ids=["phone", "desktop"])
def test_a_buyer_pays_at_once_slowly_and_never_and_sees_the_seats_come_back(visit, screen):
    page, shop = visit.page, f"{visit.proxy}/shop/"

    def seat(number):
        return page.get_by_role("region", name=f"Seat {number}")

    def press(name, role="button"):
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
        page.get_by_role(role, name=name).click()

    def check_out(number):
        seat(number).get_by_role("button", name="Pick").click()
        expect(page.locator("#description")).to_have_text(f"Seat {number}")
        expect(page.get_by_role("timer")).to_be_visible()
        order_id = page.locator("dd").last.inner_text()
        press("Pay now", "link")
        expect(page).to_have_title("Pretend Pay")
        return order_id

    page.goto(shop)
    check_out(4)
    press("Pay now")
    expect(page.locator("h1")).to_have_text("Paid")
    press("Back to the shop", "link")
    expect(seat(4)).to_contain_text("Sold")

    # One ending for each screen, which keeps the test short.
    ending, title, state = ("Let the money arrive", "Paid", "Sold")
    if screen is PHONE:
        ending, title, state = ("Let the debit fail", "Order cancelled", "Free")
    slow = check_out(3)
    press("slow bank debit")
    expect(page.get_by_text("on its way")).to_be_visible()
    visit.example.run_out(slow)
    with visit.context.expect_page() as opened:
        press("Watch the order", "link")
    expect(opened.value.locator("h1")).to_have_text("Your payment is on its way")
    opened.value.close()
    press(ending)
    expect(page.locator("h1")).to_have_text(title)
    press("Back to the shop", "link")
    expect(seat(3)).to_contain_text(state)

    never = check_out(2)
    page.goto(shop)
    expect(seat(2)).to_contain_text("Held")
    visit.example.run_out(never)
    expect(seat(2)).to_contain_text("Free")

    expected = (shop, f"{visit.proxy}/clock/c/", visit.example.stripe_url)
    assert [url for url in visit.requests if not url.startswith(expected)] == visit.errors == []
