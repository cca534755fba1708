"""What a provider knows: its checkouts, and the money that it has taken."""

import threading
import time
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import NamedTuple
from uuid import uuid4

from iso4217 import Currency


@dataclass
class Checkout:
    provider: str
    reference: str  # what a shop registers as the attempt
    order_id: str | None
    amount: int  # what is charged, in ISO 4217 minor units, whatever the provider's own are
    currency: str
    payment_reference: str
    state: str = "open"  # or processing, paid, failed, closed
    opened_at: float = 0
    paid_at: float | None = None
    was_slow: bool = False
    stopped_at: float | None = None  # when it closed or failed, with no money taken
    is_approved: bool = False  # by the buyer at PayPal, so that the shop may capture it
    can_cancel: bool = True  # at Mollie
    # Only some providers have the rest.
    price: int | None = None  # before tax, shipping and discount, if there are any
    shipping: int = 0
    buyer_pays: tuple[int, str] | None = None  # the sum and currency, under Adaptive Pricing
    awaits_capture: bool = False  # paying only authorises it, until this is set to False
    account: str | None = None  # the connected account
    captured: int | None = None  # of an authorisation that has ended
    tax: int | None = None  # on top of the price, if there is a discount too
    invoice: str | None = None  # of a subscription


@dataclass
class Refund:
    checkout: Checkout
    reference: str
    amount: int
    at: float
    key: str | None = None  # by which its sender knows it
    kind: str = "refund"  # or dispute, or release: what an authorisation did not capture
    state: str = "done"  # or pending, failed
    total: int = 0  # of the checkout's refunds, when it was made
    changed_at: float | None = None


class Movement(NamedTuple):
    """A line of the provider's statement."""

    at: float
    provider: str
    currency: str
    received: int
    refunded: int


class Charge(NamedTuple):
    provider: str
    reference: str  # the payment's
    order_id: str | None
    amount: int
    currency: str


def paypal_id():
    return uuid4().hex[:17].upper()


def decimal(amount, currency):
    """Write minor units as PayPal and Mollie do. A string is taken to be written already."""
    if isinstance(amount, str):
        return amount
    return str(Decimal(amount).scaleb(-Currency(currency).exponent))


def minor(value, currency):
    return int(Decimal(value).scaleb(Currency(currency).exponent))


def rfc3339(seconds):
    return datetime.fromtimestamp(int(seconds), UTC).isoformat()


class Books:
    """Safe from any thread. A checkout is paid or closed, never both."""

    def __init__(self):
        self.checkouts = {}
        self.ledger = []  # every Charge, in order
        self.calls = Counter()  # API calls by (action, reference): create, close or query
        self.refunds = []
        self.statement = []  # every Movement, in order
        self.refunds_are_slow = False  # each is then pending until `finish_refund`
        self.idempotency_keys = {}  # the first reply under each, for those that forget keys
        self.now = time.time
        self._lock = threading.RLock()

    def open(self, provider, order_id, amount, currency, reference=None, **terms):
        """Start a checkout. Any provider without an adapter answers through the close hook."""
        prefix = {"stripe": "cs_test_", "mollie": "tr_"}.get(provider, "")
        reference = reference or (paypal_id() if provider == "paypal" else prefix + uuid4().hex)
        payment = {"stripe": f"pi_{uuid4().hex}", "paypal": reference, "mollie": reference}.get(
            provider, uuid4().hex
        )
        self.checkouts[reference] = Checkout(
            provider,
            reference,
            order_id,
            amount,
            currency.upper(),
            payment,
            opened_at=self.now(),
            **terms,
        )
        return self.checkouts[reference]

    def open_intent(self, order_id, amount, currency, **terms):
        """Start a Stripe PaymentIntent that has no session."""
        checkout = self.open("stripe", order_id, amount, currency, f"pi_{uuid4().hex}", **terms)
        checkout.payment_reference = checkout.reference
        return checkout

    def pay(self, reference):
        """Take the money, unless the checkout has ended. Return whether this call took it."""
        return self._move(reference, ("open", "processing"), "paid")

    def start_slow_payment(self, reference):
        """Begin a payment that can't be stopped, such as a bank debit. `pay` or `fail` ends it."""
        return self._move(reference, ("open",), "processing")

    def fail(self, reference):
        return self._move(reference, ("processing",), "failed")

    def expire(self, reference):
        return self._move(reference, ("open",), "closed")

    def cancel_intent(self, reference):
        """Unlike a session, an intent whose payment failed can be paid again until then."""
        return self._move(reference, ("open", "failed"), "closed")

    def drop_authorisation(self, reference):
        """Its charge stays in the ledger, so that an audit misses the money."""
        with self._lock:
            checkout = self.checkouts[reference]
            if not (checkout.awaits_capture and checkout.state == "paid"):
                return False
            self._end_authorisation(checkout, 0)
            return self._move(reference, ("paid",), "closed")

    def capture(self, checkout, amount):
        with self._lock:
            self._end_authorisation(checkout, amount)
            checkout.awaits_capture = False
            self.announce(checkout)

    def paid_by(self, payment_reference):
        newest_first = reversed(list(self.checkouts.values()))  # a chaos run has very many
        return next((c for c in newest_first if c.payment_reference == payment_reference), None)

    def refunds_of(self, checkout, *kinds):
        return [
            r
            for r in self.refunds[:]
            if r.checkout is checkout and r.kind in (kinds or ("refund",))
        ]

    def left_of(self, checkout):
        gone = self.refunds_of(checkout, "refund", "dispute", "release")
        return checkout.amount - sum(each.amount for each in gone if each.state != "failed")

    def refund(self, checkout, amount=None, key=None, kind="refund"):
        """Give money back, or return None if there is not that much. A dispute takes it anyway."""
        with self._lock:
            left = self.left_of(checkout)
            amount = amount or (checkout.amount if kind == "dispute" else left)
            if not checkout.paid_at or (kind != "dispute" and not 0 < amount <= left):
                return None
            prefix = {"refund": "re_", "dispute": "du_", "release": "re_"}[kind]
            own = {("mollie", "dispute"): "chb_"}.get((checkout.provider, kind), prefix)
            reference = paypal_id() if checkout.provider == "paypal" else own + uuid4().hex
            refund = Refund(checkout, reference, amount, self.now(), key, kind)
            refund.total = amount + sum(each.amount for each in self.refunds_of(checkout))
            self.refunds.append(refund)
            if kind == "refund" and self.refunds_are_slow and checkout.provider != "alipay":
                refund.state = "pending"
            else:
                self._note(checkout, refunded=amount)
            self.announce_refund(refund)
            return refund

    def finish_refund(self, refund, state="done"):
        """One that is done can still fail, as when the buyer's card has been closed."""
        with self._lock:
            if state == "done" or refund.state == "done":
                self._note(
                    refund.checkout, refunded=refund.amount if state == "done" else -refund.amount
                )
            refund.state, refund.changed_at = state, self.now()
            self.announce_refund(refund)

    def announce(self, checkout):
        """Called after each change of state."""

    def announce_refund(self, refund):
        """The same, for a refund."""

    def _end_authorisation(self, checkout, captured):
        checkout.captured = captured
        if captured < checkout.amount:
            self.refund(checkout, checkout.amount - captured, kind="release")

    def _note(self, checkout, received=0, refunded=0):
        about = (checkout.provider, checkout.currency, received, refunded)
        self.statement.append(Movement(self.now(), *about))

    def _move(self, reference, sources, state):
        with self._lock:
            checkout = self.checkouts[reference]
            if checkout.state not in sources:
                return False
            checkout.was_slow |= state == "processing"
            if state == "paid":
                checkout.paid_at = self.now()
                self._note(checkout, received=checkout.amount)
                money = (checkout.order_id, checkout.amount, checkout.currency)
                self.ledger.append(Charge(checkout.provider, checkout.payment_reference, *money))
            if state in ("closed", "failed"):
                checkout.stopped_at = time.time()
            checkout.state = state
            self.announce(checkout)
            return True
