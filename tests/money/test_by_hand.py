"""Bank transfers, refunds that went back elsewhere, changed carts, and the money report."""

import asyncio
import codecs
import csv

from app.orders.store.pruning import delete_if_finished
from tests.support.calls import invalid, problem
from tests.support.fake_provider import Faults
from tests.support.installation import HOLD
from tests.support.money import one_database, paid, refunds, reported, sums, tell, transfer

TRANSFER = {"provider": "bank", "reference": "t-1", "amount": 1000, "currency": "USD"}


async def test_money_for_no_order_is_recorded_once_and_then_assigned(oc):
    payment = await oc.post("payments", 201, **TRANSFER, note="No number given")
    assert (payment["outcome"], payment["note"]) == ("unmatched", "No number given")
    assert await oc.post("payments", 200, **TRANSFER) == payment
    for other in ({"amount": 999}, {"currency": "EUR"}):
        problem(
            await oc.client.post("/v1/payments", json=TRANSFER | other), 409, "payment_conflict"
        )

    await oc.create("a", amount=600)
    back = await oc.post(f"payments/{payment['id']}/refunds", 201, amount=400, reference="r")
    assert (back["order_id"], back["status"]) == (None, "settled")
    receipt = await oc.post(f"payments/{payment['id']}/assign", order_id="a")
    assert (receipt["order"]["status"], await sums(oc)) == ("paid", (1000, 600, 0, 400))


@one_database
async def test_money_that_has_all_gone_back_cannot_be_assigned(oc):
    payment = await oc.post("payments", 201, **TRANSFER)
    await oc.post(f"payments/{payment['id']}/refunds", 201, amount=1000, reference="r")
    assert (await oc.get(f"payments/{payment['id']}"))["outcome"] == "returned"
    assert "payments_unmatched" not in await oc.warnings()
    await oc.create("a")
    assign = await oc.client.post(f"/v1/payments/{payment['id']}/assign", json={"order_id": "a"})
    problem(assign, 409, "payment_spent")


async def test_late_money_moves_to_a_new_order_once(oc, fake):
    checkout = await paid(oc, fake, "stripe", late=True)
    await oc.create("b", "c", currency="CNY")
    await oc.create("dollars")
    [payment], told = await oc.listed("payments"), await oc.listed("events")

    def assign(order_id):
        return oc.client.post(f"/v1/payments/{payment['id']}/assign", json={"order_id": order_id})

    problem(await assign("dollars"), 409, "payment_conflict")
    problem(await assign("nobody"), 404, "order_not_found")
    assert await oc.listed("events") == told
    answers = await asyncio.gather(assign("b"), assign("c"))
    assert sorted(each.status_code for each in answers) == [200, 409]
    [winner] = [order["id"] for order in await oc.listed("orders", status="paid")]

    await oc.call_back(fake, checkout)
    assert (await sums(oc), await sums(oc, winner)) == ((0, 0, 0, 0), (1000, 1000, 0, 0))
    [refund] = await oc.listed("refunds")
    assert (refund["order_id"], refund["status"], refund["moved_to"]) == ("a", "kept", winner)
    assert (await oc.listed("events"))[: len(told)] == told
    assert list((await reported(oc)).values()) == [1000]

    fake.refund(checkout, 100)
    await tell(oc, fake)
    assert await sums(oc, winner) == (1000, 900, 0, 100)


async def test_a_recorded_refund_settles_what_is_due_first_and_bad_input_changes_nothing(oc):
    await oc.create("a", amount=700)
    path = f"payments/{(await transfer(oc, 'a', 1000))['id']}/refunds"
    refund = await oc.post(path, 201, amount=500, reference="r-1", note="A scratch")
    assert await refunds(oc) == [(300, "excess", "settled"), (200, "at_provider", "settled")]
    assert await oc.post(path, 200, amount=500, reference="r-1") == refund
    events = await oc.listed("events")

    def post(**body):
        return oc.client.post(f"/v1/{path}", json={"amount": 1, "reference": "r-2"} | body)

    assert "which is 500" in invalid(await post(amount=501), "amount")
    assert "USD" in invalid(await post(currency="EUR"), "currency")
    problem(await post(reference="r-1"), 409, "refund_conflict")
    assert (await oc.listed("events"), await sums(oc)) == (events, (1000, 500, 0, 500))
    await oc.post(path, 201, amount=500, reference="r-2")
    problem(await post(reference="r-3"), 409, "payment_spent")

    await oc.post("orders/a/erase")
    assert "A scratch" not in (await oc.client.get("/v1/orders/a/history")).text


async def test_the_report_and_its_export_go_by_the_day_that_the_money_moved(oc):
    for n, (paid_at, provider) in enumerate(
        [
            ("03-31T21:59:59", "bank"),
            ("03-31T22:00:00", "bank"),
            ("04-01T09:00:00", "till"),
            ("04-01T09:00:00", "theirs"),
        ]
    ):
        body = TRANSFER | {"reference": str(n), "provider": provider, "paid_at": f"2026-{paid_at}Z"}
        payment = await oc.post("payments", 201, **body)
    await oc.post(f"payments/{payment['id']}/dismiss")
    [first, *_] = await oc.listed("payments", provider="bank")
    refund = await oc.post(f"payments/{first['id']}/refunds", 201, amount=1, reference="r")

    april = {"from": "2026-04-01", "to": "2026-04-30", "timezone": "Europe/Berlin"}
    rows = (await oc.get("reports/money", **april))["data"]
    sums = {"currency": "USD", "received": 1000, "refunded": 0, "net": 1000}
    assert rows == [{"date": "2026-04-01", "provider": name, **sums} for name in ("bank", "till")]
    assert (await reported(oc, provider="bank"))[
        refund["settled_at"][:10], "bank", "USD", "refunded"
    ] == 1
    file = (
        await oc.client.get("/v1/exports/money.csv", params=april | {"provider": "till"})
    ).content
    assert file.startswith(codecs.BOM_UTF8)
    assert list(csv.DictReader(file.decode("utf-8-sig").splitlines())) == [
        {k: str(v) for k, v in rows[1].items()}
        | {"received_decimal": "10.00", "refunded_decimal": "0.00", "net_decimal": "10.00"}
    ]
    assert len(await refunds(oc, closed_since=refund["settled_at"], provider="bank")) == 1
    assert await refunds(oc, closed_until=refund["settled_at"]) == []


async def test_a_changed_carts_checkout_is_closed_at_its_provider(oc, fake):
    def close(order_id, attempt):
        path = f"/v1/orders/{order_id}/attempts/{attempt['id']}/close"
        return oc.client.post(path, json={"at_provider": True})

    unpaid, just_paid = await oc.checkouts(fake, "stripe", "a", "b")
    fake.pay(just_paid.reference)
    for id_, status in (("a", "closed"), ("b", "paid")):
        [attempt] = await oc.listed(f"orders/{id_}/attempts")
        while (answer := await close(id_, attempt)).status_code == 202:
            continue
        assert answer.json()["status"] == status
    assert not fake.pay(unpaid.reference)
    assert [(await oc.order(id_))["status"] for id_ in "ab"] == ["pending", "paid"]
    problem(await close("a", await oc.register("a", "bank", "x")), 409, "cannot_close")


@one_database
async def test_a_checkout_that_could_not_be_closed_early_still_holds_its_order(
    oc, fake, monkeypatch
):
    monkeypatch.setattr("app.orders.attempt_service.LOOKS", 1)
    [checkout] = await oc.checkouts(fake, "stripe", "a")
    [attempt] = await oc.listed("orders/a/attempts")
    fake.api_faults = Faults(error=1)
    await oc.post(f"orders/a/attempts/{attempt['id']}/close", 202, at_provider=True)
    fake.pay(checkout.reference)
    oc.clock.skip(HOLD)
    await oc.held("attempts", 1, with_error=True)
    fake.api_faults = Faults()
    oc.clock.skip(10)
    assert (await oc.ended("a"))[0]["status"] == "paid"


async def test_a_declined_intent_serves_a_new_order(oc, fake):
    """woocommerce-payments 6977."""
    await oc.create("old", "new", "ended")
    await oc.post("orders/ended/cancel")
    intent = fake.open_intent("old", 1000, "USD")
    attempt = await oc.register("old", "stripe", intent.reference)

    def register(order_id):
        body = {"provider": "stripe", "reference": intent.reference}
        return oc.client.post(f"/v1/orders/{order_id}/attempts", json=body)

    problem(await register("new"), 409, "attempt_conflict")
    closed = await oc.post(f"orders/old/attempts/{attempt['id']}/close")
    problem(await register("ended"), 409, "order_closed")
    assert [(await register("new")).status_code for _ in range(2)] == [201, 200]
    assert await oc.listed("orders/old/attempts") == [closed]

    fake.pay(intent.reference)
    await tell(oc, fake)
    assert [(await oc.order(id_))["status"] for id_ in ("old", "new")] == ["pending", "paid"]
    problem(await register("old"), 409, "attempt_conflict")


async def test_retention_deletes_moved_money_and_reversals_with_their_orders(oc, fake):
    checkout = await paid(oc, fake, "stripe", late=True)
    await oc.create("b", currency="CNY")
    await oc.post(f"payments/{(await oc.listed('payments'))[0]['id']}/assign", order_id="b")
    fake.refund(checkout, 100)
    await tell(oc, fake)
    await oc.listed("events")
    await oc.execute("UPDATE feed SET pruned = head")

    def prune(seq):
        return delete_if_finished(oc.service.database, [seq], cutoff=2**60)

    assert [await prune(seq) for seq in (2, 1, 2)] == [0, 1, 1]
    assert await oc.execute("SELECT 1 FROM reversals UNION SELECT 1 FROM refunds") == []
