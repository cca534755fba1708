"""The shop's confirm hook, with its own ledger of money that it takes and may never report."""

import threading
from collections import Counter, defaultdict
from datetime import UTC, datetime
from random import Random

from aiohttp import web

from tests.support.cross_checks import Charge
from tests.support.receiver import Received, Receiver

PROVIDER = "voucher"
CHANCE_OF_WAIT = 0.05
MOST_WAITS = 2  # for one order, or among very many the shop itself would make one look forgotten


class ConfirmHook:
    def __init__(self, receiver: Receiver, seed: int) -> None:
        self.receiver = receiver
        self.ledger: dict[str, Charge] = {}  # by order id
        self.said_unpaid: dict[str, list[datetime]] = defaultdict(list)
        self.said_paid: set[str] = set()
        self.taken_while_down = 0
        self.requests = 0
        self.refusing = False
        self._waits: Counter[str] = Counter()
        self._random = Random(f"hook {seed}")
        self._lock = threading.Lock()  # stands for the shop's transaction
        receiver.answer = self._answer  # type: ignore[assignment]  # it has no annotations

    def take_payment(self, order_id: str, amount: int, is_up: bool) -> Charge | None:
        """Take the money, unless the hook has answered `unpaid` for the order."""
        with self._lock:
            if order_id in self.said_unpaid:
                return None
            self.ledger[order_id] = (PROVIDER, f"{order_id}-voucher", order_id, amount, "USD")
            self.taken_while_down += not is_up
            return self.ledger[order_id]

    def _answer(self, received: Received) -> web.Response:
        self.receiver.received.clear()
        self.requests += 1
        if self.refusing:
            return web.Response(status=503)
        with self._lock:
            entries = [self._entry(order["id"]) for order in received.body["orders"]]
        return web.json_response({"orders": entries})

    def _entry(self, order_id: str) -> dict[str, object]:
        if self._random.random() < CHANCE_OF_WAIT and self._waits[order_id] < MOST_WAITS:
            self._waits[order_id] += 1
            return {"id": order_id, "status": "wait"}
        if charge := self.ledger.get(order_id):
            self.said_paid.add(order_id)
            names = ("provider", "reference", "id", "amount", "currency")
            return {"status": "paid", **dict(zip(names, charge, strict=True))}
        self.said_unpaid[order_id].append(datetime.now(UTC))
        return {"id": order_id, "status": "unpaid"}
