"""Run docs/recipes.md as it is printed. Only the port differs, and waits may be shortened."""

import asyncio
import json
import re
import subprocess

import pytest

from app.db.address import in_schema
from tests.support.calls import (
    ended,
    event_types,
    listed,
    ok,
    read,
    refunds,
    report,
    seconds_between,
    sums,
    update,
)
from tests.support.installation import Installation
from tests.support.processes import API_KEY, Deployment, clean_environment
from tests.support.servers import ROOT
from tests.support.templates import migrate_now
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

SETUP, *SECTIONS = (ROOT / "docs" / "recipes.md").read_text().split("\n## ")
GRACE = 3
PARTS = ["R-6-north", "R-6-south"]


def blocks_in(text):
    return re.findall(r"(?s)```sh\n(.*?)```", text)


@pytest.fixture
def served(tmp_path, sqlite_template, fake):
    (tmp_path / ".orderclock").mkdir()
    (tmp_path / ".orderclock" / "api-key").write_text(API_KEY)
    url = sqlite_template.copy(tmp_path / "orders.db")
    with Deployment(tmp_path, url, None, timer="heap") as deployment:
        served = deployment.serve(**fake.settings("paypal", "mollie"), grace_seconds=GRACE)
        fake.send_callbacks_to(served.url)
        yield served


@pytest.fixture
def client(served):
    return served.client


@pytest.fixture
def recipe(served, tmp_path):
    """Return a function for each block of a recipe. It runs the block and returns its answers."""
    setup = blocks_in(SETUP)[0].replace("localhost:8000", f"127.0.0.1:{served.port}")

    def step(block):
        def run(shorter_waits=None):
            script = block
            for printed, shorter in (shorter_waits or {}).items():
                assert f'"{printed}"' in script
                script = script.replace(f'"{printed}"', f'"{shorter}"')
            output = subprocess.check_output(
                ["sh", "-ec", setup + script],
                cwd=tmp_path,
                env=clean_environment() | {"no_proxy": "127.0.0.1"},
                timeout=70,
            )
            return [json.loads(line) for line in output.splitlines()]

        return run

    def steps(title):
        [section] = [each for each in SECTIONS if each.startswith(f"{title}\n")]
        return [step(block) for block in blocks_in(section)]

    return steps


def event_of(client, order, type_):
    [event] = wait_for(lambda: listed(client, "/v1/events", order_id=order["id"], type=type_))
    return event


def reminder_statuses(client, order):
    return [each["status"] for each in listed(client, f"/v1/orders/{order['id']}/reminders")]


def test_the_buyer_is_reminded_five_minutes_before_the_deadline(recipe):
    create, hear = recipe("Remind the buyer to pay")
    [order] = create({"15m": "5m0.3s"})
    [event] = hear()[0]["data"]
    reminder = event["data"]["reminder"]
    assert (reminder["name"], event["data"]["order"]["status"]) == ("nudge", "pending")
    assert seconds_between(reminder["due_at"], order["expires_at"]) == 300
    assert event["timestamp"] >= reminder["due_at"]


AFTER_PAYMENT = pytest.mark.parametrize(
    ("title", "name", "wait", "seconds"),
    [
        ("Confirm receipt after seven days", "confirm-receipt", "7d", 7 * 86_400),
        ("A merchant must accept within ten minutes", "not-accepted", "10m", 600),
    ],
)


@AFTER_PAYMENT
def test_an_answer_in_time_drops_the_reminder(recipe, client, title, name, wait, seconds):
    create_and_pay, answer = recipe(title)
    order, _ = create_and_pay()
    [reminder] = answer()
    assert (reminder["name"], reminder["status"]) == (name, "dropped")
    paid = event_of(client, order, "order.paid")
    assert seconds_between(paid["timestamp"], reminder["due_at"]) == seconds


@AFTER_PAYMENT
def test_with_no_answer_it_fires_and_a_late_one_is_told(recipe, client, title, name, wait, seconds):
    create_and_pay, answer = recipe(title)
    order, _ = create_and_pay({wait: "0.3s"})
    data = event_of(client, order, "order.reminder")["data"]
    assert (data["reminder"]["name"], data["order"]["status"]) == (name, "paid")
    assert answer()[0]["status"] == "fired"


def test_cash_that_is_collected_pays_the_order(recipe, client):
    create, choose_cash, collect, _ = recipe("Cash on delivery")
    create()
    order, reminder = choose_cash()
    assert (order["payment_url"], reminder["status"]) == (None, "waiting")
    assert seconds_between(order["created_at"], reminder["due_at"]) >= 12 * 86_400
    collect()
    paid = event_of(client, order, "order.paid")["data"]["order"]
    assert (paid["metadata"], sums(paid)) == ({"pay_by": "cash"}, (4500, 4500, 0, 0))
    assert reminder_statuses(client, order) == ["dropped"]


def test_a_parcel_that_is_chased_and_refused_is_released(recipe, client):
    create, choose_cash, _, refuse = recipe("Cash on delivery")
    create()
    order, _ = choose_cash({"14d": "2d0.3s"})
    assert event_of(client, order, "order.reminder")["data"]["reminder"]["name"] == "chase-courier"
    refuse()
    assert sums(event_of(client, order, "order.cancelled")["data"]["order"]) == (0, 0, 0, 0)


def test_a_free_ticket_is_issued_once(recipe, client):
    create, confirm = recipe("A free ticket")
    [order] = create()
    assert order["status"] == "pending"
    assert [confirm()[0]["order"]["status"] for _ in range(2)] == ["paid", "paid"]
    assert event_types(client, order) == ["order.created", "payment.recorded", "order.paid"]


def test_a_free_ticket_that_is_not_confirmed_is_released(recipe, client):
    create, confirm = recipe("A free ticket")
    [order] = create({"30m": "0.2s"})
    event_of(client, order, "order.cancelled")
    assert confirm()[0]["status"] == 409


def fates(answers):
    """What a shop does with each part of the cart, given the feed's page."""
    verbs = {"order.paid": "ship", "order.cancelled": "release"}
    return [
        (verbs[event["type"]], part["id"])
        for event in answers[0]["data"]
        for part in event["data"]["order"]["metadata"]["parts"]
    ]


def test_both_parts_of_a_paid_cart_ship(recipe, client):
    create, pay, hear = recipe("A cart split in two")
    [order] = create()
    pay()
    assert fates(hear()) == [("ship", part) for part in PARTS]
    assert refunds(client, order) == []


def test_both_parts_are_released_if_only_one_is_paid_for(recipe, client):
    create, _, hear = recipe("A cart split in two")
    [order] = create()
    ok(report(client, order, amount=4500), 201)
    ok(update(client, order, expires_in=0.2))
    assert fates(hear()) == [("release", part) for part in PARTS]
    assert [(r["amount"], r["reason"]) for r in refunds(client, order)] == [(4500, "incomplete")]


def test_late_money_is_kept_and_the_order_stays_cancelled(recipe, client):
    create, pay_late, keep = recipe("Keep late money")
    order = ended(client, create({"15m": "0.2s"})[0])
    assert pay_late()[0]["payment"]["outcome"] == "late"
    assert keep()[0]["status"] == "kept"
    order = read(client, order)
    assert (order["status"], sums(order)) == ("cancelled", (4500, 4500, 0, 0))
    assert "order.paid" not in event_types(client, order)


def test_an_authorisation_pays_before_it_is_captured(recipe):
    [run] = recipe("Authorise first, and capture later")
    assert run()[1]["order"]["status"] == "paid"


def test_paypal_is_captured_just_after_the_deadline(recipe, client, fake):
    create, look = recipe("PayPal")
    checkout = fake.open("paypal", "R-9", 4500, "EUR", "5O190127TN364715T", is_approved=True)
    create()
    [order] = look()
    assert (order["status"], order["held_by"]) == ("pending", None)
    ok(update(client, order, expires_in=0))
    wait_for(lambda: fake.calls)
    fake.pay(checkout.reference)
    assert ended(client, order)["status"] == "paid"


def test_a_debit_and_a_transfer_outlast_the_deadline(recipe, client, fake):
    debit, choose_transfer, money_arrives = recipe(
        "A debit or a transfer that outlasts the deadline"
    )
    fake.start_slow_payment(fake.open("mollie", "R-10", 4500, "EUR", "tr_debit").reference)
    [order] = debit({"15m": "0.5s"})
    assert event_of(client, order, "order.held")["data"]["order"]["held_by"] == "payment_processing"
    fake.pay("tr_debit")
    assert ended(client, order)["status"] == "paid"

    _, order = choose_transfer()
    assert seconds_between(order["created_at"], order["expires_at"]) >= 7 * 86_400
    assert money_arrives()[0]["order"]["status"] == "paid"


def test_a_checkout_that_cannot_be_cancelled_leaves_a_flag_and_a_refund(recipe, client, fake):
    create, look = recipe("A checkout that cannot be cancelled")
    fake.open("mollie", "R-12", 4500, "EUR", "tr_ideal", can_cancel=False)
    order = ended(client, create({"15m": "0.5s"})[0])
    assert seconds_between(order["expires_at"], order["cancelled_at"]) >= GRACE
    assert order["attempts_unverified"]
    fake.pay("tr_ideal")
    assert [each["reason"] for each in wait_for(lambda: look()[0]["data"])] == ["late"]


def test_a_changed_cart_is_paid_only_at_its_new_price(recipe, client, fake):
    create, close, reopen = recipe("The cart changes after a checkout was opened")
    for reference, amount in (("tr_first", 4500), ("tr_second", 6000)):
        fake.open("mollie", "R-13", amount, "EUR", reference)
    [order] = create()
    wait_for(lambda: close()[0]["status"] == "closed")
    reopen()
    assert (fake.pay("tr_first"), fake.pay("tr_second")) == (False, True)
    assert sums(ended(client, order)) == (6000, 6000, 0, 0)


async def test_two_brands_share_a_database_and_an_account(postgres, stack, fake):
    [section] = [each for each in SECTIONS if each.startswith("Two brands\n")]
    printed = dict(re.findall(r"ORDERCLOCK_(\w+)=(.*)", blocks_in(section)[0]))
    url, brands = postgres.create_database(), []
    for letter in "ab":
        own = {name.lower(): value.replace("_a", f"_{letter}") for name, value in printed.items()}
        await asyncio.to_thread(migrate_now, in_schema(url, own["database_schema"]))
        brands.append(await Installation(stack, url).start(**fake.settings("stripe") | own))
        [checkout] = await brands[-1].checkouts(fake, "stripe", f"{letter}-1001")
    fake.pay(checkout.reference)
    for brand in brands:
        await brand.call_back(fake, checkout)
    seen = [(await b.listed("orders") + await b.listed("payments")) for b in brands]
    assert [[each.get("status") or each["outcome"] for each in rows] for rows in seen] == [
        ["pending", "unmatched"],
        ["paid", "paid"],
    ]


def test_the_other_brands_payment_is_dismissed(recipe, client):
    theirs = {"provider": "stripe", "reference": "pi_1", "amount": 1, "currency": "EUR"}
    ok(client.post("/v1/payments", json=theirs), 201)
    assert recipe("Two brands")[1]()[0]["outcome"] == "dismissed"
