"""Describing events and the hooks' answers as unions, which typed clients narrow by one field.

Each stays a flat object too, with its union inside `allOf`. openapi-typescript reads both, while
openapi-generator makes a plain class of it, which survives a new type of event.
"""

from typing import Any

from app.orders.models import EVENT_TYPES, EventType

Schema = dict[str, Any]

REFERENCE = "#/components/schemas/{model}"


def reference(model: str) -> Schema:
    return {"$ref": REFERENCE.format(model=model)}


def add_unions(schemas: dict[str, Schema]) -> None:
    _split_events(schemas)
    _split_answer(schemas, "CloseAnswer", always=["status"])
    _split_answer(schemas, "ConfirmEntry", always=["id", "status"])


def _split_events(schemas: dict[str, Schema]) -> None:
    event, data, names = schemas["Event"], schemas["EventData"], []
    for type_ in EVENT_TYPES:
        subject = _subject(type_)
        fields = {each: _not_null(data["properties"][each]) for each in ("order", subject)}
        data_name = f"{subject.title()}EventData"
        if type_ == "payment.dismissed":
            fields["order"], data_name = dict(data["properties"]["order"]), "DismissalEventData"
        schemas[data_name] = _object(fields, list(fields))
        own = {"type": {"type": "string", "enum": [type_]}, "data": reference(data_name)}
        names.append(f"{type_.title().replace('.', '')}Event")
        schemas[names[-1]] = _object(event["properties"] | own, event["required"])
    event |= _union(names)


def _subject(type_: EventType) -> str:
    return "reminder" if type_ == "order.reminder" else type_.partition(".")[0]


def _split_answer(schemas: dict[str, Schema], name: str, always: list[str]) -> None:
    fields = schemas[name]["properties"]
    unpaid = [each for each in fields["status"]["enum"] if each != "paid"]
    required = [each for each in fields if each != "paid_at"]
    paid = fields | {each: _not_null(fields[each]) for each in required}
    for variant, own, statuses, needed in (
        ("Paid", paid, ["paid"], required),
        ("Unpaid", {each: fields[each] for each in always}, unpaid, always),
    ):
        status = {"type": "string", "enum": statuses}
        schemas[variant + name] = _object(own | {"status": status}, needed)
    schemas[name] |= _union([f"Paid{name}", f"Unpaid{name}"])


def _object(fields: Schema, required: list[str]) -> Schema:
    return {"type": "object", "properties": fields, "required": required}


def _not_null(field: Schema) -> Schema:
    rest = {key: value for key, value in field.items() if key != "anyOf"}
    return rest | field["anyOf"][0] if "anyOf" in field else field


def _union(names: list[str]) -> Schema:
    return {"allOf": [{"oneOf": [reference(name) for name in names]}]}
