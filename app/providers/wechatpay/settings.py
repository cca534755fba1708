"""WeChat Pay's settings."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator
from pydantic_settings import BaseSettings

from app.providers import keys
from app.providers.setting_types import Base, Id, Ids, PublicKeys, Rate, list_like, require

_API_V3_KEY = "[!-~]{32}"


def api_v3_keys(setting: str) -> list[str]:
    """Split these by their length, since one may have a comma in it."""
    return re.findall(rf"({_API_V3_KEY})\s*,?\s*", setting)


def _check_private(value: str) -> str:
    keys.load_private_key(value)
    return value


PrivateKey = Annotated[str, AfterValidator(_check_private)]
ApiV3Keys = Annotated[str, list_like(_API_V3_KEY, "must be the APIv3 key, which is 32 characters")]


class WeChatPaySettings(BaseSettings):
    wechatpay_mch_id: Id | None = None
    wechatpay_api_v3_key: ApiV3Keys | None = Field(None, repr=False)
    wechatpay_public_key: PublicKeys | None = Field(None, repr=False)
    wechatpay_public_key_id: Ids | None = None
    wechatpay_private_key: PrivateKey | None = Field(None, repr=False)
    wechatpay_cert_serial: Id | None = None
    wechatpay_api_base: Base = "https://api.mch.weixin.qq.com"
    wechatpay_rate: Rate | None = None

    @model_validator(mode="after")
    def _check_wechatpay(self) -> Self:
        for_callbacks = ("wechatpay_mch_id", "wechatpay_api_v3_key", "wechatpay_public_key")
        for_calls = ("wechatpay_private_key", "wechatpay_cert_serial")
        require(self, for_callbacks, by=(*for_calls, "wechatpay_public_key_id"))
        require(self, for_calls)
        return self
