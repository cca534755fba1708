"""Fixtures for real servers and processes. A missing server fails the test; nothing skips."""

import pytest

from tests.support.processes import Deployment
from tests.support.servers import Postgres, RedisServer

pytest_plugins = [
    "tests.support.fixtures",
    *(f"tests.support.brokers.{name}" for name in ("kafka", "rabbitmq", "rocketmq")),
]

LONGEST_FILES = ("test_chaos.py", "test_bench.py", "test_install.py", "test_schemathesis.py")


def pytest_collection_modifyitems(items):
    """Start the longest files first, so that no run ends with one process working alone."""
    items.sort(key=lambda item: item.path.name not in LONGEST_FILES)


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with Postgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    return postgres.create_database()


@pytest.fixture(params=["postgres", "sqlite"])
def database_url(request, tmp_path):
    """An empty, unmigrated database of each kind."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return f"sqlite:///{tmp_path / 'orders.db'}"


@pytest.fixture
def redis_server(tmp_path):
    with RedisServer(tmp_path) as server:
        yield server


@pytest.fixture
def deployment(tmp_path, postgres_url, redis_server):
    """A migrated PostgreSQL and an empty Redis, with no process started yet."""
    with Deployment(tmp_path, postgres_url, redis_server.url) as deployment:
        deployment.migrate()
        yield deployment
        for process in deployment.processes:
            # pytest shows this only when the test has failed.
            print(f"--- {process.url}\n{process.output[-4_000:]}")
