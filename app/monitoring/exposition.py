"""The text that Prometheus scrapes: what the process has counted, and how things stand now."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from app.kit.errors import Outage
from app.kit.loops import Supervisor
from app.kit.metrics import REGISTRY
from app.monitoring.facts import Facts
from app.monitoring.monitor import Monitor
from app.monitoring.warnings import WARNINGS, concerns


class _Labelled(Collector):
    """Metrics that all carry the installation's name, if it has one."""

    def __init__(self, families: Iterable[Metric], name: str | None) -> None:
        self._families = families
        self._label = {"installation": name} if name else {}

    def collect(self) -> Iterator[Metric]:
        for family in self._families:
            family.samples = [s._replace(labels=s.labels | self._label) for s in family.samples]
            yield family


async def scrape(
    monitor: Monitor, supervisor: Supervisor, with_facts: bool, name: str | None
) -> bytes:
    """During an outage, what can't be read is left out, and is never shown as zero."""
    passes = {name: time.time() - silence for name, silence in supervisor.silences().items()}
    timer_up = await monitor.timer_up.get()
    gauges = [
        _by(
            "loop", "loop_last_pass_timestamp_seconds", "When each loop last ended a pass.", passes
        ),
        _gauge("timer_up", "Whether the timers' server takes writes.", timer_up),
    ]
    if timer_up:
        with suppress(Outage):
            depths = await monitor.timer_depths.get()
            gauges.append(_by("queue", "timer_queue_depth", "Timers in each queue.", depths))
    if with_facts:
        facts = None
        with suppress(Outage):
            gauges += _from(facts := await monitor.facts.get())
            gauges.append(_warnings(facts, timer_up))
        gauges.append(_gauge("database_up", "Whether the database answers.", facts is not None))
    return generate_latest(_Labelled([*REGISTRY.collect(), *gauges], name))


def _warnings(facts: Facts, timer_up: bool) -> GaugeMetricFamily:
    raised = {concern.code for concern in concerns(facts, timer_up)}
    values = {code: code in raised for code in WARNINGS}
    return _by("code", "warning", "One while /v1/stats gives this warning.", values)


def _from(facts: Facts) -> Iterator[GaugeMetricFamily]:
    webhooks = facts.webhooks
    yield _gauge(
        "orders_overdue", "Over 1 s past their deadline, and not held.", facts.overdue.orders
    )
    yield _gauge("orders_failing", "Orders whose write keeps failing.", facts.failing_orders)
    waiting = facts.timeouts.for_shop.orders
    held = facts.timeouts.orders_held
    yield _by("held_by", "orders_held", "Overdue orders that wait for an answer.", held)
    yield _gauge("orders_awaiting_confirm", "Orders that wait for the confirm hook.", waiting)
    yield _gauge("refunds_due", "Refunds that are not settled.", facts.refunds_due)
    yield _gauge("refunds_on_their_way", "Sent, and not yet confirmed.", facts.sends.on_their_way)
    yield _gauge("refunds_failed", "Refunds that failed, and are due again.", facts.sends.failed)
    yield _gauge("payments_unmatched", "Money for no known order.", facts.unmatched_payments)
    yield _gauge("workers_live", "Workers seen in the last 6 s.", len(facts.workers))
    for what, ms in (
        ("overdue_order", facts.overdue.oldest_ms),
        ("undelivered_event", webhooks.oldest_ms),
        ("unsettled_refund", facts.oldest_refund_ms),
    ):
        yield _gauge(f"oldest_{what}_age_seconds", "Zero if there is none.", ms / 1000)
    queued = {"retrying": webhooks.retrying, "failed": webhooks.failed}
    yield _by("status", "webhook_queue_depth", "Deliveries that have been refused.", queued)
    # Not `job`, which Prometheus sets itself.
    ages = {job: run.age_ms / 1000 for job, run in facts.nightly.items()}
    yield _by("task", "nightly_age_seconds", "Since it last ran, or since installation.", ages)
    oks = {job: run.ok for job, run in facts.nightly.items()}
    yield _by("task", "nightly_ok", "Zero if its last run found a problem.", oks)


def _gauge(name: str, meaning: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"orderclock_{name}", meaning, value)


def _by(label: str, name: str, meaning: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(f"orderclock_{name}", meaning, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
