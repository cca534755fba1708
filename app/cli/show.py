"""The `show` command."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer
import uvloop

from app.cli.operating import (
    FOUND_TROUBLE,
    AsJson,
    aligned,
    fail,
    failing_plainly,
    print_json,
    print_lines,
)
from app.cli.run import configured
from app.kit.times import format_time
from app.orders.errors import Refused, order_not_found
from app.orders.models import ORDER_ID, Order

if TYPE_CHECKING:
    from app.events.models import Event
    from app.upkeep.history import History


def show(order_id: Annotated[str, typer.Argument(metavar="ID")], as_json: AsJson = False) -> None:
    """Show an order with its events, payments, refunds, attempts, reminders and webhooks."""
    from app.db.connect import open_database
    from app.events.sequencer import Sequencer
    from app.kit.loops import Wakeup
    from app.schemas import answers
    from app.upkeep.history import read_history

    async def read() -> "History":
        if not re.fullmatch(ORDER_ID, order_id):
            raise order_not_found(order_id)
        async with open_database(configured().database, 2) as database:
            return await read_history(database, Sequencer(database, Wakeup()), order_id)

    with failing_plainly(as_json):
        try:
            history = uvloop.run(read())
        except Refused as refusal:
            fail(refusal.detail, as_json, FOUND_TROUBLE)
    if as_json:
        print_json(answers.History.of(history, order=answers.OrderState.of(history.order)))
    else:
        print_lines(_lines(history))


def _lines(history: "History") -> Iterator[str]:
    sections: dict[str, list[tuple[object, ...]]] = {
        f"Order {history.order.id}": [row for row in _about(history) if row[1]],
        "Events": [
            (
                format_time(e.written_at),
                f"v{e.order.version}",
                e.type,
                _gist(e, e.order),
                f"by {e.actor}" if e.actor else "",
            )
            for e in history.events
            if e.order
        ],
        "Payments": [
            (p.id, _money(p.amount, p.currency), p.outcome, p.provider, p.reference)
            for p in history.payments
        ],
        "Refunds": [
            (
                r.id,
                _money(r.amount, r.currency),
                "on its way" if r.is_on_its_way else r.status,
                r.reason,
                r.reference or "",
                r.note or r.failure or "",
            )
            for r in history.refunds
        ],
        "Attempts": [
            (
                a.id,
                "processing" if a.processing else a.status,
                f"calls: {a.calls}",
                a.provider,
                a.registered_as,
            )
            for a in history.attempts
        ],
        "Reminders": [
            (r.name, r.state, r.kind, f"due {format_time(r.due_at)}" if r.due_at else "")
            for r in history.reminders
        ],
        "Undelivered webhooks": [
            (event.type, d.status, f"tries: {d.tries}", d.url, d.last_error or "")
            for d, event in history.deliveries
        ],
    }
    for number, (title, rows) in enumerate(each for each in sections.items() if each[1]):
        yield from ["", title] if number else [title]
        yield from aligned(rows, indent="  ")


def _about(history: "History") -> list[tuple[object, ...]]:
    order, failure, hold = history.order, history.failure, history.hold
    status: str = order.status
    if order.status == "pending":
        left = (order.expires_at - history.now) / 1000
        status += f", {left:,.1f} s left" if left > 0 else f", {-left:,.1f} s past its deadline"
    sums = {
        "received": order.amount_received,
        "kept": order.amount_kept,
        "refund due": order.amount_refund_due,
        "refunded": order.amount_refunded,
    }
    return [
        ("status", f"{status} ({order.cancel_reason})" if order.cancel_reason else status),
        ("held by", hold.since and f"{order.held_by}, since {format_time(hold.since)}"),
        ("last error", hold.last_error),
        ("next try", hold.next_try_at and format_time(hold.next_try_at)),
        ("amount", _money(order.amount, order.currency)),
        *((name, amount and _money(amount, order.currency)) for name, amount in sums.items()),
        ("created", format_time(order.created_at)),
        ("deadline", format_time(order.expires_at)),
        ("paid", order.paid_at and format_time(order.paid_at)),
        ("cancelled", order.cancelled_at and format_time(order.cancelled_at)),
        ("warning", order.attempts_unverified and "no provider confirmed its attempts as closed"),
        ("warning", order.unconfirmed and "the confirm hook gave no answer"),
        ("failing", failure and f"{failure.error} (tries: {failure.failures})"),
        ("note", order.cancel_note),
        ("description", order.description),
        ("payment URL", order.payment_url),
        ("metadata", order.metadata_json != "{}" and order.metadata_json),
    ]


def _gist(event: "Event", order: Order) -> str:
    if event.payment:
        return f"{_money(event.payment.amount, event.payment.currency)}, {event.payment.outcome}"
    if event.refund:
        return f"{_money(event.refund.amount, event.refund.currency)}, {event.refund.reason}"
    if event.reminder:
        return event.reminder.name
    if event.attempt:
        return f"{event.attempt.provider} {event.attempt.registered_as}"
    if event.type == "order.held":
        return order.held_by or ""
    if event.type == "order.updated":
        return f"{_money(order.amount, order.currency)}, deadline {format_time(order.expires_at)}"
    if order.cancel_reason == "timeout":
        return f"{event.written_at - order.expires_at:,} ms after the deadline"
    if order.status == "pending":
        return f"deadline {format_time(order.expires_at)}"
    return order.cancel_reason or ""


def _money(amount: int, currency: str) -> str:
    from app.api.pages.amounts import format_amount

    return format_amount(amount, currency)
