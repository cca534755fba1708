"""The two clients. They have the same routes, and differ only in how they wait."""

from typing import Any, Generic, Self

import httpx

from orderclock_client import routes
from orderclock_client.binding import Mode
from orderclock_client.senders import Async, Sync


class _Client(Generic[Mode]):
    def __init__(
        self,
        url: str,
        key: str,
        *,
        timeout: float = 15,
        retries: int = 3,
        max_wait: float = 10,
        **httpx_options: Any,
    ) -> None:
        """`timeout` is for each try, and `max_wait` for all the waits between one call's tries."""
        if not url.lower().startswith(("http://", "https://")):
            raise ValueError("url must start with http:// or https://")
        # A key that was read from a file ends with a line break.
        if not (key := key.strip()):
            raise ValueError("key is empty: give one of ORDERCLOCK_API_KEYS")
        headers = {**httpx_options.pop("headers", {}), "Authorization": f"Bearer {key}"}
        options = {"base_url": url, "headers": headers, **httpx_options}
        self._sender = sender = self._make_sender(options, timeout, retries, max_wait)

        self.orders = routes.Orders(sender)
        self.payments = routes.Payments(sender)
        self.refunds = routes.Refunds(sender)
        self.attempts = routes.Attempts(sender)
        self.reminders = routes.Reminders(sender)
        self.events = routes.Events(sender)
        self.deliveries = routes.Deliveries(sender)
        self.receivers = routes.Receivers(sender)
        self.reports = routes.Reports(sender)
        self.exports = routes.Exports(sender)
        self.pause = routes.Pause(sender)
        self.activity = routes.Activity(sender)
        self.sweeps = routes.Sweeps(sender)

    def _make_sender(self, options: dict[str, Any], *limits: Any) -> Mode:
        raise NotImplementedError


class Client(_Client[Sync]):
    """Make one and keep it. Threads may share it."""

    def _make_sender(self, options: dict[str, Any], *limits: Any) -> Sync:
        return Sync(httpx.Client(**options), *limits)

    def close(self) -> None:
        self._sender.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Client[Async]):
    """Make one for each event loop, and keep it."""

    def _make_sender(self, options: dict[str, Any], *limits: Any) -> Async:
        return Async(httpx.AsyncClient(**options), *limits)

    async def aclose(self) -> None:
        await self._sender.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
