"""Stripe: Checkout Sessions and PaymentIntents."""
