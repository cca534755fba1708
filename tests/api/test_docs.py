"""/docs and /openapi.json are enough to learn the API from."""

import json
import re

import pytest
from jsonschema_rs import Draft202012Validator

from app.orders.models import EVENT_TYPES
from tests.support.calls import ok
from tests.support.installation import HOLD
from tests.support.money import one_database, paid, tell, transfer

ERRORS = {
    "post /v1/orders": {409: "order_exists order_closed", 422: "idempotency_key_reused"},
    "post /v1/orders/batch": {409: "order_exists order_closed", 413: "body_too_large"},
    "get /v1/orders/{}": {404: "order_not_found"},
    "post /v1/orders/{}/extend": {404: "order_not_found", 409: "order_closed deadline_passed"},
    "post /v1/orders/{}/cancel": {404: "order_not_found", 409: "already_paid"},
    "post /v1/orders/{}/pay": {409: "order_closed deadline_passed already_paid payment_conflict"},
    "post /v1/orders/{}/payments": {404: "order_not_found", 409: "payment_conflict"},
    "post /v1/refunds/{}/settle": {404: "refund_not_found"},
    "get /v1/events": {422: "invalid_request"},
}


@pytest.fixture
def document(client):
    return ok(client.get("/openapi.json"))


def operations(document):
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            # Providers' callbacks are signed, not keyed, and have tests of their own.
            if path.startswith("/v1/") and not path.startswith("/v1/providers/"):
                yield method, path, operation


def examples(document, holder):
    """Return the examples of a parameter or a body, from wherever Swagger UI would take them."""
    if "examples" in holder:
        return [example["value"] for example in holder["examples"].values()]
    if "example" in holder:
        return [holder["example"]]
    schema = holder["schema"].get("anyOf", [holder["schema"]])[0]
    if "$ref" in schema:
        schema = document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
    return schema.get("examples", [])


@pytest.mark.parametrize(
    ("path", "leads_to"),
    [("/", {"docs", "dashboard"}), ("/docs", {"openapi.json"}), ("/docs/", {"openapi.json"})],
)
def test_the_first_pages_need_no_key_and_link_only_relatively(client, path, leads_to):
    page = client.get(path, headers={"Authorization": ""}, follow_redirects=True)
    links = set(re.findall(r'(?:src|href)="([^"]+)"', page.text))
    assert links > leads_to
    for link in links:
        assert re.fullmatch(r"\w[\w./-]*", link), link
        assert client.get(page.url.join(link), headers={"Authorization": ""}).status_code == 200


def test_every_example_succeeds_as_it_stands(new_deployment, document):
    with new_deployment() as deployment:
        client = deployment.serve().client
        for method, path, operation in operations(document):
            values = {"path": {}, "query": {}, "header": {}}
            for parameter in operation.get("parameters", []):
                if found := examples(document, parameter):
                    values[parameter["in"]][parameter["name"]] = found[0]
            if path.startswith("/v1/refunds/"):
                # No example can know this id: its reader is told to take it from the list.
                values["path"]["id"] = ok(client.get("/v1/refunds"))["data"][0]["id"]
            if path.startswith("/v1/payments/"):
                values["path"]["id"] = ok(client.get("/v1/payments"))["data"][0]["id"]
            if "{attempt_id}" in path:
                [attempt] = ok(client.get(f"/v1/orders/{values['path']['id']}/attempts"))["data"]
                values["path"]["attempt_id"] = attempt["id"]
            if path.startswith("/v1/deliveries/{id}"):
                continue  # it needs a receiver that refuses, and has a test with one
            if path.endswith(("/assign", "/dismiss", "/keep", "/accept", "/send")):
                continue  # they need other money or a provider's key, and have tests with those
            bodies = [None]
            if "requestBody" in operation:
                bodies = examples(document, operation["requestBody"]["content"]["application/json"])
            assert bodies, f"{method} {path} has no example"
            for body in bodies:
                url = path.format(**values["path"])
                response = client.request(
                    method, url, params=values["query"], headers=values["header"], json=body
                )
                assert response.is_success, f"{method} {url} {body}: {response.text}"


def test_every_error_is_documented_on_its_route(document):
    unseen = dict(ERRORS)
    for method, path, operation in operations(document):
        expected = {401: "unauthorized", 503: "database_unavailable"}
        expected |= {403: "read_only_key"} if method == "post" else {}
        expected |= unseen.pop(f"{method} {re.sub(r'{[a-z_]+}', '{}', path)}", {})
        for status, codes in expected.items():
            described = json.dumps(operation["responses"].get(str(status)))
            assert [code for code in codes.split() if code not in described] == [], (method, path)
        for status, response in operation["responses"].items():
            if int(status) >= 400:
                assert list(response["content"]) == ["application/problem+json"], (path, status)
    assert unseen == {}


def test_every_route_is_described_and_takes_the_key_from_the_authorize_button(document):
    [(name, scheme)] = document["components"]["securitySchemes"].items()
    assert (scheme["type"], scheme["scheme"]) == ("http", "bearer")
    for method, path, operation in operations(document):
        assert operation.get("security", document.get("security")) == [{name: []}], (method, path)
        assert operation.get("description"), (method, path)


@one_database
async def test_an_event_of_each_type_fits_its_own_part_of_the_union(installation, fake):
    oc = await installation.start(**fake.settings("stripe"))
    [slow] = await oc.checkouts(fake, "stripe", "a")
    await oc.post("orders/a/extend", expires_in=HOLD + 10)
    ok(await oc.client.patch("/v1/orders/a", json={"description": "Seats"}))
    oc.clock.skip(HOLD + 10)
    fake.start_slow_payment(slow.reference)
    await tell(oc, fake)
    await oc.told("a", "order.held")
    fake.fail(slow.reference)
    await tell(oc, fake)
    await oc.ended("a")
    await oc.post("orders/a/erase")
    await transfer(oc, "a", 1000)
    await oc.post(f"refunds/{(await oc.listed('refunds'))[0]['id']}/keep")
    refund = fake.refund(await paid(oc, fake, "stripe", "b"))
    ok(await oc.client.put("/v1/orders/b/reminders/r", json={"after_paid": 0}))
    await tell(oc, fake)
    fake.finish_refund(refund, "failed")
    await tell(oc, fake)
    stray = await oc.post("payments", 201, provider="bank", reference="x", amount=1, currency="EUR")
    await oc.post(f"payments/{stray['id']}/dismiss")
    await oc.told("b", "order.reminder")

    components, events = (
        ok(await oc.client.get("/openapi.json"))["components"],
        await oc.listed("events"),
    )

    def fits(event):
        schema = {"$ref": "#/components/schemas/Event", "components": components}
        return Draft202012Validator(schema).is_valid(event)

    assert {event["type"] for event in events} == set(EVENT_TYPES)
    assert [event for event in events if not fits(event)] == []
    assert not fits(events[0] | {"type": "refund.due"})
