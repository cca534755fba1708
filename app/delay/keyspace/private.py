"""Switching notifications on in a Redis that this process has started. Never in a user's."""

from redis import Redis


def switch_on_notifications(private_url: str) -> None:
    with Redis.from_url(private_url, socket_timeout=5) as client:
        client.config_set("notify-keyspace-events", "Ex")
