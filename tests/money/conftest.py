import pytest

from tests.support.money import PROVIDERS


@pytest.fixture
def start(installation, fake):
    """Start a process that has every adapter."""
    return lambda *role, **more: installation.start(*role, **fake.settings(*PROVIDERS) | more)


@pytest.fixture
async def oc(start):
    """When the test is over, its books must pass the audit."""
    running = await start()
    yield running
    assert await running.breaches() == []
