"""orderclock inside the test's process, on a movable clock, and seen only through HTTP."""

from contextlib import AsyncExitStack
from functools import partial

import httpx

from app.api.apps import api_app
from app.kit import metrics
from app.kit.loops import running
from app.monitoring.heartbeat import Heartbeat
from app.service import open_service
from app.upkeep.audit import audit
from tests.support.calls import TERMS, ok
from tests.support.clock import MovableClock
from tests.support.inprocess import execute, settings_for
from tests.support.processes import API_KEY
from tests.support.waiting import eventually

HOLD = 900  # seconds: the default, so no order is due until a test moves the clock


class Installation:
    """Its processes share a database and a clock. Requests go to the one that started first."""

    def __init__(self, stack, database_url):
        self.clock = MovableClock()
        self.client = self.service = None
        self._stack, self._database_url = stack, database_url
        self._workers, self._settings = [], {}

    async def start(self, role="serve", stack=None, without=(), plug=None, **settings):
        """A process runs until the test ends, or until the `stack` that it is given is closed.

        One whose `plug` is pulled first gets to write nothing more, as if it had been killed.
        """
        enter = (stack or self._stack).enter_async_context
        given = settings_for(self._database_url, api_keys=[API_KEY], timer="heap", **settings)
        wrap = partial(self.clock.on, plug=plug)
        service = await enter(open_service(given, wrap=wrap, clock=self.clock))
        await service.announce_parties(is_worker=role != "api")
        loops = service.api_loops() if role == "api" else service.worker_loops()
        loops += [] if role == "worker" else [service.keyring]
        parties = [*service.parties, *(each.id for each in service.receivers)]
        lateness = {"lateness": metrics.lateness.unreported}
        service.trust.steady = self.clock
        heartbeat = Heartbeat(
            service.database, role, lateness, parties=parties, trust=service.trust
        )
        supervisor = await enter(
            running([each for each in (*loops, heartbeat) if each.name not in without])
        )
        if role != "api":
            self._workers.append(service)
            (stack or self._stack).callback(self._workers.remove, service)
        if self.client is None:
            self._settings = settings
            client = httpx.AsyncClient(
                transport=httpx.ASGITransport(api_app(service, supervisor)),
                base_url="http://orderclock.test",
                headers={"Authorization": f"Bearer {API_KEY}"},
            )
            self.client, self.service = await enter(client), service
        return self

    async def get(self, path, **query):
        return ok(await self.client.get(f"/v1/{path}", params=query))

    async def post(self, path, expected=200, /, **body):
        return ok(await self.client.post(f"/v1/{path}", json=body), expected)

    async def listed(self, path, **query):
        return (await self.get(path, limit=1000, **query))["data"]

    async def create(self, *ids, **fields):
        await self.post("orders/batch", orders=[{"id": id_, **TERMS, **fields} for id_ in ids])
        return list(ids)

    async def register(self, order_id, provider, reference):
        path = f"orders/{order_id}/attempts"
        return await self.post(path, 201, provider=provider, reference=reference)

    async def checkouts(self, fake, provider, *ids, **fields):
        """Create orders, each with a checkout at the fake provider. Return those."""
        await self.create(*ids, currency="CNY", **fields)
        opened = [fake.open(provider, id_, TERMS["amount"], "CNY") for id_ in ids]
        for each in opened:
            await self.register(each.order_id, provider, each.reference)
        return opened

    async def call_back(self, fake, checkout):
        for headers, body in fake.callbacks_for(checkout):
            path = f"/v1/providers/{checkout.provider}"
            assert (await self.client.post(path, headers=headers, content=body)).status_code == 200
        await self.looked_up()

    async def deliver(self, events):
        """Send callbacks from the fake provider's outbox."""
        for dialect, event in events:
            headers, body = dialect.sign_callback(event)
            path = f"/v1/providers/{dialect.name}"
            reply = await self.client.post(path, headers=headers, content=body)
            assert dialect.is_acknowledged(reply.status_code, reply.content), reply.text
        await self.looked_up()

    async def looked_up(self):
        """Wait for the look-ups that callbacks have asked for, and cut their rests short."""

        async def none_waits():
            free = "leased_by IS NULL AND hints > 0"
            await self.execute(f"UPDATE look_ups SET next_at = 0, not_before = 0 WHERE {free}")
            for service in self._workers:
                for wake in service.on_hint:
                    wake()
            return not await self.execute("SELECT 1 FROM look_ups WHERE hints > 0")

        if await self.execute("SELECT 1 FROM look_ups WHERE hints > 0"):
            async with AsyncExitStack() as meanwhile:
                if not self._workers:
                    await self.start("worker", meanwhile, **self._settings)
                await eventually(none_waits, 30)

    async def order(self, order_id):
        return await self.get(f"orders/{order_id}")

    async def history(self, order_id):
        return await self.get(f"orders/{order_id}/history")

    async def event_types(self, order_id):
        return [event["type"] for event in await self.listed("events", order_id=order_id)]

    async def warnings(self):
        return {each["code"]: each["message"] for each in (await self.get("stats"))["warnings"]}

    async def ended(self, *ids, seconds=15):
        """Wait for orders to end, and return them."""

        async def none_is_pending():
            pending = await self.listed("orders", status="pending")
            return not {order["id"] for order in pending}.intersection(ids)

        await eventually(none_is_pending, seconds)
        return [await self.order(id_) for id_ in ids]

    async def held(self, held_by, count, with_error=False):
        """Wait until so many orders are held for a reason, and return their entries."""

        async def entries():
            found = await self.listed("held-orders", held_by=held_by)
            found = [each for each in found if each["last_error"] or not with_error]
            return len(found) == count and [found]

        return (await eventually(entries, 15))[0]

    async def told(self, order_id, type_):
        """Wait for an order's events of a type, and return them."""
        return await eventually(lambda: self.listed("events", order_id=order_id, type=type_), 15)

    async def warned(self, code):
        async def message():
            return (await self.warnings()).get(code)

        return await eventually(message, 15)

    async def breaches(self):
        return [each.problem for each in (await audit(self.service.database)).breaches]

    async def execute(self, text, **values):
        return await execute(self.service, text, **values)

    async def refuse_writes(self, condition):
        """Have the database refuse to update orders that match. Return what mends that."""
        head = f"CREATE TRIGGER broken BEFORE UPDATE ON orders FOR EACH ROW WHEN ({condition})"
        if self._database_url.startswith("sqlite"):
            await self.execute(f"{head} BEGIN SELECT RAISE(ABORT, 'bad row'); END")
            return lambda: self.execute("DROP TRIGGER broken")
        fail = "RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'bad row'; END $$"
        await self.execute(f"CREATE FUNCTION fail() {fail}")
        await self.execute(f"{head} EXECUTE FUNCTION fail()")
        return lambda: self.execute("DROP TRIGGER broken ON orders")
