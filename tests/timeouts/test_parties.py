"""An installation remembers whom it asks, and a worker takes no call that it cannot make."""

import pytest
from aiohttp import web

from tests.support.installation import HOLD
from tests.support.receiver import SECRET


@pytest.mark.parametrize("setting", ["confirm_url", "close_url", "stripe_api_key"])
def test_a_deploy_that_loses_a_setting_does_not_start_unless_it_says_off(deployment, fake, setting):
    value = fake.settings("stripe").get(setting, fake.url)
    deployment.worker(webhook_secrets=SECRET, stripe_api_base=fake.url, **{setting: value}).stop()
    for role in ("worker", "serve"):
        refused = deployment.run(role, "--port", 0)
        assert refused.returncode == 1
        assert f"ORDERCLOCK_{setting.upper()}" in refused.stderr
        assert "`off`" in refused.stderr
    deployment.api()
    deployment.worker(**{setting: "Off"}).stop()
    deployment.worker()


@pytest.mark.parametrize("has_close_hook", [False, True])
async def test_a_worker_without_the_key_cancels_no_paid_order(
    installation, fake, receiver, has_close_hook
):
    receiver.answer = lambda _: web.json_response({"status": "closed"})
    shared = {"close_url": receiver.url, "webhook_secrets": [SECRET]} if has_close_hook else {}
    oc = await installation.start(grace_seconds=0, **shared)
    await installation.start("api", **fake.settings("stripe"))
    ids = [f"o{n}" for n in range(20)]
    for checkout in await oc.checkouts(fake, "stripe", *ids):
        fake.pay(checkout.reference)
    oc.clock.skip(HOLD)
    await oc.held("attempts", 20)
    oc.clock.skip(3600)
    assert "20 orders are held" in await oc.warned("orders_held")

    await installation.start(grace_seconds=0, **shared, **fake.settings("stripe"))
    assert {order["status"] for order in await oc.ended(*ids)} == {"paid"}
    assert receiver.received == []
