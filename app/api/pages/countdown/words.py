"""All that the countdown page says. Each text is an id in the catalogues of locales/."""

from typing import Any

Words = dict[str, Any]

_HELD = "Your order is held until the time runs out."
_THANKS = "Thank you! You can close this page."
_CANCELLED = "Order cancelled"

PRICED: Words = {
    "states": {
        "pending": {"title": "Waiting for payment", "hint": _HELD},
        "paused": {
            "title": "Your order is still held",
            "hint": "The shop has given you more time. You can still complete your order.",
        },
        "checking": {
            "title": "Checking payment",
            "hint": "If you have just paid, please don't pay again.",
        },
        "unsure": {
            "title": "We can't check your order just now",
            "hint": "The time left will show again when you are back online.",
        },
        "processing": {
            "title": "Your payment is on its way",
            "hint": "It can take a few days. Your order is held, so please don't pay again.",
        },
        "mismatch": {
            "title": "The shop is checking a payment",
            "hint": "It differs from your order, which is held. Please don't pay again.",
        },
        "paid": {"title": "Paid", "hint": _THANKS},
        "timeout": {"title": _CANCELLED, "hint": "The time to pay ran out."},
        "cancelled": {"title": _CANCELLED, "hint": "There is nothing to pay."},
        "missing": {
            "title": "We can't find this order",
            "hint": "The link may be incomplete or too old. Open it again from the shop.",
        },
        "unavailable": {
            "title": "Back in a moment",
            "hint": "We can't show your order just now. This page will try again by itself.",
        },
    },
    # What has become of the money of a cancelled order.
    "money": {
        "none": "If you were charged, please contact the shop.",
        "due": "The shop knows that your payment is due back to you.",
        "refunded": "Your payment has been refunded.",
        "kept": "The shop has your payment. Please contact it if you expect a refund.",
    },
    "left": "left to pay",
    "spoken": "{time} left to pay",
    "under_a_minute": "Less than a minute",
    "extended": "Extended: you have more time",
    "shortened": "Changed: you have less time",
    "offline": "Connection lost. Trying again…",
    "your_order": "Your order",
    "total": "Total",
    "received": "Received",
    "due": "Still to pay",
    "due_back": "Due back to you",
    "refunded": "Refunded",
    "back": "Back to the shop",
    "deadline": "Pay by",
    "number": "Order number",
    "pay": "Pay now",
    "free": "Free",
    "still": "The time shown is from when this page loaded.",
    "refresh": "Refresh",
}

# A free order is confirmed, not paid.
FREE: Words = PRICED | {
    "states": PRICED["states"]
    | {
        "pending": {"title": "Waiting for you to confirm", "hint": _HELD},
        "checking": {
            "title": "Checking your order",
            "hint": "If you have just confirmed, please wait a moment.",
        },
        "paid": {"title": "Confirmed", "hint": _THANKS},
        "timeout": {"title": _CANCELLED, "hint": "The time to confirm ran out."},
        "cancelled": {"title": _CANCELLED, "hint": "There is nothing more to do."},
    },
    "money": PRICED["money"] | {"none": ""},
    "left": "left to confirm",
    "spoken": "{time} left to confirm",
    "deadline": "Confirm by",
    "pay": "Confirm now",
}
