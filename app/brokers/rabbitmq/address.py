"""RabbitMQ URLs."""


def check_rabbitmq_url(url: str) -> str:
    return url
