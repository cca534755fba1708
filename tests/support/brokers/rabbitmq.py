"""A rabbitmq server."""
