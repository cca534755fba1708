"""Stripe's Checkout Sessions and PaymentIntents, in every API version, and the money in them."""

from fractions import Fraction
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import replace

from app.kit.times import END_OF_TIME, SECOND
from app.orders.models import Answer, Money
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


class _Charges(Struct):
    data: list[_Charge] = []


class _Part(Struct):
    amount: int | None = None
    total_tax_amount: int | None = None


class _AmountDetails(Struct):
    discount_amount: int | None = None
    shipping: _Part | None = None
    tax: _Part | None = None
    tip: _Part | None = None

    @property
    def added(self) -> int:
        parts = filter(None, (self.shipping, self.tax, self.tip))
        extras = sum(part.amount or part.total_tax_amount or 0 for part in parts)
        return extras - (self.discount_amount or 0)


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
    def taken(self) -> int:
        """What has been captured, and what is authorised and still can be."""
        return (self.amount_received or 0) + (self.amount_capturable or 0) or self.amount or 0

    @property
    def charged_at(self) -> int | None:
        listed = self.charges.data if self.charges else []
        for charge in (self.latest_charge, *listed):
            if isinstance(charge, _Charge) and charge.status == "succeeded" and charge.created:
                return charge.created * SECOND
        return None


class _Conversion(Struct):
    source_currency: str
    amount_total: int
    amount_subtotal: int | None = None


class _TotalDetails(Struct):
    amount_shipping: int | None = None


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
    """Its price is what it asked for: the shop may capture less than that, or more."""
    details = intent.amount_details or _AmountDetails()
    price = None if intent.amount is None else intent.amount - details.added
    shipping = details.shipping.amount if details.shipping else None
    amount = _iso_units(intent.taken, intent.currency)
    return _money(intent.id, amount, price, shipping, intent.currency, paid_at or intent.charged_at)


def _session_money(session: Session, paid_at: int | None) -> Money:
    total, intent = session.amount_total, session.payment_intent
    if isinstance(intent, Intent):
        total = intent.taken if intent.is_paid and intent.taken else total
        paid_at, intent = paid_at or intent.charged_at, intent.id
    # A subscription's session has an invoice in place of a PaymentIntent, and a free one neither.
    reference = intent or session.invoice or session.id
    if (source := session.currency_conversion) is not None:
        # This total was converted back, so it can have decimals that ISK and UGX lack.
        currency, price = source.source_currency, source.amount_subtotal
        amount = Fraction(round(_iso_units(source.amount_total, currency)))
        shipping = None  # it is given only in the buyer's currency
    else:
        currency, price = session.currency or "", session.amount_subtotal
        amount = _iso_units(-1 if total is None else total, currency)
        shipping = session.total_details.amount_shipping if session.total_details else None
    return _money(reference, amount, price, shipping, currency, paid_at)


def _money(
    reference: str,
    amount: Fraction,
    price: int | None,
    shipping: int | None,
    currency: str,
    paid_at: int | None,
) -> Money:
    iso_price = amount if price is None else _iso_units(price, currency)
    money = reading.money(NAME, reference, amount, currency, paid_at, iso_price)
    if price is None or not shipping:
        return money
    return replace(money, shipping=round(_iso_units(shipping, currency)))


def _iso_units(amount: int, currency: str) -> Fraction:
    if (decimals := _DECIMALS.get(currency.upper())) is None:
        return Fraction(amount)
    return reading.minor_units(Fraction(amount, 10**decimals), currency)
