"""Counting and logging timeouts, by the batch, whatever brought them about."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import islice

import structlog

from app.kit import metrics
from app.orders.models import Cause, Change

log = structlog.get_logger()

LOGGED_IDS = 10


def lateness_of(change: Change) -> int | None:
    """Return None unless the change has timed its order out."""
    if change.order.cancel_reason != "timeout" or ("order.cancelled", None) not in change.events:
        return None
    since_due = change.now - change.gates.due_at(change.order)
    return max(since_due, 0) if change.late_ms is None else change.late_ms


def note_timeouts_among(changes: Iterable[Change]) -> None:
    by_cause: dict[Cause, dict[str, int]] = defaultdict(dict)
    for change in changes:
        if (late_ms := lateness_of(change)) is not None:
            by_cause[change.cause or "news"][change.order.id] = late_ms
    for cause, late in by_cause.items():
        note_timeouts(late, cause)


def note_timeouts(late: Mapping[str, int], by: Cause) -> None:
    if late:
        metrics.timeouts.labels(by).inc(len(late))
        metrics.lateness.observe_all(late.values())
        log.info(
            "orders cancelled",
            by=by,
            count=len(late),
            worst_late_ms=max(late.values()),
            order_ids=list(islice(late, LOGGED_IDS)),
        )
