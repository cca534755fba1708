"""Timers on a real RocketMQ 4.9.7 name server and broker."""

import re
import time
from uuid import uuid4

import pytest

from app.delay.broker.base import Delayed
from app.integrations.brokers.base import BrokerDown
from app.integrations.brokers.rocketmq4.delays import make
from tests.support.brokers.rocketmq4 import RocketMQ4
from tests.support.calls import create, ended, seconds_between
from tests.support.processes import Deployment
from tests.support.waiting import eventually, wait_for

pytestmark = pytest.mark.broker


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with RocketMQ4(tmp_path_factory.mktemp("rocketmq4")) as server:
        yield server


@pytest.fixture
def connect(server, stack):
    def connect_(installation, url=server.url):
        stack.push_async_callback((broker := make(url, installation)).close)
        return broker

    return connect_


async def test_what_is_unsettled_goes_to_the_next_worker_and_to_no_other_installation(connect):
    first, second, stranger = connect(ours := uuid4().hex), connect(ours), connect("another")
    await stranger.send([Delayed(b"theirs", 0)])
    for body in (b"settled", b"unsettled"):
        await first.send([Delayed(body, 0)])
        [message] = await eventually(first.receive, 30)
        assert message.body == body
        await first.settle([message] if body == b"settled" else [])
    await first.hang_up()

    sent, seen = time.monotonic(), []
    await second.send([Delayed(b"after a level of 5 s", 10_900)])
    while len(seen) < 2:
        seen += [each.body for each in await second.receive()]
    assert seen == [b"unsettled", b"after a level of 5 s"]
    assert time.monotonic() - sent >= 4.99


async def test_a_wrong_login_and_a_missing_topic_are_named(server, connect):
    with pytest.raises(BrokerDown, match=r"refused the login$"):
        await connect("a", server.url.replace("s3cret", "wr0ng")).ping()
    with pytest.raises(BrokerDown, match=r"mqadmin updateTopic .* -t other"):
        await connect("a", f"{server.url}?topic=other").ping()


def test_deadlines_between_the_levels_are_met_by_their_timers(server, tmp_path):
    settings = {"timer": "rocketmq", "rocketmq_url": server.url}
    with Deployment(tmp_path, f"sqlite:///{tmp_path}/orders.db", None, **settings) as deployment:
        deployment.migrate()
        workers, client = deployment.workers(2), deployment.api().client
        orders = [create(client, expires_in=seconds) for seconds in (3.7, 7.5, 13.2)]
        wait_for(lambda: client.get("/v1/orders?status=pending").json()["data"] == [], 40)
        for order in (ended(client, each) for each in orders):
            assert seconds_between(order["expires_at"], order["cancelled_at"]) >= 0
        scraped = "".join(each.client.get("/metrics").text for each in workers)
    by_timer = re.findall(r'(?m)^orderclock_timeouts_total{by="timer"} (\S+)', scraped)
    assert sum(map(float, by_timer)) == 3
