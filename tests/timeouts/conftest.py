import pytest

from tests.support.receiver import SECRET


@pytest.fixture
def with_stripe(installation, fake):
    """Start a process that has nothing but Stripe's keys, and so the default rate."""
    settings = fake.settings("stripe")
    del settings["stripe_rate"]
    return lambda **more: installation.start(**settings | more)


@pytest.fixture
def with_hook(installation, receiver):
    """Start a process whose `close_url` or `confirm_url` leads to a shop that answers so."""

    def start(setting, answer, **more):
        receiver.answer = answer
        return installation.start(**{setting: receiver.url, "webhook_secrets": [SECRET]} | more)

    return start
