"""A real orderclock for a shop's tests, under any test runner."""

import base64
import os
import re
import secrets
import shutil
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from orderclock_client.client import AsyncClient, Client
from orderclock_client.errors import OrderclockError
from orderclock_client.fields import Id
from orderclock_client.hooks import Hooks
from orderclock_client.results import Order

START_SECONDS = 60
POLL_SECONDS = 0.005

_GREETING = re.compile(r"orderclock is serving (http://[\d.:]+)\s")


class ServerError(OrderclockError):
    """The server for tests could not be found or started."""


class Server:
    """Runs `orderclock serve` on loopback with an empty database, inside a `with` block.

    Settings are the lower-case names of ORDERCLOCK_ variables, such as `confirm_url`.
    """

    url: str
    client: Client

    def __init__(self, command: str | os.PathLike[str] = "orderclock", **settings: object) -> None:
        self._command = os.fspath(command)
        defaults = {
            "timer": "heap",  # which needs no Redis
            "api_keys": secrets.token_hex(24),
            "webhook_secrets": "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode(),
        }
        self._settings = {name: _as_text(value) for name, value in defaults.items()}
        self._settings |= {n.lower(): _as_text(v) for n, v in settings.items() if v is not None}
        self.key = self._settings["api_keys"].split(",")[0]
        self.secret = self._settings["webhook_secrets"].split(",")[0]
        self.hooks = Hooks(self.secret)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            # In a folder of its own, the server finds neither the shop's .env nor its data.
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="orderclock-")))
            self._log = folder / "log"
            process = subprocess.Popen(
                [_find(self._command), "serve", "--host", "127.0.0.1", "--port", "0"],
                cwd=folder,
                env=_environment(self._settings),
                stdin=subprocess.DEVNULL,
                stdout=stack.enter_context(self._log.open("ab")),
                stderr=subprocess.STDOUT,
            )
            stack.callback(_stop, process)
            self.url = self._wait_for_url(process)
            self.client = stack.enter_context(Client(self.url, self.key, trust_env=False))
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def async_client(self) -> AsyncClient:
        return AsyncClient(self.url, self.key, trust_env=False)

    def time_out(self, order_id: Id, seconds: float = 10) -> Order:
        """Move an order's deadline to now, and return the order once it has ended."""
        orders = self.client.orders
        orders.update(order_id, expires_in=0)
        try:
            self.wait_until(lambda: orders.get(order_id).status != "pending", seconds)
        except TimeoutError:
            history = orders.history(order_id)
            raise TimeoutError(
                f"order {order_id} is still pending after {seconds} s: it is held by "
                f"`{history.held_by}` ({history.last_error or 'no call has failed'})"
            ) from None
        return orders.get(order_id)

    @staticmethod
    def wait_until(condition: Callable[[], object], seconds: float = 10) -> None:
        """Wait for something that follows a moment later, such as a webhook's effect."""
        give_up = time.monotonic() + seconds
        while not condition():
            if time.monotonic() > give_up:
                raise TimeoutError(f"the condition is still false after {seconds} s")
            time.sleep(POLL_SECONDS)

    def _wait_for_url(self, process: subprocess.Popen[bytes]) -> str:
        give_up = time.monotonic() + START_SECONDS
        while not (greeting := _GREETING.search(self.log)):
            if process.poll() is not None or time.monotonic() > give_up:
                raise ServerError(f"`{self._command} serve` did not start:\n{self.log}")
            time.sleep(POLL_SECONDS)
        return greeting[1]


def _find(command: str) -> Path:
    if not (found := shutil.which(command)):
        raise ServerError(
            f"the command {command!r} was not found. Install the orderclock server and put it on "
            "PATH, or give its path, as with pytest's --orderclock-command option."
        )
    return Path(found).absolute()


def _environment(settings: Mapping[str, str]) -> dict[str, str]:
    """The shop's own settings could point the tests at its real database."""
    inherited = {
        name: text
        for name, text in os.environ.items()
        if not name.upper().startswith(("ORDERCLOCK_", "PYTHON"))
    }
    return inherited | {f"ORDERCLOCK_{name.upper()}": text for name, text in settings.items()}


def _as_text(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Its data is about to be deleted, so there is nothing for a graceful stop to save."""
    process.kill()
    process.wait()
