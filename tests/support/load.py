"""Concurrent clients that remember what they were told, and a live reader of the feed."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from itertools import cycle
from typing import Any, Generic, NamedTuple, Self, TypeVar

import aiohttp
import msgspec

from tests.support.audit import Breach, History, audit
from tests.support.records import Event, Listing, Order, Payment, Refund

T = TypeVar("T")
PAGE = 1000
PRICE = 1000
PROVIDER = "bank"
NO_REPLY = 0


class Page(msgspec.Struct, Generic[T]):
    data: list[T]
    next_cursor: str | None = None


class Answer(NamedTuple):
    status: int
    body: dict[str, Any]

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def refused(self) -> bool:
        return 400 <= self.status < 500


async def sleep_until(moment: datetime) -> None:
    await asyncio.sleep((moment - datetime.now(UTC)).total_seconds())


class Shop:
    """Calls one or more API processes in turn. Every write goes into `history`."""

    def __init__(
        self, urls: Sequence[str], key: str, connections: int = 32, time_limit: float = 30
    ) -> None:
        self.history = History()
        self.statuses: Counter[int] = Counter()
        self.move_to(urls)
        # The time limit starts once a request has its turn, so a queue here is no lost reply.
        self._turns = asyncio.Semaphore(connections)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=2),
            headers={"Authorization": f"Bearer {key}"},
            timeout=aiohttp.ClientTimeout(total=time_limit),
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    def move_to(self, urls: Sequence[str]) -> None:
        """Send every request from now on to these processes."""
        self._urls = cycle([url.rstrip("/") for url in urls])

    async def create(self, deadlines: Mapping[str, datetime | float], **fields: object) -> Answer:
        """Create up to a thousand orders in one batch, each due at a time or in some seconds."""
        orders = [{"id": order_id, **_terms(due), **fields} for order_id, due in deadlines.items()]
        return await self.create_batch(orders)

    async def create_batch(self, orders: Sequence[Mapping[str, Any]]) -> Answer:
        answer = await self._post("/v1/orders/batch", {"orders": orders})
        if answer.ok:
            for order in msgspec.convert(answer.body["data"], list[Order]):
                self.history.told(order)
            for draft in orders:
                self.history.will_remind(draft["id"], draft.get("reminders", ()))
        return answer

    async def create_one(self, order_id: str, deadline: datetime | float, **fields: Any) -> Answer:
        answer = await self._change("/v1/orders", {"id": order_id, **_terms(deadline), **fields})
        if answer.ok:
            self.history.will_remind(order_id, fields.get("reminders", ()))
            if attempt := fields.get("attempt"):
                self.history.attempts[attempt["reference"]] = order_id
        return answer

    async def remind(self, order_id: str, name: str, **when: object) -> Answer:
        answer = await self._post(f"/v1/orders/{order_id}/reminders/{name}", when, method="PUT")
        if answer.ok:
            self.history.will_remind(order_id, [{"name": name, **when}])
        return answer

    async def extend(self, order_id: str, deadline: datetime) -> Answer:
        answer = await self._change(f"/v1/orders/{order_id}/extend", {"expires_at": deadline})
        if answer.ok:
            self.history.promised(order_id, deadline)
        return answer

    async def update(self, order_id: str, **fields: Any) -> Answer:
        if "expires_in" in fields:
            soonest = datetime.now(UTC) + timedelta(seconds=fields["expires_in"])
            self.history.may_shorten(order_id, soonest)
        if "expires_at" in fields:
            self.history.may_shorten(order_id, fields["expires_at"])
        answer = await self._post(f"/v1/orders/{order_id}", fields, method="PATCH")
        if answer.ok:
            self.history.told(order := msgspec.convert(answer.body, Order))
            self.history.changes.add(order)
        return answer

    async def keep(self, refund_id: str) -> Answer:
        return await self._post(f"/v1/refunds/{refund_id}/keep", {})

    async def send(self, refund_id: str) -> Answer:
        return await self._post(f"/v1/refunds/{refund_id}/send", {})

    async def accept(self, payment_id: str) -> Answer:
        self.history.accepted.add(payment_id)
        return await self._post(f"/v1/payments/{payment_id}/accept", {})

    async def cancel(self, order_id: str) -> Answer:
        return await self._change(f"/v1/orders/{order_id}/cancel", {})

    async def pay(self, order_id: str, reference: str) -> Answer:
        return await self._send_money(f"/v1/orders/{order_id}/pay", reference)

    async def report(self, order_id: str, reference: str, **fields: object) -> Answer:
        fields = {"amount": PRICE, "currency": "USD", **fields}
        return await self._send_money(f"/v1/orders/{order_id}/payments", reference, **fields)

    async def attempt(self, order_id: str, provider: str, reference: str) -> Answer:
        body: dict[str, object] = {"provider": provider, "reference": reference}
        answer = await self._post(f"/v1/orders/{order_id}/attempts", body)
        if answer.ok:
            self.history.attempts[reference] = order_id
        return answer

    async def close_attempt(self, order_id: str, attempt_id: str) -> Answer:
        return await self._post(f"/v1/orders/{order_id}/attempts/{attempt_id}/close", {})

    async def release(self, order_ids: Sequence[str]) -> Answer:
        self.history.released.update(order_ids)  # first, since the reply may be lost
        return await self._post("/v1/releases", {"order_ids": order_ids})

    async def pause(self, seconds: float) -> Answer:
        self.history.pause_may_end(datetime.now(UTC))
        answer = await self._post("/v1/pause", {"expires_in": seconds})
        if answer.ok and answer.body["paused"]:
            end = datetime.fromisoformat(answer.body["expires_at"])
            self.history.pauses.append((datetime.now(UTC), end))
        return answer

    async def resume(self) -> None:
        self.history.pause_may_end(datetime.now(UTC))
        async with self._session.delete(next(self._urls) + "/v1/pause") as response:
            response.raise_for_status()

    async def page(self, path: str, kind: type[T], **query: str | float | None) -> Page[T]:
        params = {name: value for name, value in query.items() if value is not None}
        async with self._session.get(next(self._urls) + path, params=params) as response:
            response.raise_for_status()
            return msgspec.json.decode(await response.read(), type=Page[kind])

    async def read_all(self, path: str, kind: type[T]) -> list[T]:
        items: list[T] = []
        cursor = None
        while True:
            page = await self.page(path, kind, after=cursor, limit=PAGE)
            items += page.data
            cursor = page.next_cursor
            if cursor is None or not page.data:
                return items

    async def listing(self) -> Listing:
        return Listing(
            orders=await self.read_all("/v1/orders", Order),
            payments=await self.read_all("/v1/payments", Payment),
            refunds=await self.read_all("/v1/refunds", Refund),
            events=await self.read_all("/v1/events", Event),
        )

    async def wait_until_ended(self, patience: float) -> None:
        """Return once nothing is pending, or after `patience` seconds: the audit names the rest."""
        give_up = time.monotonic() + patience
        while time.monotonic() < give_up:
            if not (await self.page("/v1/orders", Order, status="pending", limit=1)).data:
                return
            await asyncio.sleep(0.1)

    async def audit(
        self, reader: "FeedReader | None" = None, patience: float = 30
    ) -> tuple[Listing, list[Breach]]:
        """Let every order end, then check the six promises."""
        await self.wait_until_ended(patience)
        listing = await self.listing()
        live = await reader.finish() if reader else None
        return listing, audit(self.history, listing, live)

    async def _change(self, path: str, body: dict[str, object]) -> Answer:
        answer = await self._post(path, body)
        if answer.ok:
            self.history.told(msgspec.convert(answer.body, Order))
        return answer

    async def _send_money(self, path: str, reference: str, **fields: object) -> Answer:
        provider = str(fields.pop("provider", PROVIDER))
        answer = await self._post(path, {"provider": provider, "reference": reference, **fields})
        if answer.ok:
            order = msgspec.convert(answer.body["order"], Order)
            self.history.told(order, msgspec.convert(answer.body["payment"], Payment))
        elif answer.refused:
            self.history.refused.add((provider, reference))
        else:
            self.history.unknown.add((provider, reference))
        return answer

    async def _post(self, path: str, body: dict[str, object], method: str = "POST") -> Answer:
        async with self._turns:
            return await self._send(method, next(self._urls) + path, body)

    async def _send(self, method: str, url: str, body: dict[str, object]) -> Answer:
        data = msgspec.json.encode(body)
        headers = {"Content-Type": "application/json"}
        try:
            async with self._session.request(method, url, data=data, headers=headers) as reply:
                raw = await reply.read()
            answer = Answer(reply.status, msgspec.json.decode(raw) if reply.status < 500 else {})
        except (aiohttp.ClientError, TimeoutError):
            answer = Answer(NO_REPLY, {})
        self.statuses[answer.status] += 1
        if answer.refused and "order" in answer.body:
            self.history.told(msgspec.convert(answer.body["order"], Order))
        return answer


def _terms(deadline: datetime | float) -> dict[str, object]:
    name = "expires_at" if isinstance(deadline, datetime) else "expires_in"
    return {"amount": PRICE, "currency": "USD", name: deadline}


class FeedReader:
    """Follows the feed from its start, as a shop would, and never goes back."""

    def __init__(self, shop: Shop) -> None:
        self.events: list[Event] = []
        self._shop = shop
        self._finishing = False
        self._task = asyncio.create_task(self._follow())

    @classmethod
    @asynccontextmanager
    async def following(cls, shop: Shop) -> AsyncIterator[Self]:
        reader = cls(shop)
        try:
            yield reader
        finally:
            reader._task.cancel()
            await asyncio.wait([reader._task])

    async def finish(self, patience: float = 60) -> list[Event]:
        """Read on to the feed's present end, and return all that was seen."""
        self._finishing = True
        await asyncio.wait_for(self._task, patience)
        return self.events

    async def _follow(self) -> None:
        cursor = None
        while True:
            # Only a poll that began after the last write may conclude that nothing is left.
            last_poll = self._finishing
            wait = 0 if last_poll else 1
            try:
                page = await self._shop.page(
                    "/v1/events", Event, after=cursor, limit=PAGE, wait=wait
                )
            except (aiohttp.ClientError, TimeoutError) as error:
                if isinstance(error, aiohttp.ClientResponseError) and error.status < 500:
                    raise
                await asyncio.sleep(0.1)
                continue
            self.events += page.data
            cursor = page.next_cursor
            if last_poll and not page.data:
                return
