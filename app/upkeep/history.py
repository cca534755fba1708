"""All that is stored about one order."""

from collections.abc import Sequence

from msgspec import Struct

from app.db.base import Database
from app.events import reader
from app.events.models import Event
from app.events.sequencer import Sequencer
from app.events.webhooks.store import Undelivered, deliveries_of
from app.orders.errors import order_not_found
from app.orders.models import EVENT_TYPES, Attempt, Order, Reminder
from app.orders.money import Payment, Refund
from app.orders.reminder_service import current_reminders
from app.orders.store import listing, lookups
from app.orders.store.schedule import Failure, find_failure
from app.timeouts.held import Hold, holds_of

EVERYTHING = 2**30


class History(Struct, frozen=True):
    now: int
    order: Order
    events: Sequence[Event]
    payments: Sequence[Payment]
    refunds: Sequence[Refund]
    attempts: Sequence[Attempt]
    deliveries: Sequence[Undelivered]  # those that no receiver has accepted yet
    failure: Failure | None
    reminders: Sequence[Reminder]
    hold: Hold


async def read_history(database: Database, sequencer: Sequencer, order_id: str) -> History:
    # The order first: then the rest holds at least what has made it as it is.
    if (found := await lookups.order_and_now(database, "id", order_id)) is None:
        raise order_not_found(order_id)
    order, now = found
    head = (await sequencer.catch_up()).head
    async with database.reading() as session:
        try:
            # From 0: an order keeps its events after the feed has left them behind.
            events = await reader.read_order(session, order_id, 0, head, EVERYTHING, EVENT_TYPES)
        except reader.Vanished:
            raise order_not_found(order_id) from None
        payments = await listing.payments.of_order(session, order_id)
        named = await lookups.payments.find_all(session, "id", order.mismatch_ids)
        return History(
            now=now,
            order=order,
            events=events,
            payments=[*payments, *(each for each in named if each.order_id is None)],
            refunds=await listing.refunds.of_order(session, order_id),
            attempts=await listing.attempts.of_order(session, order_id),
            deliveries=await deliveries_of(session, events),
            reminders=(await current_reminders(session, [order], now))[order_id],
            hold=(await holds_of(session, [order])).get(order_id, Hold()),
            failure=await find_failure(session, order),
        )
