"""One request, with what every route needs to answer it."""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
from fastapi import Request, Response
from fastapi.datastructures import Headers
from msgspec import Struct

from app.api import links
from app.api.access import Need
from app.api.server.admission import Admission
from app.orders.errors import Invalid
from app.orders.models import Order
from app.orders.money import Payment, Refund
from app.orders.store.listing import Filters, Listing
from app.people.keyring import Caller
from app.schemas import answers
from app.schemas.base import View
from app.schemas.requests import Paging
from app.service import Service

R = TypeVar("R", bound=Struct)

NOT_A_CURSOR = "is not a cursor of this list: send next_cursor unchanged"


def answer(body: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(body), status, headers, "application/json")


class Call(Request):
    caller: Caller  # on a route that needs a key
    act: dict[str, Any] | None = None  # what it has changed, for the activity
    _root: str | None = None
    _given_body: bytes | None = None
    _given_json: Any = None
    _current_headers: Headers | None = None

    @property
    def service(self) -> Service:
        service: Service = self.scope["app"].state.service
        return service

    @property
    def admission(self) -> Admission:
        admission: Admission = self.scope["app"].state.admission
        return admission

    def may(self, need: Need) -> bool:
        return self.caller.role in need.roles

    def note_act(self, is_new: object = True, /, **about: object) -> None:
        """Say what this request was about. A repeat that changed nothing is no act."""
        self.act = about if is_new else None

    def note_money(self, is_new: bool, money: Payment | Refund) -> None:
        sums = {"amount": money.amount, "currency": money.currency}
        self.note_act(is_new, order_id=money.order_id, subject=money.id, **sums)

    def give_body(self, raw: bytes, parsed: Any) -> None:
        """Hand FastAPI a body that has already been read, within limits."""
        self._given_body, self._given_json = raw, parsed
        # JSON whatever it is labelled: `curl -d` calls everything a form.
        self.scope["headers"] = [h for h in self.scope["headers"] if h[0] != b"content-type"]
        self._current_headers = Headers(raw=self.scope["headers"])

    @property
    def headers(self) -> Headers:
        if self._current_headers is None:
            self._current_headers = Headers(scope=self.scope)
        return self._current_headers

    async def body(self) -> bytes:
        return await super().body() if self._given_body is None else self._given_body

    async def json(self) -> Any:
        return await super().json() if self._given_body is None else self._given_json

    def show(self, order: Order, now: int) -> View:
        """Return an order with the two fields that depend on who asks, and when."""
        if self._root is None:
            self._root = (self.service.settings.public_url or str(self.base_url)).rstrip("/")
        link = f"{self._root}/c/{links.token_of(self.service.tokens, order)}"
        return answers.Order.of(order, remaining_ms=order.remaining_ms(now), countdown_url=link)

    def position(self, listing: str, paging: Paging) -> int | None:
        """Read the cursor in `after`."""
        if paging.after is None or paging.after == "":
            return None
        position = self.service.tokens.unseal(listing, paging.after)
        if position is None:
            raise Invalid("after", NOT_A_CURSOR)
        return position

    def page(self, listing: str, data: list[View], position: int | None) -> Response:
        cursor = None if position is None else self.service.tokens.seal(listing, position)
        return answer({"data": data} | answers.Page.of(next_cursor=cursor))

    async def read_page(
        self, listing: Listing[R], paging: Paging, filters: Filters
    ) -> tuple[list[R], str | None]:
        """Return the records of a page, and the cursor of the next."""
        purpose = f"{listing.name}, newest first" if filters.newest_first else listing.name
        after = self.position(purpose, paging)
        async with self.service.database.reading() as session:
            found, position = await listing.page(session, filters, after, paging.limit)
        return found, None if position is None else self.service.tokens.seal(purpose, position)
