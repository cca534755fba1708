"""A program that was written against a release finds all that it used in today's code."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.calls import create, ended, ok
from tests.support.processes import Deployment, clean_environment
from tests.support.servers import ROOT, RedisServer

pytestmark = pytest.mark.slow

PROSE = {"description", "summary", "title", "examples", "example", "info", "tags"}
# Null only in `payment.dismissed`, an event type that older programs are told to ignore.
NULLABLE_AFTER_0_1_0 = [
    "/openapi/components/schemas/Delivery/properties/order_id/type",
    "/openapi/components/schemas/EventData/properties/order/$ref",
]
# Null only for a kind of refund that 0.2.0 could not record, and that is never due.
NULLABLE_AFTER_0_2_0 = ["/openapi/components/schemas/Refund/properties/order_id/type"]
# 0.2.0 described a null here, and refused it.
NEVER_NULL = ["/openapi/components/schemas/OrderUpdate/properties/amount/type"]


def describe(source):
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("describe.py")],
        env=clean_environment() | {"PYTHONPATH": str(source)},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return json.loads(done.stdout)


def observe(source, directory):
    """Return what a running service shows: its OpenAPI document, its pages and its metrics."""
    with (
        RedisServer(directory) as redis,
        Deployment(directory, f"sqlite:///{directory}/orders.db", redis.url, source) as deployment,
    ):
        client = deployment.serve().client
        order = ended(client, create(client, expires_in=0.01))
        countdown = order["countdown_url"]
        pages = {"countdown": countdown, "status": f"{countdown}/status"}
        pages |= {path: path for path in ("/docs", "/dashboard", "/dashboard/", "/metrics")}
        scraped = client.get("/metrics").text
        return {
            "openapi": ok(client.get("/openapi.json")),
            "pages": {name: client.get(url).status_code for name, url in pages.items()},
            "status_fields": sorted(ok(client.get(pages["status"]))),
            "metrics": dict(re.findall(r"^# TYPE (\S+) (\S+)", scraped, re.M)),
            "labels": sorted(
                f"{metric} {label}"
                for metric, labels in re.findall(r"^(\w+)\{(.*)\}", scraped, re.M)
                for label in re.findall(r'(\w+)="', labels)
            ),
        }


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    return describe(ROOT), observe(ROOT, tmp_path_factory.mktemp("served"))


@pytest.fixture(scope="module")
def described(release, today):
    return describe(release), today[0]


@pytest.fixture(scope="module")
def observed(release, today, tmp_path_factory):
    return observe(release, tmp_path_factory.mktemp("served")), today[1]


def lost(old, new, path=""):
    """Yield the path of each thing in `old` that `new` lacks. `new` may add, and may reword."""
    if isinstance(old, dict) and isinstance(new, dict):
        are_names = path.endswith(("/properties", "/application/problem+json/examples"))
        for key, value in old.items():
            is_problem_list = key == "examples" and path.endswith("problem+json")
            if key in PROSE and not are_names and not is_problem_list:
                continue
            if key == "default" and is_told_in_words(value, new):
                continue
            if key == "properties":  # a field that every answer has needs no default
                always = new.get("required", ())
                value = {n: f | {"default": None} if n in always else f for n, f in value.items()}
            if key not in new:
                yield f"{path}/{key}"
            elif not path.endswith("/examples"):
                yield from lost(value, new[key], f"{path}/{key}")
    elif isinstance(old, list) and isinstance(new, list):
        for item in old:
            if all(any(lost(item, candidate, path)) for candidate in new):
                yield f"{path}/{item}"
    elif old != new and not is_wider(path, old, new):
        yield f"{path}: was {old}, is {new}"


def is_told_in_words(default, field):
    """Generators make a field with a `default` required, so it stands in the description."""
    return default is None or f"By default, `{json.dumps(default)}`." in field.get(
        "description", ""
    )


def is_wider(path, old, new):
    return (path.endswith("/minimum") and new < old) or (path.endswith("/maximum") and new > old)


def test_every_command_flag_and_setting_is_there_and_no_new_one_is_required(described):
    old, new = described
    groups = [(old["settings"], new["settings"])]
    groups += [(flags, new["commands"][name]) for name, flags in old["commands"].items()]
    for before, now in groups:
        assert before.keys() <= now.keys()
        assert [name for name, required in now.items() if required and not before.get(name)] == []


def test_every_route_field_code_page_and_metric_is_there(version, observed):
    old, new = observed
    assert "orderclock_timeouts_total by" in old["labels"]
    excused = (NULLABLE_AFTER_0_1_0 if version == "0.1.0" else NEVER_NULL) + NULLABLE_AFTER_0_2_0
    assert sorted(each.partition(":")[0] for each in lost(old, new)) == excused


def test_no_request_needs_more_than_it_did(observed):
    def required(document):
        found = {}
        for path, methods in document["paths"].items():
            for method, operation in methods.items():
                body = operation.get("requestBody", {})
                names = {p["name"] for p in operation.get("parameters", ()) if p["required"]}
                for model in re.findall(r"schemas/([\w-]+)", json.dumps(body)):
                    names |= set(document["components"]["schemas"][model].get("required", ()))
                found[method, path] = names | ({"a body"} if body.get("required") else set())
        return found

    old, new = (required(each["openapi"]) for each in observed)
    assert {route: new[route] - names for route, names in old.items() if new[route] - names} == {}


def test_the_comparisons_notice_a_loss():
    fields = {"properties": {"description": {"type": "string"}}, "required": ["description"]}
    assert len(list(lost(fields, {"properties": {}, "required": []}))) == 2
    assert list(lost(fields, fields | {"properties": {"description": {"type": "integer"}}}))
