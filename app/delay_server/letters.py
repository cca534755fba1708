"""Reading an order from a letter, by the API's rules, and writing the dead letter if it is none."""

import base64
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from pydantic import ValidationError

from app.api.admission import SMALL_BODY
from app.api.body import parse_json
from app.api.problems import MOST_ERRORS, fault_members, plainly
from app.api.requests import NewOrder
from app.brokers.base import Letter
from app.orders.models import Draft
from app.orders.refusals import Invalid
from app.tokens import Tokens

LONGEST_KEY = 255


class Unusable(Exception):
    """No retry would make an order of this letter. `members` are those of the API's problem."""

    def __init__(self, code: str, **members: object) -> None:
        super().__init__(code)
        self.code = code
        self.members = members


class Asked(NamedTuple):
    draft: Draft
    keyed: bool  # its id stands for an Idempotency-Key


def invalid(errors: Sequence[Invalid]) -> Unusable:
    return Unusable("invalid_request", **fault_members(errors))


def read_order(letter: Letter, tokens: Tokens) -> Asked:
    if len(letter.body) > SMALL_BODY:
        raise Unusable("body_too_large", detail=f"An order is {SMALL_BODY // 1024} KiB at most.")
    try:
        order = NewOrder.model_validate(parse_json(letter.body))
    except Invalid as error:
        raise invalid([error]) from None
    except ValidationError as failure:
        errors = failure.errors()[:MOST_ERRORS]
        raise invalid([plainly({**e, "loc": ("body", *e["loc"])}) for e in errors]) from None
    if order.expires_in is not None and order.expires_in <= 0:
        # The intake takes a deadline that has passed, but no wait on a topic explains this one.
        raise invalid([Invalid("expires_in", "must be above 0")])
    if order.id is not None:
        return Asked(order.draft(order.id), keyed=False)
    if not (key := _idempotency_key(letter)):
        advice = "is needed, or an Idempotency-Key header, since a broker may deliver twice"
        raise invalid([Invalid("id", advice)])
    if len(key) > LONGEST_KEY:
        raise invalid([Invalid("Idempotency-Key", f"is {LONGEST_KEY} characters at most")])
    return Asked(order.draft(tokens.order_id_for(key)), keyed=True)


def dead_letter(letter: Letter, why: Unusable) -> Letter:
    """Wrap a letter with its reason. It is cut at 64 KiB, or the broker might refuse it forever."""
    kept = letter.body[:SMALL_BODY]
    body = {"code": why.code, **why.members, "size": len(letter.body)}
    if key := _idempotency_key(letter):
        body["idempotency_key"] = key[:LONGEST_KEY]
    try:
        body["body"] = kept.decode()
    except UnicodeDecodeError:
        body["body_base64"] = base64.b64encode(kept).decode()
    return Letter(msgspec.json.encode(body), {"code": why.code})


def _idempotency_key(letter: Letter) -> str:
    key = next((v for k, v in letter.headers.items() if k.lower() == "idempotency-key"), "")
    return key.encode(errors="backslashreplace").decode()  # a header may not be text at all
