import msgspec
import pytest
from sqlmodel import SQLModel

from app.db import tables
from app.orders.erase import erase
from app.orders.errors import Refused, RepeatOfEnded
from app.orders.models import Draft, Update
from app.orders.money import Money
from app.orders.rules import lifecycle, updates
from app.orders.store import lookups
from app.schemas import answers
from app.upkeep.audit import audit
from tests.support.inprocess import events, execute, listed, read
from tests.support.receiver import SECRET
from tests.support.waiting import eventually

TEXT = {
    "description": "Ada",
    "metadata_json": '{"name":"Ada"}',
    "payment_url": "https://a.example/Ada",
}


async def test_erased_text_is_in_no_answer_event_webhook_or_table(
    open_on, migrated, database_url, receiver, run
):
    service = await open_on(database_url, webhook_urls=[receiver.url], webhook_secrets=[SECRET])
    ledger, payments = service.ledger, service.payment_service
    await service.creator.register(Draft("a", 1000, "USD", **TEXT))
    await ledger.apply("a", lambda c: updates.update(c, Update({"amount": 900}), ledger.holds))
    with pytest.raises(Refused, match="still pending"):
        await erase(ledger, "a")
    await ledger.apply("a", lambda start: lifecycle.cancel_on_request(start, "Ada rang"))
    await payments.keep_unmatched(stray := Money("bank", "stray", 900, "USD"))
    await payments.dismiss((await listed(service, lookups.payments))[0].id, "Not Ada's")
    await payments.report("a", stray)
    await payments.refunds.settle((await listed(service, lookups.refunds))[0].id, "re-1", "To Ada")
    before = await read(service, "a")

    erased, again = await erase(ledger, "a"), await erase(ledger, "a")

    assert erased.order == again.order == await read(service, "a")
    assert (erased.order.amount_refunded, erased.order.cancelled_at) == (900, before.cancelled_at)
    told = await events(service)
    assert [event.type for event in told].count("order.erased") == 1
    assert [event.order.amount for event in told[:2]] == [1000, 900]
    assert b"Ada" not in msgspec.json.encode([answers.Event.of(event) for event in told])
    await run(*service.worker_loops())
    await eventually(lambda: len(receiver.received) == len(told))
    assert not any(b"Ada" in each.raw for each in receiver.received)
    assert tables.OrderRow.__tablename__ in SQLModel.metadata.tables
    for table in SQLModel.metadata.tables:
        assert "Ada" not in str(
            [tuple(row) for row in await execute(service, f"SELECT * FROM {table}")]
        )
    assert (await audit(service.database)).breaches == []


@pytest.mark.parametrize("keyed", [False, True])
async def test_a_create_that_comes_again_after_an_erase_is_still_a_repeat(
    open_on, migrated, database_url, keyed
):
    """Any other refusal would send a topic's message, with its text, to the dead letters."""
    service = await open_on(database_url)
    ledger, register = service.ledger, service.creator.register
    await register(Draft("a", 1000, "USD", **TEXT))
    await register(Draft("never-had-text", 1000, "USD"))
    await ledger.apply("a", lambda c: updates.update(c, Update({"amount": 900}), ledger.holds))
    for id_ in ("a", "never-had-text"):
        await ledger.apply(id_, lambda start: lifecycle.cancel_on_request(start, None))
        await erase(ledger, id_)

    with pytest.raises(RepeatOfEnded):
        await register(Draft("a", 1000, "USD", **TEXT), keyed)
    for other in (Draft("a", 5, "USD", **TEXT), Draft("never-had-text", 1000, "USD", **TEXT)):
        with pytest.raises(Refused) as refusal:
            await register(other, keyed)
        assert not isinstance(refusal.value, RepeatOfEnded)
    assert (await read(service, "a")).description is None
