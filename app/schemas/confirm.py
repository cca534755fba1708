"""What the shop's confirm hook answers. A bad entry spoils no other."""

from collections import defaultdict
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from app.orders.errors import Invalid
from app.orders.models import Verdict
from app.orders.money import Money
from app.schemas import fields
from app.schemas.field_errors import plainly


def _digits_as_text(value: object) -> object:
    return str(value) if type(value) is int else value


def _time_if_any(value: object) -> object:
    """Money that is found must not be dropped over its time, which changes nothing here."""
    with suppress(ValueError):
        fields.time(value)
        return value
    return None


class ConfirmEntry(BaseModel):
    """`paid` needs the payment's `provider`, `reference`, `amount` and `currency`."""

    id: fields.OrderId
    status: Literal["unpaid", "wait", "paid"]
    provider: fields.Provider | None = None
    reference: Annotated[fields.Reference | None, BeforeValidator(_digits_as_text)] = None
    amount: fields.Price | None = Field(None, description="0 confirms a free order.")
    currency: fields.Currency | None = None
    paid_at: Annotated[fields.Time | None, BeforeValidator(_time_if_any)] = None

    def verdict(self) -> Verdict:
        if self.status != "paid":
            return Verdict(final=self.status == "unpaid")
        if not (self.provider and self.reference and self.currency) or self.amount is None:
            raise Invalid("paid", "needs a provider, a reference, an amount and a currency")
        money = Money(self.provider, self.reference, self.amount, self.currency, self.paid_at)
        return Verdict((money,), final=True)


class ConfirmAnswer(BaseModel):
    orders: list[ConfirmEntry] = Field(description="An order that is left out is asked again.")


def read_confirm_answer(answer: object) -> dict[str, Verdict]:
    """An order may have several entries, as for two payments. It ends only if all are final."""
    if not isinstance(answer, dict) or not isinstance(answer.get("orders"), list):
        raise Invalid("answer", 'is not JSON of the form {"orders": [...]}')
    said: dict[str, list[Verdict]] = defaultdict(list)
    for members in (entry for entry in answer["orders"] if isinstance(entry, dict)):
        with suppress(ValueError):  # it names no order, and so counts as left out
            order_id = fields.order_id(members.get("id"))
            said[order_id].append(_verdict(order_id, members))
    return {
        order_id: Verdict(
            tuple(money for each in verdicts for money in each.payments),
            all(each.final for each in verdicts),
            next((each.error for each in verdicts if each.error), None),
            any(each.says_paid for each in verdicts),
        )
        for order_id, verdicts in said.items()
    }


def _verdict(order_id: str, members: dict[str, object]) -> Verdict:
    if members.get("status") != "paid":  # what else it holds, such as an amount of 0, is not read
        members = {name: members.get(name) for name in ("id", "status")}
    try:
        return ConfirmEntry.model_validate(members).verdict()
    except ValidationError as failure:
        first = failure.errors()[0]
        error = plainly({**first, "loc": ("body", *first["loc"])})
    except Invalid as invalid:
        error = invalid
    return Verdict(error=f"order {order_id}: {error}", says_paid=members.get("status") == "paid")
