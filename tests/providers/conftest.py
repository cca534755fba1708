"""Adapters that are pointed at the fake provider, and never anywhere else."""

import os
from functools import cache

import pytest
from aiohttp import ClientSession
from cryptography.hazmat.primitives import serialization

from app.orders.models import Attempt, Order
from app.providers.registry import ProviderSettings, make_providers

# Checking an RSA key takes longer than most tests here, and they all use the same few keys.
_load_once = cache(serialization.load_der_private_key)


@pytest.fixture(autouse=True)
def _no_settings_of_the_developer(monkeypatch):
    for name in [name for name in os.environ if name.upper().startswith("ORDERCLOCK_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def adapter_for(fake, monkeypatch):
    monkeypatch.setattr(serialization, "load_der_private_key", _load_once)

    def make(name, **changes):
        return make_providers(ProviderSettings(**fake.settings(name) | changes))[name]

    return make


@pytest.fixture
async def close():
    order = Order(1, "order-1", 1999, "CNY", None, "{}", None, 0, 1, None)
    async with ClientSession() as http:

        async def close_(adapter, reference, http=http, **so_far):
            attempt = Attempt("att_1", order.id, adapter.name, reference, 0, **so_far)
            return await adapter.close(http, order, attempt)

        yield close_
