"""The adapter for Mollie."""
