"""Providers' settings: what turns each on, and what stops the start."""

import pytest
from cryptography.hazmat.primitives.serialization import PrivateFormat

from app.kit.errors import StartupError
from app.providers.keys import load_private_key, load_public_key, split
from app.providers.registry import ProviderSettings, make_providers
from app.settings import load_settings
from tests.support.fake_provider import keys

SIGNED = ("stripe", "alipay", "wechatpay")
ALL = (*SIGNED, "paypal", "mollie")


def abilities(settings):
    providers = make_providers(ProviderSettings(**settings))
    return {name: (each.takes_callbacks, each.can_close) for name, each in providers.items()}


@pytest.fixture
def failure_with(fake, monkeypatch, tmp_path):
    def load(**changes):
        monkeypatch.chdir(tmp_path)  # away from any .env
        for name, value in (fake.settings(*ALL) | changes).items():
            monkeypatch.setenv(f"ORDERCLOCK_{name.upper()}", value)
        with pytest.raises(StartupError) as failure:
            load_settings()
        return str(failure.value)

    return load


def test_signed_callbacks_need_no_key_for_calls(fake):
    settings = fake.settings(*SIGNED)
    assert abilities({}) == {}
    assert abilities(settings) == dict.fromkeys(SIGNED, (True, True))
    assert abilities({"stripe_api_key": "rk_test_1"}) == {"stripe": (False, True)}
    for name in ("stripe_api_key", "alipay_private_key", "wechatpay_private_key"):
        del settings[name]
    del settings["wechatpay_cert_serial"]
    assert abilities(settings) == dict.fromkeys(SIGNED, (True, False))


@pytest.mark.parametrize(
    "name",
    [
        "paypal_client_id",
        "paypal_client_secret",
        "alipay_app_id",
        "alipay_public_key",
        "wechatpay_mch_id",
        "wechatpay_api_v3_key",
        "wechatpay_public_key",
        "wechatpay_private_key",
        "wechatpay_cert_serial",
    ],
)
def test_half_a_provider_stops_the_start_naming_the_rest(failure_with, name):
    message = failure_with(**{name: ""})
    assert message.startswith(f"ORDERCLOCK_{name.upper()} is missing")
    assert "\n" not in message


@pytest.mark.parametrize(
    "name",
    [
        "stripe_api_key",
        "stripe_webhook_secret",
        "stripe_api_base",
        "mollie_api_key",
        "alipay_private_key",
        "wechatpay_public_key",
        "wechatpay_api_v3_key",
    ],
)
def test_a_wrong_value_is_named_and_not_shown(failure_with, name):
    message = failure_with(**{name: "pk_hunter2"})
    assert message.startswith(f"ORDERCLOCK_{name.upper()}: ")
    assert "hunter2" not in message


def test_no_secret_is_in_repr(fake):
    settings = fake.settings(*ALL)
    shown = repr(ProviderSettings(**settings))
    secrets = [name for name in settings if name.endswith(("_key", "_secret"))]
    assert len(secrets) == 9
    assert not [name for name in secrets if repr(settings[name]) in shown]


@pytest.mark.parametrize("form", ["PEM", "bare", "escaped", "one line", "CRLF", "file"])
def test_a_key_is_read_however_it_was_pasted(form, tmp_path):
    def pasted(pem):
        (tmp_path / "key.pem").write_text(pem, encoding="utf-8-sig")
        return {
            "PEM": pem,
            "bare": "".join(pem.splitlines()[1:-1]),
            "escaped": pem.replace("\n", "\\n"),
            "one line": pem.replace("\n", " "),
            "CRLF": pem.replace("\n", "\r\n"),
            "file": str(tmp_path / "key.pem"),
        }[form]

    public = keys.key_of("shop").public_key()
    for standard in (PrivateFormat.PKCS8, PrivateFormat.TraditionalOpenSSL):
        assert load_private_key(pasted(keys.private_pem("shop", standard))).public_key() == public
    assert load_public_key(pasted(keys.public_pem("shop"))) == public
    assert load_public_key(pasted(keys.certificate_pem("shop"))) == public


def test_a_list_of_keys_can_mix_their_forms(tmp_path):
    shop, alipay = keys.public_pem("shop"), keys.public_pem("alipay")
    plain, odd = tmp_path / "key.pem", tmp_path / "old, key.pem"
    for file in (plain, odd):
        file.write_text(shop)
    bare, escaped = "".join(alipay.splitlines()[1:-1]), shop.replace("\n", "\\n")
    lists = {
        f"{plain}, {bare},{escaped},\n{alipay},{plain},": "shop alipay shop alipay shop",
        str(odd): "shop",
        f"subject=C = CN, O = Ant\n{alipay}": "alipay",
    }
    for setting, owners in lists.items():
        expected = [keys.key_of(owner).public_key() for owner in owners.split()]
        assert [load_public_key(each) for each in split(setting)] == expected


@pytest.mark.parametrize(
    "name", ["stripe_webhook_secret", "alipay_public_key", "wechatpay_api_v3_key"]
)
def test_a_wrong_value_after_a_right_one_stops_the_start(fake, failure_with, name):
    message = failure_with(**{name: fake.settings(*ALL)[name] + ",hunter2"})
    assert message.startswith(f"ORDERCLOCK_{name.upper()}: ")
    assert "hunter2" not in message


def test_a_mode_that_is_not_the_keys_stops_the_start(failure_with):
    assert "ORDERCLOCK_STRIPE_MODE is not" in failure_with(stripe_mode="live")


def test_certificate_mode_needs_both_certificates(failure_with):
    message = failure_with(alipay_app_cert=keys.certificate_pem("shop"))
    assert message.startswith("ORDERCLOCK_ALIPAY_ROOT_CERT is missing")


def test_alipay_keys_that_pair_with_no_application_stop_the_start(failure_with):
    assert "one for each" in failure_with(
        alipay_private_key=",".join([keys.private_pem("shop")] * 2)
    )
