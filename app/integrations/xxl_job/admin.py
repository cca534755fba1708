"""Calls to XXL-JOB's admin: staying registered, and reporting results."""

import asyncio
from collections import deque
from itertools import islice

import aiohttp
import msgspec
import structlog
from msgspec import Struct

from app.integrations.xxl_job.messages import APP_HEADER, SUCCEEDED, TOKEN_HEADER, Result
from app.integrations.xxl_job.settings import ExecutorSettings
from app.kit.errors import Outage
from app.kit.loops import Every, Loop
from app.outbound.http import Outbound, describe, read_at_most

log = structlog.get_logger()

CALL_SECONDS = 3
RENEW_SECONDS = 30.0  # the admin forgets an executor after 90
MOST_UNSENT = 10_000
RESULTS_A_CALL = 100


class _Answer(Struct):
    code: int
    msg: str | None = None


class Admins:
    """The admins of a cluster share one database, so telling any of them is enough."""

    def __init__(self, settings: ExecutorSettings) -> None:
        self._urls = list(settings.admin_urls)
        self._token = settings.access_token
        self._headers = {TOKEN_HEADER: self._token, APP_HEADER: settings.app_name}
        self._outbound = Outbound()

    async def tell(self, action: str, body: object) -> None:
        """Try each in turn. One that fails goes to the back, so the next call won't wait for it."""
        failures = []
        for url in self._urls[:]:
            if not (failure := await self._post(f"{url}/api/{action}", body)):
                return
            failures.append(f"{url}: {failure}")
            self._urls.remove(url)
            self._urls.append(url)
        raise Outage(f"no XXL-JOB admin took the {action} ({'; '.join(failures)})")

    async def aclose(self) -> None:
        await self._outbound.close()

    async def _post(self, url: str, body: object) -> str | None:
        """Say what went wrong, if anything did."""
        try:
            async with (
                asyncio.timeout(CALL_SECONDS),
                self._outbound.session.post(
                    url,
                    json=msgspec.to_builtins(body),
                    headers=self._headers,
                    allow_redirects=False,  # the token would go along
                ) as response,
            ):
                if response.status != 200:
                    return f"HTTP {response.status}: check the URL and its path"
                raw = await read_at_most(response)
        except (aiohttp.ClientError, OSError, UnicodeError) as error:
            return describe(error)
        try:
            answer = msgspec.json.decode(raw or b"", type=_Answer)
        except (ValueError, RecursionError):
            return "the answer is not an admin's: check the URL and its path"
        if answer.code == SUCCEEDED:
            return None
        return f"refused: {(answer.msg or 'no reason').replace(self._token, '***')[:200]}"


class Registration(Loop):
    def __init__(self, admins: Admins, app_name: str, address: str) -> None:
        super().__init__("xxl-job-registration")
        self._admins = admins
        self._body = {
            "registryGroup": "EXECUTOR",
            "registryKey": app_name,
            "registryValue": address,
        }

    async def run_once(self) -> float:
        await self._admins.tell("registry", self._body)
        return RENEW_SECONDS

    async def finish(self) -> None:
        await self._admins.tell("registryRemove", self._body)


class Callbacks(Loop):
    """Keeps each result until an admin has taken it. The admin ignores a repeat."""

    def __init__(self, admins: Admins) -> None:
        super().__init__("xxl-job-callbacks")
        self.wrapped = False  # in an object, as the admins want that call /trigger
        self.unsent: deque[Result] = deque()
        self._admins = admins
        self._time_to_warn = Every(60)

    def add(self, result: Result) -> None:
        if len(self.unsent) < MOST_UNSENT:
            self.unsent.append(result)
            self.wakeup.wake()
        elif self._time_to_warn():
            log.warning("dropping results, since no XXL-JOB admin takes them", kept=MOST_UNSENT)

    async def run_once(self) -> float:
        if results := list(islice(self.unsent, RESULTS_A_CALL)):
            body = {"callbackList": results} if self.wrapped else results
            await self._admins.tell("callback", body)
            for _ in results:
                self.unsent.popleft()
        return 0 if self.unsent else 10

    async def finish(self) -> None:
        while self.unsent:
            await self.run_once()
