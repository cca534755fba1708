"""Checking and storing, and the way out and back in, on both databases."""

import csv
import io
import json

import pytest

from app.kit.times import DAY, HOUR, format_time
from app.orders.erase import erase
from app.orders.models import Draft, Order, ReminderDraft, Update
from app.orders.money import Money
from app.orders.reminder_service import list_reminders
from app.orders.rules.lifecycle import cancel_on_request
from app.orders.rules.updates import update
from app.orders.store import lookups
from app.tools.transfer import exporting
from app.tools.transfer.faults import Faults, TransferError
from app.tools.transfer.importing import Importer, Tally
from app.tools.transfer.progress import Progress
from app.tools.transfer.reading import read_entries
from app.tools.transfer.staging import BATCH, open_staging
from tests.support.inprocess import create, ended, events, execute, listed, read, without_sweeper

HEADER = "id,amount,currency,expires_at\n"
LONG_AGO = "2020-01-01T00:00:00Z"


def rows(count):
    return HEADER + "".join(f"o-{number},1000,USD,\n" for number in range(count))


async def bring_in(service, text, allow_overdue=False, after_check=None):
    faults = Faults()
    with open_staging() as staging:
        staging.fill(read_entries(io.BytesIO(text.encode()), faults), faults)
        importer = Importer(service, staging, Progress())
        tally = await importer.check(faults, allow_overdue)
        faults.raise_if_any()
        if after_check:
            await after_check()
        await importer.store()
        return tally


async def exported(service, format_="csv", status=None):
    target = io.BytesIO()
    await exporting.export_orders(service.database, target, format_, status, lambda _: None)
    return target.getvalue().decode()


async def stored_ids(service):
    return [order.id for order in await listed(service, lookups.orders)]


@pytest.fixture
async def elsewhere(open_on, tmp_path):
    return await open_on(f"sqlite:///{tmp_path / 'elsewhere.db'}")


@pytest.mark.parametrize(
    ("last_row", "says"),
    [
        ("o-0,1000,USD,", "column id: 'o-0' is also in row 2"),
        ("taken,5,USD,", "column amount: order taken is already stored with '1000'"),
        (f"late,5,USD,{LONG_AGO}", "column expires_at: .* --allow-overdue"),
        ("far,5,USD,2999-01-01T00:00:00Z", "column expires_at: goes past the longest hold"),
    ],
)
async def test_a_fault_in_a_later_batch_stores_nothing(service, last_row, says):
    await create(service, "taken")
    with pytest.raises(TransferError, match=f"row {BATCH + 2}, {says}"):
        await bring_in(service, rows(BATCH) + last_row)
    assert await stored_ids(service) == ["taken"]


async def test_a_second_run_changes_nothing_even_after_the_orders_have_ended(service, run):
    text = rows(2) + f"late,5,USD,{LONG_AGO}"
    assert await bring_in(service, text, allow_overdue=True) == Tally(new=3, overdue=1)
    await service.payment_service.report("o-0", Money("bank", "t-1", 1000, "USD"))
    await run(*service.worker_loops())
    await ended(service, "late")
    before = await listed(service, lookups.orders), await events(service)

    assert await bring_in(service, text) == Tally(stored=3)
    assert await bring_in(service, await exported(service)) == Tally(stored=3)
    assert (await listed(service, lookups.orders), await events(service)) == before


async def test_a_run_that_was_cut_short_is_finished_by_the_next(service):
    await bring_in(service, rows(BATCH))
    assert await bring_in(service, rows(2 * BATCH + 1)) == Tally(new=BATCH + 1, stored=BATCH)
    assert sorted(await stored_ids(service)) == sorted(f"o-{n}" for n in range(2 * BATCH + 1))
    assert len(await events(service)) == 2 * BATCH + 1


async def test_an_id_that_the_shop_takes_after_the_check_is_reported(service):
    with pytest.raises(TransferError, match=r"after storing 1 order.*\n.*row 3, column amount"):
        await bring_in(service, rows(2), after_check=lambda: create(service, "o-1", amount=7))
    assert (await read(service, "o-1")).amount == 7


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize(
    ("column", "cell"),
    [("status", "Paid"), ("status", "Cancelled"), ("amount_received", 1), ("paid_at", LONG_AGO)],
)
async def test_an_ended_or_part_paid_row_never_passes_as_pending(elsewhere, column, cell, stored):
    if stored:
        await create(elsewhere, "A-1")
    with pytest.raises(TransferError, match=f"row 2, column {column}: .*remove the row"):
        await bring_in(elsewhere, f"id,amount,currency,{column}\nA-1,1000,USD,{cell}")
    assert await stored_ids(elsewhere) == ["A-1"] * stored


@pytest.mark.parametrize("format_", ["csv", "jsonl"])
async def test_an_export_of_pending_orders_imports_to_the_same_orders(service, elsewhere, format_):
    texts = [None, "", " a ", "=1+1", "'=1", "-", "\t@x", 'a,"b"\r\n\nc\r', "\ufeff宫\u2028保", "'"]
    metadata = '{"z":1.10,"a":[12345678901234567890123,"=\\u0001"]}'
    drafts = [Draft(f"{n}.0", 2**53 - 1, "JPY", text, metadata) for n, text in enumerate(texts)]
    drafts += [Draft(f"{n:05}", 1, "USD", payment_url="https://a.test/?b=1,2") for n in range(1001)]
    await service.creator.register_all(drafts)
    await create(service, "paid")
    await service.payment_service.report("paid", Money("bank", "t-1", 1000, "USD"))

    await bring_in(elsewhere, await exported(service, format_, "pending"))

    async def terms(side):
        kept = [name for name in Draft.__struct_fields__ if name in Order.__struct_fields__]
        orders = await listed(side, lookups.orders, status="pending")
        return {order.id: [getattr(order, name) for name in kept] for order in orders}

    assert len(await stored_ids(elsewhere)) == len(drafts)
    assert await terms(elsewhere) == await terms(service)


@pytest.mark.parametrize("format_", ["csv", "jsonl"])
async def test_waiting_reminders_go_out_and_come_back(service, elsewhere, format_):
    waiting = [
        ReminderDraft("nudge", "before_expiry", 1),
        ReminderDraft("at-once", "after_paid", 0),
        ReminderDraft("warranty", "after_paid", 3650 * DAY - 1),
        ReminderDraft("007", "at", await service.database.now() + DAY),
    ]
    others = [ReminderDraft("fired", "at", 1), ReminderDraft("dropped", "after_paid", DAY)]
    await service.creator.register(Draft("A-1", 0, "USD", reminders=(*waiting, *others)))
    await create(service, "A-2")
    await service.reminder_service.drop("A-1", "dropped")
    stored = await list_reminders(service.database, "A-1")
    assert await service.reminder_service.fire_due([each.id for each in stored])

    text = await exported(service, format_)
    await bring_in(elsewhere, text)

    assert [each.draft for each in await list_reminders(elsewhere.database, "A-1")] == waiting
    assert (await read(elsewhere, "A-1")).amount == 0
    if format_ == "csv":
        header, _, plain = csv.reader(io.StringIO(text))
        assert (header[-1], plain[-1]) == ("reminders", "")
    else:
        assert ["reminders" in json.loads(line) for line in text.splitlines()] == [True, False]


@pytest.mark.parametrize(
    ("cell", "says"),
    [
        ("5m", "is not JSON.*write a list such as"),
        ("{}", "must be a list such as"),
        ('[{"after_paid": "7d"}]', "'reminders.0.name' is required"),
        ('[{"name": "a", "at": "soon"}]', "'reminders.0.at' "),
        ('[{"name": "a"}]', "'reminders.0' must have exactly one of"),
    ],
)
async def test_a_bad_reminder_is_named_and_nothing_is_stored(elsewhere, cell, says):
    with pytest.raises(TransferError, match=f"row 2, column reminders: .*{says}"):
        await bring_in(elsewhere, f"id|amount|currency|reminders\nA-1|5|USD|{cell}")
    assert await stored_ids(elsewhere) == []


@pytest.mark.parametrize(
    "text",
    [
        "id,amount,currency,metadata,reminders\nA-1,0,USD,[],[]",
        '{"id": "A-1", "amount": 0, "currency": "USD", "metadata": [], "reminders": []}',
    ],
)
async def test_a_free_order_with_empty_arrays_is_taken(elsewhere, text):
    await bring_in(elsewhere, text)
    order = await read(elsewhere, "A-1")
    assert (order.amount, order.metadata_json, order.has_reminders) == (0, "{}", False)


async def test_a_file_from_before_a_change_undoes_nothing(service):
    await create(service, "A-1", expires_in=HOUR)
    text, asked = await exported(service), Update({"amount": 700, "description": "With a coupon"})
    change = await service.ledger.apply("A-1", lambda c: update(c, asked, service.ledger.holds))
    assert await bring_in(service, text) == Tally(stored=1)
    assert await read(service, "A-1") == change.order


async def test_no_exported_cell_is_a_formula(elsewhere):
    await elsewhere.creator.register(Draft("A-1", 5, "USD", "=HYPERLINK(1)"))
    await execute(elsewhere, "UPDATE orders SET cancel_note = '@SUM(1)'")
    [row] = csv.DictReader(io.StringIO(await exported(elsewhere)))
    assert (row["description"], row["cancel_note"]) == ("'=HYPERLINK(1)", "'@SUM(1)")


async def test_redis_timers_end_imported_orders(migrated, open_on, run, database_url, redis_server):
    worker = await open_on(database_url, redis_url=redis_server.url)
    importer = await open_on(database_url, redis_url=redis_server.url)
    await run(*(loop for loop in without_sweeper(worker) if loop.name != "rebuilder"))
    soon = format_time(await worker.database.now() + 200)
    await bring_in(importer, f"{HEADER}A-1,5,USD,{soon}", allow_overdue=True)
    [order] = await ended(worker, "A-1")
    assert order.cancel_reason == "timeout"


async def test_a_second_run_passes_over_an_erased_order_and_leaves_it_empty(service):
    text = "id,amount,currency,description\nA-1,1000,USD,Ada\n"
    await bring_in(service, text)
    await service.ledger.apply("A-1", lambda start: cancel_on_request(start, None))
    await erase(service.ledger, "A-1")
    assert await bring_in(service, text) == Tally(stored=1)
    assert (await read(service, "A-1")).description is None
