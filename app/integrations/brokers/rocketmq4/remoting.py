"""RocketMQ 4's protocol: requests with a JSON header, many at once on one connection."""

import asyncio
import hmac
import itertools
import struct
from base64 import b64encode
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import msgspec

from app.integrations.brokers.base import BrokerDown
from app.integrations.brokers.rocketmq.address import Address

SEND, PULL, READ_OFFSET, SAVE_OFFSET, HEARTBEAT, MEMBERS, ROUTE = 10, 11, 14, 15, 34, 38, 105
OK, NO_TOPIC, NOTHING_NEW, NOTHING_FOR_US, OFFSET_MOVED, NO_OFFSET = 0, 17, 19, 20, 21, 22
CALL_SECONDS = 3.0

_VERSION = 407  # 4.9.7
_IS_ANSWER = 1
_SIZES = struct.Struct(">II")
_STORED = struct.Struct(">I16xQ8xI")  # a message's size, its offset in its queue, and its flags
_BEFORE_BODY, _IPV6_HOSTS = 84, (0x10, 0x20)  # each such flag adds 12 bytes


class Answer(NamedTuple):
    code: int
    fields: dict[str, str]
    body: bytes


class _Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.writer = writer
        self.waiting: dict[int, asyncio.Future[tuple[dict[str, Any], bytes]]] = {}
        self.reading = asyncio.create_task(self._read(reader))

    async def _read(self, reader: asyncio.StreamReader) -> None:
        try:
            while True:
                size, header_size = _SIZES.unpack(await reader.readexactly(_SIZES.size))
                frame = await reader.readexactly(size - 4)
                header = msgspec.json.decode(frame[:header_size])
                future = self.waiting.get(header["opaque"])
                if header["flag"] & _IS_ANSWER and future and not future.done():
                    future.set_result((header, frame[header_size:]))
        except (OSError, EOFError, ValueError, KeyError, TypeError):
            pass  # it has gone, or speaks another protocol
        finally:
            self.writer.close()
            for future in (each for each in self.waiting.values() if not each.done()):
                future.set_exception(ConnectionError("it hung up"))


class Remoting:
    """Every call is bounded in time, and fails as BrokerDown. A `server` is a host and port."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._connections: dict[str, _Connection] = {}
        self._connecting = asyncio.Lock()
        self._numbers = itertools.cycle(range(1, 2**20))

    async def ask(
        self,
        server: str,
        code: int,
        fields: dict[str, object],
        body: bytes = b"",
        accept: Collection[int] = (OK,),
        seconds: float = CALL_SECONDS,
    ) -> Answer:
        try:
            async with asyncio.timeout(seconds):
                header, answer = await self._exchange(
                    server, code, self._signed(fields, body), body
                )
        except OSError as error:
            if broken := self._connections.pop(server, None):
                broken.reading.cancel()
            cause = str(error) or "no answer in time"
            raise BrokerDown(f"RocketMQ at {server} failed: {cause}") from None
        if header["code"] not in accept:
            # A refused login's message would repeat the access key.
            remark = str(header.get("remark", header["code"]))
            cause = "it refused the login" if "AclException" in remark else remark[:200]
            raise BrokerDown(f"RocketMQ at {server} failed: {cause}")
        return Answer(header["code"], header.get("extFields", {}), answer)

    async def close(self) -> None:
        readers = [each.reading for each in self._connections.values()]
        self._connections = {}
        for each in readers:
            each.cancel()
        await asyncio.gather(*readers, return_exceptions=True)

    async def _exchange(
        self, server: str, code: int, fields: dict[str, str], body: bytes
    ) -> tuple[dict[str, Any], bytes]:
        connection, number = await self._connect(server), next(self._numbers)
        about = {"code": code, "language": "PYTHON", "version": _VERSION, "opaque": number}
        header = msgspec.json.encode({**about, "extFields": fields})
        connection.waiting[number] = asyncio.get_running_loop().create_future()
        try:
            sizes = _SIZES.pack(4 + len(header) + len(body), len(header))
            connection.writer.write(sizes + header + body)
            return await connection.waiting[number]
        finally:
            del connection.waiting[number]

    async def _connect(self, server: str) -> _Connection:
        async with self._connecting:
            if server not in self._connections or self._connections[server].reading.done():
                host, _, port = server.rpartition(":")
                streams = await asyncio.open_connection(host.strip("[]"), int(port))
                self._connections[server] = _Connection(*streams)
            return self._connections[server]

    def _signed(self, fields: dict[str, object], body: bytes) -> dict[str, str]:
        """The signature covers the fields' values, in the order of their names, and the body."""
        text = {name: str(value) for name, value in fields.items()}
        if key := self._address.access_key:
            text["AccessKey"] = key
            content = "".join(text[name] for name in sorted(text)).encode() + body
            signature = hmac.digest(self._address.secret.encode(), content, "sha1")
            text["Signature"] = b64encode(signature).decode()
        return text


def stored_messages(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the offset and the body of each message that a pull has brought."""
    start = 0
    while start < len(data):
        size, offset, flags = _STORED.unpack_from(data, start)
        at = start + _BEFORE_BODY + sum(12 for flag in _IPV6_HOSTS if flags & flag)
        yield offset, data[at + 4 : at + 4 + int.from_bytes(data[at : at + 4])]
        start += size
