"""What this process counts as it works. Every label has a small, fixed set of values.

docs/monitoring.md explains each metric.
"""

from bisect import bisect_left
from collections import Counter as Tally
from collections.abc import Iterable
from itertools import accumulate

from prometheus_client import CollectorRegistry, Counter, ProcessCollector
from prometheus_client import Histogram as PrometheusHistogram
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.metrics import disable_created_metrics
from prometheus_client.registry import Collector

from app.kit.histogram import Histogram

disable_created_metrics()  # type: ignore[no-untyped-call]
REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)

_SECONDS = (0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 60.0)


def _counter(name: str, meaning: str, **known: Iterable[str]) -> Counter:
    """Start each series at zero, so that an alert on its increase sees the first one."""
    counter = Counter(f"orderclock_{name}", meaning, list(known), registry=REGISTRY)
    for values in known.values():
        for value in values:
            counter.labels(value)
    return counter


class _Lateness(Collector):
    """A histogram that takes a batch at once: one by one, it would slow a burst by a tenth."""

    def __init__(self) -> None:
        self.unreported = Histogram()
        self._counts = [0] * (len(_SECONDS) + 1)
        self._seconds = 0.0

    def observe_all(self, milliseconds: Iterable[int]) -> None:
        for ms, times in Tally(milliseconds).items():
            self._counts[bisect_left(_SECONDS, ms / 1000)] += times
            self._seconds += ms * times / 1000
            self.unreported.add(ms, times)

    def collect(self) -> Iterable[HistogramMetricFamily]:
        buckets = zip((*map(str, _SECONDS), "+Inf"), accumulate(self._counts), strict=True)
        name, meaning = "orderclock_cancel_lateness_seconds", "From a deadline to its cancel."
        yield HistogramMetricFamily(name, meaning, list(buckets), self._seconds)


lateness = _Lateness()
REGISTRY.register(lateness)
unreported_latency = Histogram()

timeouts = _counter(
    "timeouts",
    "Orders cancelled at their deadline.",
    by=("timer", "sweeper", "news", "confirm", "release"),
)
rescued = _counter("orders_rescued", "Orders that the sweeper ended because a timer was lost.")
reminders_fired = _counter("reminders_fired", "Reminders that have fired.")
order_failures = _counter("order_failures", "Tries to end an order that failed.")
webhook_tries = _counter(
    "webhook_tries", "Webhook requests.", outcome=("accepted", "retrying", "failed")
)
topic_orders = _counter(
    "topic_orders", "Messages on the orders topic.", outcome=("created", "repeat", "dead_letter")
)
confirm_calls = _counter(
    "confirm_calls", "Calls to the confirm hook.", outcome=("answered", "no_answer")
)
provider_calls = _counter("provider_calls", "Calls to close an attempt.", provider=(), outcome=())
refund_calls = _counter("refund_calls", "Calls to send a refund.", provider=(), outcome=())
requests = _counter("http_requests", "Requests answered.", method=(), route=(), status=())
request_seconds = PrometheusHistogram(
    "orderclock_http_request_duration_seconds",
    "From a request's headers to the end of its answer.",
    ("method", "route"),
    buckets=_SECONDS,
    registry=REGISTRY,
)
batch_size = PrometheusHistogram(
    "orderclock_batch_size",
    "Orders that were handled together.",
    ("work",),
    buckets=(1, 2, 5, 10, 25, 50, 100, 250, 500, 1000, 2500),
    registry=REGISTRY,
)
