"""Stripe's settings."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator
from pydantic_settings import BaseSettings

from app.providers.setting_types import Base, Rate, like, list_like

Key = Annotated[
    str, like(r"[sr]k_[!-~]+", "must be a secret or restricted key, which starts sk_ or rk_")
]
Secrets = Annotated[
    str,
    list_like(r"whsec_[!-+\--~]+", "must be the endpoint's signing secret, which starts whsec_"),
]
Account = Annotated[
    str, like(r"acct_[A-Za-z0-9_]+", "must be one connected account's id, which starts acct_")
]


class StripeSettings(BaseSettings):
    stripe_api_key: Key | None = Field(None, repr=False)
    stripe_webhook_secret: Secrets | None = Field(None, repr=False)
    stripe_mode: Literal["live", "test"] | None = None
    stripe_account: Account | None = None
    stripe_api_base: Base = "https://api.stripe.com"
    stripe_rate: Rate = 20

    @property
    def known_stripe_mode(self) -> str | None:
        """A signing secret looks the same in both modes, but a key says which it is for."""
        shown = re.match("[sr]k_(live|test)_", self.stripe_api_key or "")
        return shown[1] if shown else self.stripe_mode

    @model_validator(mode="after")
    def _check_stripe(self) -> Self:
        if self.stripe_mode not in (None, self.known_stripe_mode):
            raise ValueError("ORDERCLOCK_STRIPE_MODE is not the mode of ORDERCLOCK_STRIPE_API_KEY")
        return self
