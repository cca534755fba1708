"""Refunds, unmatched money and reports, as finance works through them."""

import re

import pytest
from playwright.sync_api import expect

from app.orders.models import MAX_AMOUNT
from tests.support.browser import PHONE
from tests.support.calls import create, ended, listed, ok, pay, read, refunds, report
from tests.support.console import (
    backdate,
    downloaded,
    execute,
    go,
    owed,
    press,
    rows,
    statuses,
    toast,
    unmatched,
)

pytestmark = pytest.mark.slow


def test_refunds_are_totalled_exactly_paged_copied_and_downloaded(signed_in, client):
    for amount, currency in ((1500, "IQD"), (1999, "JPY"), *[(MAX_AMOUNT, "USD")] * 3):
        last = owed(client, amount, currency)
    [payment] = listed(client, "/v1/payments", order_id=last["id"])
    page = signed_in("refunds", permissions=["clipboard-read", "clipboard-write"]).page
    totals = ["IQD 1.500", "¥1,999", "$270,215,977,642,229.73"]
    expect(page.locator("#owed .figure")).to_have_text(totals)
    press(page, f"Copy {payment['reference']}")
    expect(toast(page)).to_contain_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == payment["reference"]
    assert downloaded(page)[-1]["payment_reference"] == payment["reference"]

    def shorten(route):
        route.continue_(url=route.request.url.replace("limit=100", "limit=3"))

    page.route("**/v1/refunds?*", shorten)
    page.reload()
    page.get_by_label("Select ¥1,999").check()
    page.get_by_role("link", name="Next").click()
    expect(rows(page)).to_have_count(2)
    expect(page.locator(".bulk")).to_contain_text("1 selected, 1 on other pages: ¥1,999")
    page.get_by_role("link", name="Previous").click()
    expect(rows(page)).to_have_count(3)
    expect(page.get_by_label("Select ¥1,999")).to_be_checked()


def test_a_part_is_settled_and_the_focus_moves_to_the_next_row(signed_in, client):
    order, _, _ = (owed(client) for _ in range(3))
    page = signed_in("refunds").page
    dialog = page.get_by_role("dialog")
    press(page, f"Settle $10.00 for order {order['id']}")
    dialog.get_by_label("Amount paid back").fill("4")
    press(page, "Yes, it was paid back")
    expect(toast(page)).to_have_text("Settled $4.00. The other $6.00 is still due.")
    assert [(r["amount"], r["status"]) for r in refunds(client, order)] == [
        (400, "settled"),
        (600, "due"),
    ]
    expect(rows(page).last).to_contain_text("$6.00")
    expect(rows(page).first).to_be_focused()

    press(page, f"Settle $6.00 for order {order['id']}")
    rest = refunds(client, order)[1]["id"]
    ok(client.post(f"/v1/refunds/{rest}/settle", json={"amount": 100}))
    dialog.get_by_label("Amount paid back").fill("2")
    press(page, "Yes, it was paid back")
    expect(dialog).to_contain_text(
        re.compile(r"\$1.00.*already settled.*other \$5.00 is still due")
    )
    assert read(client, order)["amount_refunded"] == 500


def test_going_back_in_a_bulk_settle_says_what_was_done_and_what_was_not(signed_in, client):
    orders = [owed(client) for _ in range(4)]
    second, third = (refunds(client, order)[0]["id"] for order in orders[1:3])
    page, waiting = signed_in("overview").page, []
    go(page, "refunds")
    page.route(f"**/{second}/settle", lambda route: waiting.append(route))
    page.route(f"**/{third}/settle", lambda route: route.abort("connectionreset"))
    page.get_by_label("Select all on this page").check()
    press(page, "Settle selected")
    press(page, "Yes, it was paid back")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("1 of 4 done")
    page.go_back()
    expect(page.locator("#tiles")).to_be_attached()
    waiting[0].continue_()
    expect(dialog).to_contain_text("2 of 4 are done")
    press(page, "Go back")
    told = rf"Settled \$20.00.*not known.*{orders[2]['id']}.*Not done.*{orders[3]['id']}"
    expect(toast(page)).to_contain_text(re.compile(told))
    go(page, "refunds")
    expect(page.locator(".bulk")).to_contain_text("2 selected: $20.00")


def test_a_months_lists_go_by_when_a_refund_was_closed_and_a_payment_made(
    signed_in, system, client
):
    order = owed(client, 1999)
    [refund] = refunds(client, order)
    ok(client.post(f"/v1/refunds/{refund['id']}/settle"))
    backdate(system, order, "2022-01-31T23:30:00Z")
    execute(system, f"UPDATE refunds SET settled_at = 1646089200000 WHERE id = '{refund['id']}'")
    page = signed_in("payments?from=2022-02-01&to=2022-02-28", timezone_id="Europe/Berlin").page
    expect(rows(page)).to_have_text([re.compile(f"19.99Feb 1, 2022, 00:30{order['id']}")])
    [row] = downloaded(page)
    assert (row["amount_decimal"], row["paid_at"]) == ("19.99", "2022-02-01 00:30:00")
    go(page, "refunds?status=settled&from=2022-03-01&to=2022-03-31")
    expect(rows(page)).to_have_text([re.compile(f"{order['id']}.*Mar 1, 2022, 00:00by api-key")])
    assert [row["settled_at"] for row in downloaded(page)] == ["2022-03-01 00:00:00"]


def test_a_double_tap_settles_nothing(signed_in, client):
    order = owed(client)
    visit = signed_in("refunds", **PHONE)
    page = visit.page
    settle = page.get_by_role("button", name=f"Settle $10.00 for order {order['id']}")
    settle.wait_for()
    page.evaluate("window.setTimeout = () => 0; 0")  # so the second tap is quick on any machine
    settle.tap()
    yes = page.get_by_role("button", name="Yes, it was paid back").bounding_box()
    page.touchscreen.tap(yes["x"] + yes["width"] / 2, yes["y"] + yes["height"] / 2)
    page.get_by_label("Reference (optional)").press("Enter")
    expect(page.locator("#ask-status")).to_be_empty()
    page.keyboard.press("Escape")
    expect(settle).to_be_focused()
    assert [url for url in visit.requests if url.endswith("/settle")] == []
    assert statuses(client, order) == ["due"]


def test_the_second_person_to_settle_is_told_what_was_already_done(signed_in, client):
    mine, settled, kept, left = owed(client), owed(client, 4600, "EUR"), owed(client), owed(client)
    page = signed_in("refunds").page
    page.get_by_label("Select all on this page").check()
    page.get_by_label(f"Select $10.00 for order {left['id']}").uncheck()
    press(page, "Settle selected")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("$20.00 and €46.00 in 3 refunds")
    for order, verb, body in ((settled, "settle", {"reference": "re_2"}), (kept, "keep", {})):
        ok(client.post(f"/v1/refunds/{refunds(client, order)[0]['id']}/{verb}", json=body))
    press(page, "Yes, it was paid back")
    news = [
        f"Settled $10.00 for order {mine['id']}",
        re.compile("€46.00.*already settled.*re_2.*not paid twice"),
        f"{kept['id']} was already kept",
    ]
    expect(dialog.locator(".notice p")).to_contain_text(news)
    assert statuses(client, mine, settled, kept, left) == ["settled", "settled", "kept", "due"]


def test_when_the_service_goes_away_mid_action_another_try_finishes_it(signed_in, client):
    orders = [owed(client) for _ in range(3)]
    page = signed_in("refunds").page
    second = refunds(client, orders[1])[0]["id"]

    def lose_the_answer(route):
        route.fetch()
        route.abort("connectionreset")

    page.route(f"**/{second}/settle", lose_the_answer, times=1)
    page.get_by_label("Select all on this page").check()
    press(page, "Settle selected")
    page.get_by_label("Reference (optional)").fill("batch-7")
    press(page, "Yes, it was paid back")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text(re.compile("may not have worked.*1 of 3 are done"))
    assert statuses(client, *orders) == ["settled", "settled", "due"]

    press(page, "Yes, it was paid back")
    expect(dialog).to_contain_text(re.compile(r"Settled \$20.00 in 2 refunds.*your own try"))
    assert [refunds(client, order)[0]["reference"] for order in orders] == ["batch-7"] * 3
    press(page, "Close")
    page.context.set_offline(True)
    press(page, "Download CSV")
    expect(toast(page)).to_contain_text("Nothing was downloaded")


def test_unmatched_payments_are_assigned_or_dismissed(signed_in, system, client):
    order = create(client, amount=800, description="For Ada")
    ours, theirs = unmatched(system, 1000), unmatched(system, 500)
    page = signed_in("unmatched").page
    press(page, f"Assign $10.00 from stripe {ours}")
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Order number").fill("nobody")
    press(page, "Show the order")
    expect(dialog).to_contain_text("No order has this number")
    dialog.get_by_label("Order number").fill(order["id"])
    press(page, "Show the order")
    expect(dialog).to_contain_text(re.compile(r"will pay the order.*\$2.00 too much.*\$8.00.*Ada"))
    assert read(client, order)["version"] == 1
    press(page, "Assign the payment")
    expect(toast(page)).to_contain_text("It paid the order")
    assert read(client, order)["status"] == "paid"

    press(page, f"Dismiss $5.00 from stripe {theirs}")
    page.get_by_label("Note").fill("The other shop's")
    press(page, "Dismiss the payment")
    expect(page.locator("#view")).to_contain_text("Every payment has its order")
    page.get_by_role("link", name="Payments", exact=True).click()
    page.get_by_label("Outcome").select_option("Dismissed")
    expect(rows(page)).to_have_text([re.compile(f"{theirs}.*The other shop's")])
    assert [payment["id"] for payment in downloaded(page)] == [theirs]


def test_a_report_adds_up_a_zones_days_and_weighs_other_holds(signed_in, system, client):
    for paid_after in (100, 800):
        order = create(client)
        ok(pay(client, order), 201)
        backdate(system, order, "2023-05-01T20:00:00Z", paid_after)
    for paid_after in (1100, 3000):
        late = ended(client, create(client, expires_in=0.05))
        ok(report(client, late), 201)
        backdate(system, late, "2023-05-01T10:00:00Z", paid_after)
    ok(report(client, late, amount=4600, currency="EUR"), 201)
    visit = signed_in("reports?from=2023-05-01&to=2023-05-02", timezone_id="UTC")
    page = visit.page
    days = page.locator("#daily tbody tr")
    expect(days).to_have_count(4)
    page.get_by_label("Time zone").select_option("Asia/Shanghai")
    expect(days.locator("th")).to_have_text(["Total"] * 2 + ["2023-05-02"] + ["2023-05-01"] * 2)
    euros = ["EUR", "0", "0", "0", "0", "€0.00", "€46.00", "€0.00"]
    dollars = ["USD", "4", "2", "2", "0", "$20.00", "$20.00", "$0.00"]
    expect(page.locator("#daily .total td")).to_have_text(euros + dollars)
    sums = [
        (day["date"], day["amount_kept_decimal"], day["amount_refund_due_decimal"], day["timezone"])
        for day in downloaded(page, "#daily")
    ]
    assert sums == [
        ("2023-05-01", "0.00", "46.00", "Asia/Shanghai"),
        ("2023-05-01", "0.00", "20.00", "Asia/Shanghai"),
        ("2023-05-02", "20.00", "0.00", "Asia/Shanghai"),
    ]

    expect(page.locator("text.hold")).to_have_text("Hold: 15 min")
    holds = page.locator("#time-to-pay tbody tr")
    effects = ["5 min25%loses 1 order", "15 min50%your hold", "20 min75%wins 1 order"]
    expect(holds).to_contain_text(effects)
    page.get_by_role("link", name="Last month").click()
    expect(page.get_by_label("From")).to_have_value(re.compile(r"^(?!2023).*-01$"))
    assert visit.errors == []


def test_a_refresh_keeps_focus_scroll_and_ticks(signed_in, client):
    order = owed(client)
    page = signed_in("refunds", **PHONE).page
    tick = page.get_by_label(f"Select $10.00 for order {order['id']}")
    tick.check()
    page.evaluate("scrollTo(0, 60)")
    owed(client)
    expect(rows(page)).to_have_count(2)
    expect(tick).to_be_focused()
    expect(page.locator(".bulk")).to_contain_text("1 selected: $10.00")
    assert page.evaluate("scrollY") == 60
