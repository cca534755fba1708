"""What search and the reports answer."""

import datetime

from pydantic import Field

from app.orders.store.search import Kind
from app.schemas.base import Answer, Long, one_of


class Match(Answer):
    kind: str = one_of(Kind)
    id: str
    order_id: str | None = Field(description="Null for money that matched no order.")


class Matches(Answer):
    data: list[Match]


class DayTotals(Answer):
    """The orders that were created on one day in one currency, as they stand now."""

    date: datetime.date
    currency: str
    created: Long
    paid: Long
    timed_out: Long
    cancelled: Long = Field(description="On request. Those that timed out are not counted here.")
    amount_kept: Long
    amount_refund_due: Long
    amount_refunded: Long


class DailyReport(Answer):
    data: list[DayTotals]


class WrongCurrencyTotals(Answer):
    """Money in one currency, for orders in another that were created on one day."""

    date: datetime.date
    currency: str
    amount_kept: Long
    amount_refund_due: Long
    amount_refunded: Long


class WrongCurrencyReport(Answer):
    data: list[WrongCurrencyTotals]


class MoneyMoved(Answer):
    """What came in and went back on one day, through one provider and in one currency."""

    date: datetime.date
    provider: str
    currency: str
    received: Long
    refunded: Long = Field(
        description="Less any refund that failed on this day, so it can be below 0."
    )
    net: Long


class MoneyReport(Answer):
    data: list[MoneyMoved]


class PayingStep(Answer):
    up_to_seconds: Long = Field(description="From the order's creation, and above the last step.")
    paid: Long
    late: Long = Field(description="Buyers who paid after their order had timed out.")


class TimeToPayReport(Answer):
    data: list[PayingStep]
    paid: Long
    late: Long
    hold_seconds: Long | None = Field(description="The commonest hold of these orders.")
    p50_seconds: Long | None = Field(description="Like the next two, of all who paid, late or not.")
    p90_seconds: Long | None
    p99_seconds: Long | None


class Owed(Answer):
    currency: str
    refunds: Long
    amount: Long


class RefundsDueReport(Answer):
    data: list[Owed]
