"""Stripe's Checkout Sessions and PaymentIntents, in every API version, and the money in them."""

import re
from fractions import Fraction
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct
from msgspec.structs import replace

from app.kit.times import END_OF_TIME, SECOND
from app.orders.models import Answer
from app.orders.money import Money, Reversal
from app.providers import reading

NAME = "stripe"

# Where Stripe's decimals are not ISO 4217's. HUF and TWD differ in payouts only.
_DECIMALS = {"ISK": 2, "UGX": 2, "MGA": 0}
_NOTHING_OWED = ("paid", "no_payment_required")
_INTENT_PAID = ("succeeded", "requires_capture")
# A completed session can't be paid again, so its intent in one of these states has failed for good.
_INTENT_FAILED = ("canceled", "requires_payment_method", "requires_source")

Timestamp = Annotated[int, Meta(ge=0, le=END_OF_TIME // SECOND)]


class _Charge(Struct):
    created: Timestamp | None = None
    status: str = "succeeded"  # also of an authorisation
    amount_refunded: int = 0


class _Charges(Struct):
    data: list[_Charge] = []


class _Part(Struct):
    amount: int | None = None
    total_tax_amount: int | None = None


class _LineItem(Struct):
    discount_amount: int | None = None
    tax: _Part | None = None


class _LineItems(Struct):
    data: list[_LineItem] = []


class _AmountDetails(_LineItem):
    """Tax and discount stand either here or on the line items."""

    shipping: _Part | None = None
    tip: _Part | None = None
    line_items: _LineItems | None = None

    @property
    def sums(self) -> "_Sums":
        items = [self, *(self.line_items.data if self.line_items else ())]
        return _Sums(
            shipping=self.shipping.amount or 0 if self.shipping else 0,
            discount=sum(each.discount_amount or 0 for each in items),
            tax=sum(each.tax.total_tax_amount or 0 for each in items if each.tax),
        )


class _Sums(NamedTuple):
    shipping: int = 0
    discount: int = 0
    tax: int = 0

    @property
    def added(self) -> int:
        return self.shipping + self.tax - self.discount


class _PaymentDetails(Struct):
    order_reference: str | None = None


class Intent(Struct):
    id: str
    currency: str
    status: str | None = None
    amount: int | None = None
    amount_received: int | None = None
    amount_capturable: int | None = None
    amount_details: _AmountDetails | None = None
    capture_method: str | None = None
    payment_method_options: dict[str, Any] | None = None
    latest_charge: _Charge | str | None = None
    charges: _Charges | None = None  # before API version 2022-11-15, newest first
    metadata: dict[str, object] | None = None
    invoice: object = None  # before API version 2025-03-31
    payment_details: _PaymentDetails | None = None

    @property
    def is_paid(self) -> bool:
        return self.status in _INTENT_PAID

    @property
    def is_captured_by_hand(self) -> bool:
        """The intent may ask for that, or only one of its payment methods."""
        options = (self.payment_method_options or {}).values()
        methods = [each.get("capture_method") for each in options if isinstance(each, dict)]
        return any(str(each).startswith("manual") for each in (self.capture_method, *methods))

    @property
    def invoice_id(self) -> str | None:
        named = (self.invoice, self.payment_details and self.payment_details.order_reference)
        return next(
            (n for n in named if isinstance(n, str) and re.fullmatch(r"in_\w{1,99}", n)), None
        )

    @property
    def taken(self) -> int:
        """What the buyer has put up. A part of it that is not captured counts as gone back."""
        captured, capturable = self.amount_received or 0, self.amount_capturable or 0
        return captured + capturable if capturable else max(captured, self.amount or 0)

    @property
    def has_lapsed(self) -> bool:
        """Whether it was an authorisation, and has ended with less than it promised."""
        if self.status == "canceled":
            return self.is_captured_by_hand and bool(self._charges)
        return self.status == "succeeded" and 0 < (self.amount_received or 0) < self.taken

    @property
    def has_refunds(self) -> bool:
        return any(isinstance(each, _Charge) and each.amount_refunded for each in self._charges)

    @property
    def _charges(self) -> list[_Charge | str]:
        return [*filter(None, (self.latest_charge, *(self.charges.data if self.charges else ())))]

    @property
    def charged_at(self) -> int | None:
        for charge in self._charges:
            if isinstance(charge, _Charge) and charge.status == "succeeded" and charge.created:
                return charge.created * SECOND
        return None


class _Conversion(Struct):
    source_currency: str
    amount_total: int
    amount_subtotal: int | None = None


class _TotalDetails(Struct):
    amount_shipping: int | None = None
    amount_discount: int | None = None
    amount_tax: int | None = None


class Session(Struct):
    id: str
    status: str | None = None
    payment_status: str | None = None
    amount_subtotal: int | None = None
    amount_total: int | None = None
    total_details: _TotalDetails | None = None
    currency: str | None = None
    # Adaptive Pricing until 2025-03-31 put the buyer's currency above, and the shop's here. Since
    # then the shop's is above, and the buyer's is in `presentment_details`, which is not needed.
    currency_conversion: _Conversion | None = None
    client_reference_id: str | None = None
    payment_intent: Intent | str | None = None
    invoice: str | None = None

    @property
    def is_undecided(self) -> bool:
        """A slow method is running or has failed, or a card is authorised. Its intent tells."""
        return self.status == "complete" and self.payment_status not in _NOTHING_OWED


def session_answer(session: Session, paid_at: int | None = None) -> Answer:
    intent = session.payment_intent if isinstance(session.payment_intent, Intent) else None
    if session.payment_status == "paid" and session.amount_total != 0:
        return _session_money(session, paid_at)
    if session.status == "complete" and session.payment_status in _NOTHING_OWED:
        is_free = session.amount_total == 0 and session.currency is not None
        # Otherwise it only saved a card, or bills later.
        return _session_money(session, paid_at) if is_free else "closed"
    if session.is_undecided:
        if intent is None or intent.status == "processing":
            return "processing"
        if intent.is_paid:
            return _session_money(session, paid_at)
        return "failed" if intent.status in _INTENT_FAILED else "open"  # as for an unpaid voucher
    return "closed" if session.status == "expired" else "open"


def intent_money(intent: Intent, paid_at: int | None = None) -> Money:
    """Its price is what it asked for: the shop may capture more than that."""
    details = intent.amount_details or _AmountDetails()
    tip, sums = details.tip.amount or 0 if details.tip else 0, details.sums
    price = None if intent.amount is None else intent.amount - sums.added - tip
    amount = iso_units(intent.taken, intent.currency)
    money = _money(intent.id, amount, price, sums, intent.currency, paid_at or intent.charged_at)
    return replace(money, reversals=not_captured(intent, paid_at))


def not_captured(intent: Intent, at: int | None = None) -> tuple[Reversal, ...]:
    if not intent.has_lapsed:
        return ()
    captured = reading.whole(iso_units(intent.amount_received or 0, intent.currency))
    lapse = Reversal(NAME, intent.id, intent.id, intent.currency, "not_captured")
    return (reading.checked(replace(lapse, captured=captured, moved_at=at)),)


def _session_money(session: Session, paid_at: int | None) -> Money:
    total, intent = session.amount_total, session.payment_intent
    lapse = not_captured(intent) if isinstance(intent, Intent) else ()
    if isinstance(intent, Intent):
        total = intent.taken if intent.is_paid and intent.taken else total
        paid_at, intent = paid_at or intent.charged_at, intent.id
    # A subscription's session has an invoice in place of a PaymentIntent, and a free one neither.
    reference = intent or session.invoice or session.id
    if (source := session.currency_conversion) is not None:
        # This total was converted back, so it can have decimals that ISK and UGX lack.
        currency, price = source.source_currency, source.amount_subtotal
        amount = Fraction(round(iso_units(source.amount_total, currency)))
        sums = _Sums()  # they are given only in the buyer's currency
    else:
        currency, price = session.currency or "", session.amount_subtotal
        amount = iso_units(-1 if total is None else total, currency)
        told = session.total_details or _TotalDetails()
        sums = _Sums(told.amount_shipping or 0, told.amount_discount or 0, told.amount_tax or 0)
        if (price or 0) + sums.added != session.amount_total:  # the tax is part of the price
            sums = sums._replace(tax=0)
    return replace(_money(reference, amount, price, sums, currency, paid_at), reversals=lapse)


def _money(
    reference: str,
    amount: Fraction,
    price: int | None,
    sums: _Sums,
    currency: str,
    paid_at: int | None,
) -> Money:
    iso_price = amount if price is None else iso_units(price, currency)
    money = reading.money(NAME, reference, amount, currency, paid_at, iso_price)
    if price is None:
        return money
    shipping, discount, tax = (round(iso_units(each, currency)) for each in sums)
    return replace(money, shipping=shipping, discount=discount, tax=tax)


def iso_units(amount: int, currency: str) -> Fraction:
    if (decimals := _DECIMALS.get(currency.upper())) is None:
        return Fraction(amount)
    return reading.minor_units(Fraction(amount, 10**decimals), currency)


def stripe_units(amount: int, currency: str) -> Fraction:
    return amount / iso_units(1, currency)
