"""A checkout as Stripe shows it, which depends on the API version."""

from fractions import Fraction

LATEST = "2026-12-16.endive"
UNITS_PER_ISO_UNIT = {"ISK": 100, "UGX": 100, "MGA": Fraction(1, 100)}

_PRESENTMENT_SINCE = "2025-03-31"
_CHARGE_LIST_UNTIL = "2022-11-15"
_SESSION_STATUS = {"open": "open", "closed": "expired"}
_INTENT_STATUS = {"processing": "processing", "paid": "succeeded", "closed": "canceled"}


def is_intent(checkout):
    return checkout.reference.startswith("pi_")


def is_captured(checkout):
    return checkout.state == "paid" and not checkout.awaits_capture


def session(checkout, version=LATEST, expand="", refunded=0):
    total, currency = _charged(checkout, version)
    price = checkout.amount if checkout.price is None else checkout.price
    subtotal, shipping = (
        total * part // checkout.amount if checkout.amount else _units(part, checkout.currency)
        for part in (price, checkout.shipping)
    )
    tax = checkout.tax or 0
    added = total - subtotal - shipping - tax
    has_intent = checkout.state not in _SESSION_STATUS and total != 0 and not checkout.invoice
    shown = {
        "id": checkout.reference,
        "object": "checkout.session",
        "mode": "payment",
        "status": _SESSION_STATUS.get(checkout.state, "complete"),
        "payment_status": "paid" if is_captured(checkout) else "unpaid",
        "amount_subtotal": subtotal,
        "amount_total": total,
        "total_details": {
            "amount_discount": max(-added, 0),
            "amount_shipping": shipping,
            "amount_tax": tax + max(added, 0),
        },
        "currency": currency,
        "currency_conversion": None,
        "client_reference_id": checkout.order_id,
        "payment_intent": checkout.payment_reference if has_intent else None,
        "invoice": checkout.invoice,
        "metadata": {},
    } | _presentment(checkout, version)
    if total == 0:
        shown["payment_status"] = "no_payment_required"
    if checkout.buyer_pays and version < _PRESENTMENT_SINCE:
        shown["currency_conversion"] = {
            "amount_subtotal": _units(price, checkout.currency),
            "amount_total": _units(checkout.amount, checkout.currency),
            "fx_rate": f"{checkout.buyer_pays[0] / checkout.amount:.6f}",
            "source_currency": checkout.currency.lower(),
        }
    if has_intent and expand.startswith("payment_intent"):
        shown["payment_intent"] = intent(checkout, version, expand.partition(".")[2], refunded)
    return shown


def intent(checkout, version=LATEST, expand="", refunded=0):
    amount, currency = _charged(checkout, version)
    is_authorised = checkout.state == "paid" and checkout.awaits_capture
    status = _INTENT_STATUS.get(checkout.state, "requires_payment_method")
    charges = [charge(checkout, version, refunded)] if checkout.paid_at else []
    received = amount if checkout.captured is None else _units(checkout.captured, checkout.currency)
    is_manual = checkout.awaits_capture or checkout.captured is not None
    names_order = is_intent(checkout) and checkout.order_id
    shown = {
        "id": checkout.payment_reference,
        "object": "payment_intent",
        "status": "requires_capture" if is_authorised else status,
        "amount": amount,
        "amount_capturable": amount if is_authorised else 0,
        "amount_received": received if is_captured(checkout) else 0,
        "amount_details": {"tip": {}},
        "capture_method": "manual" if is_manual else "automatic",
        "currency": currency,
        "payment_method_options": {"card": {"request_three_d_secure": "automatic"}},
        "metadata": {"orderclock_order_id": checkout.order_id} if names_order else {},
    } | _presentment(checkout, version)
    if version < _PRESENTMENT_SINCE:
        shown["invoice"] = checkout.invoice
    elif checkout.invoice:
        shown["payment_details"] = {"order_reference": checkout.invoice}
    if version < _CHARGE_LIST_UNTIL:
        return shown | {"charges": {"object": "list", "data": charges}}
    latest = [each if expand == "latest_charge" else each["id"] for each in charges]
    return shown | {"latest_charge": latest[0] if latest else None}


def charge(checkout, version=LATEST, refunded=0):
    amount, currency = _charged(checkout, version)
    return {
        "id": f"ch_{checkout.payment_reference[3:]}",
        "object": "charge",
        "status": "succeeded",
        "amount": amount,
        "currency": currency,
        "captured": is_captured(checkout),
        "amount_refunded": _units(refunded, checkout.currency),
        "created": int(checkout.paid_at),
        "payment_intent": checkout.payment_reference,
    }


def refund(it):
    states = {"done": "succeeded", "failed": "failed", "pending": "pending"}
    if it.kind == "dispute":
        states = {"done": "lost", "failed": "won"}
    return {
        "id": it.reference,
        "object": "dispute" if it.kind == "dispute" else "refund",
        "status": states[it.state],
        "amount": _units(it.amount, it.checkout.currency),
        "currency": it.checkout.currency.lower(),
        "created": int(it.at),
        "payment_intent": it.checkout.payment_reference,
        "balance_transaction": None if it.kind == "release" else f"txn_{it.reference[3:]}",
        "metadata": {"orderclock_key": it.key} if it.key else {},
    } | ({"failure_reason": "expired_or_canceled_card"} if it.state == "failed" else {})


def shows_releases(version):
    return version < _PRESENTMENT_SINCE


def _charged(checkout, version):
    is_converted = checkout.buyer_pays and version < _PRESENTMENT_SINCE
    amount, currency = checkout.buyer_pays if is_converted else (checkout.amount, checkout.currency)
    return _units(amount, currency), currency.lower()


def _presentment(checkout, version):
    if not checkout.buyer_pays or version < _PRESENTMENT_SINCE:
        return {}
    amount, currency = checkout.buyer_pays
    details = {
        "presentment_amount": _units(amount, currency),
        "presentment_currency": currency.lower(),
    }
    return {"presentment_details": details}


def _units(amount, currency):
    return int(amount * UNITS_PER_ISO_UNIT.get(currency, 1))
