"""Loading a broker's module by name, so that a client is imported only where it is used."""

from importlib import import_module
from types import ModuleType

from app.delay.broker.base import Broker
from app.integrations.brokers.base import Topics
from app.integrations.brokers.rocketmq.address import is_version_4
from app.integrations.brokers.settings import BrokerSettings
from app.kit.errors import StartupError


def make_broker(name: str, settings: BrokerSettings, installation: str) -> Broker:
    url = settings.broker_url(name)
    broker: Broker = _load("rocketmq4" if is_version_4(url) else name, "delays").make(
        url, installation
    )
    return broker


def make_topics(name: str, settings: BrokerSettings) -> Topics:
    topics: Topics = _load(name, "topics").make(settings.broker_url(name), settings.topics)
    return topics


def _load(name: str, module: str) -> ModuleType:
    try:
        return import_module(f"{__package__}.{name}.{module}")
    except ModuleNotFoundError as error:
        raise StartupError(
            f"{name} needs its client, and {error.name} is missing: "
            f"in orderclock's folder, run pip install '.[{name}]'"
        ) from None
