"""PayPal's orders, with their authorisations, captures and refunds, and the money in them."""

import re
from collections.abc import Iterable
from fractions import Fraction

from msgspec import Struct, field
from msgspec.structs import replace

from app.orders.models import Answer
from app.orders.money import Money, Reversal, TakenReason
from app.providers import reading
from app.providers.base import MalformedPayment

NAME = "paypal"

_NOT_APPROVED = ("CREATED", "SAVED", "PAYER_ACTION_REQUIRED")
_REFUSED = ("DECLINED", "DENIED", "FAILED")
_REFUNDED = ("PARTIALLY_REFUNDED", "REFUNDED")


class Amount(Struct):
    currency_code: str
    value: str

    @property
    def minor(self) -> Fraction:
        return reading.decimal_sum(self.value, self.currency_code)


class _RelatedIds(Struct):
    order_id: str | None = None


class _Supplement(Struct):
    related_ids: _RelatedIds = field(default_factory=_RelatedIds)


class _Link(Struct):
    rel: str
    href: str


class Resource(Struct, kw_only=True):
    """How a capture, an authorisation or a refund names what it belongs to."""

    id: str
    supplementary_data: _Supplement = field(default_factory=_Supplement)
    links: list[_Link] = []

    @property
    def parent_id(self) -> str | None:
        """Return its order's id if it gives that, and else that of the next thing up."""
        ups = (re.search(r"/(\w+)$", each.href) for each in self.links if each.rel == "up")
        return self.supplementary_data.related_ids.order_id or next((m[1] for m in ups if m), None)


class Transaction(Resource, kw_only=True):
    status: str
    amount: Amount
    create_time: str = ""
    update_time: str = ""
    final_capture: bool = False


class Refund(Transaction, kw_only=True):
    custom_id: str | None = None

    @property
    def is_pending(self) -> bool:
        return self.status not in ("COMPLETED", "FAILED", "CANCELLED")

    def reversals(self, order_id: str, reason: TakenReason = "at_provider") -> list[Reversal]:
        if self.is_pending:
            return []
        has_failed = self.status != "COMPLETED"
        reversal = Reversal(
            *(NAME, order_id, self.id, self.amount.currency_code, reason),
            amount=abs(reading.whole(self.amount.minor)),  # a reversal's may be negative
            moved_at=reading.time_if_any(self.create_time),
            failure=f"{self.status.lower()} at PayPal" if has_failed else None,
            failed_at=reading.time_if_any(self.update_time) if has_failed else None,
            is_revoked=self.status == "CANCELLED",
            send_key=self.custom_id,
        )
        return [reading.checked(reversal)]


class _Payments(Struct):
    authorizations: list[Transaction] = []
    captures: list[Transaction] = []
    refunds: list[Refund] = []


class _Total(Amount):
    breakdown: dict[str, Amount] = {}


class _Unit(Struct):
    amount: _Total | None = None
    custom_id: str | None = None
    payments: _Payments = field(default_factory=_Payments)

    @property
    def captures(self) -> list[Transaction]:
        return [each for each in self.payments.captures if each.status not in _REFUSED]

    @property
    def authorisations(self) -> list[Transaction]:
        return [each for each in self.payments.authorizations if each.status not in _REFUSED]

    @property
    def put_up(self) -> list[Transaction]:
        """A later authorisation renews the first, and captures take from it."""
        return sorted(self.authorisations, key=lambda each: each.create_time)[:1] or self.captures

    @property
    def capturable(self) -> list[Transaction]:
        if any(each.final_capture for each in self.captures):
            return []
        return [a for a in self.authorisations if a.status in ("CREATED", "PARTIALLY_CAPTURED")]


class PayPalOrder(Struct):
    id: str
    status: str
    processing_instruction: str | None = None
    purchase_units: list[_Unit] = []

    @property
    def custom_id(self) -> str | None:
        return next((each.custom_id for each in self.purchase_units), None)

    @property
    def captures(self) -> list[Transaction]:
        return [each for unit in self.purchase_units for each in unit.captures]

    @property
    def capturable(self) -> list[Transaction]:
        return [each for unit in self.purchase_units for each in unit.capturable]

    @property
    def refunds(self) -> list[Refund]:
        return [each for unit in self.purchase_units for each in unit.payments.refunds]

    def answer(self) -> Answer:
        put_up = self._put_up
        if any(each.status == "PENDING" for each in put_up):
            return "processing"
        if put_up:
            return self._money() if self.captures or self.capturable else "closed"
        if self.status == "COMPLETED":
            if any(u.payments.captures or u.payments.authorizations for u in self.purchase_units):
                return "failed"
            raise MalformedPayment("says that the order is completed, and shows no payment")
        # Unless PayPal captures by itself, no money moves until the shop says so.
        is_automatic = self.processing_instruction == "ORDER_COMPLETE_ON_PAYMENT_APPROVAL"
        if self.status in _NOT_APPROVED and not is_automatic:
            return "not_begun"
        return "closed" if self.status == "VOIDED" else "open"

    def reversals(self) -> tuple[Reversal, ...]:
        refunds = (reversal for each in self.refunds for reversal in each.reversals(self.id))
        return (*refunds, *self._lapse())

    @property
    def _put_up(self) -> list[Transaction]:
        return [each for unit in self.purchase_units for each in unit.put_up]

    def _lapse(self) -> list[Reversal]:
        """Return what an authorisation that has ended did not capture."""
        put_up, captured = self._put_up, _total(self.captures)
        is_undecided = any(each.status == "PENDING" for each in put_up)
        if is_undecided or self.capturable or captured >= _total(put_up):
            return []
        lapse = Reversal(NAME, self.id, self.id, put_up[0].amount.currency_code, "not_captured")
        return [reading.checked(replace(lapse, captured=reading.whole(captured)))]

    def _money(self) -> Money:
        [first, *_] = put_up = self._put_up
        amount, currency = _total(put_up), first.amount.currency_code
        if any(each.amount.currency_code != currency for each in put_up):
            raise MalformedPayment("has payments in several currencies")
        paid_at = reading.time_if_any(first.create_time)  # `update_time` changes with each refund
        money = reading.money(NAME, self.id, amount, currency, paid_at)
        names = (
            t.id for unit in self.purchase_units for t in (*unit.authorisations, *unit.captures)
        )
        is_refunded = any(each.status in _REFUNDED for each in self.captures)
        return replace(
            self._with_price(money),
            aliases=tuple(map(reading.transaction_id, names)),
            reversals=(reversals := self.reversals()),
            may_be_gone=is_refunded and not reversals,
        )

    def _with_price(self, money: Money) -> Money:
        """Shipping and tax can explain a higher sum. No discount explains a lower one here."""
        totals = [unit.amount for unit in self.purchase_units if unit.amount]

        def part(*names: str) -> int:
            parts = (each.breakdown[n] for each in totals for n in names if n in each.breakdown)
            return round(sum(each.minor for each in parts))

        shipping, tax = part("shipping", "handling", "insurance"), part("tax_total")
        if min(shipping, tax) < 0 or part("item_total") + shipping + tax != money.amount:
            return money
        return replace(money, price=part("item_total"), shipping=shipping, tax=tax)


def _total(transactions: Iterable[Transaction]) -> Fraction:
    return sum((each.amount.minor for each in transactions), Fraction(0))
