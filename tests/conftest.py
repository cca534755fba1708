"""Fixtures for real servers and processes. A missing server fails the test; nothing skips."""

import gc
from contextlib import ExitStack

import pytest

from tests.support.processes import Deployment
from tests.support.servers import Child, Postgres, RedisServer
from tests.support.templates import PostgresTemplate, SqliteTemplate

pytest_plugins = [
    "orderclock_client.pytest_plugin",
    "tests.support.fixtures",
    *(f"tests.support.brokers.{name}" for name in ("kafka", "rabbitmq", "rocketmq")),
]

LONGEST_FILES = (
    "test_chaos.py",
    "test_bench.py",
    "test_install.py",
    "test_image.py",
    "test_schemathesis.py",
    "test_contract.py",
    "test_webhooks.py",
    "test_timer_faults.py",
    "test_providers.py",
    "test_service.py",
)


def pytest_configure():
    Deployment.forks = True


def pytest_collection_modifyitems(items):
    """Start the longest files first, so that no run ends with one process working alone."""
    items.sort(key=lambda item: item.path.name not in LONGEST_FILES)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """A failure shows the logs of the servers and processes around it, which CI then keeps."""
    report = yield
    if report.failed:
        logs = filter(None, (child.latest_log for child in list(Child.everyone)))
        report.sections += [(f"The end of {name}", text) for name, text in logs]
    return report


def pytest_collection_finish():
    """What is loaded by now stays, and a garbage collection that skips it stalls no test."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with Postgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture(scope="session")
def postgres_template(postgres):
    return PostgresTemplate(postgres)


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    return SqliteTemplate(tmp_path_factory.mktemp("sqlite"))


@pytest.fixture
def migrated():
    """Use this, and `database_url` and `postgres_url` come migrated, which is much quicker."""


@pytest.fixture(autouse=True)
def _at_the_very_end():
    """Being automatic, this is set up before a test's other fixtures and closed after them."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def postgres_url(request, postgres, _at_the_very_end):
    if "migrated" in request.fixturenames:
        url = request.getfixturevalue("postgres_template").copy()
    else:
        url = postgres.create_database()
    # Dropped now, its 300 files never reach the disk. Deleting them later takes far longer.
    _at_the_very_end.callback(postgres.drop_database, url)
    return url


@pytest.fixture(params=["postgres", "sqlite"])
def database_url(request, tmp_path):
    """An empty database of each kind. It is unmigrated, unless the test uses `migrated`."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    if "migrated" in request.fixturenames:
        return request.getfixturevalue("sqlite_template").copy(tmp_path / "orders.db")
    return f"sqlite:///{tmp_path / 'orders.db'}"


@pytest.fixture
def redis_server(tmp_path):
    with RedisServer(tmp_path) as server:
        yield server


@pytest.fixture
def deployment(migrated, tmp_path, postgres_url, redis_server):
    """A migrated PostgreSQL and an empty Redis, with no process started yet."""
    with Deployment(tmp_path, postgres_url, redis_server.url) as deployment:
        yield deployment
