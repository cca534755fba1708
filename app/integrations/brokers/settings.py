"""The settings of brokers, which are checked without their clients."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator
from pydantic_settings import BaseSettings

from app.integrations.brokers.base import TopicNames
from app.integrations.brokers.kafka.address import check_kafka_url
from app.integrations.brokers.rabbitmq.address import check_rabbitmq_url
from app.integrations.brokers.rocketmq.address import check_rocketmq_url, is_version_4


def _check_topic(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,119}", name):
        raise ValueError("a topic's name is up to 120 letters, digits and _ . -")
    return name


Topic = Annotated[str, AfterValidator(_check_topic)]


class BrokerSettings(BaseSettings):
    kafka_url: Annotated[str, AfterValidator(check_kafka_url)] | None = Field(None, repr=False)
    rabbitmq_url: Annotated[str, AfterValidator(check_rabbitmq_url)] | None = Field(
        None, repr=False
    )
    rocketmq_url: Annotated[str, AfterValidator(check_rocketmq_url)] | None = Field(
        None, repr=False
    )
    delay_server: Literal["kafka", "rabbitmq", "rocketmq"] | None = None
    orders_topic: Topic = "orderclock-orders"
    events_topic: Topic = "orderclock-events"
    dead_letter_topic: Topic = "orderclock-dead-letters"

    @field_validator("delay_server", mode="before")
    @classmethod
    def _in_any_case(cls, name: object) -> object:
        return name.strip().lower() if isinstance(name, str) else name

    @model_validator(mode="after")
    def _check_topics(self) -> Self:
        if self.kafka_url and not self.delay_server:  # Kafka has no other use
            self.delay_server = "kafka"
        if self.delay_server == "rocketmq" and is_version_4(self.rocketmq_url or ""):
            raise ValueError(
                "ORDERCLOCK_DELAY_SERVER needs RocketMQ 5: version 4 holds only timers"
            )
        if len(set(self.topics)) < len(self.topics):
            raise ValueError(
                "ORDERCLOCK_ORDERS_TOPIC, _EVENTS_TOPIC and _DEAD_LETTER_TOPIC must all differ"
            )
        return self

    @property
    def topics(self) -> TopicNames:
        return TopicNames(self.orders_topic, self.events_topic, self.dead_letter_topic)

    def broker_url(self, name: str) -> str:
        return getattr(self, f"{name}_url") or ""
