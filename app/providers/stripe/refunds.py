"""Stripe's refunds and disputes, as money that has gone back."""

from msgspec import Struct
from msgspec.structs import replace

from app.kit.times import SECOND
from app.orders.money import Reversal, TakenReason
from app.orders.refund_calls import RefundNews
from app.providers import reading
from app.providers.stripe.objects import NAME, Timestamp, iso_units

SEND_KEY = "orderclock_key"  # in a refund's metadata, since Stripe forgets an Idempotency-Key

_FAILED = ("failed", "canceled")


class _Taken(Struct):
    id: str
    amount: int
    currency: str
    status: str | None = None
    payment_intent: str | None = None

    def reversal(self, reason: TakenReason, moved_at: int | None) -> Reversal:
        amount = reading.whole(iso_units(self.amount, self.currency))
        about = (NAME, self.payment_intent or "", self.id, self.currency, reason)
        return Reversal(*about, amount=amount, moved_at=moved_at)


class Refund(_Taken):
    created: Timestamp | None = None
    failure_reason: str | None = None
    balance_transaction: object = "not given"
    metadata: dict[str, object] | None = None

    @property
    def is_pending(self) -> bool:
        return self.status not in ("succeeded", *_FAILED)

    def reversals(self, told_at: int | None = None) -> tuple[Reversal, ...]:
        """Stripe takes the money from the shop's balance when a refund is made."""
        if self.is_pending or not self.payment_intent:
            return ()
        reversal = replace(
            self.reversal("at_provider", self.created and self.created * SECOND),
            send_key=str((self.metadata or {}).get(SEND_KEY)),
            # Before API version 2025-03-31, what was not captured came as a refund too.
            may_be_release=self.balance_transaction is None,
        )
        if self.status in _FAILED:
            cause = (
                f"{self.status} at Stripe ({ascii(self.failure_reason or 'no reason')[1:-1][:64]})"
            )
            reversal = replace(
                reversal, failure=cause, failed_at=told_at, is_revoked=self.status == "canceled"
            )
        return (reading.checked(reversal),)


class Refunds(Struct):
    data: list[Refund]

    def news(self, told_at: int | None = None) -> RefundNews:
        reversals = [reversal for each in self.data for reversal in each.reversals(told_at)]
        return RefundNews(reversals, any(each.is_pending for each in self.data))


class RefundedCharge(Struct):
    refunds: Refunds | None = None  # before API version 2022-11-15


class Dispute(_Taken):
    def reversals(self, told_at: int | None = None) -> tuple[Reversal, ...]:
        """It counts when it is lost. A lost one can still be won later."""
        if self.status not in ("lost", "won") or not self.payment_intent:
            return ()
        reversal = self.reversal("chargeback", told_at)
        if self.status == "won":
            reversal = replace(
                reversal, failure="the dispute was won", failed_at=told_at, is_revoked=True
            )
        return (reading.checked(reversal),)
