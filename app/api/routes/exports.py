"""The lists as CSV files for a spreadsheet, streamed a page at a time."""

import codecs
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from itertools import islice
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse
from msgspec import Struct

from app.api.call import Call
from app.api.routes.reports import money_rows
from app.api.routing import KeyedRoute
from app.db.base import Session
from app.orders.models import Order
from app.orders.money import Payment, Refund
from app.orders.store import listing, lookups
from app.orders.store.listing import Filters, Listing
from app.schemas import answers
from app.schemas.base import View
from app.schemas.csv_lines import cells, csv_lines, with_decimals
from app.schemas.queries import MoneyQuery, OrderFilters, PaymentFilters, RefundFilters
from app.schemas.reports import MoneyMoved

R = TypeVar("R", bound=Struct)

router = APIRouter(prefix="/v1/exports", tags=["Search and reports"], route_class=KeyedRoute)

PAGE = 200
# In `serve`, each step of a timeout may wait for one slice of rows to be written out.
SLICE = 10

_AS_CSV: dict[str, Any] = {
    "response_class": Response,
    "responses": {200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
}
_LONG_NUMBER = re.compile(r"0\d+|\d{12,}|\d+[Ee]\d+")  # a spreadsheet would round or respell it


@router.get("/orders.csv", summary="Download orders", **_AS_CSV)
async def export_orders(call: Call, query: Annotated[OrderFilters, Query()]) -> Response:
    """The list of orders, with the same filters."""

    async def views(_: Session, orders: Sequence[Order]) -> Iterator[View]:
        return map(answers.OrderState.of, orders)

    filters = query.filters()
    return await _download(call, listing.orders, filters, [*answers.OrderState.model_fields], views)


@router.get("/payments.csv", summary="Download payments", **_AS_CSV)
async def export_payments(call: Call, query: Annotated[PaymentFilters, Query()]) -> Response:
    """The list of payments, with the same filters."""

    async def views(_: Session, payments: Sequence[Payment]) -> Iterator[View]:
        return map(answers.Payment.of, payments)

    columns = [*answers.Payment.model_fields]
    return await _download(call, listing.payments, query.filters(), columns, views)


@router.get("/refunds.csv", summary="Download refunds", **_AS_CSV)
async def export_refunds(call: Call, query: Annotated[RefundFilters, Query()]) -> Response:
    """The list of refunds, with the same filters, and where each must go."""

    async def views(session: Session, refunds: Sequence[Refund]) -> Iterator[View]:
        payments = await lookups.payments_of(session, refunds)
        return (
            answers.Refund.of(refund)
            | {"provider": payment.provider, "payment_reference": payment.reference}
            for refund in refunds
            if (payment := payments.get(refund.payment_id))  # or it was pruned just now
        )

    own = [name for name in answers.Refund.model_fields if name != "payment"]
    at = own.index("sent_at")
    columns = [*own[:at], "provider", "payment_reference", *own[at:]]
    return await _download(call, listing.refunds, query.filters(), columns, views)


@router.get("/money.csv", summary="Download the money report", **_AS_CSV)
async def export_money(call: Call, query: Annotated[MoneyQuery, Query()]) -> Response:
    """The money report, with the same filters."""
    columns = with_decimals(MoneyMoved.model_fields)
    rows = (
        _as_text(cells(view | {"date": str(view["date"])}, columns))
        for view in await money_rows(call, query)
    )
    content = codecs.BOM_UTF8 + csv_lines([columns, *rows])
    return Response(content, headers=_headers("money"), media_type="text/csv")


async def _download(
    call: Call,
    source: Listing[R],
    filters: Filters,
    columns: Sequence[str],
    views: Callable[[Session, Sequence[R]], Awaitable[Iterator[View]]],
) -> Response:
    """An outage before the first page is a 503. A later one makes the download fail."""
    columns = with_decimals(columns)

    async def read(after: int | None) -> tuple[bytes, int | None]:
        async with call.service.database.reading() as session:
            records, after = await source.page(session, filters, after, PAGE)
            page = await views(session, records)
        lines = bytearray()
        while some := csv_lines(_as_text(cells(view, columns)) for view in islice(page, SLICE)):
            lines += some
            await call.service.database.give_way()
        return bytes(lines), after

    async def pages(lines: bytes, after: int | None) -> AsyncIterator[bytes]:
        yield codecs.BOM_UTF8 + csv_lines([columns]) + lines  # without the mark, Excel garbles text
        while after is not None:
            with call.admission.lists.place():  # the request's own ended with its handler
                lines, after = await read(after)
            yield lines

    headers = _headers(source.name)
    return StreamingResponse(pages(*await read(None)), headers=headers, media_type="text/csv")


def _headers(name: str) -> dict[str, str]:
    disposition = f'attachment; filename="{name}.csv"'
    return {"Content-Disposition": disposition, "Cache-Control": "no-store"}


def _as_text(row: list[object]) -> list[object]:
    return [f"'{c}" if isinstance(c, str) and _LONG_NUMBER.fullmatch(c) else c for c in row]
