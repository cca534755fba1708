"""For whoever is on call: Prometheus's metrics, and the figures behind the dashboard."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import Field

from app.api.call import Call, answer
from app.api.routing import KeyedRoute, OpenRoute
from app.api.server.admission import Lane
from app.kit.histogram import Histogram
from app.monitoring.exposition import scrape
from app.monitoring.figures import Figures
from app.monitoring.heartbeat import LONGEST_WINDOW
from app.monitoring.warnings import concerns
from app.schemas import stats
from app.schemas.base import View
from app.schemas.requests import Strict
from app.schemas.stats import Stats


class _WatchingRoute(KeyedRoute):
    def lane(self, call: Call) -> Lane:
        return call.admission.watchers


router = APIRouter(tags=["Monitoring"], route_class=_WatchingRoute)
worker_router = APIRouter(route_class=OpenRoute)


class StatsQuery(Strict):
    minutes: int = Field(15, ge=1, le=LONGEST_WINDOW, description="How far to look back and ahead.")


@router.get("/v1/stats", summary="See how things stand", response_model=Stats)
async def get_stats(call: Call, query: Annotated[StatsQuery, Query()]) -> Response:
    """Across all replicas, and at most 5 s old. Counts stop at 100,000."""
    monitor = call.service.monitor
    facts, timer_up = await monitor.facts.get(), await monitor.timer_up.get()
    return answer(
        Stats.of(
            facts,
            can_write=call.caller.role != "read",
            timer="up" if timer_up else "down",
            warnings=concerns(facts, timer_up),
            nightly=[stats.NightlyRun.of(run, job=job) for job, run in facts.nightly.items()],
            **_over_time(await monitor.figures(query.minutes)),
        )
    )


@router.get("/metrics", include_in_schema=False)
async def get_metrics(call: Call) -> Response:
    return await _metrics(call, with_facts=True)


@worker_router.get("/metrics")
async def get_worker_metrics(call: Call) -> Response:
    return await _metrics(call, with_facts=False)


async def _metrics(call: Call, with_facts: bool) -> Response:
    name = call.service.settings.name
    text = await scrape(call.service.monitor, call.app.state.supervisor, with_facts, name)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _over_time(figures: Figures) -> View:
    kinds = ("created", "paid", "cancelled")
    return {
        "orders_pending": figures.pending,
        "orders_past_deadline": figures.past_deadline,
        "lateness_ms": _summary(figures.histograms["lateness"]),
        "request_latency_ms": _summary(figures.histograms["latency"]),
        "orders": [
            stats.OrdersInMinute.of(
                minute=minute, **{kind: figures.events[minute, f"order.{kind}"] for kind in kinds}
            )
            for minute in figures.past
        ],
        "deadlines_ahead": [
            stats.DeadlinesInMinute.of(minute=minute, orders=figures.deadlines[minute])
            for minute in figures.future
        ],
    }


def _summary(histogram: Histogram) -> View:
    count = histogram.count
    times = {
        "average": histogram.total / (count or 1),
        "tp50": histogram.percentile(50),
        "tp99": histogram.percentile(99),
        "tp999": histogram.percentile(99.9),
        "max": histogram.largest,
    }
    return stats.Percentiles.of(
        count=count, **{name: round(ms, 1) if count else None for name, ms in times.items()}
    )
