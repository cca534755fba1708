"""Mollie's payments, refunds and chargebacks, and the money in them."""

from fractions import Fraction

from msgspec import Struct, field
from msgspec.structs import replace

from app.orders.models import Answer, Standing
from app.orders.money import Reversal, TakenReason
from app.providers import reading

NAME = "mollie"
# In metadata. Mollie forgets an Idempotency-Key after an hour.
ORDER_KEY, SEND_KEY = "orderclock_order_id", "orderclock_key"

_WITHOUT_MONEY: dict[str, Standing] = {
    "pending": "processing",
    "canceled": "closed",
    "expired": "closed",
    "failed": "failed",
}


class Amount(Struct):
    currency: str
    value: str

    @property
    def minor(self) -> Fraction:
        return reading.decimal_sum(self.value, self.currency)


class Payment(Struct, rename="camel"):
    id: str
    status: str
    amount: Amount
    amount_captured: Amount | None = None
    amount_refunded: Amount | None = None
    amount_charged_back: Amount | None = None
    is_cancelable: bool | None = None
    capture_mode: str | None = None
    authorized_at: str | None = None
    paid_at: str | None = None
    metadata: object = None
    links: dict[str, object] = field(name="_links", default_factory=dict)

    @property
    def order_id(self) -> str:
        return _from_metadata(self.metadata, ORDER_KEY)

    @property
    def has_refunds(self) -> bool:
        """The sum leaves out one that has failed."""
        return bool(self.links.get("refunds")) or _is_any(self.amount_refunded)

    @property
    def has_chargebacks(self) -> bool:
        return bool(self.links.get("chargebacks")) or _is_any(self.amount_charged_back)

    def answer(self, taken_back: tuple[Reversal, ...] = ()) -> Answer:
        if self.status not in ("paid", "authorized"):
            return _WITHOUT_MONEY.get(self.status, "open")
        amount, paid_at = self.amount, reading.time_if_any(self.authorized_at or self.paid_at or "")
        money = reading.money(NAME, self.id, amount.minor, amount.currency, paid_at)
        is_less = _is_any(self.amount_refunded) or _is_any(self.amount_charged_back)
        return replace(
            money, reversals=(*taken_back, *self.lapse()), may_be_gone=is_less and not taken_back
        )

    def lapse(self) -> tuple[Reversal, ...]:
        """Return what an authorisation that has ended did not capture."""
        if not self.authorized_at or self.status not in ("paid", "canceled", "expired"):
            return ()
        captured = reading.whole(self.amount_captured.minor) if self.amount_captured else 0
        if captured >= self.amount.minor or (self.status == "paid" and not captured):
            return ()
        lapse = Reversal(NAME, self.id, self.id, self.amount.currency, "not_captured")
        return (reading.checked(replace(lapse, captured=captured)),)


class _Taken(Struct, rename="camel"):
    id: str
    payment_id: str
    amount: Amount
    created_at: str

    def reversal(self, reason: TakenReason) -> Reversal:
        about = (NAME, self.payment_id, self.id, self.amount.currency, reason)
        amount = reading.whole(self.amount.minor)
        return Reversal(*about, amount=amount, moved_at=reading.time_if_any(self.created_at))


class Refund(_Taken):
    status: str
    metadata: object = None

    @property
    def is_pending(self) -> bool:
        return self.status not in ("refunded", "failed", "canceled")

    def reversals(self) -> tuple[Reversal, ...]:
        if self.is_pending:
            return ()
        reversal = replace(
            self.reversal("at_provider"),
            send_key=_from_metadata(self.metadata, SEND_KEY),
            failure=None if self.status == "refunded" else f"{self.status} at Mollie",
            is_revoked=self.status == "canceled",
        )
        return (reading.checked(reversal),)


class Chargeback(_Taken):
    reversed_at: str | None = None

    def reversals(self) -> tuple[Reversal, ...]:
        reversal = self.reversal("chargeback")
        if self.reversed_at:
            won_at = reading.time_if_any(self.reversed_at)
            reversal = replace(
                reversal, failure="the chargeback was reversed", failed_at=won_at, is_revoked=True
            )
        return (reading.checked(reversal),)


class _Items(Struct):
    refunds: list[Refund] = []
    chargebacks: list[Chargeback] = []


class Listing(Struct):
    items: _Items = field(name="_embedded")


def _is_any(amount: Amount | None) -> bool:
    return amount is not None and amount.minor > 0


def _from_metadata(metadata: object, key: str) -> str:
    return str(metadata.get(key) or "") if isinstance(metadata, dict) else ""
