"""Other systems' files are read rightly, or refused with the flags that would work."""

import io
from zoneinfo import ZoneInfo

import pytest

from app.kit.times import DAY, HOUR, MINUTE, parse_time
from app.tools.transfer.columns import EXPORTED
from app.tools.transfer.faults import Faults, TransferError
from app.tools.transfer.options import parse_options
from app.tools.transfer.reading import read_entries
from app.tools.transfer.skipped import Skipped
from app.tools.transfer.staging import open_staging
from tests.support.servers import ROOT

HEADER = "id,amount,currency,expires_in\n"
ORDER = "A-1,20,USD,15m\n"
MAJOR = {"units": "major"}
SAID = {"units": "minor", "all_rows": True}
SHOPIFY = (ROOT / "tests/tools/transfer/samples/shopify.csv").read_text()


def read(text, **flags):
    """Return the orders, and what the summary says was left out."""
    faults, source = Faults(), io.BytesIO(text.encode())
    with open_staging() as staging:
        skipped = Skipped(staging.note_left_out)
        zone, options = ZoneInfo("Asia/Shanghai"), parse_options(**flags)
        staging.fill(read_entries(source, faults, zone, None, options, skipped), faults)
        faults.raise_if_any()
        drafts = [entry.draft for batch in staging.batches() for entry in batch]
    return drafts, "\n".join(skipped.lines())


def refusal(text, **flags):
    with pytest.raises(TransferError) as raised:
        read(text, **flags)
    return str(raised.value)


def row(**cells):
    cells = {"id": "A-1", "amount": "1", "currency": "USD", **cells}
    return ";".join(cells) + "\n" + ";".join(cells.values())


def order(text, **flags):
    [draft], _ = read(text, **flags)
    return draft


@pytest.mark.parametrize(
    ("cell", "currency", "flags", "amount"),
    [
        ("20", "USD", MAJOR, 2000),
        ("42.5", "USD", MAJOR, 4250),
        ("42,50", "EUR", MAJOR, 4250),
        ("42.5000", "USD", MAJOR, 4250),
        ("19.990000000000002", "USD", MAJOR, 1999),
        ("$1,234.00", "USD", MAJOR, 123400),
        ("1.234,50 €", "EUR", MAJOR, 123450),
        ("1\u202f234,50 zł", "PLN", MAJOR, 123450),
        ("CHF 1\u2019234.50", "CHF", MAJOR, 123450),
        ("₹1,25,000.00", "INR", MAJOR, 12500000),
        ("¥19.90", "CNY", MAJOR, 1990),
        ("500.00", "JPY", MAJOR, 500),
        ("1.250", "KWD", {**MAJOR, "locale": "en_US"}, 1250),
        ("1.250", "EUR", {**MAJOR, "locale": "de-DE"}, 125000),
        ("1,999", "USD", {"locale": "en_US"}, 1999),
        ("42.50", "EUR", {**MAJOR, "locale": "de_DE"}, 4250),
        ("125\xa0000", "USD", {}, 125000),
        ("1.999E+03", "USD", {}, 1999),
        ("1999.0", "USD", {"units": "minor"}, 1999),
    ],
)
def test_an_amount_is_read_exactly(cell, currency, flags, amount):
    assert order(row(amount=cell, currency=currency), **flags).amount == amount


@pytest.mark.parametrize(
    ("column", "cell", "flags", "says"),
    [
        ("amount", "20.00", {}, "--units major"),
        ("amount", "20.00", {"units": "minor"}, "--units major"),
        ("amount", "$20", {}, "--units major"),
        ("amount", "1.250", MAJOR, "could be 1.250 or 1250: pass --locale"),
        ("amount", "1,230", {**MAJOR, "locale": "de_DE"}, "three decimals as de_DE reads it"),
        ("amount", "1,23,4", MAJOR, "separators in odd places"),
        ("amount_decimal", "0.02", {}, "not the same sum as amount"),
        ("amount", "19.9912", MAJOR, "more decimals than USD"),
        ("amount", "€20", MAJOR, "not plainly an amount of USD"),
        ("amount", "20k", MAJOR, "not plainly an amount of USD"),
        ("amount", "(20.00)", MAJOR, "below 0"),
        ("amount", "1.2E+05", {}, "lost digits"),
        ("currency", "USD", {"currency": "EUR"}, "is not EUR"),
        ("expires_at", "03/04/2027 18:00", {}, "--locale"),
        ("expires_at", "03/04/2027 18:00", {"locale": "zh_CN"}, "day or month first"),
        ("expires_at", "25/01/27 18:00", {}, "--locale"),
        ("expires_at", "25/01/2027 18:00", {"locale": "en_US"}, "as en_US writes it"),
        ("expires_in", "15:00", {}, "hours or minutes"),
        ("expires_in", "1 mon", {}, "not a duration"),
        ("expires_in", "-00:15:00", {}, "not a duration"),
        ("created_at", "", {"hold": "30m"}, "--hold counts from it"),
        ("expires_at", "4 Mar 27 18:00", {}, "no year of four digits"),
        ("expires_at", "March 2027 18:00", {}, "not a whole date"),
        ("expires_at", "2027-03-04 18:00 CST", {}, "not a real time"),
        ("Deadline", "2027-03-04 12:00", SAID, '--map "Deadline=expires_at"'),
        ("is_paid", "t", {}, "'is_paid' has 't'"),
        ("status", "bezahlt", {}, "is not a status"),
        ("Note", "a", {"mapped": ["Ends=expires_at"]}, "'Ends': is named by --map or --where"),
        ("Note", "a", {"where": ["State=new"]}, "'State': is named by --map or --where"),
    ],
)
def test_what_is_in_doubt_is_refused_with_a_remedy(column, cell, flags, says):
    assert says in refusal(row(**{column: cell}), **flags)


@pytest.mark.parametrize(
    ("cell", "locale", "day"),
    [
        ("25.01.2027 18:00", None, "01-25"),
        ("25/01/2027 18:00", None, "01-25"),
        ("1/25/2027 6:00 PM", None, "01-25"),
        ("03/03/2027 18:00", None, "03-03"),
        ("Mon, 25 Jan 2027 10:00:00 +0000", None, "01-25"),
        ("January 25th, 2027 at 6:00 pm", None, "01-25"),
        ("2027-01-25 18:00 GMT+8", None, "01-25"),
        ("25-Jan-2027 18:00", None, "01-25"),
        ("25 de enero de 2027 18:00", "es_AR", "01-25"),
        ("1800871200", None, "01-25"),
        ("03/04/2027 18:00", "en_GB", "04-03"),
        ("03/04/2027 18:00", "en_US", "03-04"),
        ("3/4/27 18:00", "en_US", "03-04"),
        ("27/3/4 18:00", "zh_CN", "03-04"),
        ("4. März 2027 18:00", "de_DE", "03-04"),
    ],
)
def test_day_and_month_are_told_apart(cell, locale, day):
    deadline = order(row(expires_at=cell), locale=locale).expires_at
    assert deadline == parse_time(f"2027-{day}T10:00:00Z")


def test_a_header_that_says_utc_beats_the_time_zone():
    text = row(**{"Created (UTC)": "2027-03-04 12:00", "expires_in": "1s"})
    draft = order(text, mapped=["Created (UTC)=created_at"], hold="30m", **SAID)
    assert (draft.expires_at, draft.expires_in) == (parse_time("2027-03-04T12:30:00Z"), None)


@pytest.mark.parametrize(
    ("cell", "span"),
    [("00:15:00", 15 * MINUTE), ("1 day 02:00:00", DAY + 2 * HOUR), ("15 minutes", 15 * MINUTE)],
)
def test_an_interval_is_a_duration(cell, span):
    assert order(row(expires_in=cell)).expires_in == span


@pytest.mark.parametrize("null", ["NULL", "\\N"])
def test_null_is_no_value_except_in_our_own_export(null):
    draft = order(row(description=null, metadata=null, expires_at=null))
    assert (draft.description, draft.metadata_json, draft.expires_at) == (None, "{}", None)
    for columns in (EXPORTED, EXPORTED[:-2]):
        cells = {"id": "A-1", "amount": "1", "currency": "USD", "description": null}
        text = ",".join(columns) + "\n" + ",".join(cells.get(name, "") for name in columns)
        assert order(text).description == null


@pytest.mark.parametrize("texts", [['"Blue" mug', "Cup"], ['"Blue mug', 'Ruler, 12"', "Cup"]])
def test_quotes_in_a_tab_separated_dump_are_text(texts):
    lines = [f"A-{number}\t5\tUSD\t{text}\n" for number, text in enumerate(texts)]
    drafts, _ = read("id\tamount\tcurrency\tdescription\n" + "".join(lines))
    assert [draft.description for draft in drafts] == texts


def test_a_table_as_psql_prints_it_is_read():
    text = " id  | amount | currency\n-----+--------+---------\n A-1 |     20 | USD\n(1 row)\n"
    drafts, notes = read(text)
    assert ([draft.amount for draft in drafts], "'(1 row)'" in notes) == ([20], True)


@pytest.mark.parametrize(
    "footer", ["Total,20,,", "Total,20,USD,", ",20,,", "合计,20,,", "Made on Jan 5, 2027", "End"]
)
def test_a_footer_is_skipped_and_named_but_only_below_the_orders(footer):
    drafts, notes = read(f"{HEADER}{ORDER}{footer}\n")
    assert (len(drafts), "footer in row 3" in notes) == (1, True)
    assert "row 2: " in refusal(f"{HEADER}{footer}\n{ORDER}")


@pytest.mark.parametrize("last", ["A-2", "A-2,20", "A-2,20,,", ",20,USD,", ",20,,15m", "abc,20,,"])
def test_a_damaged_last_order_is_no_footer(last):
    assert "row 3" in refusal(HEADER + ORDER + last)


def test_an_amount_that_a_comma_splits_is_not_lost_in_an_ignored_column():
    assert "more cells than the header" in refusal("id,currency,amount,note\nA-1,USD,1,999,")


def test_a_second_row_of_an_order_may_not_change_its_terms():
    text = "id,amount,currency,sku\nA-1,20,USD,mug\nA-1,30,USD,cup\n"
    assert "is also in row 2" in refusal(text)


def test_an_order_is_refused_if_another_of_its_rows_is_left_out():
    text = "id,amount,currency,expires_in,Pago\nA-1,20,USD,1h,Fallido\nA-1,20,USD,1h,Recibido\n"
    assert "also in row 3, which --where" in refusal(text, where=["Pago=fallido"], **MAJOR)


def test_one_refusal_shows_the_values_and_every_flag_that_is_needed():
    message = refusal(SHOPIFY)
    for part in ('--map "Total=amount"', "'Total' has", "'Financial Status' has", "--hold 30m"):
        assert part in message
    message = refusal("订单号,金额\nA-1,20\n")
    assert all(part in message for part in ("--map", "--currency", "'订单号', '金额'"))


def test_a_total_of_120_dollars_is_never_taken_for_cents():
    text, mapped = "Order,Total,Currency,Due\n1,120,USD,1h\n", ["Order=id", "Total=amount"]
    flags = {"mapped": [*mapped, "Due=expires_in"], "all_rows": True}
    assert "'Total' has '120'. Pass --units major" in refusal(text, **flags)
    assert order(text, **flags, **MAJOR).amount == 12000


def test_a_file_that_only_happens_to_have_our_words_is_another_systems():
    text = "ID,Amount,Currency,Created At\n1001,120,USD,2027-03-04 12:00\n"
    assert "must say its units" in refusal(text)
    assert "must say its units" in refusal(text, hold="30m")


def test_another_systems_deadline_is_neither_made_up_nor_replaced():
    text = "id,amount,currency,Due,created_at\n1,5,USD,,2027-03-04 12:00\n"
    flags = {"mapped": ["Due=expires_at"], **SAID}
    assert "row 2, column expires_at: is empty" in refusal(text, **flags)
    assert "--hold would replace the deadlines" in refusal(text, hold="30m", **flags)
    lines = '{"id": "1", "amount": 5, "currency": "USD", "x": 1, "expires_in": 9}\n'
    lines += '{"id": "2", "amount": 5, "currency": "USD"}\n'
    assert "row 2: another system's file" in refusal(lines, **SAID)


def test_a_second_row_with_another_status_is_no_further_item():
    text = "id,amount,currency,expires_in,State,Payment Status\n"
    text += "1,10,USD,10m,open,failed\n1,10,USD,10m,open,paid\n"
    assert "row 3, column id" in refusal(text, where=["State=open"], **MAJOR)
    shipped = text.replace("Payment Status", "Lineitem fulfillment status")
    assert order(shipped, where=["State=open"], **MAJOR).amount == 1000


def test_a_spanish_export_must_say_which_rows_are_unpaid():
    text = (
        "Número de orden;Fecha;Estado del pago;Moneda;Total\n"
        "101;03/11/2026 14:05:00;Pendiente;ARS;1234.75\n"
        "102;03/11/2026 14:06:00;Recibido;ARS;50.00\n"
    )
    mapped = ["Número de orden=id", "Fecha=created_at", "Moneda=currency", "Total=amount"]
    flags = {"mapped": mapped, "locale": "es_AR", "hold": "1h", **MAJOR}
    message = refusal(text, **flags)
    assert '--where "Estado del pago=VALUE"' in message
    assert "'Estado del pago' has 'Pendiente', 'Recibido'" in message
    draft = order(text, where=["Estado del pago=Pendiente"], **flags)
    assert (draft.id, draft.amount) == ("101", 123475)
    assert draft.expires_at == parse_time("2026-11-03T15:05:00+08:00")


def test_a_date_and_its_time_can_be_in_two_columns():
    text = row(**{"Order date": "2026-11-03", "Order time": "14:05:00"})
    mapped = ["Order date=created_at", "Order time=created_at"]
    deadline = order(text, mapped=mapped, hold="1h", **SAID).expires_at
    assert deadline == parse_time("2026-11-03T15:05:00+08:00")


def test_comment_lines_above_and_below_the_rows_are_skipped_and_named():
    text = (
        "#支付宝业务明细查询\n#账号：[20880000]\n商户订单号,订单金额（元）,创建时间\n"  # noqa: RUF001
        "#2001\t,20.00,2026-11-03 14:05:00\n#-----业务明细列表结束-----\n"
        "#导出时间：[2026年11月03日]\n"  # noqa: RUF001
    )
    mapped = ["商户订单号=id", "订单金额(元)=amount", "创建时间=created_at"]
    [draft], notes = read(text, mapped=mapped, currency="CNY", hold="1h", all_rows=True, **MAJOR)
    assert (draft.id, draft.amount) == ("2001", 2000)
    assert all(part in notes for part in ("'#支付宝业务明细查询'", "row 5", "row 6: '#导出时间"))


def test_json_lines_take_the_same_flags():
    text = (
        '{"number": "#7", "total": 1.250, "created": 1800871200, "status": "open", "vip": true}\n'
        '{"number": "#8", "total": 5, "created": 1800871200, "status": "paid"}\n'
    )
    mapped = ["number=id", "total=amount", "created=created_at"]
    flags = {**MAJOR, "locale": "de_DE", "currency": "eur", "hold": "1h", "where": ["status=open"]}
    [draft], notes = read(text, mapped=mapped, **flags)
    assert (draft.id, draft.amount, draft.currency) == ("7", 125, "EUR")
    assert draft.expires_at == parse_time("2027-01-25T11:00:00Z")
    assert notes == "--where left out 1 row, with 'paid'.\nIgnored columns: 'vip'."
    assert "'titel': is named by" in refusal(text, mapped=[*mapped, "titel=description"], **flags)


@pytest.mark.parametrize(
    "flags",
    [
        {"mapped": ["Total"]},
        {"mapped": ["amount=Total"]},
        {"mapped": ["Total=amount", "Sum=amount"]},
        {"where": ["Status!=paid"]},
        {"locale": "german"},
        {"currency": "$"},
        {"hold": "0"},
        {"all_rows": True, "where": ["a=b"]},
    ],
)
def test_a_wrong_flag_is_named(flags):
    with pytest.raises(TransferError, match=f"^--{next(iter(flags))[:3]}"):
        parse_options(**flags)
