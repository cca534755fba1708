import pytest
from aiohttp import web

from tests.support.receiver import Receiver
from tests.support.releases import RELEASES, installed


@pytest.fixture(scope="session", params=RELEASES)
def version(request):
    return request.param


@pytest.fixture(scope="session")
def release(version):
    """The folder of each release, installed from its commit."""
    return installed(version)


@pytest.fixture
def shop():
    with Receiver() as receiver:
        yield Shop(receiver)


class Shop:
    """A confirm hook. It says `unpaid`, unless `says` has another entry for the order."""

    def __init__(self, receiver):
        self.url, self.says, self.is_down = receiver.url, {}, False
        self.asked = receiver.received
        receiver.answer = self._answer

    def _answer(self, received):
        ids = [order["id"] for order in received.body["orders"]]
        entries = [{"id": id_, "status": "unpaid"} | self.says.get(id_, {}) for id_ in ids]
        return web.json_response({"orders": entries}, status=503 if self.is_down else 200)
