"""Adapters that are pointed at the fake provider, and never anywhere else."""

import os
from functools import cache

import pytest
from aiohttp import ClientSession
from cryptography.hazmat.primitives import serialization
from msgspec.structs import replace

from app.orders.models import Attempt, Hint, Order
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
async def http():
    async with ClientSession() as session:
        yield session


@pytest.fixture
def close(http):
    pending = Order(1, "order-1", 1999, "CNY", None, "{}", None, 0, 1, None)

    async def close_(adapter, reference, http=http, status="pending", **so_far):
        attempt = Attempt("att_1", pending.id, adapter.name, reference, 0, **so_far)
        return await adapter.close(http, replace(pending, status=status), attempt)

    return close_


@pytest.fixture
def hear(http):
    """Return what a callback comes to, whether it is signed or has to be looked up."""

    async def hear_(adapter, headers, body):
        said = adapter.read_callback(headers, body)
        return await adapter.look_up(http, said) if isinstance(said, Hint) else said

    return hear_
