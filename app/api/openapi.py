"""The OpenAPI document: an introduction, the bearer scheme, and every error of every route."""

import json
from typing import Any

from fastapi import FastAPI
from pydantic.json_schema import models_json_schema

from app.api.openapi_unions import REFERENCE, add_unions, reference
from app.api.problems import CODES, MEDIA_TYPE, problem_body
from app.schemas import answers
from app.schemas.confirm import ConfirmAnswer

INTRODUCTION = """
Register an order with a payment deadline. orderclock decides, once, whether it was paid or
cancelled, and tells you, so that you ship it or release its stock.

1. Press **Authorize** and paste a key. `orderclock serve` keeps one in `.orderclock/api-key`.
2. **Create an order**, and open its `countdown_url`. The example times out in 30 seconds.
3. **Read the feed**: ship on `order.paid`, release on `order.cancelled`.

The examples work as they stand, from the top down. **Create many orders** makes the orders that
the later examples change, pay and cancel. On the `/docs` page, run it again to start over with new
ones. Where a route's id is random, take it from the list before it.
Only unmatched money can be assigned or dismissed, and a refund is either
settled or kept.

Errors are `application/problem+json` with a stable `code`. A 4xx records nothing. After a 5xx or a
lost reply the outcome is unknown, and every write is safe to send again. Ignore fields, event
types, reasons and codes that you don't know.
"""

_UNROUTED = (
    answers.Problem,
    answers.CloseRequest,
    answers.CloseAnswer,
    answers.ConfirmRequest,
    ConfirmAnswer,
)
_NULL = {"type": "null"}
_EXAMPLE_ERRORS = [{"field": "amount", "message": "amount must be 0 or more, and below 2^53"}]


def refuses(*codes: str) -> dict[str, Any]:
    """Return a route's `openapi_extra`, naming the problems that are its own."""
    return {"x-problem-codes": list(codes)}


def keyless(*codes: str) -> dict[str, Any]:
    return refuses(*codes) | {"security": []}


def complete_document(app: FastAPI) -> None:
    generate = app.openapi

    def document() -> dict[str, Any]:
        return app.openapi_schema or _complete(generate())

    app.openapi = document  # type: ignore[method-assign]


def _complete(document: dict[str, Any]) -> dict[str, Any]:
    components = document["components"]
    components["securitySchemes"] = {"bearer": {"type": "http", "scheme": "bearer"}}
    _, unrouted = models_json_schema(
        [(model, "serialization") for model in _UNROUTED], ref_template=REFERENCE
    )
    components["schemas"] = unrouted["$defs"] | components["schemas"]
    for unused in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(unused, None)
    for methods in document["paths"].values():
        for method, operation in methods.items():
            operation.setdefault("security", [{"bearer": []}])
            operation["responses"].pop("422", None)
            operation["responses"] |= _responses(_codes(method, operation))
    add_unions(components["schemas"])
    for model in components["schemas"].values():
        _simplify_for_generators(model)
    document["webhooks"] = _calls_to_the_shop()
    return document


def _simplify_for_generators(model: dict[str, Any]) -> None:
    """Say the same in the forms from which openapi-generator makes plain classes."""
    if model.get("additionalProperties") is False:
        # Otherwise the Java class extends HashMap, and is sent without its fields.
        model["unevaluatedProperties"] = model.pop("additionalProperties")
    for field in model.get("properties", {}).values():
        # Otherwise openapi-typescript makes it required, in a request too.
        if (default := field.pop("default", None)) is not None:
            told = f"{field.get('description', '')} By default, `{json.dumps(default)}`."
            field["description"] = told.strip()
        choices = field.get("anyOf", [])
        if choices[1:] == [_NULL] and "type" in choices[0]:
            # Otherwise each optional string gets a wrapper class of its own.
            del field["anyOf"]
            kinds = choices[0]["type"]
            field |= choices[0] | {
                "type": [*([kinds] if isinstance(kinds, str) else kinds), "null"]
            }
            if "enum" in field:
                field["enum"] = [*field["enum"], None]


def _calls_to_the_shop() -> dict[str, Any]:
    def json_of(model: str) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": reference(model)}}}

    def call(name: str, summary: str, to: str, body: str, answer: dict[str, Any]) -> dict[str, Any]:
        operation = {
            "operationId": name,
            "tags": ["Calls to your shop"],
            "summary": summary,
            "description": f"Sent to {to}, and signed as Standard Webhooks says.",
            "parameters": [
                {"name": name, "in": "header", "required": True, "schema": {"type": "string"}}
                for name in ("webhook-id", "webhook-timestamp", "webhook-signature")
            ],
            "requestBody": {"required": True, **json_of(body)},
            "responses": {"200": answer},
        }
        return {"post": operation}

    accepted = {"description": "Any 2xx accepts it. Anything else is retried for three days."}
    closed = {"description": "What became of the checkout.", **json_of("CloseAnswer")}
    confirmed = {"description": "Whether each has been paid.", **json_of("ConfirmAnswer")}
    return {
        "confirm": call(
            "confirm_orders", "Confirm overdue orders", "`CONFIRM_URL`", "ConfirmRequest", confirmed
        ),
        "event": call("hear_event", "Hear an event", "each of `WEBHOOK_URLS`", "Event", accepted),
        "close": call("close_checkout", "Close a checkout", "`CLOSE_URL`", "CloseRequest", closed),
    }


def _codes(method: str, operation: dict[str, Any]) -> set[str]:
    codes = set(operation.pop("x-problem-codes", ()))
    places = {parameter["in"] for parameter in operation.get("parameters", ())}
    if operation["security"]:
        codes |= {"unauthorized", "database_unavailable"}
        codes |= {"read_only_key", "forbidden"} if method != "get" else set()
    if "requestBody" in operation:
        codes |= {"body_too_large", "invalid_request"}
    if "database_unavailable" in codes:
        codes.add("overloaded")
    if "query" in places:
        codes.add("invalid_request")
    return codes


def _responses(codes: set[str]) -> dict[str, Any]:
    by_status: dict[int, list[str]] = {}
    for code, (status, _) in CODES.items():
        if code in codes:
            by_status.setdefault(status, []).append(code)
    return {
        str(status): {
            "description": "\n\n".join(f"`{code}`: {CODES[code][1]}" for code in listed),
            "content": {
                MEDIA_TYPE: {
                    "schema": reference("Problem"),
                    "examples": {code: {"value": _example(code)} for code in listed},
                }
            },
        }
        for status, listed in by_status.items()
    }


def _example(code: str) -> dict[str, Any]:
    return problem_body(code) | ({"errors": _EXAMPLE_ERRORS} if code == "invalid_request" else {})
