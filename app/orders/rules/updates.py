"""Changing a pending order's terms, or moving its deadline either way."""

from msgspec.structs import replace

from app.orders.errors import Invalid, Refused, order_closed
from app.orders.models import Change, Deadline, HoldLimits, Update
from app.orders.rules.lifecycle import check_extendable, mark_paid, move_deadline
from app.orders.rules.terms import resolve_deadline, with_terms


def update(change: Change, asked: Update, holds: HoldLimits) -> Change:
    order, now = change.order, change.now
    if order.status != "pending":
        raise order_closed(order)
    if asked.version not in (None, order.version):
        detail = f"Order {order.id} is at version {order.version}: read it, and decide again."
        raise Refused("version_conflict", detail, order, now)
    if asked.terms.get("amount", order.amount) < order.amount_kept:
        detail = f"Order {order.id} has received {order.amount_kept}: ask for that much or more."
        raise Refused("amount_below_received", detail, order, now)

    if asked.deadline and (deadline := _resolve(change, asked.deadline, holds)) != order.expires_at:
        change = move_deadline(change, deadline).with_event("order.updated")
    change = with_terms(change, asked.terms)
    if 0 < change.order.amount == order.amount_kept:
        return mark_paid(change, now)
    is_to_end_now = asked.deadline is not None and asked.deadline.expires_in == 0
    return replace(change, cause="news") if is_to_end_now else change


def _resolve(change: Change, asked: Deadline, holds: HoldLimits) -> int:
    order, now = change.order, change.now
    if asked.expires_in == 0:
        return min(order.expires_at, now)
    if asked.expires_at == order.expires_at:  # as when a request is sent again after that time
        return order.expires_at
    if (asked.expires_in or 0) < 0:
        raise Invalid("expires_in", "must be 0 or more: 0 times the order out now")
    if asked.expires_at is None or asked.expires_at > order.expires_at:
        check_extendable(change)
    return resolve_deadline(asked, order.created_at, now, holds)
