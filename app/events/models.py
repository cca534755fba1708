"""An event, rebuilt from its row, its order and whatever else it is about."""

from msgspec import Struct

from app.orders.models import Attempt, EventType, Order, Reminder
from app.orders.money import Payment, Refund


class Event(Struct, frozen=True):
    position: int  # 0 until the sequencer has placed it
    batch_id: int
    n: int
    type: EventType
    written_at: int
    order: Order | None  # as the change left it. None for money that belongs to no order
    payment: Payment | None = None
    refund: Refund | None = None
    reminder: Reminder | None = None
    attempt: Attempt | None = None
    actor: str | None = None  # None if it is from before 0.3.0

    @property
    def id(self) -> str:
        """With the time in it, a database restored from a backup repeats no id."""
        return f"evt_{self.written_at:012x}{self.batch_id:010x}{self.n:05x}"

    @property
    def order_id(self) -> str | None:
        return self.order.id if self.order else None
