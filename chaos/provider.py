"""The fake provider's two names: as Stripe, and as another behind the shop's close hook."""

PROVIDERS = STRIPE, BEHIND_THE_HOOK = ("stripe", "behind-the-hook")
