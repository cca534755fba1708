"""PayPal's settings."""

from typing import Annotated, Self

from pydantic import Field, model_validator
from pydantic_settings import BaseSettings

from app.providers.setting_types import Base, Rate, like, require

Credential = Annotated[
    str, like(r"[!-9;-~]+", "must be as PayPal's dashboard shows it for the app")
]


class PayPalSettings(BaseSettings):
    paypal_client_id: Credential | None = None
    paypal_client_secret: Credential | None = Field(None, repr=False)
    paypal_api_base: Base = "https://api-m.paypal.com"
    paypal_rate: Rate = 20

    @model_validator(mode="after")
    def _check_paypal(self) -> Self:
        require(self, ("paypal_client_id", "paypal_client_secret"))
        return self
