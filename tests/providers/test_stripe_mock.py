"""Stripe's own mock accepts every request that the adapter sends.

The adapter reads a checkout when its close is refused, so these tests look at each request's
status. The mock keeps no state, so the fake leads the adapter down its paths.
"""

from functools import reduce
from operator import getitem

import pytest
from aiohttp import ClientSession
from yarl import URL

from app.orders.refund_calls import RefundOrder
from tests.support.fake_provider.stripe import API_KEY
from tests.support.stripe_mock import StripeMock

pytestmark = pytest.mark.slow

SESSION, INTENT = "/v1/checkout/sessions/{id}", "/v1/payment_intents/{id}"
EVERY_REQUEST = {
    f"POST {SESSION}/expire",
    f"GET {SESSION}",
    f"GET {SESSION}?expand%5B%5D=payment_intent.latest_charge",
    f"POST {INTENT}/cancel",
    f"GET {INTENT}",
    f"GET {INTENT}?expand%5B%5D=latest_charge",
    "GET /v1/checkout/sessions/cs_orderclock_doctor",
}


@pytest.fixture(scope="module")
def mock(tmp_path_factory):
    with StripeMock(tmp_path_factory.mktemp("stripe-mock")) as server:
        yield server


@pytest.fixture
def judge(mock):
    """Send a request to the mock as it is, and return the reply's status and body."""

    async def judge_(method, path, headers, body=b""):
        async with (
            ClientSession(skip_auto_headers=["Content-Type"]) as http,
            http.request(
                method, URL(mock.url + path, encoded=True), headers=headers, data=body or None
            ) as reply,
        ):
            return reply.status, await reply.json()

    return judge_


@pytest.mark.parametrize("account", [None, "acct_1"])
async def test_every_request_is_accepted(fake, adapter_for, close, judge, account):
    sent = []

    async def note(request):
        sent.append((request.method, request.raw_path, request.headers, await request.read()))

    fake.intercept = note
    for expansions in ("done", "refused"):
        fake.dialects["stripe"].expansions = expansions
        adapter = adapter_for("stripe", stripe_account=account)
        for step in (None, fake.pay, fake.start_slow_payment):
            session = fake.open("stripe", "a", 500, "USD", account=account)
            for checkout in (session, fake.open_intent("a", 500, "USD", account=account)):
                assert step is None or step(checkout.reference)
                await close(adapter, checkout.reference)
    async with ClientSession() as http:
        await adapter.try_key(http)

    verdicts = set()
    for method, path, headers, body in sent:
        status, found = await judge(method, path, headers, body)
        if expansion := URL(path).query.get("expand[]"):
            # It accepts any name, but expands only those that exist.
            assert reduce(getitem, expansion.split("."), found)["object"] == "charge"
        for each in fake.checkouts.values():
            path = path.replace(each.reference, "{id}").replace(each.payment_reference, "{id}")
        verdicts.add((f"{method} {path}", headers.get("Stripe-Account"), status))
    assert verdicts == {(request, account, 200) for request in EVERY_REQUEST}


@pytest.mark.parametrize(("reference", "methods"), [("cs_1", ["POST"]), ("pi_1", ["GET", "POST"])])
async def test_the_adapter_can_read_the_mocks_replies(mock, adapter_for, close, reference, methods):
    seen = []

    async def note(request, send):
        reply = await send(request)
        seen.append((request.method, reply.status))
        return reply

    adapter = adapter_for("stripe", stripe_api_base=mock.url)
    async with ClientSession(middlewares=[note]) as http:
        assert await close(adapter, reference, http) == "open"  # as its samples always are
    assert seen == [(method, 200) for method in methods]


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("POST", "/v1/checkout/sessions/cs_1/expire", 400),
        ("POST", "/v1/payment_intents/pi_1/cancel", 400),
        ("GET", "/v1/payment_intents/pi_1?no_such_parameter=1", 400),
        ("GET", "/v1/no_such_things/pi_1", 404),
    ],
)
async def test_the_mock_refuses_what_is_no_form_or_not_in_the_spec(judge, method, path, status):
    headers = {"Authorization": f"Bearer {API_KEY}", "Content-Type": "application/octet-stream"}
    assert (await judge(method, path, headers))[0] == status


@pytest.mark.parametrize("account", [None, "acct_1"])
async def test_every_request_about_a_refund_is_accepted(fake, adapter_for, judge, account):
    sent, adapter = [], adapter_for("stripe", stripe_account=account)

    async def note(request):
        sent.append((request.method, request.raw_path, request.headers, await request.read()))

    fake.intercept = note
    async with ClientSession() as http:
        for awaits_capture in (False, True):
            paid = fake.open_intent("a", 500, "ISK", account=account, awaits_capture=awaits_capture)
            fake.pay(paid.reference)
            order = RefundOrder(paid.reference, 500, 500, "ISK", f"oc{'0' * 30}", 1)
            await adapter.find_refunds(http, order)
            assert (await adapter.send_refund(http, order)).reversals
    assert [each.amount for each in fake.refunds] == [500, 500]
    assert [(await judge(*request))[0] for request in sent] == [200] * 6


async def test_the_adapter_can_read_the_mocks_refunds(mock, adapter_for):
    adapter = adapter_for("stripe", stripe_api_base=mock.url)
    order = RefundOrder("pi_1", 500, 100, "USD", f"oc{'0' * 30}", 1)
    async with ClientSession() as http:
        assert not (await adapter.find_refunds(http, order)).is_pending
        [refund] = (await adapter.send_refund(http, order)).reversals
    assert (refund.payment_reference[:3], refund.amount) == ("pi_", 100)
