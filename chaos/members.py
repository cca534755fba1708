"""One API or worker, with a network and a clock of its own that can go wrong."""

import os
import re
import signal
import struct
from collections.abc import Mapping
from contextlib import ExitStack
from multiprocessing import forkserver
from pathlib import Path
from typing import Literal
from unittest.mock import patch

from tests.support.forking import PRELOADED
from tests.support.processes import ORDERCLOCK, ForkedProcess, Process, clean_environment
from tests.support.proxy import Proxy
from tests.support.servers import ROOT, free_port

Role = Literal["api", "worker"]

SKEW = Path(__file__).parent / "skew"


def start_fork_server(source: Path) -> None:
    """Import a copy of app/ once. Importing it at each restart would take a quarter of the CPU."""
    forkserver.set_forkserver_preload(PRELOADED)
    path = os.pathsep.join(map(str, (SKEW, source, ROOT)))
    with patch.dict(os.environ, PYTHONPATH=path, PYTHONSAFEPATH="1", PYTHONUNBUFFERED="1"):
        forkserver.ensure_running()


class Member:
    """It runs the code in the folder `release`, or else is a fork of the fork server.

    An elder is never restarted, since a restart would hide a leak from the gauges.
    """

    def __init__(
        self,
        stack: ExitStack,
        directory: Path,
        role: Role,
        name: str,
        release: Path | None,
        settings: Mapping[str, str],
    ) -> None:
        self.role = role
        self.name = name
        self.is_elder = name.endswith("-1")
        self.is_release = release is not None
        self.should_run = False
        self.log = directory / f"{self.name}.log"
        self.proxies: dict[str, list[Proxy]] = {"database": [], "Redis": []}
        self._stack = stack
        self._skew_file = directory / f"{self.name}.skew"
        self._skew_file.write_bytes(struct.pack("d", 0))

        own = {"database_url": self._through_proxies("database", settings["database_url"])}
        # Sentinels and Cluster nodes hand out the servers' own addresses, which bypass a proxy.
        if settings["redis_url"].startswith("redis://"):
            own["redis_url"] = self._through_proxies("Redis", settings["redis_url"])
        self._environment = {
            **clean_environment(),
            "PYTHONUNBUFFERED": "1",
            "PYTHONDONTWRITEBYTECODE": "",  # or each restart compiles everything again
            "CHAOS_SKEW_FILE": str(self._skew_file),
            **{f"ORDERCLOCK_{name.upper()}": it for name, it in {**settings, **own}.items()},
        }
        port = free_port()
        command, options = [role, "--port", port], {"port": port, "log": self.log}
        if release:
            self._environment["PYTHONPATH"] = os.pathsep.join(map(str, (SKEW, release)))
            self.process = Process(
                [*ORDERCLOCK, *command], environment=self._environment, **options
            )
        else:
            self.process = ForkedProcess(command, environment=self._environment, **options)
        stack.callback(self.process.__exit__)

    def start(self) -> None:
        self.process.launch()
        self.process.wait_until_healthy()
        self.should_run = True

    def send(self, number: signal.Signals) -> None:
        """Signal it without waiting, from any thread."""
        if number in (signal.SIGKILL, signal.SIGTERM):
            self.should_run = False
        if self.process.running:
            os.kill(self.process.pid, number)

    def skew_clock(self, seconds: float) -> None:
        with self._skew_file.open("r+b") as file:  # in place: the process has it mapped
            file.write(struct.pack("d", seconds))

    def _through_proxies(self, server: str, url: str) -> str:
        def reroute(address: re.Match[str]) -> str:
            proxy = self._stack.enter_context(Proxy(int(address[1])))
            self.proxies[server].append(proxy)
            return f"127.0.0.1:{proxy.port}"

        return re.sub(r"127\.0\.0\.1:(\d+)", reroute, url)
