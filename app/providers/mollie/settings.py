"""Mollie's settings."""

from typing import Annotated

from pydantic import Field
from pydantic_settings import BaseSettings

from app.providers.setting_types import Base, Rate, like

Key = Annotated[str, like(r"(live|test)_[!-~]+", "must be an API key, which starts live_ or test_")]


class MollieSettings(BaseSettings):
    mollie_api_key: Key | None = Field(None, repr=False)
    mollie_api_base: Base = "https://api.mollie.com"
    mollie_rate: Rate = 20
