"""RocketMQ's older protocol, for tests to create topics, send and read with none of our code."""

import json
import socket
import struct

SEND, PULL, CREATE_TOPIC, CONFIGURE, GET_ROUTE, CREATE_GROUP = 10, 11, 17, 25, 105, 200
OK, NO_TOPIC, NOTHING_NEW = 0, 17, 19

_BEFORE_BODY = 84  # bytes of a stored message, between IPv4 hosts
_POSITION = 28


def ask(port, code, body=b"", accept=(OK,), **fields):
    """Return the answer's code and body."""
    fields = {name: str(value) for name, value in fields.items()}
    header = {"code": code, "language": "PYTHON", "version": 453, "extFields": fields}
    header = json.dumps(header).encode()
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        sizes = struct.pack(">II", 4 + len(header) + len(body), len(header))
        connection.sendall(sizes + header + body)
        with connection.makefile("rb") as reader:
            size, header_size = struct.unpack(">II", reader.read(8))
            answer = json.loads(reader.read(header_size))
            body = reader.read(size - 4 - header_size)
    if answer["code"] not in accept:
        raise RuntimeError(f"RocketMQ refused request {code}: {answer}")
    return answer["code"], body


def pack_properties(properties):
    return "".join(f"{name}\x01{value}\x02" for name, value in properties.items())


def unpack_messages(data):
    """Yield each message's position in the broker's log, its body and its properties."""
    while data:
        (size,) = struct.unpack_from(">I", data)
        (position,) = struct.unpack_from(">Q", data, _POSITION)
        (body_size,) = struct.unpack_from(">I", data, _BEFORE_BODY)
        rest, data = data[_BEFORE_BODY + 4 : size], data[size:]
        body, topic_size = rest[:body_size], rest[body_size]
        pairs = rest[body_size + 1 + topic_size + 2 :].decode().split("\x02")
        yield position, body, dict(pair.split("\x01", 1) for pair in pairs if pair)
