"""Finding an order, reading its story and changing it, as support does."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import PHONE
from tests.support.calls import (
    TERMS,
    cancel,
    create,
    ended,
    listed,
    ok,
    pay,
    read,
    refunds,
    report,
    seconds_between,
    unique,
    update,
)
from tests.support.console import (
    MARKUP,
    backdate,
    downloaded,
    execute,
    go,
    owed,
    press,
    rows,
    search,
    unmatched,
)
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow


def test_search_finds_an_order_by_its_start_or_a_reference_and_shows_markup_as_text(
    signed_in, system, client
):
    order = owed(client, description=MARKUP, metadata={MARKUP: 2**63 + 1})
    [payment] = listed(client, "/v1/payments", order_id=order["id"])
    visit = signed_in(**PHONE)
    page = visit.page
    search(page, f" {payment['reference']} ")
    steps = ["Created", "Cancelled on request", "Payment of $10.00", "Refund of $10.00 due"]
    expect(page.locator(".timeline b")).to_have_text(steps)
    assert page.url.endswith(f"/dashboard#order={order['id']}")
    page.reload()
    expect(page.get_by_text(MARKUP, exact=True)).to_be_visible()
    expect(page.locator("pre")).to_contain_text(str(2**63 + 1))

    search(page, order["id"][:-1])
    expect(rows(page)).to_contain_text([re.compile(f"{order['id']}.*Cancelled")])
    assert [(row["id"], row["description"]) for row in downloaded(page)] == [(order["id"], MARKUP)]
    search(page, unmatched(system, 777))
    expect(rows(page)).to_contain_text([re.compile(r"\$7.77.*Unmatched")])
    assert [row["amount_decimal"] for row in downloaded(page)] == ["7.77"]
    search(page, "../stats?<i>")
    expect(page.locator("#view")).to_contain_text("Nothing matches")
    assert (page.locator("#content img").count(), visit.errors) == (0, [])
    go(page, "order=../stats")
    expect(page.locator("#view").get_by_role("alert")).to_be_visible()
    go(page, "order=nobody")
    expect(page.locator("#view")).to_contain_text("No order has this number")


def test_a_search_pages_through_every_match_and_keeps_the_keyboards_place(signed_in, client):
    ids = [f"many-{number:03}" for number in range(130)]
    ok(client.post("/v1/orders/batch", json={"orders": [{"id": id_, **TERMS} for id_ in ids]}))
    page = signed_in("search?q=many-").page
    expect(rows(page)).to_have_count(100)
    assert [row["id"] for row in downloaded(page)] == ids
    page.get_by_role("link", name="Next").click()
    expect(rows(page)).to_have_count(30)
    expect(rows(page).first).to_be_focused()
    page.get_by_role("link", name="many-120").click()
    expect(page.locator("#story")).to_be_visible()
    page.go_back()
    expect(rows(page).nth(20)).to_be_focused()


def test_the_same_search_again_finds_a_payment_that_has_arrived_since(signed_in, client):
    order, reference = create(client), unique()
    page = signed_in().page
    search(page, reference)
    expect(page.locator("#view")).to_contain_text("Nothing matches")
    ok(pay(client, order, reference=reference), 201)
    press(page, "Find")
    expect(page.locator("#story")).to_contain_text("This order was paid")


def test_filters_go_by_the_browsers_days_and_survive_a_reload(signed_in, system, client):
    first, last, after = (create(client, description="=1+1") for _ in range(3))
    flagged = ended(client, create(client, expires_in=0.05))
    for order in (first, last, after):
        ok(cancel(client, order))
    # Berlin's clocks went forward on this day.
    backdate(system, first, "2024-03-31T00:00:00+01:00")
    backdate(system, last, "2024-03-31T23:59:59+02:00")
    backdate(system, after, "2024-04-01T00:00:00+02:00")
    backdate(system, flagged, "2024-03-31T12:00:00+02:00")
    execute(system, f"UPDATE orders SET unconfirmed = true WHERE id = '{flagged['id']}'")
    page = signed_in("orders", timezone_id="Europe/Berlin").page
    page.get_by_label("From").fill("2024-03-31")
    page.get_by_label("To", exact=True).fill("2024-03-31")
    page.get_by_label("Status").select_option("Cancelled")
    date = page.get_by_label("Days in Europe/Berlin, by")
    expect(date).to_have_value("ended")
    expect(page.locator("#view")).to_contain_text("No order matches")  # they all ended today
    date.select_option("When it was created")
    expect(rows(page)).to_have_count(3)
    page.get_by_label("Reason").select_option("On request")
    expect(rows(page)).to_have_count(2)
    page.reload()
    expect(rows(page).get_by_role("link")).to_have_text([last["id"], first["id"]])
    columns = ("description", "amount_decimal", "created_at", "timezone")
    assert [tuple(map(order.get, columns)) for order in downloaded(page)] == [
        ("'=1+1", "10.00", f"2024-03-31 {time}", "Europe/Berlin")
        for time in ("23:59:59", "00:00:00")
    ]

    page.go_back()
    expect(page.get_by_label("Reason")).to_have_value("")
    page.get_by_label("Flagged").check()
    expect(rows(page)).to_contain_text([flagged["id"]])
    expect(rows(page)).to_have_count(1)
    rows(page).get_by_role("link").click()
    expect(page.locator("#story")).to_contain_text("no word from your shop")
    expect(page.locator(".timeline")).to_contain_text("Unconfirmed: the shop never said")


def test_an_order_is_extended_changed_cancelled_and_erased(signed_in, client):
    order = create(client, description="For Ada", metadata={"n": 1})
    ok(report(client, order, amount=300), 201)
    visit = signed_in(f"order={order['id']}", timezone_id="Asia/Kolkata", **PHONE)
    page, dialog = visit.page, visit.page.get_by_role("dialog")
    expect(page.locator("#story")).to_contain_text("$7.00 is still to be paid")
    press(page, "Extend")
    page.get_by_label("Minutes to add").fill("20")
    press(dialog, "Extend")
    expect(page.locator(".timeline")).to_contain_text("Extended")
    deadline = read(client, order)["expires_at"]
    assert seconds_between(order["expires_at"], deadline) == 1200

    press(page, "Change")
    page.get_by_label("Amount in USD").fill("8,20")
    press(page, "Save changes")
    expect(dialog).to_contain_text("Write the amount like 19.99")
    page.get_by_label("Amount in USD").fill("2")
    press(page, "Save changes")
    expect(dialog).to_contain_text("has already received $3.00")
    page.get_by_label("Amount in USD").fill("8.2")
    as_it_was = dialog.get_by_label("Deadline").input_value()
    dialog.get_by_label("Deadline").fill("2020-01-01T12:00")
    press(page, "Save changes")
    expect(dialog).to_contain_text("That deadline has passed")
    dialog.get_by_label("Deadline").fill(as_it_was)
    page.get_by_label("Metadata").fill(f'{{"n": {2**63 + 1}}}')
    press(page, "Save changes")
    expect(page.locator(".lead")).to_contain_text("$8.20")
    changed = {"amount": 820, "metadata": {"n": 2**63 + 1}}
    unchanged = {"description": "For Ada", "expires_at": deadline}
    assert (changed | unchanged).items() <= read(client, order).items()

    press(page, "Cancel order")
    expect(dialog).to_contain_text(re.compile(r"\$8.20.*\$3.00 that was.*be undone", re.S))
    page.get_by_label("Note").fill("Ada rang")
    press(page, "Cancel the order")
    expect(page.locator(".timeline")).to_contain_text("Ada rang")
    press(page, "Erase")
    expect(dialog).to_contain_text(re.compile(r"\$8.20.*be undone", re.S))
    press(page, "Erase the text")
    expect(page.locator(".timeline")).to_contain_text("Text erased")
    assert "Ada" not in page.inner_text("#content")
    assert read(client, order)["description"] is None
    assert [each for each in visit.errors if "409" not in each] == []


def test_a_change_never_overwrites_one_made_meanwhile(signed_in, client):
    order = create(client)
    page = signed_in(f"order={order['id']}").page
    press(page, "Change")
    page.get_by_label("Amount in USD").fill("1")
    ok(update(client, order, amount=750))
    press(page, "Save changes")
    expect(page.get_by_role("dialog")).to_contain_text("saved nothing")
    assert read(client, order)["amount"] == 750


def test_an_order_shows_its_changes_reminders_and_kept_money(signed_in, client):
    order = create(client, reminders=[{"name": "receipt", "after_paid": "7d"}])
    path = f"/v1/orders/{order['id']}/reminders"
    ok(update(client, order, amount=750, description="With a coupon"))
    ok(client.put(f"{path}/nudge", json={"before_expiry": "1h"}))
    wait_for(lambda: listed(client, path)[-1]["status"] == "fired")
    ok(report(client, order), 201)
    [refund] = refunds(client, order)
    ok(client.post(f"/v1/refunds/{refund['id']}/keep", json={"note": "A tip"}))
    visit = signed_in(f"order={order['id']}")
    page = visit.page
    steps = ["Created", "From $10.00 to $7.50 · Description", "Reminder nudge", "Payment", "Paid"]
    steps += ["Refund of $2.50 due", re.compile(r"\$2.50 kept, not refunded.*A tip")]
    expect(page.locator("ol.timeline li")).to_contain_text(steps)
    expect(page.locator("#reminders li")).to_contain_text(["receiptWaiting until", "nudgeFired"])
    assert visit.errors == []


def test_money_in_another_currency_shows_as_due_in_that_currency(signed_in, client):
    order = create(client)
    ok(report(client, order, amount=4600, currency="EUR"), 201)
    page = signed_in(f"order={order['id']}").page
    expect(page.locator(".sums div", has_text="Refund due")).to_have_text("Refund due€46.00")
    expect(page.locator("#story")).to_contain_text("€46.00 must be given back")
