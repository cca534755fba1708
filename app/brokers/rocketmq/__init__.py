"""RocketMQ."""
