"""RocketMQ URLs."""


def check_rocketmq_url(url: str) -> str:
    return url
