"""Every route, described once for both clients."""

from collections.abc import Iterable
from typing import Unpack
from uuid import uuid4

from orderclock_client import fields, results
from orderclock_client.binding import Mode, Routes, route
from orderclock_client.calls import Call, Download, EveryEvent, EveryItem
from orderclock_client.fields import Id
from orderclock_client.results import (
    Attempt,
    DayTotals,
    Delivery,
    Discarded,
    Event,
    EventPage,
    FailingOrder,
    HeldOrder,
    History,
    Match,
    MoneyMoved,
    Order,
    Owed,
    Page,
    Payment,
    Receipt,
    Receiver,
    Refund,
    Released,
    Reminder,
    Replayed,
    Rows,
    Sweep,
    TimeToPay,
    WrongCurrencyTotals,
)

LONG_POLL_SECONDS = 25  # under the 30 s after which many proxies give up


class Orders(Routes[Mode]):
    @route
    def create(
        self, *, idempotency_key: str | None = None, **order: Unpack[fields.Sale]
    ) -> Call[Order]:
        """Create an order. With no `id`, a key keeps a retry from making a second one."""
        if idempotency_key is None and order.get("id") is None:
            idempotency_key = uuid4().hex
        headers = {} if idempotency_key is None else {"Idempotency-Key": idempotency_key}
        return Call(Order, "POST /v1/orders", body=order, headers=headers)

    @route
    def create_batch(self, orders: Iterable[fields.NewOrder]) -> Call[results.Orders]:
        """Create up to 1,000 orders, each with an `id`. Either all are stored or none."""
        return Call(results.Orders, "POST /v1/orders/batch", body={"orders": [*orders]})

    @route
    def get(self, id: Id) -> Call[Order]:
        return Call(Order, "GET /v1/orders/{id}", [id])

    @route
    def history(self, id: Id) -> Call[History]:
        return Call(History, "GET /v1/orders/{id}/history", [id])

    @route
    def list(self, **query: Unpack[fields.OrderFilter]) -> EveryItem[Order]:
        return EveryItem(Call(Page[Order], "GET /v1/orders", query=query))

    @route
    def list_failing(self, **query: Unpack[fields.Paging]) -> EveryItem[FailingOrder]:
        """The overdue orders whose database write keeps failing."""
        return EveryItem(Call(Page[FailingOrder], "GET /v1/failing-orders", query=query))

    @route
    def list_held(self, **query: Unpack[fields.HeldFilter]) -> EveryItem[HeldOrder]:
        """The orders that are pending past their deadline, with since when and the last error."""
        return EveryItem(Call(Page[HeldOrder], "GET /v1/held-orders", query=query))

    @route
    def release(self, **which: Unpack[fields.Release]) -> Call[Released]:
        """Time held orders out now, by `order_ids` or by `held_by`. They may have been paid."""
        # A second copy would miss what the first one did, and end orders that were held since.
        return Call(Released, "POST /v1/releases", body=which, repeatable=False)

    @route
    def search(self, **query: Unpack[fields.Search]) -> Call[Rows[Match]]:
        """By an order's id or its start, or a payment's, attempt's or refund's id or reference."""
        return Call(Rows[Match], "GET /v1/search", query=query)

    @route
    def update(self, id: Id, **changes: Unpack[fields.OrderUpdate]) -> Call[Order]:
        """Change a pending order. `None` empties the description, metadata or payment URL."""
        # A second copy would move the deadline again, or be refused because the first one
        # raised the version or paid the order.
        repeatable = all(changes.get(name) is None for name in ("expires_in", "version", "amount"))
        return Call(Order, "PATCH /v1/orders/{id}", [id], body=changes, repeatable=repeatable)

    @route
    def extend(self, id: Id, **deadline: Unpack[fields.Deadline]) -> Call[Order]:
        """Move the deadline later. `expires_in` counts from now. It works on a held order."""
        fixed = deadline.get("expires_in") is None
        return Call(Order, "POST /v1/orders/{id}/extend", [id], body=deadline, repeatable=fixed)

    @route
    def cancel(self, id: Id, **note: Unpack[fields.Note]) -> Call[Order]:
        return Call(Order, "POST /v1/orders/{id}/cancel", [id], body=note)

    @route
    def erase(self, id: Id) -> Call[Order]:
        """Empty an ended order's description, metadata, payment URL and notes, for good."""
        return Call(Order, "POST /v1/orders/{id}/erase", [id])

    @route
    def pay(self, id: Id, **payment: Unpack[fields.Reference]) -> Call[Receipt]:
        """Pay all that is owed, or be refused. Call this before you take the money."""
        return Call(Receipt, "POST /v1/orders/{id}/pay", [id], body=payment)


class Payments(Routes[Mode]):
    @route
    def report(self, order_id: Id, **payment: Unpack[fields.PaymentReport]) -> Call[Receipt]:
        """Report money that has already moved. It is never refused for being late."""
        return Call(Receipt, "POST /v1/orders/{id}/payments", [order_id], body=payment)

    @route
    def record(self, **payment: Unpack[fields.UnmatchedPayment]) -> Call[Payment]:
        """Record money for no known order, such as a bank transfer."""
        return Call(Payment, "POST /v1/payments", body=payment)

    @route
    def accept(self, id: str, **note: Unpack[fields.Note]) -> Call[Receipt]:
        """Take a payment as enough, so that its pending order is paid."""
        return Call(Receipt, "POST /v1/payments/{id}/accept", [id], body=note)

    @route
    def get(self, id: str) -> Call[Payment]:
        return Call(Payment, "GET /v1/payments/{id}", [id])

    @route
    def list(self, **query: Unpack[fields.PaymentFilter]) -> EveryItem[Payment]:
        return EveryItem(Call(Page[Payment], "GET /v1/payments", query=query))

    @route
    def assign(self, id: str, **order: Unpack[fields.Assignment]) -> Call[Receipt]:
        """Treat a payment that is unmatched, or all due back, as reported now for an order."""
        return Call(Receipt, "POST /v1/payments/{id}/assign", [id], body=order)

    @route
    def dismiss(self, id: str, **note: Unpack[fields.Note]) -> Call[Payment]:
        """Mark an unmatched payment as none of yours."""
        return Call(Payment, "POST /v1/payments/{id}/dismiss", [id], body=note)


class Refunds(Routes[Mode]):
    @route
    def list(self, **query: Unpack[fields.RefundFilter]) -> EveryItem[Refund]:
        return EveryItem(Call(Page[Refund], "GET /v1/refunds", query=query))

    @route
    def send(self, id: str) -> Call[Refund]:
        """Have the provider pay it. `refund.settled` or `refund.failed` follows."""
        # If the first copy has already failed at the provider, a second would send it again.
        return Call(Refund, "POST /v1/refunds/{id}/send", [id], repeatable=False)

    @route
    def record(self, payment_id: str, **refund: Unpack[fields.RefundReport]) -> Call[Refund]:
        """Record money that went back elsewhere."""
        return Call(Refund, "POST /v1/payments/{id}/refunds", [payment_id], body=refund)

    @route
    def settle(self, id: str, **settlement: Unpack[fields.Settlement]) -> Call[Refund]:
        """Record that you have given the money back."""
        return Call(Refund, "POST /v1/refunds/{id}/settle", [id], body=settlement)

    @route
    def keep(self, id: str, **note: Unpack[fields.Note]) -> Call[Refund]:
        """Record that you keep the money."""
        return Call(Refund, "POST /v1/refunds/{id}/keep", [id], body=note)


class Attempts(Routes[Mode]):
    @route
    def create(self, order_id: Id, **checkout: Unpack[fields.NewAttempt]) -> Call[Attempt]:
        """Register a checkout, before you send the buyer to it."""
        return Call(Attempt, "POST /v1/orders/{id}/attempts", [order_id], body=checkout)

    @route
    def list(self, order_id: Id, **query: Unpack[fields.Paging]) -> EveryItem[Attempt]:
        call = Call(Page[Attempt], "GET /v1/orders/{id}/attempts", [order_id], query=query)
        return EveryItem(call)

    @route
    def close(self, order_id: Id, id: str, **how: Unpack[fields.AttemptClosing]) -> Call[Attempt]:
        """Record that a checkout has failed, or with `at_provider` have it closed there now."""
        route = "POST /v1/orders/{id}/attempts/{attempt_id}/close"
        return Call(Attempt, route, [order_id, id], body=how)


class Reminders(Routes[Mode]):
    @route
    def set(self, order_id: Id, name: str, **time: Unpack[fields.ReminderTime]) -> Call[Reminder]:
        return Call(Reminder, "PUT /v1/orders/{id}/reminders/{name}", [order_id, name], body=time)

    @route
    def drop(self, order_id: Id, name: str) -> Call[Reminder]:
        """If the result's status is `fired`, you were too late."""
        return Call(Reminder, "DELETE /v1/orders/{id}/reminders/{name}", [order_id, name])

    @route
    def list(self, order_id: Id) -> EveryItem[Reminder]:
        return EveryItem(Call(Page[Reminder], "GET /v1/orders/{id}/reminders", [order_id]))


class Events(Routes[Mode]):
    @route
    def list(self, **query: Unpack[fields.EventFilter]) -> EveryItem[Event]:
        """The events so far."""
        return EveryItem(Call(Page[Event], "GET /v1/events", query=query))

    @route
    def follow(self, **query: Unpack[fields.EventFilter]) -> EveryEvent:
        """Pages of events, without end. After `wait` with no event, the page is empty."""
        query.setdefault("wait", LONG_POLL_SECONDS)
        return EveryEvent(Call(EventPage, "GET /v1/events", query=query))


class Deliveries(Routes[Mode]):
    """No write here is repeatable: a second copy would count or miss what the first one did."""

    @route
    def list(self, **query: Unpack[fields.StatusFilter]) -> EveryItem[Delivery]:
        return EveryItem(Call(Page[Delivery], "GET /v1/deliveries", query=query))

    @route
    def replay(self, id: str) -> Call[Replayed]:
        return Call(Replayed, "POST /v1/deliveries/{id}/replay", [id], repeatable=False)

    @route
    def replay_all(self, **which: Unpack[fields.Replay]) -> Call[Replayed]:
        return Call(Replayed, "POST /v1/deliveries/replay", body=which, repeatable=False)

    @route
    def discard(self, **which: Unpack[fields.Receiver]) -> Call[Discarded]:
        return Call(Discarded, "POST /v1/deliveries/discard", body=which, repeatable=False)


class Receivers(Routes[Mode]):
    @route
    def list(self) -> Call[Rows[Receiver]]:
        return Call(Rows[Receiver], "GET /v1/receivers")


class Reports(Routes[Mode]):
    @route
    def daily(self, **days: Unpack[fields.Days]) -> Call[Rows[DayTotals]]:
        return Call(Rows[DayTotals], "GET /v1/reports/daily", query=days)

    @route
    def wrong_currency(self, **days: Unpack[fields.Days]) -> Call[Rows[WrongCurrencyTotals]]:
        return Call(Rows[WrongCurrencyTotals], "GET /v1/reports/wrong-currency", query=days)

    @route
    def money(self, **days: Unpack[fields.MoneyDays]) -> Call[Rows[MoneyMoved]]:
        """By the day that the money moved, to compare with a provider's statement."""
        return Call(Rows[MoneyMoved], "GET /v1/reports/money", query=days)

    @route
    def time_to_pay(self, **days: Unpack[fields.Days]) -> Call[TimeToPay]:
        return Call(TimeToPay, "GET /v1/reports/time-to-pay", query=days)

    @route
    def refunds_due(self) -> Call[Rows[Owed]]:
        return Call(Rows[Owed], "GET /v1/reports/refunds-due")


class Exports(Routes[Mode]):
    """Each yields the bytes of a CSV file as they arrive."""

    @route
    def orders(self, **query: Unpack[fields.OrderExport]) -> Download:
        return Download(Call(bytes, "GET /v1/exports/orders.csv", query=query))

    @route
    def payments(self, **query: Unpack[fields.PaymentExport]) -> Download:
        return Download(Call(bytes, "GET /v1/exports/payments.csv", query=query))

    @route
    def refunds(self, **query: Unpack[fields.RefundExport]) -> Download:
        return Download(Call(bytes, "GET /v1/exports/refunds.csv", query=query))

    @route
    def money(self, **days: Unpack[fields.MoneyDays]) -> Download:
        return Download(Call(bytes, "GET /v1/exports/money.csv", query=days))


class Pause(Routes[Mode]):
    @route
    def start(self, **pause: Unpack[fields.NewPause]) -> Call[results.Pause]:
        """Hold every timeout, for 24 hours at most."""
        fixed = pause.get("expires_in") is None and pause.get("version") is None
        return Call(results.Pause, "POST /v1/pause", body=pause, repeatable=fixed)

    @route
    def get(self) -> Call[results.Pause]:
        return Call(results.Pause, "GET /v1/pause")

    @route
    def end(self, **which: Unpack[fields.PauseVersion]) -> Call[results.Pause]:
        return Call(results.Pause, "DELETE /v1/pause", query=which)


class Activity(Routes[Mode]):
    @route
    def list(self, **query: Unpack[fields.ActivityFilter]) -> EveryItem[results.Act]:
        """What people did."""
        return EveryItem(Call(Page[results.Act], "GET /v1/activity", query=query))


class Sweeps(Routes[Mode]):
    @route
    def run(self, **shard: Unpack[fields.Shard]) -> Call[Sweep]:
        """End overdue orders now."""
        return Call(Sweep, "POST /v1/sweeps", body=shard)
