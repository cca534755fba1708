"""Alipay's settings."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator
from pydantic_settings import BaseSettings

from app.providers import keys
from app.providers.setting_types import Base, Ids, PublicKeys, Rate, each_key, items, require


def _check_certificate(value: str) -> str:
    if not keys.load_certificates(value):
        raise ValueError("is not a certificate: give it as PEM, or as the path of a readable file")
    return value


PrivateKeys = Annotated[str, each_key(keys.load_private_key)]
Certificates = Annotated[str, each_key(_check_certificate)]
Roots = Annotated[str, AfterValidator(_check_certificate)]


class AlipaySettings(BaseSettings):
    alipay_app_id: Ids | None = None
    alipay_seller_id: Ids | None = None
    alipay_public_key: PublicKeys | None = Field(None, repr=False)
    alipay_private_key: PrivateKeys | None = Field(None, repr=False)
    alipay_app_cert: Certificates | None = Field(None, repr=False)
    alipay_root_cert: Roots | None = Field(None, repr=False)
    alipay_api_base: Base = "https://openapi.alipay.com"
    alipay_rate: Rate | None = None

    @model_validator(mode="after")
    def _check_alipay(self) -> Self:
        for_callbacks = ("alipay_app_id", "alipay_public_key")
        require(self, for_callbacks, by=("alipay_private_key", "alipay_seller_id"))
        if self.alipay_app_cert or self.alipay_root_cert:
            require(self, ("alipay_app_cert", "alipay_root_cert", "alipay_private_key"))
        counts = (1, len(items(self.alipay_app_id)))
        for name in ("alipay_private_key", "alipay_app_cert"):
            if (value := getattr(self, name)) and len(keys.split(value)) not in counts:
                raise ValueError(
                    f"ORDERCLOCK_{name.upper()} must have one value, or one for each"
                    " ORDERCLOCK_ALIPAY_APP_ID in the same order"
                )
        return self
