"""The list of providers. A new adapter has a folder of its own, and is named only here."""

from typing import TYPE_CHECKING

from pydantic import Field
from pydantic_settings import SettingsConfigDict

from app.providers.alipay.settings import AlipaySettings
from app.providers.mollie.settings import MollieSettings
from app.providers.paypal.settings import PayPalSettings
from app.providers.setting_types import Base
from app.providers.stripe.settings import StripeSettings
from app.providers.wechatpay.settings import WeChatPaySettings

if TYPE_CHECKING:
    from app.providers.base import Provider

# The setting that lets a worker call each provider.
KEYS_FOR_CALLS = {
    "stripe": "stripe_api_key",
    "paypal": "paypal_client_secret",
    "mollie": "mollie_api_key",
    "alipay": "alipay_private_key",
    "wechatpay": "wechatpay_private_key",
}
# Names that are read in any case. Another joins only once this process has its adapter, because a
# shop with a close hook may have years of payments under `PayPal`.
ANY_CASE = {"stripe", "alipay", "wechatpay"}


class ProviderSettings(
    StripeSettings, PayPalSettings, MollieSettings, AlipaySettings, WeChatPaySettings
):
    model_config = SettingsConfigDict(env_prefix="ORDERCLOCK_", hide_input_in_errors=True)

    provider_proxy: Base | None = Field(None, repr=False)


def adapters() -> "list[type[Provider]]":
    """They are imported late: every command reads the settings, and few need an HTTP client."""
    from app.providers.alipay.adapter import Alipay
    from app.providers.mollie.adapter import Mollie
    from app.providers.paypal.adapter import PayPal
    from app.providers.stripe.adapter import Stripe
    from app.providers.wechatpay.adapter import WeChatPay

    return [Stripe, PayPal, Mollie, Alipay, WeChatPay]


def make_providers(settings: ProviderSettings) -> "dict[str, Provider]":
    return {kind.name: made for kind in adapters() if (made := kind.if_set_up(settings))}
