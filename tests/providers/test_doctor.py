"""What the doctor says of each provider. Every call goes to the fake."""

import json

import pytest

from app.settings import Settings
from app.tools.doctor.providers import check_providers
from tests.support.fake_provider import Faults, keys

MODES = {
    "stripe": "test",
    "paypal": "live",
    "mollie": "test",
    "alipay": "live",
    "wechatpay": "live",
}


@pytest.fixture
def examine(fake):
    async def examine_(name, **changes):
        found = await check_providers(Settings(_env_file=None, **fake.settings(name) | changes))
        return {each.check: (each.status, each.detail) for each in found}

    return examine_


@pytest.mark.parametrize(("name", "mode"), MODES.items())
async def test_one_read_shows_that_a_key_works_and_its_mode(fake, examine, name, mode):
    [(status, detail)] = (await examine(name)).values()
    assert (status, f"{mode} mode" in detail) == ("ok", True)
    assert [action for action, _ in fake.calls.elements()] == ["query"]


@pytest.mark.parametrize(
    ("setting", "wrong"),
    [
        ("stripe_api_key", lambda: "sk_test_hunter2"),
        ("paypal_client_secret", lambda: "hunter2"),
        ("mollie_api_key", lambda: "test_hunter2"),
        ("alipay_private_key", lambda: keys.private_pem("alipay")),
        ("alipay_public_key", lambda: keys.public_pem("shop")),
        ("wechatpay_cert_serial", lambda: "hunter2"),
        ("wechatpay_public_key", lambda: keys.public_pem("shop")),
    ],
)
async def test_a_wrong_key_fails_and_is_not_shown(examine, setting, wrong):
    [(status, detail)] = (await examine(setting.split("_")[0], **{setting: wrong()})).values()
    assert status == "failed"
    assert "hunter2" not in detail


async def test_a_provider_that_hangs_or_is_not_at_its_url_fails(fake, examine, monkeypatch):
    assert (await examine("stripe", stripe_api_base=f"{fake.url}/v1"))["stripe"][0] == "failed"
    monkeypatch.setattr("app.tools.doctor.providers.CALL_SECONDS", 0.05)
    fake.api_faults = Faults(hang=1)
    assert "no answer in time" in (await examine("stripe"))["stripe"][1]


async def test_stripe_settings_that_show_no_mode_are_a_warning(fake, examine):
    found = await examine("stripe", stripe_api_key=None)
    assert (found["stripe"][0], found["stripe mode"][0]) == ("skipped", "warning")
    assert "stripe mode" not in await examine("stripe", stripe_api_key=None, stripe_mode="live")
    assert not fake.calls
    assert "stripe mode" in await examine("stripe", stripe_api_key="sk_legacy")


@pytest.mark.slow
def test_the_command_checks_the_providers(fake, deployment):
    done = deployment.run("doctor", "--json", **fake.settings("stripe"))
    statuses = {each["check"]: each["status"] for each in json.loads(done.stdout)["checks"]}
    assert statuses["stripe"] == "ok"
