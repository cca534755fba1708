"""The query strings of lists, exports and reports. A list and its export take the same filters."""

from datetime import date
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from msgspec.structs import replace
from pydantic import (
    AfterValidator,
    Field,
    PlainValidator,
    WithJsonSchema,
    model_validator,
)

from app.orders.errors import Invalid
from app.orders.models import CancelReason, HeldBy, Status
from app.orders.money import Outcome, RefundStatus
from app.orders.store.listing import Filters
from app.schemas import fields
from app.schemas.requests import Strict


def _time(value: object) -> int:
    """A `+` that was not percent-encoded arrives as a space."""
    text = str(value)
    return fields.time(f"{text[:11]}{text[11:].replace(' ', '+')}")


def _day(value: object) -> date:
    try:
        if 1970 <= (day := date.fromisoformat(str(value))).year < 9999:
            return day
    except ValueError:
        pass
    raise ValueError("must be a date from 1970 to 9998, such as 2026-03-01")


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("is unknown: use a name such as Asia/Shanghai or UTC") from None
    return name


Time = Annotated[
    int, PlainValidator(_time), WithJsonSchema({"type": "string", "format": "date-time"})
]
Day = Annotated[date, PlainValidator(_day), WithJsonSchema({"type": "string", "format": "date"})]


class _Filters(Strict):
    newest_first: bool = False
    since: Time | None = Field(None, description="Only those created at this time or later.")
    until: Time | None = Field(None, description="Only those created before this time.")

    def _filters(self, *names: str, ended: tuple[int | None, int | None] = (None, None)) -> Filters:
        equal = {name: getattr(self, name) for name in names}
        return Filters(equal, self.since, self.until, None, None, self.newest_first, *ended)


class OrderFilters(_Filters):
    status: Status | None = None
    cancel_reason: CancelReason | None = None
    overdue: bool | None = Field(
        None, description="Still pending past the deadline, for any reason."
    )
    flagged: bool | None = Field(None, description="Has `unconfirmed` or `attempts_unverified`.")
    held_by: HeldBy | None = Field(None, description="Past the deadline, and held for this reason.")
    ended_since: Time | None = Field(None, description="Only those paid or cancelled from then on.")
    ended_until: Time | None = Field(None, description="Only those paid or cancelled before then.")
    id_prefix: fields.OrderId | None = Field(None, description="They then come in order of id.")

    def filters(self) -> Filters:
        names = ("status", "cancel_reason", "held_by")
        filters = self._filters(*names, ended=(self.ended_since, self.ended_until))
        return replace(
            filters, flagged=self.flagged, overdue=self.overdue, id_prefix=self.id_prefix
        )


class PaymentFilters(_Filters):
    order_id: fields.OrderId | None = None
    outcome: Outcome | None = None
    provider: fields.Provider | None = None
    paid_since: Time | None = Field(None, description="Only those that were made from then on.")
    paid_until: Time | None = Field(None, description="Only those that were made before then.")

    def filters(self) -> Filters:
        made = (self.paid_since, self.paid_until)
        return self._filters("order_id", "outcome", "provider", ended=made)


class RefundFilters(_Filters):
    order_id: fields.OrderId | None = None
    status: RefundStatus | None = None
    provider: fields.Provider | None = None
    closed_since: Time | None = Field(None, description="Only those settled or kept from then on.")
    closed_until: Time | None = Field(None, description="Only those settled or kept before then.")

    def filters(self) -> Filters:
        closed = (self.closed_since, self.closed_until)
        return self._filters("order_id", "status", "provider", ended=closed)


class ActivityFilters(_Filters):
    actor: fields.Reference | None = None
    order_id: fields.OrderId | None = None

    def filters(self) -> Filters:
        return self._filters("actor", "order_id")


class Expansion(Strict):
    expand: Literal["payment"] | None = Field(None, description="Also give each one's payment.")


class SearchQuery(Strict):
    q: Annotated[
        fields.Reference,
        WithJsonSchema(
            {"type": "string", "minLength": 1, "maxLength": 255, "examples": ["order-100"]}
        ),
    ] = Field(description="An order's id or its start, or any other id or reference.")


class ReportQuery(Strict):
    first: Day | None = Field(None, alias="from", description="By default, 29 days before `to`.")
    last: Day | None = Field(None, alias="to", description="It is included. By default, today.")
    timezone: Annotated[str, AfterValidator(_zone)] = Field("UTC", max_length=64)

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.first and self.last and self.first > self.last:
            raise Invalid("from", "lies after `to`: swap them")
        return self


class MoneyQuery(ReportQuery):
    provider: fields.Provider | None = None
