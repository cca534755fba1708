"""Steps and checks that the tests of money share."""

from collections import Counter
from datetime import UTC, datetime

import pytest

from tests.support import calls
from tests.support.waiting import eventually

PROVIDERS = ("stripe", "paypal", "mollie", "alipay", "wechatpay")
each_provider = pytest.mark.parametrize("provider", PROVIDERS)
with_cards = pytest.mark.parametrize("provider", PROVIDERS[:3])
one_database = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


async def tell(oc, fake):
    """Deliver every callback that the provider has raised since the last time."""
    await oc.deliver(fake.take_outbox())


async def paid(oc, fake, provider, order_id="a", late=False):
    """Return the checkout that has paid a new order, perhaps after it was cancelled."""
    await oc.create(order_id, currency="CNY")
    checkout = fake.open(provider, order_id, 1000, "CNY")
    attempt = await oc.register(order_id, provider, checkout.reference)
    if late:
        await oc.post(f"orders/{order_id}/attempts/{attempt['id']}/close")
        await oc.post(f"orders/{order_id}/cancel")
    fake.pay(checkout.reference)
    await tell(oc, fake)
    return checkout


def authorisation(fake, provider):
    """Open a checkout for order `a`, which the shop must capture once it is paid."""
    terms = ("a", 1000, "USD")
    if provider == "stripe":
        return fake.open_intent(*terms, awaits_capture=True)
    return fake.open(provider, *terms, awaits_capture=True)


async def transfer(oc, order_id, amount, reference="t-1", currency="USD"):
    body = {"provider": "bank", "reference": reference, "amount": amount, "currency": currency}
    return (await oc.post(f"orders/{order_id}/payments", 201, **body))["payment"]


async def sums(oc, order_id="a"):
    """Return what an order has received, kept, yet to refund, and refunded."""
    return calls.sums(await oc.order(order_id))


async def refunds(oc, **query):
    return [(r["amount"], r["reason"], r["status"]) for r in await oc.listed("refunds", **query)]


async def the_refund(oc, until=lambda refund: True):
    """Wait for the only refund to be as wanted, and return it. The clock runs fast."""

    async def found():
        listed = await oc.listed("refunds")
        if len(listed) == 1 and until(listed[0]):
            return listed[0]
        oc.clock.skip(0.3)
        return None

    return await eventually(found, 20)


def is_settled(refund):
    return refund["status"] == "settled"


async def reported(oc, **query):
    """Return the money report as the provider's statement is added up."""
    rows = await oc.get("reports/money", **{"from": "2020-01-01", "to": "2200-01-01"} | query)
    assert all(row["net"] == row["received"] - row["refunded"] for row in rows["data"])
    return {
        (row["date"], row["provider"], row["currency"], column): row[column]
        for row in rows["data"]
        for column in ("received", "refunded")
        if row[column]
    }


def statement(fake):
    totals = Counter()
    for line in fake.statement:
        day = datetime.fromtimestamp(line.at, UTC).date().isoformat()
        for column in ("received", "refunded"):
            totals[day, line.provider, line.currency, column] += getattr(line, column)
    return {key: total for key, total in totals.items() if total}


def go_to_next_morning(oc, fake):
    """So that no step of a test straddles a midnight. The provider keeps the same time."""
    fake.now = lambda: datetime.now(UTC).timestamp() + oc.clock.ahead_ms / 1000
    oc.clock.skip(86_400 - fake.now() % 86_400 + 6 * 3600)
