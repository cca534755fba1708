"""PayPal's and Mollie's own SDKs make the same requests as we do, and read the fake's replies."""

import json
from functools import partial
from urllib.parse import parse_qsl

import httpx
import pytest
from mollie import ClientSDK, models
from paypalserversdk.api_helper import APIHelper
from paypalserversdk.configuration import Configuration, Environment, Server
from paypalserversdk.exceptions.error_exception import ErrorException
from paypalserversdk.http.auth.o_auth_2 import ClientCredentialsAuthCredentials
from paypalserversdk.models.authorization_status import AuthorizationStatus
from paypalserversdk.models.capture_status import CaptureStatus
from paypalserversdk.models.money import Money
from paypalserversdk.models.order_status import OrderStatus
from paypalserversdk.models.refund_request import RefundRequest
from paypalserversdk.models.refund_status import RefundStatus
from paypalserversdk.paypal_serversdk_client import PaypalServersdkClient

from app.orders.models import Hint
from app.orders.refund_calls import RefundOrder
from tests.support.fake_provider import mollie, paypal

KEY = f"oc{'0' * 30}"
ONCE = ("Idempotency-Key", "PayPal-Request-Id")


@pytest.fixture
def requests(fake):
    """Each as its method, path, body, and the headers that change what it does."""
    seen = []

    async def note(request):
        text = await request.text()
        is_form = request.content_type == "application/x-www-form-urlencoded"
        body = parse_qsl(text) if is_form else json.loads(text or "null")
        headers = [request.headers["Authorization"].split()[0]]
        headers += [name for name in ONCE if body and name in request.headers]
        headers += [request.headers.get("Prefer")] if request.method == "POST" else []
        seen.append((request.method, request.path_qs, body or None, *headers))

    fake.intercept = note
    return seen


def in_every_state(fake, name):
    def after(*steps, **terms):
        checkout = fake.open(name, "order-1", 1999, "EUR", **terms)
        for step in steps:
            getattr(fake, step)(checkout.reference)
        return checkout

    refunded, part = after("pay", price=1500), after("pay", awaits_capture=True)
    fake.capture(part, 1000)
    fake.finish_refund(fake.refund(refunded, 100, KEY), "failed")
    fake.finish_refund(fake.refund(refunded, 100, kind="dispute"), "failed")
    fake.refund(refunded, 100)
    fake.refunds_are_slow = True
    fake.refund(refunded, 100)
    return [
        *(after(), after(is_approved=True), after("expire"), after("pay"), refunded, part),
        *(after("start_slow_payment"), after("start_slow_payment", "fail")),
        *(after("pay", *more, awaits_capture=True) for more in ([], ["drop_authorisation"])),
    ]


async def use_every_call(fake, adapter, http, close):
    """Return an open checkout, a paid one and an authorised one, with each as it was before."""
    terms = (adapter.name, "order-1", 1999, "EUR")
    unpaid, paid, held = (fake.open(*terms, awaits_capture=n == 2) for n in range(3))
    fake.pay(paid.reference)
    fake.pay(held.reference)
    dispute = fake.refund(paid, 100, kind="dispute")
    await close(adapter, unpaid.reference)
    for checkout, amount in ((paid, 105), (held, 1999)):
        order = RefundOrder(checkout.reference, 1999, amount, "EUR", KEY, 1)
        await adapter.find_refunds(http, order)
        await adapter.send_refund(http, order)
    if adapter.name == "paypal":
        await adapter.look_up(http, Hint("paypal", dispute.reference, "reversed"))
    return unpaid, paid, held, dispute


def set_back(fake, unpaid, held):
    unpaid.state, held.state, held.captured = "open", "paid", None
    fake.refunds[:] = [each for each in fake.refunds if each.checkout is not held]


def is_within(sent, read):
    """Say whether the SDK's model has kept all that was sent."""
    if isinstance(sent, dict):
        return all(value is None or is_within(value, read.get(key)) for key, value in sent.items())
    if isinstance(sent, list):
        return len(sent) == len(read) and all(map(is_within, sent, read))
    return sent == read


def distinct(requests):
    found = {json.dumps(each, sort_keys=True) for each in requests}
    requests.clear()
    return found


@pytest.fixture
def paypal_sdk(fake, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setitem(Configuration.environments, Environment.SANDBOX, {Server.DEFAULT: fake.url})
    login = ClientCredentialsAuthCredentials(paypal.CLIENT_ID, paypal.SECRET)
    sdk = PaypalServersdkClient(client_credentials_auth_credentials=login)
    with sdk.config.http_client.session:
        yield sdk


@pytest.fixture
def mollie_sdk(fake):
    with httpx.Client(trust_env=False) as client:
        yield ClientSDK(models.Security(api_key=mollie.KEY), server_url=fake.url, client=client)


async def test_paypals_sdk_makes_the_same_requests(
    fake, adapter_for, http, close, requests, paypal_sdk
):
    unpaid, paid, held, dispute = await use_every_call(fake, adapter_for("paypal"), http, close)
    ours, payments, capture = distinct(requests), paypal_sdk.payments, paypal.capture_id(paid)
    set_back(fake, unpaid, held)
    for checkout in (unpaid, paid, held):
        paypal_sdk.orders.get_order({"id": checkout.reference})
    with pytest.raises(ErrorException, match="RESOURCE_NOT_FOUND"):
        paypal_sdk.orders.get_order({"id": capture})
    whole = {"prefer": "return=representation"}
    refund = {"body": RefundRequest(Money("EUR", "1.05"), KEY), "paypal_request_id": "another"}
    authorisation = paypal.capture_id(held, "authorization")
    for reply in (
        payments.get_captured_payment({"capture_id": capture}),
        payments.get_refund({"refund_id": dispute.reference}),
        payments.refund_captured_payment({"capture_id": capture} | refund | whole),
        payments.void_payment({"authorization_id": authorisation} | whole),
    ):
        assert is_within(json.loads(reply.text), json.loads(APIHelper.json_serialize(reply.body)))
    assert ours == distinct(requests)


def test_paypals_sdk_knows_every_field_and_state_of_the_fakes_orders(fake, paypal_sdk):
    kinds = {"captures": CaptureStatus, "authorizations": AuthorizationStatus}
    for checkout in in_every_state(fake, "paypal"):
        reply = paypal_sdk.orders.get_order({"id": checkout.reference})
        sent = json.loads(reply.text)
        assert is_within(sent, json.loads(APIHelper.json_serialize(reply.body)))
        assert hasattr(OrderStatus, sent["status"])
        for kind, items in sent["purchase_units"][0].get("payments", {}).items():
            assert all(hasattr(kinds.get(kind, RefundStatus), each["status"]) for each in items)


async def test_mollies_sdk_makes_the_same_requests(
    fake, adapter_for, http, close, requests, mollie_sdk
):
    unpaid, paid, held, _ = await use_every_call(fake, adapter_for("mollie"), http, close)
    ours, sdk = distinct(requests), mollie_sdk
    set_back(fake, unpaid, held)
    for checkout in (unpaid, paid, held):
        sdk.payments.get(payment_id=checkout.reference)
    for checkout in (paid, held):
        sdk.refunds.list(payment_id=checkout.reference, limit=250)
    sdk.chargebacks.list(payment_id=paid.reference, limit=250)
    sdk.payments.cancel(payment_id=unpaid.reference)
    sdk.payments.release_authorization(payment_id=held.reference)
    amount, metadata = {"currency": "EUR", "value": "1.05"}, {"orderclock_key": KEY}
    refund = models.RefundRequest(description="Refund", amount=amount, metadata=metadata)
    sdk.refunds.create(payment_id=paid.reference, refund_request=refund)
    assert ours == distinct(requests)


def test_mollies_sdk_knows_every_field_and_state_of_the_fakes_payments(fake, mollie_sdk):
    get = partial(
        mollie_sdk.sdk_configuration.client.get, headers={"Authorization": f"Bearer {mollie.KEY}"}
    )
    for checkout in in_every_state(fake, "mollie"):
        named, path = (
            {"payment_id": checkout.reference},
            f"{fake.url}/v2/payments/{checkout.reference}",
        )
        payment = mollie_sdk.payments.get(**named)
        refunds = mollie_sdk.refunds.list(**named).result
        chargebacks = mollie_sdk.chargebacks.list(**named).result
        for below, read in (("", payment), ("/refunds", refunds), ("/chargebacks", chargebacks)):
            assert is_within(get(path + below).json(), read.model_dump(by_alias=True, mode="json"))
        for each in (payment, *refunds.embedded.refunds):
            assert each.status.value in {known.value for known in type(each.status)}
    with pytest.raises(models.ErrorResponse, match="No"):
        mollie_sdk.payments.get(payment_id="tr_unknown")
