"""Settings, from ORDERCLOCK_* environment variables or a .env file."""

import re
from collections.abc import Callable
from datetime import time
from math import ceil
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    DirectoryPath,
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from app.db.address import check_database_url, check_schema_name, in_schema, sqlite_path
from app.delay.keyspace.keys import check_not_cluster
from app.delay.redis.address import check_redis_url
from app.events.webhooks.receivers import Receiver, parse_receiver, receiver_at
from app.integrations.brokers.settings import BrokerSettings
from app.kit.env_file import check_env_file
from app.kit.errors import StartupError
from app.kit.signing import decode_secret
from app.kit.times import SECOND
from app.kit.urls import check_http_url
from app.orders.models import EventType
from app.orders.money import OwedReason
from app.providers.registry import KEYS_FOR_CALLS, ProviderSettings
from app.providers.setting_types import Rate

PREFIX = "ORDERCLOCK_"
CAN_BE_OFF = ("confirm_url", "close_url", *KEYS_FOR_CALLS.values())

AnySettings = TypeVar("AnySettings", bound=BaseSettings)


def _split(value: object) -> object:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _time_of_day(value: object) -> object:
    if not isinstance(value, str):
        return value
    if match := re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?", value.strip()):
        return time(int(match[1]), int(match[2]), int(match[3] or 0))
    raise ValueError("write a time of day in UTC, with no offset, as in 03:00")


def _check_name(name: str) -> str:
    if not name.isprintable():
        raise ValueError("must be one line of plain text")
    return name


def _check_key(key: str) -> None:
    if not re.fullmatch(r"[!-~]{16,}", key):
        raise ValueError(
            "each key needs 16 or more ASCII characters and no spaces: try `openssl rand -hex 24`"
        )


def _checked_by(parse: Callable[[str], object]) -> AfterValidator:
    def check(items: list[str]) -> list[str]:
        for item in items:
            parse(item)
        return items

    return AfterValidator(check)


Timer = Literal["redis", "heap", "wheel", "poll", "keyspace", "rabbitmq", "rocketmq"]
Items = Annotated[list[str], NoDecode, BeforeValidator(_split)]
Keys = Annotated[Items, _checked_by(_check_key)]
HttpUrl = Annotated[str, AfterValidator(check_http_url)]
Seconds = Annotated[float, Field(ge=0, le=100 * 365 * 86_400, allow_inf_nan=False)]


class Settings(ProviderSettings, BrokerSettings):
    """docs/settings.md explains each one. Those that can hold a secret are kept out of repr."""

    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_file=".env", env_ignore_empty=True, extra="ignore"
    )

    name: Annotated[str, Field(max_length=64), AfterValidator(_check_name)] | None = None
    data_dir: Path = Path(".orderclock")
    database_url: Annotated[str, AfterValidator(check_database_url)] | None = Field(
        None, repr=False
    )
    database_schema: Annotated[str, AfterValidator(check_schema_name)] | None = None
    database_connections: int = Field(10, ge=2, le=1000)
    redis_url: Annotated[str, AfterValidator(check_redis_url)] | None = Field(None, repr=False)
    timer: Annotated[Timer, BeforeValidator(_lower)] = "redis"
    poll_seconds: float = Field(1, ge=0.01, le=1)  # any longer, and the sweeper would come first
    api_keys: Keys = Field([], repr=False)
    read_keys: Keys = Field([], repr=False)
    sweep_keys: Keys = Field([], repr=False)
    default_hold_seconds: Seconds = Field(900, gt=0)
    max_hold_seconds: Seconds = Field(90 * 86_400, gt=0)
    grace_seconds: Seconds = 120
    retention_days: float | None = Field(None, ge=7, le=36_500, allow_inf_nan=False)
    nightly_at: Annotated[time, BeforeValidator(_time_of_day)] = time(3)
    webhook_urls: Annotated[Items, _checked_by(parse_receiver)] = Field([], repr=False)
    webhook_secrets: Annotated[Items, _checked_by(decode_secret)] = Field([], repr=False)
    events_topic_types: Annotated[list[EventType], NoDecode, BeforeValidator(_split)] = Field([])
    close_url: HttpUrl | None = Field(None, repr=False)
    close_rate: Rate | None = None
    confirm_url: HttpUrl | None = Field(None, repr=False)
    max_wait_seconds: Annotated[Seconds, Field(gt=0)] | None = None
    auto_refund: Annotated[list[OwedReason], NoDecode, BeforeValidator(_split)] = Field([])
    public_url: HttpUrl | None = None
    shop_url: HttpUrl | None = None
    locales_dir: DirectoryPath | None = None
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(_lower)] = (
        "info"
    )

    _turned_off: frozenset[str] = PrivateAttr(frozenset())

    @model_validator(mode="wrap")
    @classmethod
    def _take_off(cls, given: dict[str, Any], validate: ModelWrapValidatorHandler[Self]) -> Self:
        off = frozenset(name for name in CAN_BE_OFF if _lower(given.get(name)) == "off")
        settings = validate({name: value for name, value in given.items() if name not in off})
        settings._turned_off = off
        return settings

    @model_validator(mode="after")
    def _check_schema(self) -> Self:
        if self.database_schema and sqlite_path(self.database_url or "sqlite:///"):
            raise ValueError(
                f"{PREFIX}DATABASE_SCHEMA is for PostgreSQL, and the database is SQLite: "
                f"unset it, or set {PREFIX}DATABASE_URL to postgresql://..."
            )
        return self

    @model_validator(mode="after")
    def _check_holds(self) -> Self:
        if "default_hold_seconds" not in self.model_fields_set:
            self.default_hold_seconds = min(self.default_hold_seconds, self.max_hold_seconds)
        if self.default_hold_seconds > self.max_hold_seconds:
            raise ValueError(f"{PREFIX}DEFAULT_HOLD_SECONDS exceeds {PREFIX}MAX_HOLD_SECONDS")
        return self

    @model_validator(mode="after")
    def _check_webhooks(self) -> Self:
        if (self.webhook_urls or self.close_url or self.confirm_url) and not self.webhook_secrets:
            raise ValueError(
                f"{PREFIX}WEBHOOK_SECRETS is missing, and calls to the shop are always signed: "
                "make one with `echo whsec_$(openssl rand -base64 32)`"
            )
        if len({parse_receiver(url).id for url in self.webhook_urls}) < len(self.webhook_urls):
            raise ValueError(f"{PREFIX}WEBHOOK_URLS names one receiver twice")
        return self

    @model_validator(mode="after")
    def _check_brokers(self) -> Self:
        for setting, name in (("TIMER", self.timer), ("DELAY_SERVER", self.delay_server)):
            if name in ("rabbitmq", "rocketmq", "kafka") and not self.broker_url(name):
                raise ValueError(f"{PREFIX}{setting}={name} needs {PREFIX}{name.upper()}_URL")
        return self

    @model_validator(mode="after")
    def _check_keyspace(self) -> Self:
        if self.timer == "keyspace" and self.redis_url:
            check_not_cluster(self.redis_url)
        return self

    def is_off(self, name: str) -> bool:
        """Say whether a setting has the value `off`, which is not the same as leaving it out."""
        return name in self._turned_off

    @property
    def receivers(self) -> list[Receiver]:
        return [*map(parse_receiver, self.webhook_urls), *filter(None, [self.topic_receiver])]

    @property
    def topic_receiver(self) -> Receiver | None:
        """The delay server's events topic. Not named by the broker's hosts, which may change."""
        if self.delay_server is None:
            return None
        types = "+".join(self.events_topic_types)
        return receiver_at(f"{self.delay_server}://{self.events_topic}#{types}")

    @property
    def grace_ms(self) -> int:
        return ceil(self.grace_seconds * SECOND)

    @property
    def database(self) -> str:
        if self.database_url and self.database_schema:
            return in_schema(self.database_url, self.database_schema)
        return self.database_url or f"sqlite:///{self.data_dir / 'orderclock.db'}"


def load_settings() -> Settings:
    return read_settings(Settings)


def read_settings(kind: type[AnySettings], manual: str = "docs/settings.md") -> AnySettings:
    """The error names a wrong setting, and never shows its value."""
    try:
        check_env_file(Path(".env"), PREFIX)
        return kind()
    except ValidationError as failure:
        error = failure.errors()[0]
        message = error["msg"].removeprefix("Value error, ")
        if not error["loc"]:
            raise StartupError(message) from None
        name = f"{kind.model_config['env_prefix']}{error['loc'][0]}".upper()
        if error["type"] == "missing":
            raise StartupError(f"{name} is not set: see {manual}") from None
        raise StartupError(f"{name}: {message}") from None
    except (OSError, UnicodeError) as error:
        raise StartupError(f".env cannot be read as UTF-8 text: {error}") from None
