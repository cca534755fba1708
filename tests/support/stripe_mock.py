"""Stripe's own mock, which checks a request against Stripe's OpenAPI spec. It keeps no state."""

import socket
from pathlib import Path

from tests.support.servers import Child, find_program, free_port


class StripeMock(Child):
    def __init__(self, directory):
        super().__init__(Path(directory) / "stripe-mock.log")
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        # Without both addresses, it listens on every interface for the other protocol.
        http, https = f"127.0.0.1:{self.port}", f"127.0.0.1:{free_port()}"
        self._spawn([find_program("stripe-mock"), "-http-addr", http, "-https-addr", https])
        self._wait_until(self._listens)
        return self

    def __exit__(self, *_):
        self.kill()

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
