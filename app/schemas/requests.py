"""What a shop may send. An unknown field is refused, so that a typo never becomes a default."""

from typing import Any, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from app.events.webhooks.store import DeliveryStatus
from app.orders.errors import Invalid
from app.orders.models import Deadline, Draft, HeldBy, ReminderDraft, ReminderKind, Update
from app.orders.money import Money
from app.orders.rules.reminders import MOST_WAITING
from app.providers.registry import KEYS_FOR_CALLS
from app.schemas import fields

LARGEST_BATCH = 1000
MOST_SHARDS = 1024


def example(**body: Any) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [body]})


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _take_empty_array(cls, value: object) -> object:
        return fields.empty_array_as_object(value)


class _Timed(Strict):
    expires_in: fields.Duration | None = Field(
        None, description='From now: seconds, or a string such as "900", "15m" or "PT15M".'
    )
    expires_at: fields.Time | None = Field(
        None, description="In place of `expires_in`: a time ahead, with a UTC offset."
    )

    @field_validator("expires_at")
    @classmethod
    def _one_deadline(cls, value: int | None, info: ValidationInfo) -> int | None:
        if value is not None and info.data.get("expires_in") is not None:
            raise ValueError("can't be sent with expires_in: choose one")
        return value

    def deadline(self) -> Deadline:
        return Deadline(self.expires_in, self.expires_at)


class ReminderTime(Strict):
    """Give exactly one of the three."""

    model_config = example(before_expiry="5m")

    before_expiry: fields.ReminderSpan | None = Field(
        None, description="This long before the deadline, as it then stands."
    )
    after_paid: fields.ReminderSpan | None = Field(
        None, description="This long after the order becomes paid."
    )
    at: fields.Time | None = Field(None, description="At this time.")

    @field_validator("before_expiry")
    @classmethod
    def _can_fire(cls, span: int | None) -> int | None:
        if span == 0:
            raise ValueError("must be above 0: at the deadline itself, the reminder is dropped")
        return span

    @model_validator(mode="after")
    def _check_one_time(self) -> Self:
        if len(self._given()) != 1:
            raise ValueError("must have exactly one of before_expiry, after_paid and at")
        return self

    def draft(self, name: str) -> ReminderDraft:
        return ReminderDraft(name, *self._given()[0])

    def _given(self) -> list[tuple[ReminderKind, int]]:
        times = ((kind, getattr(self, kind)) for kind in get_args(ReminderKind))
        return [(kind, ms) for kind, ms in times if ms is not None]


class NewReminder(ReminderTime):
    model_config = example(name="nudge", before_expiry="5m")

    name: fields.ReminderName = Field(description="Yours. It comes back in the event.")


class OrderFields(_Timed):
    id: fields.OrderId | None = Field(
        None, description="Your own order number. Left out, it is 32 hex digits."
    )
    amount: fields.Price = Field(
        description="In minor units: 1999 is USD 19.99, or JPY 1999. 0 is a free order."
    )
    currency: fields.Currency = Field(description="An ISO 4217 code, in either case.")
    description: fields.Note | None = Field(None, description="Shown to the buyer.")
    metadata: fields.Metadata | None = Field(
        None, description="Yours, returned with the same values. Up to 8 KiB and 16 levels."
    )
    payment_url: fields.WebAddress | None = Field(None, description="Where the buyer can pay.")
    allow_overdue: bool | None = Field(
        None,
        strict=True,
        description="Accept a deadline that has passed, as when you retry after an outage.",
    )

    reminders: list[NewReminder] | None = Field(
        None, max_length=MOST_WAITING, description="Further timers. Each fires one event."
    )

    @field_validator("reminders")
    @classmethod
    def _names_differ(cls, reminders: list[NewReminder] | None) -> list[NewReminder] | None:
        if reminders and len({each.name for each in reminders}) < len(reminders):
            raise ValueError("has two with one name: give each its own")
        return reminders

    def draft(self, order_id: str) -> Draft:
        return Draft(
            id=order_id,
            amount=self.amount,
            currency=self.currency,
            description=self.description,
            metadata_json=self.metadata or "{}",
            payment_url=self.payment_url,
            expires_in=self.expires_in,
            expires_at=self.expires_at,
            allow_overdue=bool(self.allow_overdue),
            reminders=tuple(each.draft(each.name) for each in self.reminders or ()),
        )


class NewAttempt(Strict):
    model_config = example(provider="wallet", reference="checkout-5001")

    provider: fields.Provider = Field(
        description=f"{', '.join(f'`{name}`' for name in KEYS_FOR_CALLS)}, "
        "or any other name for the close hook."
    )
    reference: fields.Reference = Field(
        description="The Checkout Session's id, the `out_trade_no`, or the like."
    )
    amount: fields.Amount | None = Field(
        None, description="Only if it pays a part of the order. Otherwise, less holds the order."
    )


class NewOrder(OrderFields):
    # With no id, so that it can be sent again after it has timed out.
    model_config = example(
        amount=1999,
        currency="USD",
        expires_in="30s",
        description="Two seats, row F",
        metadata={"seats": ["F7", "F8"]},
    )

    attempt: NewAttempt | None = Field(
        None, description="Its first checkout, registered in the same transaction."
    )


class BatchOrder(OrderFields):
    model_config = example(id="order-1001", amount=1999, currency="USD", expires_in="15m")

    id: fields.OrderId = Field(description="Your own order number.")


class NewOrders(Strict):
    model_config = example(
        orders=[
            {"id": "order-1001", "amount": 1999, "currency": "USD", "expires_in": "15m"},
            {"id": "order-1002", "amount": 500, "currency": "EUR", "expires_in": "15m"},
            {"id": "order-1003", "amount": 1200, "currency": "JPY", "expires_in": "15m"},
        ]
    )

    orders: list[BatchOrder] = Field(max_length=LARGEST_BATCH)


class OrderUpdate(_Timed):
    """A field that is left out stays. `null` empties the description, metadata or payment URL."""

    model_config = example(amount=1499, description="Two seats, row F, with a coupon")

    amount: fields.Price = Field(
        default_factory=int, description="Equal to what was received, it pays."
    )
    description: fields.Note | None = None
    metadata: fields.Metadata | None = Field(None, description="Replaces all of it.")
    payment_url: fields.WebAddress | None = None
    version: int | None = Field(
        None,
        strict=True,
        ge=0,
        le=2**31 - 1,
        description="Change nothing unless it is the order's.",
    )

    @field_validator("amount", mode="before")
    @classmethod
    def _is_given(cls, amount: object) -> object:
        if amount is None:
            raise ValueError("can't be null: leave it out, or send 0 for a free order")
        return amount

    def update(self) -> Update:
        given = self.model_fields_set
        terms = {n: getattr(self, n) for n in given & {"amount", "description", "payment_url"}}
        terms |= {"metadata_json": self.metadata or "{}"} if "metadata" in given else {}
        deadline = self.deadline()
        return Update(terms, None if deadline == Deadline() else deadline, self.version)


class Extension(_Timed):
    model_config = example(expires_in="30m")


class PauseVersion(Strict):
    version: int | None = Field(
        None, ge=0, le=2**31 - 1, description="That of the pause that you saw on, or 0 for none."
    )


class NewPause(_Timed, PauseVersion):
    model_config = example(expires_in="5s", note="The payment provider is down")

    note: fields.Note | None = Field(None, description="Shown with the `paused` warning.")


class Cancellation(Strict):
    model_config = example(note="The buyer chose other seats")

    note: fields.Note | None = Field(None, description="Kept as the order's `cancel_note`.")


class NewRelease(Strict):
    """Give either `order_ids` or `held_by`."""

    model_config = example(held_by="attempts", provider="stripe", note="None of them was paid")

    order_ids: list[fields.OrderId] | None = Field(None, max_length=LARGEST_BATCH)
    held_by: HeldBy | None = Field(None, description="Every order that is held for this reason.")
    provider: fields.Provider | None = Field(
        None, description="Only those with an open attempt at this provider."
    )
    note: fields.Note | None = Field(None, description="Kept as each order's `cancel_note`.")

    @model_validator(mode="after")
    def _check_choice(self) -> Self:
        if (self.order_ids is None) == (self.held_by is None):
            raise Invalid("order_ids", "or held_by is required, and not both")
        return self


class PaymentName(Strict):
    model_config = example(provider="wallet", reference="txn-7001")

    provider: fields.Provider = Field(description="Any name, used the same way each time.")
    reference: fields.Reference = Field(description="The provider's id for the transaction.")


class AttemptClosing(Strict):
    model_config = example(at_provider=False)

    at_provider: bool = Field(
        False, strict=True, description="Have its provider close it now, as for a changed cart."
    )


class PaymentReport(PaymentName):
    # More than order-1003 costs, so that the examples leave a refund to list and settle.
    model_config = example(provider="bank", reference="txn-7002", amount=1500, currency="JPY")

    amount: fields.Amount = Field(description="In minor units.")
    currency: fields.Currency
    paid_at: fields.Time | None = Field(None, description="The default, and the latest, is now.")

    def money(self) -> Money:
        return Money(self.provider, self.reference, self.amount, self.currency, self.paid_at)


class Remark(Strict):
    model_config = example(note="Agreed with the buyer")

    note: fields.Note | None = Field(None, description="Why, for whoever reads it later.")


class UnmatchedPayment(PaymentReport, Remark):
    model_config = example(provider="bank", reference="txn-7003", amount=2500, currency="EUR")


class RefundReport(Remark):
    model_config = example(amount=100, reference="re-9002")

    amount: fields.Amount = Field(description="In minor units of the payment's currency.")
    currency: fields.Currency | None = Field(
        None, description="Refused unless it is the payment's."
    )
    reference: fields.Reference = Field(description="The provider's or the bank's id for it.")


class Settlement(Remark):
    model_config = example(reference="re-9001")

    reference: fields.Reference | None = Field(
        None, description="The provider's id for the refund."
    )
    amount: fields.Amount | None = Field(
        None, description="If it was only a part. The rest is then due under a new id."
    )


class Assignment(Strict):
    model_config = example(order_id="order-1003")

    order_id: fields.OrderId
    dry_run: bool = Field(False, strict=True, description="Only answer what would happen.")


class Discard(Strict):
    model_config = example(receiver_id="0123456789abcdef")

    receiver_id: str = Field(pattern="^[0-9a-f]{16}$", description="From the list of deliveries.")


class Replay(Strict):
    model_config = example(status="retrying")

    status: DeliveryStatus | None = Field(None, description="Which to replay. Default: `failed`.")
    receiver_id: str | None = Field(
        None, pattern="^[0-9a-f]{16}$", description="Only this receiver's. Default: all."
    )
    to_receiver_id: str | None = Field(
        None,
        pattern="^[0-9a-f]{16}$",
        description="Where that receiver has moved. With no `status`, all its backlog goes there.",
    )


class NewSweep(Strict):
    model_config = example(shard=0, shards=2)

    shards: int = Field(
        1, strict=True, ge=1, le=MOST_SHARDS, description="How many share the orders."
    )
    shard: int = Field(0, strict=True, ge=0, description="Which this is, from 0.")

    @model_validator(mode="after")
    def _check_shard(self) -> Self:
        if self.shard >= self.shards:
            raise Invalid("shard", f"counts from 0, so must be less than shards ({self.shards})")
        return self


class Paging(Strict):
    after: str | None = Field(None, description="The `next_cursor` of the page before.")
    limit: int = Field(100, ge=1, le=1000)
