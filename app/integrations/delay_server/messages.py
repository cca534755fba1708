"""Reading an order from a message, by the API's rules, and writing a dead letter if it is none."""

import base64
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from pydantic import ValidationError

from app.integrations.brokers.base import TopicMessage
from app.kit.tokens import Tokens
from app.orders.errors import Invalid
from app.orders.models import Draft
from app.schemas.field_errors import MOST_ERRORS, fault_members, plainly
from app.schemas.json_body import SMALL_BODY, parse_json
from app.schemas.requests import OrderFields

LONGEST_KEY = 255


class Unusable(Exception):
    """No retry would make an order of this message. `members` are those of the API's problem."""

    def __init__(self, code: str, **members: object) -> None:
        super().__init__(code)
        self.code = code
        self.members = members


class Asked(NamedTuple):
    draft: Draft
    keyed: bool  # its id stands for an Idempotency-Key


def invalid(errors: Sequence[Invalid]) -> Unusable:
    return Unusable("invalid_request", **fault_members(errors))


def read_order(message: TopicMessage, tokens: Tokens) -> Asked:
    if len(message.body) > SMALL_BODY:
        raise Unusable("body_too_large", detail=f"An order is {SMALL_BODY // 1024} KiB at most.")
    try:
        order = OrderFields.model_validate(parse_json(message.body))
    except Invalid as error:
        raise invalid([error]) from None
    except ValidationError as failure:
        errors = failure.errors()[:MOST_ERRORS]
        raise invalid([plainly({**e, "loc": ("body", *e["loc"])}) for e in errors]) from None
    if order.expires_in is not None and order.expires_in <= 0 and not order.allow_overdue:
        # The intake takes a deadline that has passed, but no wait on a topic explains this one.
        raise invalid([Invalid("expires_in", "must be above 0")])
    if order.id is not None:
        return Asked(order.draft(order.id), keyed=False)
    if not (key := _idempotency_key(message)):
        advice = "is needed, or an Idempotency-Key header, since a broker may deliver twice"
        raise invalid([Invalid("id", advice)])
    if len(key) > LONGEST_KEY:
        raise invalid([Invalid("Idempotency-Key", f"is {LONGEST_KEY} characters at most")])
    return Asked(order.draft(tokens.order_id_for(key)), keyed=True)


def dead_letter(message: TopicMessage, why: Unusable) -> TopicMessage:
    """Wrap a message with its reason. It is cut at 64 KiB, or the broker might never take it."""
    kept = message.body[:SMALL_BODY]
    body = {"code": why.code, **why.members, "size": len(message.body)}
    if key := _idempotency_key(message):
        body["idempotency_key"] = key[:LONGEST_KEY]
    try:
        body["body"] = kept.decode()
    except UnicodeDecodeError:
        body["body_base64"] = base64.b64encode(kept).decode()
    return TopicMessage(msgspec.json.encode(body), {"code": why.code})


def _idempotency_key(message: TopicMessage) -> str:
    key = next((v for k, v in message.headers.items() if k.lower() == "idempotency-key"), "")
    return key.encode(errors="backslashreplace").decode()  # a header may not be text at all
