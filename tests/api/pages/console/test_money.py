"""Money that needs a person: accepting, recording, sending and moving it."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.calls import create, listed, ok, read, report, sums, unique, update
from tests.support.console import downloaded, execute, go, owed, press, rows, toast

pytestmark = pytest.mark.slow


def test_a_near_miss_is_accepted_and_a_refund_of_it_recorded(signed_in, client):
    order, reference = create(client), unique()
    ok(report(client, order, amount=998, reference=reference), 201)
    ok(update(client, order, expires_in=0))
    visit = signed_in("held")
    page, dialog = visit.page, visit.page.get_by_role("dialog")
    expect(page.locator("#held")).to_contain_text("Payment does not match")
    page.get_by_role("link", name=order["id"]).click()
    press(page, f"Accept $9.98 from bank {reference}")
    press(page, "Accept the payment")
    expect(toast(page)).to_have_text(f"Order {order['id']} is paid.")

    press(page, f"Record refund $9.98 from bank {reference}")
    dialog.get_by_label("Amount in USD").fill("10")
    dialog.get_by_label("Reference").fill("back-1")
    press(page, "Record the refund")
    expect(dialog).to_contain_text("more than is left")
    dialog.get_by_label("Amount in USD").fill("3.50")
    press(page, "Record the refund")
    expect(rows(page.locator("#refunds"))).to_have_text([re.compile(r"\$3\.50.*Settled.*back-1")])
    assert sums(read(client, order)) == (998, 648, 0, 350)

    go(page, "reports")
    expect(page.locator("#moved tbody.total")).to_contain_text("$9.98$3.50$6.48")
    assert [row["net_decimal"] for row in downloaded(page, "#moved")] == ["6.48"]


def test_a_transfer_is_recorded_and_a_refund_is_sent(signed_in, system, client):
    visit = signed_in("unmatched")
    page, dialog = visit.page, visit.page.get_by_role("dialog")
    press(page, "Record a payment")
    for label, text in (("Amount", "12.5"), ("Currency", "eur"), ("Reference", "t-1")):
        dialog.get_by_label(label).fill(text)
    press(page, "Record the payment")
    expect(rows(page)).to_have_text([re.compile("€12.50")])
    assert [row["amount_decimal"] for row in downloaded(page)] == ["12.50"]

    order = owed(client, 500, "EUR")
    go(page, "refunds")
    press(page, f"Send €5.00 for order {order['id']}")
    press(page, "Send the money")
    expect(dialog).to_contain_text("has no key for this payment's provider")
    press(page, "Close")

    execute(
        system,
        "INSERT INTO gates (kind, number, started_at, ends_at, earlier_ms)"
        " VALUES ('provider:bank', 1, 0, 9e15, 0)",
    )
    press(page, f"Send €5.00 for order {order['id']}")
    press(page, "Send the money")
    expect(rows(page)).to_have_text([re.compile("On its way")])
    assert listed(client, "/v1/refunds", status="due")[0]["sent_at"]
