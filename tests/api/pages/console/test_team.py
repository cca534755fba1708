"""Each role in the console: what it is offered, and the trail that it leaves."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.calls import create, overdue
from tests.support.console import downloaded, go, owed, press, rows, toast, unmatched

pytestmark = pytest.mark.slow


def offered(page, address):
    go(page, address)
    page.locator("#view [data-key=body]").wait_for()
    names = set(page.locator("#view button").all_text_contents())
    return names - {"Copy", "Download CSV"}


def test_each_role_is_offered_its_own_acts_which_are_then_told_under_its_name(
    signed_in, system, client
):
    pending, late = create(client), owed(client)
    unmatched(system, 500)
    places = ("overview", f"order={pending['id']}", f"order={late['id']}", "unmatched", "webhooks")
    ada = signed_in(key=system.deployment.key("ada", "support")).page
    books = signed_in(key=system.deployment.key("books", "finance")).page
    expect(ada.locator("#caller")).to_have_text("Signed in as ada · support")
    assert [offered(ada, place) for place in places] == [
        set(),
        {"Extend", "Change", "Cancel order"},
        {"Erase"},
        set(),
        set(),
    ]
    assert [offered(books, place) for place in places] == [
        set(),
        set(),
        {"Assign", "Record refund", "Send", "Settle", "Keep"},
        {"Assign", "Dismiss", "Record refund"},
        set(),
    ]

    go(ada, f"order={pending['id']}")
    press(ada, "Cancel order")
    press(ada, "Cancel the order")
    expect(ada.locator("#story")).to_contain_text("was cancelled by ada")
    go(books, f"order={late['id']}")
    press(books, f"Keep $10.00 for order {late['id']}")
    press(books, "Keep the money")
    expect(books.locator(".timeline")).to_contain_text("kept, not refunded by books")
    expect(books.locator("#refunds")).to_contain_text("by books")

    go(ada, "activity")
    acts = [f"Kept a refund.*10.00{late['id']}books", f"Cancelled an order.*{pending['id']}ada"]
    expect(rows(ada)).to_contain_text([re.compile(each) for each in acts])
    ada.get_by_role("link", name="books", exact=True).click()
    expect(rows(ada)).to_have_count(1)
    assert [(r["action"], r["amount_decimal"]) for r in downloaded(ada)] == [
        ("refund.keep", "10.00")
    ]


def test_a_refusal_has_no_minor_units_field_or_route(signed_in, client):
    order = create(client)
    page = signed_in(f"order={order['id']}").page
    dialog = page.get_by_role("dialog")
    press(page, "Change")
    dialog.get_by_label("Payment URL").fill("nowhere")
    press(page, "Save changes")
    expect(dialog).to_contain_text("Refused. The payment URL must be a whole address")
    press(page, "Go back")
    press(page, "Extend")
    dialog.get_by_label("Minutes to add").fill("5000000")
    press(dialog, "Extend")
    expect(dialog).to_contain_text(re.compile(r"The latest deadline is \w+ \d+, 20"))
    dialog.get_by_label("Minutes to add").fill("5")
    press(dialog, "Extend")
    expect(toast(page)).to_contain_text("The deadline is now")


def test_a_deadline_that_extend_cannot_move_is_fixed_in_change_too(signed_in, system, client):
    """It leaves no worker, so it comes last."""
    system.worker.kill()
    order = overdue(client)
    page = signed_in(f"order={order['id']}").page
    press(page, "Change")
    expect(page.get_by_label("Deadline")).to_be_disabled()
    assert page.get_by_role("button", name="Extend").count() == 0
