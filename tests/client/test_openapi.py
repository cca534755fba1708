"""The client has the routes, fields and codes of a running server's /openapi.json."""

import ast
import inspect
import re
import sys
import tomllib
from typing import get_args, get_origin, get_type_hints, is_typeddict

import msgspec
import pytest

from orderclock_client import ApiError, Paid, hooks, results, routes
from orderclock_client.binding import route
from tests.support.servers import ROOT

NOT_FOR_A_SHOP = re.compile(r"/v1/providers/|/v1/stats")
ROUTES = {
    f"{group.__name__}.{name}": member.describe
    for group in vars(routes).values()
    if inspect.isclass(group)
    for name, member in vars(group).items()
    if isinstance(member, route)
}


def call_of(describe):
    parameters = inspect.signature(describe).parameters.values()
    work = describe(*("x" for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD))
    return getattr(work, "first", work)


@pytest.fixture(scope="module")
def spec(served):
    return served.client.get("/openapi.json").json()


@pytest.fixture(scope="module")
def operations(spec):
    return {
        f"{method.upper()} {path}": operation
        for path, methods in spec["paths"].items()
        for method, operation in methods.items()
        if path.startswith("/v1/") and not NOT_FOR_A_SHOP.match(path)
    }


def schema_of(message):
    return message["content"]["application/json"]["schema"]


def choices(schema, document):
    """Flatten references and unions into plain schemas."""
    if reference := schema.get("$ref"):
        named = document.get("$defs") or document["components"]["schemas"]
        return choices(named[reference.split("/")[-1]], document)
    if "anyOf" in schema:
        return [plain for each in schema["anyOf"] for plain in choices(each, document)]
    kinds = schema.get("type", "string")  # msgspec gives a Literal no type
    return [schema | {"type": kind} for kind in (kinds if isinstance(kinds, list) else [kinds])]


def shape(schema, document, path=""):
    """Return the path of every value, with each type that it can have."""
    found = set()
    for plain in choices(schema, document):
        found.add(f"{path}: {plain['type']}")
        for name, member in plain.get("properties", {}).items():
            found |= shape(member, document, f"{path}.{name}")
        if plain["type"] == "array":
            found |= shape(plain["items"], document, f"{path}[]")
    return found


def shape_of(kind):
    schema = msgspec.json.schema(kind)
    return shape(schema, schema)


def test_every_route_for_a_shop_has_a_call_and_no_call_is_made_up(operations):
    assert {call_of(describe).route for describe in ROUTES.values()} == set(operations)


@pytest.mark.parametrize("name", ROUTES)
def test_a_result_has_the_fields_and_types_of_the_response(name, spec, operations):
    call = call_of(ROUTES[name])
    if call.result is bytes:
        assert list(operations[call.route]["responses"]["200"]["content"]) == ["text/csv"]
        return
    ours = shape_of(call.result)
    if name == "Events.list":  # it shares the lists' page, whose cursor may be null
        ours.remove(".next_cursor: null")
    responses = operations[call.route]["responses"]
    assert ours == shape(schema_of(responses.get("200") or responses["202"]), spec)


@pytest.mark.parametrize("name", [name for name in ROUTES if name != "Orders.create_batch"])
def test_a_call_takes_the_fields_of_the_request(name, spec, operations):
    operation = operations[call_of(ROUTES[name]).route]
    query = [each for each in operation.get("parameters", ()) if each["in"] == "query"]
    names = {each["name"] for each in query}
    required = {each["name"] for each in query if each["required"]}
    if "requestBody" in operation:
        body = choices(schema_of(operation["requestBody"]), spec)[0]
        names, required = names | set(body["properties"]), set(body.get("required", ()))

    hints = [hint for name, hint in get_type_hints(ROUTES[name]).items() if get_origin(hint)]
    taken = [kind for hint in hints for kind in get_args(hint) if is_typeddict(kind)]
    assert {key.rstrip("_") for kind in taken for key in kind.__annotations__} == names
    assert {key for kind in taken for key in kind.__required_keys__} == required


@pytest.mark.parametrize(
    ("name", "kind"),
    [("event", results.Event), ("confirm", hooks.ConfirmRequest), ("close", hooks.CloseRequest)],
)
def test_what_is_posted_to_a_shop_is_read_whole(name, kind, spec):
    assert shape_of(kind) == shape(schema_of(spec["webhooks"][name]["post"]["requestBody"]), spec)


def test_paid_has_the_fields_that_the_hooks_answer_with(spec):
    schemas, ours = spec["components"]["schemas"], set(Paid.__struct_fields__)
    assert set(schemas["ConfirmEntry"]["properties"]) == ours | {"id", "status"}
    assert set(schemas["CloseAnswer"]["properties"]) == ours - {"provider"} | {"status"}


def test_each_error_code_has_a_class_named_after_it(spec):
    documented = {
        code
        for path, methods in spec["paths"].items()
        if path.startswith("/v1/")
        for operation in methods.values()
        for response in operation["responses"].values()
        for media in response.get("content", {}).values()
        for code in media.get("examples", ())
    }
    of_no_route = {"not_found", "method_not_allowed", "internal_error"}
    assert {code: kind.__name__ for code, kind in ApiError.by_code.items()} == {
        code: code.title().replace("_", "") for code in documented | of_no_route
    }


def test_the_manual_lists_every_call():
    rows = re.findall(r"(?m)^\| `clock\.(\w+)` \|(.*)", (ROOT / "docs/client.md").read_text())
    listed = {f"{g.title()}.{name}" for g, calls in rows for name in re.findall(r"(\w+)\(", calls)}
    assert listed == set(ROUTES)


def test_the_client_imports_only_what_it_declares_and_so_never_the_server():
    imported = set()
    for file in (ROOT / "client" / "orderclock_client").glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                imported |= {each.name.split(".")[0] for each in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.split(".")[0])
    project = tomllib.loads((ROOT / "client" / "pyproject.toml").read_text())["project"]
    declared = {re.match(r"\w+", each)[0] for each in project["dependencies"]}
    assert imported - sys.stdlib_module_names == declared | {"orderclock_client", "pytest"}
