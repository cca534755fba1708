"""Filtered lists, search, reports and exports agree with each other and with the stored rows."""

import asyncio
import csv
import io
import random
from collections import Counter, defaultdict
from datetime import datetime
from itertools import product
from zoneinfo import ZoneInfo

import pytest

from app.db.connect import open_database
from app.db.sql import Sql
from app.kit.times import HOUR, format_time, parse_time
from tests.support.calls import cancel, create, from_now, invalid, listed, ok, report

# Berlin's clocks go back in the night from the 24th to the 25th.
START = parse_time("2026-10-23T20:00:00Z")
ORDERS = 40
ZONES = ("UTC", "Europe/Berlin", "Asia/Kathmandu", "Pacific/Honolulu")
SUMS = ("amount_kept", "amount_refund_due", "amount_refunded")


def fill(client):
    """Return each order's creation time: they lie two hours apart, and not in the order of seq."""
    for n in range(ORDERS):
        terms = {"id": f"o-{n}", "amount": 1000 + n, "currency": ("USD", "JPY")[n % 7 == 0]}
        late = {"expires_at": from_now(-60), "allow_overdue": True} if n % 5 > 2 else {}
        order = create(client, **terms, **late, description="=1+1" if n == 1 else "票")
        if n % 5 == 1:
            ok(cancel(client, order))
        if n % 5 in (0, 1, 3) and n % 4:
            money = {"amount": 1020, "currency": terms["currency"], "reference": f"{n:020}"}
            ok(report(client, order, **money), 201)
        if n % 6 == 4:
            ok(report(client, order, amount=4600 + n, currency="EUR", reference=f"{n:021}"), 201)
    ok(client.post("/v1/sweeps"))
    create(client, id="o-overdue", expires_at=from_now(-1), allow_overdue=True)
    ok(client.post("/v1/orders/o-2/attempts", json={"provider": "bank", "reference": "cs"}), 201)
    first, second, *_ = (r for r in listed(client, "/v1/refunds") if r["currency"] != "EUR")
    ok(client.post(f"/v1/refunds/{first['id']}/settle", json={"reference": "re-1"}))
    ok(client.post(f"/v1/refunds/{second['id']}/keep"))
    first, second, *_ = (r for r in listed(client, "/v1/refunds") if r["currency"] == "EUR")
    ok(client.post(f"/v1/refunds/{first['id']}/settle"))
    ok(client.post(f"/v1/refunds/{second['id']}/keep"))
    hours = random.Random(1).sample(range(0, 2 * ORDERS, 2), ORDERS)
    return {f"o-{n}": START + hour * HOUR for n, hour in enumerate(hours)}


async def backdate(url, times):
    statements = [
        "UPDATE orders SET created_at = :at, paid_at = paid_at * 0 + :at + 90000,"
        " expires_at = CASE WHEN status = 'pending' THEN expires_at ELSE :at + 900000 END,"
        " unconfirmed = id IN ('o-3', 'o-4') WHERE id = :id",
        "UPDATE payments SET recorded_at = :at, paid_at = CAST(:at AS bigint) + 960000"
        " WHERE order_id = :id",
        "UPDATE refunds SET created_at = :at WHERE order_id = :id",
    ]
    async with open_database(url) as database, database.transaction() as session:
        for (id_, at), statement in product(times.items(), statements):
            await session.run(Sql(statement), id=id_, at=at)


@pytest.fixture(scope="module")
def client(new_deployment):
    with new_deployment() as deployment:
        deployment.migrate()
        client = deployment.api().client
        times = fill(client)
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            runner.run(backdate(deployment.database_url, times))
        yield client


def ids(records):
    return [record["id"] for record in records]


def downloaded(client, name, **query):
    response = client.get(f"/v1/exports/{name}.csv", params=query)
    assert response.headers["content-type"] == "text/csv; charset=utf-8"
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"), newline="")))


def matches(record, name, wanted):
    if name == "flagged":
        return (record["unconfirmed"] or record["attempts_unverified"]) == wanted
    if name == "overdue":
        return (record["status"] == "pending" and not record["remaining_ms"]) == wanted
    return record[name] == wanted


@pytest.mark.parametrize(
    ("name", "filters"),
    [
        ("orders", {}),
        ("orders", {"status": "paid"}),
        ("orders", {"status": "pending", "overdue": False}),
        ("orders", {"cancel_reason": "timeout", "flagged": False}),
        ("orders", {"cancel_reason": "requested"}),
        ("orders", {"flagged": True}),
        ("orders", {"flagged": True, "cancel_reason": "timeout"}),
        ("orders", {"overdue": True}),
        ("payments", {}),
        ("payments", {"outcome": "late"}),
        ("payments", {"outcome": "paid"}),
        ("payments", {"order_id": "o-1"}),
        ("refunds", {"status": "due"}),
        ("refunds", {"status": "settled"}),
        ("refunds", {"status": "kept"}),
    ],
    ids=str,
)
def test_a_list_and_its_export_hold_what_its_filters_say_either_way(client, name, filters):
    time = "recorded_at" if name == "payments" else "created_at"
    everything = listed(client, f"/v1/{name}")
    fitting = [r for r in everything if all(matches(r, *each) for each in filters.items())]
    assert fitting
    since, until = format_time(START + 10 * HOUR), format_time(START + 60 * HOUR)
    for dates in ({}, {"since": since}, {"since": since, "until": until}):
        wanted = [r for r in fitting if dates.get("since", "") <= r[time] < dates.get("until", "9")]
        query = filters | dates
        oldest_first = ids(listed(client, f"/v1/{name}", limit=7, **query))
        assert sorted(oldest_first) == sorted(ids(wanted))
        newest_first = listed(client, f"/v1/{name}", limit=7, newest_first=True, **query)
        assert ids(newest_first) == oldest_first[::-1]
        assert ids(downloaded(client, name, **query)) == oldest_first


@pytest.mark.parametrize("zone", ZONES)
def test_the_daily_report_agrees_with_the_orders_across_a_clock_change(client, zone):
    expected = defaultdict(Counter)
    for order in listed(client, "/v1/orders"):
        day = datetime.fromisoformat(order["created_at"]).astimezone(ZoneInfo(zone)).date()
        ending = {"timeout": "timed_out", "requested": "cancelled"}.get(order["cancel_reason"])
        if "2026-10-24" <= str(day) <= "2026-10-26":
            row = expected[str(day), order["currency"]]
            row.update(["created", ending or order["status"]])
            row.update({name: order[name] for name in SUMS})
    query = {"from": "2026-10-24", "to": "2026-10-26", "timezone": zone}
    names = ("created", "paid", "timed_out", "cancelled", *SUMS)
    assert ok(client.get("/v1/reports/daily", params=query))["data"] == [
        {"date": day, "currency": currency} | {name: row[name] for name in names}
        for (day, currency), row in sorted(expected.items())
    ]


@pytest.mark.parametrize("zone", ZONES)
def test_each_days_reports_agree_with_its_exports_to_the_minor_unit(client, zone):
    for day in (24, 25, 26):
        since, until = (datetime(2026, 10, n, tzinfo=ZoneInfo(zone)) for n in (day, day + 1))
        query = {"from": str(since.date()), "to": str(since.date()), "timezone": zone}
        daily, wrong_currency = (
            ok(client.get(f"/v1/reports/{name}", params=query))["data"]
            for name in ("daily", "wrong-currency")
        )
        # Here a payment and its refund have the time of their order.
        orders, payments, refunds = (
            downloaded(client, name, since=since.isoformat(), until=until.isoformat())
            for name in ("orders", "payments", "refunds")
        )
        assert sum(row["created"] for row in daily) == len(orders) > 0
        for name in SUMS:
            assert by_currency(daily, name) == by_currency(orders, name)
        both = daily + wrong_currency
        assert by_currency(both, *SUMS) == by_currency(payments, "amount")
        for status, name in (("due", "amount_refund_due"), ("settled", "amount_refunded")):
            in_status = [refund for refund in refunds if refund["status"] == status]
            assert by_currency(both, name) == by_currency(in_status, "amount")


def by_currency(rows, *columns):
    sums = Counter()
    for row, column in product(rows, columns):
        sums[row["currency"]] += int(row[column])
    return sums


def test_time_to_pay_counts_the_late_payers_past_the_hold(client):
    orders = listed(client, "/v1/orders")
    paid = sum(order["status"] == "paid" for order in orders)
    late = sum(o["cancel_reason"] == "timeout" and o["amount_received"] > 0 for o in orders)
    found = ok(client.get("/v1/reports/time-to-pay?from=2026-10-01&to=2026-10-31"))
    assert (found["paid"], found["late"], found["hold_seconds"]) == (paid, late, 900)
    assert [step for step in found["data"] if step["paid"] or step["late"]] == [
        {"up_to_seconds": 120, "paid": paid, "late": 0},
        {"up_to_seconds": 960, "paid": 0, "late": late},
    ]
    assert ok(client.get("/v1/reports/time-to-pay?to=1970-01-01"))["p50_seconds"] is None


def test_refunds_due_add_up_and_say_where_each_must_go(client):
    due, owed = listed(client, "/v1/refunds", status="due", expand="payment"), Counter()
    for refund, row in zip(due, downloaded(client, "refunds", status="due"), strict=True):
        owed[refund["currency"]] += refund["amount"]
        assert (row["amount"], row["provider"]) == (str(refund["amount"]), "bank")
        assert row["payment_reference"] == f"'{refund['payment']['reference']}"
    totals = ok(client.get("/v1/reports/refunds-due"))["data"]
    assert {each["currency"]: each["amount"] for each in totals} == owed


def test_users_text_stays_text_in_an_export(client):
    assert {row["description"] for row in downloaded(client, "orders")} == {"'=1+1", "票", ""}


def test_search_finds_each_kind_by_id_or_reference_and_orders_by_their_start(client):
    def found(text):
        data = ok(client.get("/v1/search", params={"q": text}))["data"]
        return [(each["kind"], each["order_id"]) for each in data]

    [payment] = listed(client, "/v1/payments", order_id="o-1")
    [refund] = [each for each in listed(client, "/v1/refunds") if each["reference"]]
    [attempt] = listed(client, "/v1/orders/o-2/attempts")
    assert found(payment["id"]) == found(payment["reference"]) == [("payment", "o-1")]
    assert found(refund["id"]) == found("re-1") == [("refund", refund["order_id"])]
    assert found(attempt["id"]) == found("cs") == [("attempt", "o-2")]
    assert found("o-3") == [("order", f"o-3{digit}") for digit in ("", *range(10))]
    assert (len(found("o")), found("%"), found("o_")) == (20, [], [])


def test_the_history_says_why_an_overdue_order_is_pending(client):
    def held_by(order_id):
        return ok(client.get(f"/v1/orders/{order_id}/history"))["held_by"]

    assert (held_by("o-2"), held_by("o-overdue")) == (None, "worker")
    ok(client.post("/v1/pause", json={"expires_in": 60}))
    assert held_by("o-overdue") == "pause"
    ok(client.delete("/v1/pause"))
    assert ok(client.get("/v1/stats"))["orders_pending"] == len(
        listed(client, "/v1/orders", status="pending")
    )


@pytest.mark.parametrize(
    ("request_", "field"),
    [
        ("orders?since=2026-10-24", "since"),
        ("orders?cancel_reason=bored", "cancel_reason"),
        ("exports/orders.csv?limit=5", "limit"),
        ("search?q=", "q"),
        ("search?q=%00", "q"),
        ("reports/daily?from=24.10.2026", "from"),
        ("reports/daily?from=2026-10-24&to=2026-10-23", "from"),
        ("reports/daily?timezone=../etc", "timezone"),
    ],
)
def test_a_bad_query_names_its_field(client, request_, field):
    invalid(client.get(f"/v1/{request_}"), field)


def test_a_cursor_is_refused_by_the_list_that_runs_the_other_way(client):
    cursor = ok(client.get("/v1/orders?limit=1"))["next_cursor"]
    invalid(client.get("/v1/orders", params={"after": cursor, "newest_first": True}), "after")


@pytest.mark.parametrize(("name", "status"), [("orders", "pending"), ("refunds", "due")])
def test_a_cursor_with_no_time_in_it_goes_on_in_the_order_of_creation(client, name, status):
    """0.2.0 handed such cursors out for a list by status and dates too."""
    path, since = f"/v1/{name}", format_time(START)
    cursor = ok(client.get(path, params={"status": status, "limit": 2}))["next_cursor"]
    rest = listed(client, path, status=status, since=since, after=cursor, limit=2)
    assert ids(rest) == ids(listed(client, path, status=status))[2:] != []


def test_only_a_cancelled_order_has_a_reason(client):
    assert listed(client, "/v1/orders", status="cancelled", cancel_reason="timeout")
    assert listed(client, "/v1/orders", status="paid", cancel_reason="timeout") == []
