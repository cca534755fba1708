"""A kafka server."""
