"""Fixtures that run orderclock's parts inside the test's own process."""

from contextlib import AsyncExitStack

import pytest

from app.db.migrate import migrate
from app.kit.loops import running
from app.monitoring import monitor
from app.service import open_service
from tests.support.fake_provider import FakeProvider
from tests.support.inprocess import settings_for
from tests.support.installation import Installation
from tests.support.receiver import Receiver


@pytest.fixture
async def stack():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def open_on(stack):
    """Open a service on a database, with no loop running."""

    async def open_(database_url, **settings):
        await migrate(database_url)
        return await stack.enter_async_context(open_service(settings_for(database_url, **settings)))

    return open_


@pytest.fixture
def run(stack):
    """Run loops until the test ends."""

    async def run_(*loops):
        return await stack.enter_async_context(running(loops))

    return run_


@pytest.fixture
async def service(migrated, open_on, database_url):
    """A service on each database, with the heap timer and no loop running."""
    return await open_on(database_url)


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver
    assert receiver.forged == 0


@pytest.fixture
def fake():
    with FakeProvider() as fake:
        yield fake


@pytest.fixture
def installation(migrated, database_url, fake, receiver, stack, monkeypatch):
    """One on each database, with no process yet. It stops before the servers that it calls."""
    monkeypatch.setattr(monitor, "FRESH_SECONDS", 0)
    return Installation(stack, database_url)
