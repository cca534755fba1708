"""A stateful stand-in for each provider and for a shop's close hook, on loopback.

    with FakeProvider(seed=7) as fake:
        served = deployment.serve(**fake.settings("stripe"))
        fake.send_callbacks_to(served.url)
        fake.callback_faults = Faults(drop=0.2, repeat=0.3, delay=0.5)
        checkout = fake.open("stripe", "order-1", 1999, "USD")
        fake.pay(checkout.reference)

Another process can do the last two over HTTP: `POST /v1/checkout/sessions` as at Stripe, then a
POST to the session's `url`, which answers 200, or 409 if the session can't be paid.
"""

from tests.support.fake_provider.books import Charge, Checkout
from tests.support.fake_provider.server import FakeProvider, Faults, Limits

__all__ = ["Charge", "Checkout", "FakeProvider", "Faults", "Limits"]
