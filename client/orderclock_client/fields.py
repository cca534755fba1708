"""The keyword arguments of each call. Only those that are given are sent."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from typing import Any, Literal, NotRequired, Required, TypedDict
from uuid import UUID

Id = str | int | UUID
Span = timedelta | float | str  # a number counts seconds, and a string is like "15m"
Time = datetime | str  # with a UTC offset


class Deadline(TypedDict, total=False):
    expires_in: Span | None
    expires_at: Time | None


class Note(TypedDict, total=False):
    note: str | None


class ReminderTime(TypedDict, total=False):
    before_expiry: Span
    after_paid: Span
    at: Time


class NewReminder(ReminderTime):
    name: str


class _Details(Deadline, total=False):
    description: str | None
    metadata: Mapping[str, Any] | None
    payment_url: str | None


class NewOrder(_Details, total=False):
    id: Id | None
    amount: Required[int]
    currency: Required[str]
    allow_overdue: bool
    reminders: Sequence[NewReminder]


class OrderUpdate(_Details, total=False):
    amount: int
    version: int | None


class Reference(TypedDict):
    provider: str
    reference: str


class PaymentReport(Reference, total=False):
    amount: Required[int]
    currency: Required[str]
    paid_at: Time | None


class UnmatchedPayment(PaymentReport, Note):
    pass


class RefundReport(Note, total=False):
    amount: Required[int]
    reference: Required[str]
    currency: str | None


class NewAttempt(Reference, total=False):
    amount: int | None  # only if it pays a part of the order


class Sale(NewOrder, total=False):
    attempt: NewAttempt | None  # the order's first checkout


class AttemptClosing(TypedDict, total=False):
    at_provider: bool


class Assignment(TypedDict):
    order_id: Id
    dry_run: NotRequired[bool]


class Settlement(Note, total=False):
    amount: int | None
    reference: str | None


class Release(Note, total=False):
    order_ids: Sequence[Id] | None
    held_by: str | None
    provider: str | None


class PauseVersion(TypedDict, total=False):
    version: int | None


class NewPause(Deadline, Note, PauseVersion):
    pass


class Shard(TypedDict, total=False):
    shard: int
    shards: int


class Receiver(TypedDict):
    receiver_id: str


class Replay(TypedDict, total=False):
    status: str | None
    receiver_id: str | None
    to_receiver_id: str | None  # where that receiver has moved


class Paging(TypedDict, total=False):
    after: str | None
    limit: int  # of one page, not of the whole list


class StatusFilter(Paging, total=False):
    status: str | None


class HeldFilter(Paging, total=False):
    held_by: str | None


class _Period(TypedDict, total=False):
    newest_first: bool
    since: Time | None
    until: Time | None  # not included


class OrderExport(_Period, total=False):
    status: str | None
    cancel_reason: str | None
    overdue: bool | None
    flagged: bool | None
    held_by: str | None
    ended_since: Time | None
    ended_until: Time | None
    id_prefix: str | None


class PaymentExport(_Period, total=False):
    order_id: Id | None
    outcome: str | None
    provider: str | None
    paid_since: Time | None
    paid_until: Time | None


class RefundExport(_Period, total=False):
    order_id: Id | None
    status: str | None
    provider: str | None
    closed_since: Time | None
    closed_until: Time | None


class OrderFilter(OrderExport, Paging):
    pass


class PaymentFilter(PaymentExport, Paging):
    pass


class RefundFilter(RefundExport, Paging, total=False):
    expand: Literal["payment"] | None


class ActivityFilter(_Period, Paging, total=False):
    actor: str | None
    order_id: Id | None


class Search(TypedDict):
    q: Id


class Days(TypedDict, total=False):
    from_: date | str | None  # sent as `from`, which Python keeps for itself
    to: date | str | None  # included
    timezone: str


class MoneyDays(Days, total=False):
    provider: str | None


class EventFilter(Paging, total=False):
    type: str | Sequence[str] | None
    order_id: Id | None
    wait: timedelta | float
