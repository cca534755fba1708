"""What /v1/stats answers."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from app.schemas.base import Answer, From, Long


class StatsWarning(Answer):
    code: str
    severity: Literal["critical", "warning"]
    message: str
    cause: str = Field(description="The start of the message, without the remedy.")


class Percentiles(Answer):
    """In milliseconds; null if nothing was counted. A percentile reads at most 4% high."""

    count: Long
    average: float | None
    tp50: float | None
    tp99: float | None
    tp999: float | None
    max: float | None


class OrdersInMinute(Answer):
    minute: datetime
    created: int
    paid: int
    cancelled: int


class DeadlinesInMinute(Answer):
    minute: datetime
    orders: int


class LiveProcess(Answer):
    role: str = Field(description="`api`, `worker`, or `serve`, which is both.")
    host: str
    pid: int
    started_at: datetime
    seen_at: datetime


class NightlyRun(Answer):
    job: str
    finished_at: datetime | None
    ok: bool


class Stats(Answer):
    now: datetime
    can_write: bool = Field(description="False for a read-only key.")
    timer: Literal["up", "down"]
    warnings: list[StatsWarning] = Field(description="The gravest first.")
    orders_overdue: Annotated[int, From("overdue.orders")] = Field(
        description="Over 1 s past their deadline, and not held."
    )
    orders_past_deadline: int = Field(description="Pending past their deadline, held or not.")
    oldest_overdue_ms: Annotated[Long, From("overdue.oldest_ms")]
    orders_failing: Annotated[int, From("failing_orders")]
    orders_awaiting_confirm: Annotated[int, From("timeouts.for_shop.orders")] = Field(
        0,
        description="Past their deadline, and waiting for the confirm hook. They are not overdue.",
    )
    orders_held: Annotated[dict[str, int], From("timeouts.orders_held")] = Field(
        default_factory=dict, description="Those that wait for an answer, by `held_by`."
    )
    refunds_due: int
    oldest_refund_ms: Long
    payments_unmatched: Annotated[int, From("unmatched_payments")] = Field(
        description="Money that was reported for no known order."
    )
    webhooks_waiting: Annotated[int, From("webhooks.waiting")] = Field(
        description="Not yet accepted, and still to be tried. It includes those that are retrying."
    )
    webhooks_retrying: Annotated[int, From("webhooks.retrying")]
    webhooks_failed: Annotated[int, From("webhooks.failed")]
    oldest_undelivered_ms: Annotated[Long, From("webhooks.oldest_ms")]
    workers_live: Annotated[int, From("workers", len)]
    processes: list[LiveProcess]
    nightly: list[NightlyRun]
    lateness_ms: Percentiles = Field(description="From a deadline to its cancel.")
    request_latency_ms: Percentiles = Field(description="Of `/v1`, without long polls.")
    orders: list[OrdersInMinute]
    deadlines_ahead: list[DeadlinesInMinute]
    orders_pending: int = 0
