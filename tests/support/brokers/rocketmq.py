"""A rocketmq server."""
