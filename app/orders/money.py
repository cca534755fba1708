"""Money as the rules see it. Times are epoch milliseconds; amounts are minor units."""

from fractions import Fraction
from typing import Literal, Self

from msgspec import Struct
from msgspec.structs import replace

Outcome = Literal[
    "paid", "partial", "late", "duplicate", "wrong_currency", "unmatched", "dismissed", "returned"
]
# Why a buyer is owed money, and why money has gone back without having been owed.
OwedReason = Literal["excess", "incomplete", "late", "reported_late", "duplicate", "wrong_currency"]
TakenReason = Literal["at_provider", "chargeback", "not_captured"]
RefundReason = Literal[OwedReason, TakenReason]
RefundStatus = Literal["due", "settled", "kept"]


class Reversal(Struct, frozen=True):
    """A provider's word that money of a payment has gone back. It is stored as it comes, and
    booked once the payment is known. A provider gives `amount`, `total` or `captured`.
    """

    provider: str
    payment_reference: str
    reference: str
    currency: str
    reason: TakenReason = "at_provider"
    amount: int | None = None
    total: int | None = None  # of all the payment's refunds, up to and with this one
    captured: int | None = None  # of an authorisation that has ended
    moved_at: int | None = None  # stored as now, if the provider does not say
    failure: str | None = None  # why the money came back to the shop, or never left
    failed_at: int | None = None
    is_revoked: bool = False  # it failed on purpose, so nobody is owed: a won dispute, a cancel
    may_be_release: bool = False  # it may be the end of an authorisation, under another name
    send_key: str | None = None  # if orderclock may have sent it

    payment_id: str | None = None
    counted: int = 0  # its own amount, as far as it is known, in the money report
    booked: int = 0  # how much of that the payment's refunds show
    is_undone: bool = False  # its failure has been booked


class Money(Struct, frozen=True):
    """Money that has moved, as a shop or a provider reports it."""

    provider: str
    reference: str
    amount: int
    currency: str
    paid_at: int | None = None
    price: int | None = None  # a checkout's sum before tax, shipping, discount and conversion
    shipping: int = 0  # what the checkout charged for it
    discount: int = 0
    tax: int = 0  # if it came on top of the price
    reversals: tuple[Reversal, ...] = ()
    may_be_gone: bool = False  # some of it has been refunded, and the provider does not say what
    aliases: tuple[str, ...] = ()  # other references of the same money

    def explains(self, owed: int) -> bool:
        """Say whether this checkout was for that sum, which may include shipping, tax or both."""
        if self.price is None:
            return False
        with_shipping, net = self.price + self.shipping, self.price - self.discount
        if owed in (self.price, with_shipping):
            return True
        # The order has the tax on the full price. Shipping may or may not have been taxed.
        for taxed, untaxed in ((0, self.shipping), (self.shipping, 0)):
            if self.tax and (base := net + taxed) > 0:
                gross = 1 + Fraction(self.tax, base)
                sums = (self.price * gross, (self.price + taxed) * gross + untaxed)
                rounding = Fraction(1, 2) + Fraction(self.discount, base)
                if any(abs(owed - each) <= rounding for each in sums):
                    return True
        return False


class Payment(Struct, frozen=True):
    id: str
    order_id: str | None
    provider: str
    reference: str
    amount: int
    currency: str
    paid_at: int
    recorded_at: int
    outcome: Outcome
    note: str | None = None
    mismatch_for: str | None = None  # the order that it names, and did not clearly pay
    checkout: str | None = None  # while it is unmatched, the reference of the checkout that took it
    checkout_json: str | None = None  # and that checkout's Money
    is_verified: bool = False  # its provider has told of it, and not only the shop
    is_guess: bool = False  # an unregistered checkout named its order, and was for another sum


class Refund(Struct, frozen=True):
    id: str
    order_id: str | None  # None while its payment has no order
    payment_id: str
    amount: int
    currency: str
    reason: RefundReason
    created_at: int
    status: RefundStatus = "due"
    settled_at: int | None = None
    kept_at: int | None = None
    reference: str | None = None
    note: str | None = None
    sent_at: int | None = None
    send_key: str | None = None  # under which the provider pays it only once
    was_called: bool = False  # since it was sent, so the provider may have it
    failed_at: int | None = None
    failure: str | None = None
    reversal: str | None = None  # the reference of the one that settled it
    confirmed: int = 0  # how much of it the provider has told of. The rest was settled by hand
    moved_to: str | None = None  # the order that its payment pays instead
    closed_by: str | None = None  # the actor that settled or kept it

    @property
    def is_on_its_way(self) -> bool:
        return self.status == "due" and self.sent_at is not None

    @property
    def is_with_provider(self) -> bool:
        """Only the provider's word on this very refund may close it, or it could be paid twice."""
        return self.is_on_its_way and self.was_called

    @property
    def subject(self) -> str:
        """Return what its events are about. 0.2.0 finds a payment's first refund by the payment."""
        return self.payment_id if self.id == refund_id_of(self.payment_id) else self.id


def refund_id_of(subject: str) -> str:
    return f"ref_{subject.partition('_')[2]}"


class Account(Struct, frozen=True):
    """One payment, and what has become of its money."""

    payment: Payment
    refunds: tuple[Refund, ...] = ()
    reversals: tuple[Reversal, ...] = ()

    def total(self, status: RefundStatus) -> int:
        return sum(each.amount for each in self.refunds if each.status == status)

    @property
    def left(self) -> int:
        return self.payment.amount - self.total("settled")

    @property
    def kept(self) -> int:
        return self.left - self.total("due")

    @property
    def is_spent(self) -> bool:
        return self.payment.amount > 0 and not self.left

    def refund(self, refund_id: str) -> Refund:
        return next(each for each in self.refunds if each.id == refund_id)

    def with_refund(self, refund: Refund) -> Self:
        by_id = {each.id: each for each in (*self.refunds, refund)}
        return replace(self, refunds=tuple(by_id.values()))
