"""Search and reports, for support and finance."""

from datetime import datetime, timedelta
from typing import Annotated
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Query, Response

from app.api.call import Call, answer
from app.api.routing import KeyedRoute
from app.kit.times import SECOND
from app.orders.store import totals
from app.orders.store.search import search
from app.schemas import reports as schemas
from app.schemas.base import View
from app.schemas.queries import MoneyQuery, ReportQuery, SearchQuery
from app.upkeep import reports

router = APIRouter(prefix="/v1", tags=["Search and reports"], route_class=KeyedRoute)

DEFAULT_DAYS = 30


@router.get("/search", summary="Find anything by its id", response_model=schemas.Matches)
async def search_all(call: Call, query: Annotated[SearchQuery, Query()]) -> Response:
    """Exact matches come first, and then up to 20 orders whose ids start with the text."""
    return answer(schemas.Matches.of(data=await search(call.service.database, query.q)))


@router.get("/reports/daily", summary="Add up each day", response_model=schemas.DailyReport)
async def get_daily_report(call: Call, query: Annotated[ReportQuery, Query()]) -> Response:
    """A row for each day and currency that has orders, by the day of their creation."""
    rows = await reports.daily(call.service.database, await _days(call, query))
    return answer(schemas.DailyReport.of(data=[schemas.DayTotals.of(t, date=d) for d, t in rows]))


@router.get(
    "/reports/money", summary="Add up the money that moved", response_model=schemas.MoneyReport
)
async def get_money_report(call: Call, query: Annotated[MoneyQuery, Query()]) -> Response:
    """A row for each day, provider and currency, to compare with the provider's own statement.

    Unmatched money counts, and dismissed money does not. Fees are not known.
    """
    return answer(schemas.MoneyReport.of(data=await money_rows(call, query)))


@router.get(
    "/reports/wrong-currency",
    summary="Add up money in the wrong currency",
    response_model=schemas.WrongCurrencyReport,
)
async def get_wrong_currency(call: Call, query: Annotated[ReportQuery, Query()]) -> Response:
    """It is in no order's sums. With the daily report, it makes up every payment for an order."""
    rows = await reports.wrong_currency(call.service.database, await _days(call, query))
    data = [schemas.WrongCurrencyTotals.of(sums, date=day) for day, sums in rows]
    return answer(schemas.WrongCurrencyReport.of(data=data))


@router.get(
    "/reports/time-to-pay",
    summary="See how long buyers take",
    response_model=schemas.TimeToPayReport,
)
async def get_time_to_pay(call: Call, query: Annotated[ReportQuery, Query()]) -> Response:
    """For the orders that were created on these days, with the buyers who paid too late."""
    report = await reports.time_to_pay(call.service.database, await _days(call, query))
    return answer(schemas.TimeToPayReport.of(report))


@router.get(
    "/reports/refunds-due",
    summary="Add up what is owed back",
    response_model=schemas.RefundsDueReport,
)
async def get_refunds_due(call: Call) -> Response:
    """A row for each currency in which a refund is due, whatever its order's currency."""
    return answer(schemas.RefundsDueReport.of(data=await totals.refunds_due(call.service.database)))


async def money_rows(call: Call, query: MoneyQuery) -> list[View]:
    rows = await reports.money(call.service.database, await _days(call, query), query.provider)
    return [schemas.MoneyMoved.of(moved, date=day) for day, moved in rows]


async def _days(call: Call, query: ReportQuery) -> reports.Days:
    zone = ZoneInfo(query.timezone)
    today = datetime.fromtimestamp(await call.service.database.now() // SECOND, zone).date()
    last = query.last or today
    return reports.Days(query.first or last - timedelta(days=DEFAULT_DAYS - 1), last, zone)
