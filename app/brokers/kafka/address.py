"""Kafka URLs."""


def check_kafka_url(url: str) -> str:
    return url
