"""RocketMQ's URLs, its delays and bundles, and what loading its protocol leaves undone."""

import math
import subprocess
import sys

import pytest

from app.integrations.brokers.rocketmq.address import check_rocketmq_url, parse_address
from app.integrations.brokers.rocketmq.bundles import emptied_by, pack, unpack
from app.integrations.brokers.rocketmq.delays import (
    LEVELS_MS,
    SHORTEST_MS,
    level_delay,
    make,
    timed_delay,
)
from app.kit.errors import StartupError
from app.kit.times import DAY
from tests.support.servers import ROOT

WAITS = [*range(SHORTEST_MS, 40_000, 97), *(level + 999 for level in LEVELS_MS[1:]), 90 * DAY]


def test_a_url_needs_only_a_host():
    address = parse_address("rocketmq://mq.internal")
    assert (address.host, address.port, address.tls) == ("mq.internal", 8081, False)
    assert address.longest_delay_ms < DAY


def test_a_login_is_decoded_and_never_shown():
    address = parse_address("rocketmqs://shop:hunter2%2F%40@[::1]:9")
    assert (address.access_key, address.secret, address.host) == ("shop", "hunter2/@", "::1")
    assert "hunter2" not in repr(address)


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("hunter2:8081", "write rocketmq://"),
        ("amqp://shop:hunter2@host", "write rocketmq://"),
        ("rocketmq://shop:hunter2", "write rocketmq://"),
        ("rocketmq://hunter2@host", "ACCESS_KEY:SECRET"),
        ("rocketmq://shop:12/hunter2@host", "percent-encoded"),
        ("rocketmq://shop%0A:hunter2@host", "percent-encoded"),
        ("rocketmq://host:0", "gRPC port"),
        ("rocketmq://host?hunter2", "the options are topic, delays"),
        ("rocketmq://host?delays=hunter2", "timed or levels"),
        ("rocketmq://host?longest_delay=0", "1 or more"),
        ("rocketmq://host?topic=hunter2.", "letters, digits"),
        ("rocketmq://host?ca_file=hunter2", "rocketmqs://"),
    ],
)
def test_a_bad_url_gets_advice_and_is_not_echoed(url, advice):
    with pytest.raises(ValueError, match=advice) as refusal:
        check_rocketmq_url(url)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("name", ["missing.pem", "junk.pem"])
def test_a_ca_file_that_is_no_certificate_stops_the_start(tmp_path, name):
    (tmp_path / "junk.pem").write_text("junk")
    with pytest.raises(StartupError, match="ca_file"):
        make(f"rocketmqs://127.0.0.1?ca_file={tmp_path / name}", "any")


@pytest.mark.parametrize("now", [0, 1, 500, 999])
def test_a_timed_message_is_back_before_its_time_however_the_broker_rounds(now):
    for wait in WAITS:
        back = math.ceil((now + timed_delay(wait, DAY)) / 1000) * 1000
        assert now < back <= min(now + wait - 1000, now + DAY + 999)


def test_a_chain_of_levels_reaches_any_deadline_and_never_passes_it():
    assert len(LEVELS_MS) == 18
    for wait in WAITS:
        hops = 0
        while (delay := level_delay(wait, DAY)) is not None:
            wait -= next(level for level in LEVELS_MS if level > delay)  # as the proxy chooses
            hops += 1
        assert 1000 <= wait < SHORTEST_MS
        assert hops <= 90 * 12 + 12


def test_only_timers_of_one_second_share_a_bundle_which_goes_at_the_earliest():
    timers = [(b"a", 6000), (b"b", 5001), (b"c", 6001), (b"d", None), (b"e", 5000)]
    sent = {at: [each.body for each in unpack(bundle, "receipt")] for bundle, at in pack(timers)}
    assert sent == {5001: [b"a", b"b"], 6001: [b"c"], None: [b"d"], 5000: [b"e"]}


def test_a_bundle_is_settled_with_its_last_timer_and_not_before():
    [(bundle, _)] = pack([(b"same", None)] * 3)
    first, second, third = unpack(bundle, "receipt")
    assert emptied_by([first, third, first]) == set()
    assert emptied_by([second]) == {"receipt"}


@pytest.mark.parametrize("junk", [b"junk", b"\x90", b"\x91\x01", b"\xdd\xff"])
def test_a_message_that_is_no_bundle_can_be_settled(junk):
    assert emptied_by(unpack(junk, "receipt")) == {"receipt"}


def test_loading_the_protocol_runs_none_of_the_official_client(tmp_path):
    script = """if True:
        import logging, sys
        import app.integrations.brokers.settings
        assert "grpc" not in sys.modules
        import app.integrations.brokers.rocketmq.delays, app.integrations.brokers.rocketmq.topics
        assert not {"rocketmq", "rocketmq.v5", "opentelemetry.sdk"} & sys.modules.keys()
        assert not logging.getLogger().handlers
    """
    environment = {"HOME": str(tmp_path), "PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    assert list(tmp_path.iterdir()) == []


async def test_a_namespace_is_in_each_calls_header_and_in_the_topics_name():
    from app.integrations.brokers.rocketmq.client import Client
    from app.integrations.brokers.rocketmq.protocol import calls, grpc, stubs

    class Proxy(stubs.MessagingServiceServicer):
        async def QueryRoute(self, request, context):
            heard.append(dict(context.invocation_metadata())["x-mq-namespace"])
            heard.append(request.topic.resource_namespace)
            return calls.QueryRouteResponse()

    heard, server = [], grpc.aio.server()
    stubs.add_MessagingServiceServicer_to_server(Proxy(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    client = Client(parse_address(f"rocketmq://127.0.0.1:{port}?namespace=rmq-cn-1"))
    try:
        await client.ask("QueryRoute", calls.QueryRouteRequest(topic=client.resource("orders")))
    finally:
        await client.close()
        await server.stop(None)
    assert heard == ["rmq-cn-1", "rmq-cn-1"]
