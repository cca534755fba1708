"""Files as people save them give the same orders as a clean file, or a message that helps."""

import gzip
import io
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.kit.times import parse_time
from app.orders.models import Draft
from app.schemas.csv_quoting import guard_text, unguard_text
from app.tools.transfer.faults import Faults, TransferError
from app.tools.transfer.lines import LONGEST_LINE, read_lines
from app.tools.transfer.reading import read_entries

NOON = parse_time("2027-03-04T12:00:00Z")
ORDERS = [
    Draft("A-1", 1999, "USD", "Café crème", expires_at=NOON),
    Draft("007", 500, "EUR", expires_at=NOON),
]
CLEAN = (
    "id,amount,currency,expires_at,description\n"
    "A-1,1999,USD,2027-03-04T12:00:00Z,Café crème\n"
    "007,500,EUR,2027-03-04T12:00:00Z,\n"
)
JSON_LINES = (
    '{"id": "A-1", "amount": 1999, "currency": "USD", "expires_at": "2027-03-04T12:00:00Z", '
    '"description": "Café crème"}\n'
    '{"id": "007", "amount": 500, "currency": "EUR", "expires_at": "2027-03-04T12:00:00Z"}\n'
)
HEADER, FIRST, SECOND = CLEAN.splitlines(keepends=True)


def read(content, zone=None, encoding=None):
    faults = Faults()
    source = io.BytesIO(content.encode() if isinstance(content, str) else content)
    entries = list(read_entries(source, faults, zone and ZoneInfo(zone), encoding))
    faults.raise_if_any()
    return [entry.draft for entry in entries]


def refusal(content, **options):
    with pytest.raises(TransferError) as raised:
        read(content, **options)
    return str(raised.value)


def one_order(**cells):
    cells = {"id": "A-1", "amount": "1999", "currency": "USD", **cells}
    return ",".join(cells) + "\n" + ",".join(f'"{cell}"' for cell in cells.values())


SAVED_AS = {
    "clean": CLEAN,
    "UTF-8 mark": CLEAN.encode("utf-8-sig"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16, big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "titles": 'Open orders, "March\nCurrency,USD\n,,,,\n' + CLEAN,
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n, ,,,\n"),
    "headings": "ID,Amount,CURRENCY, Expires At ,Description\n" + FIRST + SECOND,
    "stray spaces": CLEAN.replace(",", " ,\xa0 "),
    "spaces around quotes": CLEAN.replace("Café crème", ' "Café crème" '),
    "empty outer columns": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "last empty cell left out": CLEAN.replace("Z,\n", "Z"),
    "two files joined": HEADER + FIRST + "\ufeff" + HEADER + SECOND,
    "ids marked as text": CLEAN.replace("007", '="007"').replace("A-1", "'A-1"),
    "full-width digits": CLEAN.replace("500", "\uff15\uff10\uff10"),
    "JSON Lines": JSON_LINES,
    "JSON Lines from Windows": JSON_LINES.replace("\n", "\r\n\r\n").encode("utf-16"),
    "JSON Lines, loosely": JSON_LINES.replace("expires_at", "expiresAt").replace("500", '" 500"'),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_gives_the_same_orders_however_it_was_saved(form):
    assert read(SAVED_AS[form]) == ORDERS


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32", "utf-32-be"])
def test_utf_16_with_no_mark_and_utf_32_are_refused_until_they_are_named(encoding):
    assert "--encoding" in refusal(CLEAN.encode(encoding))
    assert read(CLEAN.encode(encoding), encoding=encoding) == ORDERS


def test_a_mark_beats_the_named_encoding():
    assert read(CLEAN.encode("utf-16"), encoding="gbk") == ORDERS


def test_utf_16_whose_byte_order_is_unknown_is_refused():
    assert "line 1 is not UTF-16" in refusal(CLEAN.encode("utf-16-le"), encoding="utf-16")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_lines_and_letters_stay_whole_across_blocks(encoding):
    lines = ["宫\r\n", "a\u2028\r", "b\n"] * 70_000 + ["end"]
    assert list(read_lines(io.BytesIO("".join(lines).encode(encoding)), None)) == lines


def test_an_endless_line_is_refused_before_it_is_all_read():
    source = io.BytesIO(b"id\n" + b"x" * 3 * LONGEST_LINE)
    with pytest.raises(TransferError, match="line 2 is over 1 MiB"):
        list(read_lines(source, None))
    assert source.tell() < 2 * LONGEST_LINE


@pytest.mark.parametrize(
    ("encoding", "text"),
    [("gbk", "宫保鸡丁"), ("cp936", "宫保鸡丁"), ("windows-1252", "Café €"), ("latin-1", "Café")],
)
def test_a_legacy_encoding_is_refused_until_it_is_named(encoding, text):
    content = one_order(description=text).encode(encoding)
    assert "line 2 is not UTF-8" in refusal(content)
    assert "--encoding" in refusal(content)
    assert read(content, encoding=encoding)[0].description == text


@pytest.mark.parametrize(
    "text",
    [
        "2027-03-04 20:00",
        "2027/3/4 8:00:00 PM",
        "2027年3月4日 20:00",
        "4 Mar 2027 20:00:00",
        "March 4, 2027, 8:00 pm",
        "2027-03-04 12:00:00 UTC",
        "2027-03-04 07:00:00 -0500",
        "2027-03-04 11:59:59.9991+00",
    ],
)
def test_the_zone_is_used_only_for_a_time_with_no_offset(text):
    assert read(one_order(expires_at=text), "Asia/Shanghai")[0].expires_at == NOON


@pytest.mark.parametrize(
    ("column", "cell", "remedy"),
    [
        ("expires_at", "2027-03-04 12:00", "--timezone"),
        ("expires_at", "03/04/2027", "day or month first"),
        ("expires_at", "2027-03-04", "no time of day"),
        ("expires_at", "46450.5", "write it as"),
        ("expires_at", "2027-02-30 12:00Z", "not a real time"),
        ("expires_in", "1.800", "write 1800 or 1.800s"),
        ("amount", "19.99", "1999 for 19.99"),
        ("amount", "20.00", "1999 for 19.99"),
        ("amount", "1,999", "digits only"),
        ("amount", str(2**53), "below 2^53"),
        ("id", "1.2E+17", "with the column as text"),
        ("id", "1001.0", "with the column as text"),
        ("id", "A 1", "letters, digits"),
        ("currency", "$", "ISO 4217"),
        ("metadata", "seat 7", "write an object"),
        ("status", "shipped", "write pending"),
    ],
)
def test_a_doubtful_cell_is_refused_with_its_row_column_and_remedy(column, cell, remedy):
    message = refusal("Orders\n\n" + one_order(**{column: cell}))
    assert "1 problem found" in message
    assert f"row 4, column {column}: '{cell}'" in message
    assert remedy in message


@pytest.mark.parametrize(
    ("clock", "says"),
    [("2027-03-28 02:30", "does not exist"), ("2027-10-31 02:30", "add +0200 or +0100")],
)
def test_a_local_time_that_the_clocks_skip_or_repeat_is_refused(clock, says):
    assert says in refusal(one_order(expires_at=clock), zone="Europe/Berlin")


REFUSED = {
    '--map "expire_at=expires_at"': CLEAN.replace("expires_at", "expire_at"),
    "--map 'Amount ($)=amount'": CLEAN.replace("amount", "Amount ($)"),
    "row 1, column id: is missing": "amount,currency\n5,USD",
    "row 1, column amount: is given twice": CLEAN.replace("description", "Amount"),
    "row 2, column id: is empty": CLEAN.replace("A-1", ""),
    "row 2, column 6: 'crème' has no header": CLEAN.replace("Café ", "Café,"),
    "row 2: has an unmatched quote": CLEAN.replace("Café", '"Café'),
    "row 3, column expires_at: the row ends after 3": HEADER + FIRST + "007,500,EUR",
    "row 1: is an order above the header": SECOND + HEADER + FIRST,
    "no header was found": FIRST + SECOND,
    "save its sheet as CSV": b"PK\x03\x04\x14\x00",
    "If it is compressed, unpack it": gzip.compress(CLEAN.encode(), mtime=0),
    "line 3 is not UTF-16LE": (HEADER + FIRST).encode("utf-16") + b"0",
    "the file is empty": "\n",
    "line 2 holds a NUL": CLEAN.replace("é", "\0"),
    "row 1: is not JSON": "# orders\n" + JSON_LINES,
    "is a JSON array": '[{"id": "A-1"}]',
    "row 2: is not JSON": JSON_LINES[:-9],
    '--map "total=amount"': JSON_LINES.replace('"amount": 500', '"total": 500'),
    "row 2, column id: '1.2E+17' is an id": JSON_LINES.replace('"007"', "1.2e17"),
    "row 2, column amount: '5.0'": JSON_LINES.replace("500", "5.0"),
    "and 30 more": HEADER + FIRST.replace("USD", "?") * 50,
}


@pytest.mark.parametrize("says", REFUSED)
def test_a_file_that_would_lose_something_is_refused(says):
    assert says in refusal(REFUSED[says])


@settings(derandomize=True, database=None, max_examples=500, deadline=None)
@given(st.text("'=+-@\uff1d \t\r\na", max_size=6))
def test_guarded_text_starts_no_formula_and_comes_back_exactly(text):
    cell = guard_text(text)
    assert cell[0] in "'a"
    assert unguard_text(cell.strip()) == text


def test_an_apostrophe_that_guards_nothing_stays():
    assert read(one_order(description="'Tis the season"))[0].description == "'Tis the season"
