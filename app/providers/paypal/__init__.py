"""The adapter for PayPal's Orders v2."""
