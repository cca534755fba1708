"""A receiver, as a setting describes it: a URL, and after a # the event types that it wants."""

import hashlib
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from app.kit.urls import check_http_url
from app.orders.models import EVENT_TYPES, EventType

CIRCUIT_PREFIX = "receiver:"


@dataclass(frozen=True)
class Receiver:
    id: str  # at first its `url_hash`. It stays when only the query changes
    url_hash: str
    url: str = field(repr=False)
    types: tuple[EventType, ...] | None  # None: all

    @property
    def is_topic(self) -> bool:
        return not urlsplit(self.url).scheme.startswith("http")


def parse_receiver(setting: str) -> Receiver:
    return receiver_at(check_http_url(setting))


def receiver_at(address: str) -> Receiver:
    url, _, wanted = address.partition("#")
    names = set(wanted.split("+")) if wanted else set()
    if not names <= set(EVENT_TYPES):
        raise ValueError(f"after a #, join event types with +, from: {' '.join(EVENT_TYPES)}")
    # Not by its password or its types: changing those must not strand its deliveries.
    identity = re.sub(r"//[^/?]*@", "//", url, count=1)
    id_ = hashlib.sha256(identity.encode()).hexdigest()[:16]
    return Receiver(id_, id_, url, tuple(type_ for type_ in EVENT_TYPES if type_ in names) or None)


def address_of(url: str) -> tuple[object, ...]:
    """Return what makes a receiver the same one: its scheme, host, port and path."""
    parts = urlsplit(url)
    if default_port := {"http": 80, "https": 443}.get(parts.scheme):
        return parts.scheme, parts.hostname, parts.port or default_port, parts.path or "/"
    return (url,)  # a topic


def circuit_name(receiver_id: str) -> str:
    """Name the circuit that is open while a receiver is down."""
    return CIRCUIT_PREFIX + receiver_id
