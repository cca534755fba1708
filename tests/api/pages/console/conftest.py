"""The console over PostgreSQL, Redis, an API and a worker, started anew for each file."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.support.browser import Visit
from tests.support.calls import bearer, cancel, listed, ok
from tests.support.console import NAME
from tests.support.processes import API_KEY, Deployment
from tests.support.proxy import Proxy
from tests.support.receiver import SECRET, Receiver
from tests.support.servers import RedisServer

# The page's short waits pass five times as fast. Its time limits and its toasts keep their length.
HURRY = """
    const wait = setTimeout;
    window.setTimeout = (then, ms) => wait(then, ms <= 2000 ? ms / 5 : ms);
"""


@pytest.fixture(scope="module")
def system(tmp_path_factory, postgres):
    """The API alone reaches the database through `wire`."""
    directory, url = tmp_path_factory.mktemp("dashboard"), postgres.create_database()
    with (
        Receiver() as shop,
        Receiver() as bank,
        RedisServer(directory) as redis,
        Proxy(postgres.port) as wire,
    ):
        hooks = {"webhook_urls": shop.url, "close_url": bank.url, "webhook_secrets": SECRET}
        with Deployment(
            directory, url, redis.url, grace_seconds=0, name=NAME, **hooks
        ) as deployment:
            deployment.migrate()
            api = deployment.api(database_url=wire.reroute(url))
            worker = deployment.worker()
            yield SimpleNamespace(
                api=api,
                worker=worker,
                shop=shop,
                bank=bank,
                wire=wire,
                database_url=url,
                deployment=deployment,
            )


@pytest.fixture
def client(system):
    """It leaves nothing that waits for a person."""
    client = system.api.client
    yield client
    system.shop.answer = lambda received: None
    for order in listed(client, "/v1/orders", status="pending"):
        cancel(client, order)
    ok(client.delete("/v1/pause"))
    for payment in listed(client, "/v1/payments", outcome="unmatched"):
        ok(client.post(f"/v1/payments/{payment['id']}/dismiss"))
    for refund in listed(client, "/v1/refunds", status="due"):
        ok(client.post(f"/v1/refunds/{refund['id']}/settle"))
    for receiver in ok(client.get("/v1/receivers"))["data"]:
        ok(client.post("/v1/deliveries/discard", json={"receiver_id": receiver["id"]}))


@pytest.fixture
def signed_in(browser, system, client):
    def open_page(address="", key=API_KEY, **options):
        visit = stack.enter_context(Visit(browser, **options))
        assert visit.context.request.post(f"{system.api.url}/v1/session", headers=bearer(key)).ok
        visit.context.add_init_script(HURRY)
        visit.page.goto(f"{system.api.url}/dashboard#{address}")
        visit.page.locator("#view h1").wait_for()
        return visit

    with ExitStack() as stack:
        yield open_page
