"""Every view and action: on phone and desktop, light and dark, by touch and by keyboard alone."""

import re
from collections.abc import Callable
from typing import NamedTuple

import pytest
from playwright.sync_api import expect

from app.orders.models import MAX_AMOUNT
from tests.support.browser import DESKTOP, PHONE
from tests.support.calls import create, listed, ok, read, seconds_between
from tests.support.console import (
    FOR_PROGRAMS,
    MARKUP,
    failed_webhooks,
    go,
    owed,
    rows,
    statuses,
    tab_to,
    unmatched,
)
from tests.support.processes import API_KEY, READ_KEY
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

VIEWS = {
    "overview": "Overview",
    "orders": "Orders",
    "held": "Held orders",
    "failing": "Failing orders",
    "refunds": "Refunds",
    "unmatched": "Unmatched payments",
    "payments": "Payments",
    "webhooks": "Webhooks",
    "reports": "Reports",
    "activity": "Activity",
    "search?q=T-": "Search for “T-”",
}


BROKEN_AMOUNTS = """() => [...document.querySelectorAll(".amount")].filter((amount) => {
    const text = new Range();
    text.selectNodeContents(amount);
    return text.getClientRects().length > 1;
}).map((amount) => amount.textContent)"""


# Text whose contrast is below what WCAG asks. The canvas blends the backgrounds behind it.
FAINT_TEXT = """() => {
    const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    const paint = (colour) => {
        pen.fillStyle = colour;
        pen.fillRect(0, 0, 1, 1);
        const linear = (value) => ((value / 255 + 0.055) / 1.055) ** 2.4;
        const [red, green, blue] = [...pen.getImageData(0, 0, 1, 1).data].map(linear);
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
    };
    const behind = (element) => {
        if (element.parentElement) behind(element.parentElement);
        return paint(getComputedStyle(element).backgroundColor);
    };
    return [...document.querySelectorAll("#board *")].filter((element) => {
        if (!(element.firstChild instanceof Text) || !element.checkVisibility()) return false;
        const ratio = behind(element) / paint(getComputedStyle(element).color);
        return Math.max(ratio, 1 / ratio) < 4.5;
    }).map((element) => element.textContent);
}"""


def test_every_view_fits_each_screen_and_scheme_and_offers_a_read_only_key_no_action(
    signed_in, system, client
):
    huge = owed(client, MAX_AMOUNT, "IQD", description=MARKUP + "x" * 300)
    pending = create(client, id="L" * 64)
    unmatched(system, 500)
    failed_webhooks(system, 1)
    ok(client.post("/v1/pause", json={"expires_in": 60, "note": MARKUP}))
    views = VIEWS | {f"order={each['id']}": f"Order {each['id']}" for each in (huge, pending)}
    harmless = re.compile("Skip to the content|Find|Sign out|Refresh|Download CSV|Copy")
    backgrounds = set()
    for key, screen in ((API_KEY, PHONE), (READ_KEY, DESKTOP)):
        visit = signed_in(key=key, **screen)
        page, actions = visit.page, set()
        expect(page.locator("#pause")).to_contain_text(MARKUP)
        for address, title in views.items():
            go(page, address)
            expect(page.locator("#view h1")).to_have_text(title)
            page.locator("#view [data-key=body]").wait_for()
            width = page.evaluate("document.documentElement.scrollWidth")
            assert width <= screen["viewport"]["width"], address
            assert page.evaluate(BROKEN_AMOUNTS) == [], address
            assert not re.search("undefined|null|NaN|object Object", page.inner_text("body"))
            assert not re.search(FOR_PROGRAMS, page.inner_text("body")), address
            buttons = page.locator("#board button").all_text_contents()
            actions |= {name for name in buttons if not harmless.fullmatch(name)}
            for scheme in ("light", "dark"):
                page.emulate_media(color_scheme=scheme)
                assert page.evaluate(FAINT_TEXT) == [], (address, scheme)
                backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        offered = {"Resume", "Settle", "Keep", "Assign", "Dismiss", "Resend", "Resend all"}
        offered |= {"Erase", "Extend", "Change", "Cancel order"}
        offered |= {"Send", "Record refund", "Record a payment", "Make it longer"}
        assert actions == (offered if key == API_KEY else set())
        expect(page.locator("#caller")).to_contain_text("admin" if key == API_KEY else "read")
        assert (page.locator("#content img").count(), visit.errors) == (0, [])
        visit.context.close()
    assert len(backgrounds) == 2


def test_every_view_is_reached_by_keyboard_alone(signed_in, client):
    order = create(client)
    page = signed_in().page
    for link, title in (
        ("Failing orders", "Failing orders"),
        ("Money", "Refunds"),
        ("Unmatched", "Unmatched payments"),
        ("Payments", "Payments"),
        ("Webhooks", "Webhooks"),
        ("Reports", "Reports"),
        ("Activity", "Activity"),
        ("Overview", "Overview"),
        ("Orders", "Orders"),
        (order["id"], f"Order {order['id']}"),
    ):
        by_keyboard(page.get_by_role("link", name=re.compile(f"^{link}")))
        expect(page.locator("#view h1")).to_have_text(title)
        expect(page.get_by_role("main")).to_be_focused()
    by_keyboard(page.get_by_role("searchbox"), "T-")
    page.keyboard.press("Enter")
    expect(page.locator("#view h1")).to_have_text("Search for “T-”")


def by_keyboard(control, text=None):
    expect(control).to_be_enabled()
    tab_to(control)
    if text is None:
        control.page.keyboard.press("Space" if control.get_attribute("type") else "Enter")
    else:
        control.page.keyboard.press("Control+A")
        control.page.keyboard.insert_text(text)


def by_touch(control, text=None):
    control.tap()
    if text is not None:
        control.fill(text)


class Action(NamedTuple):
    address: str
    button: str
    confirm: str | None  # the dialog's button, if it asks
    says: str  # a pattern, for the first try or for a repeat
    is_done: Callable[[], bool]
    typed: tuple[str, str] | None = None  # a field's label, and its text
    then: str | None = None  # the button that leads to the last question


def actions_on_an_order(system, client):
    order = create(client)
    here = f"order={order['id']}"

    def has(**fields):
        return lambda: fields.items() <= read(client, order).items()

    def is_extended_once():
        return seconds_between(order["expires_at"], read(client, order)["expires_at"]) == 1200

    yield Action(here, "Extend", "Extend", "deadline is now", is_extended_once, ("Minutes", "20"))
    order = create(client, description="For Ada")  # the page may still hold the old version
    here = f"order={order['id']}"
    changed = "Saved|saved nothing"
    yield Action(here, "Change", "Save changes", changed, has(amount=820), ("Amount", "8.20"))
    yield Action(here, "Cancel order", "Cancel the order", "is cancelled", has(status="cancelled"))
    yield Action(here, "Erase", "Erase the text", "is erased", has(description=None))


def actions_on_money(system, client):
    def have(status, *orders):
        return lambda: statuses(client, *orders) == [status] * len(orders)

    def became(outcome, id_):
        return lambda: ok(client.get(f"/v1/payments/{id_}"))["outcome"] == outcome

    for verb, confirm, status in (
        ("Settle", "Yes, it was paid back", "settled"),
        ("Keep", "Keep the money", "kept"),
    ):
        one, *others = (owed(client) for _ in range(3))
        button = f"{verb} $10.00 for order {one['id']}"
        yield Action("refunds", button, confirm, status, have(status, one))
        yield Action("refunds", f"{verb} selected", confirm, status, have(status, *others))

    ours, theirs, order = unmatched(system, 1000), unmatched(system, 500), create(client)
    button, typed = f"Assign $10.00 from stripe {ours}", ("Order number", order["id"])
    is_paid, confirm = became("paid", ours), "Assign the payment"
    yield Action("unmatched", button, confirm, "It paid", is_paid, typed, "Show the order")
    button = f"Dismiss $5.00 from stripe {theirs}"
    yield Action(
        "unmatched", button, "Dismiss the payment", "Dismissed", became("dismissed", theirs)
    )


def actions_in_an_incident(system, client):
    def paused_is(wanted):
        return lambda: ok(client.get("/v1/pause"))["paused"] == wanted

    def is_sent_again(order):
        return lambda: len(system.shop.about(order["id"])) > 1

    first, second = failed_webhooks(system, 2)
    button = f"Resend order.created for order {first['id']}"
    yield Action("webhooks", button, None, "1 webhook queued", is_sent_again(first))
    yield Action("webhooks", "Resend all", None, "webhooks? queued", is_sent_again(second))
    yield Action("overview", "Pause timeouts", "Pause", "are paused", paused_is(True))
    yield Action("overview", "Resume", "Resume timeouts", "have resumed", paused_is(False))


@pytest.mark.parametrize("actions", [actions_on_an_order, actions_on_money, actions_in_an_incident])
@pytest.mark.parametrize(
    ("use", "device", "arrives"),
    [
        pytest.param(by_touch, PHONE | {"color_scheme": "dark"}, True, id="phone-answer-lost"),
        pytest.param(by_keyboard, DESKTOP, False, id="keyboard-request-lost"),
    ],
)
def test_every_action_admits_that_the_service_went_away_and_then_works_once(
    signed_in, system, client, actions, use, device, arrives
):
    page = signed_in(**device).page
    dialog, news = page.get_by_role("dialog"), page.locator("#ask[open] #ask-status, #toast")
    writes_to_lose = []

    def lose_a_write(route):
        if route.request.method == "GET" or not writes_to_lose:
            route.fallback()
            return
        writes_to_lose.pop()
        if arrives:
            route.fetch()
        route.abort("connectionreset")

    page.route("**/v1/**", lose_a_write)
    for action in actions(system, client):
        go(page, action.address)
        if action.button.endswith("selected"):
            due = listed(client, "/v1/refunds", status="due")
            expect(rows(page).get_by_role("link")).to_have_text([r["order_id"] for r in due])
            use(page.get_by_label("Select all on this page"))
        button = page.locator("#board").get_by_role("button", name=action.button, exact=True)
        if action.confirm:
            use(button)
            button = dialog.get_by_role("button", name=action.confirm, exact=True)
            assert dialog.evaluate("dialog => dialog.scrollWidth <= dialog.clientWidth")
        if action.typed:
            use(dialog.get_by_label(action.typed[0]), action.typed[1])
        if action.then:
            use(dialog.get_by_role("button", name=action.then))
            expect(button).to_be_enabled()

        writes_to_lose.append(action)
        use(button)
        expect(news.filter(has_text="may not have worked")).to_be_visible()
        assert arrives or not action.is_done(), action.button

        use(button)
        expect(news.filter(has_text="may not have worked")).to_be_hidden()
        expect(page.locator("#ask[open] #ask-no:disabled")).to_have_count(0)  # still at work
        expect(news.filter(has_text=re.compile(action.says, re.I)).first).to_be_visible()
        wait_for(action.is_done, 30)
        if dialog.is_visible():
            use(dialog.get_by_role("button", name="Close"))
        expect(page.locator("#content :focus")).to_be_attached()
    page.unroute_all(behavior="ignoreErrors")
