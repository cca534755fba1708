"""RocketMQ URLs: where the proxy is, how to log in to it, and how timers wait there."""

import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

DEFAULT_PORT, NAME_SERVER_PORT = 8081, 9876

_FORMS = (
    "write rocketmq://host:8081 with the proxy's gRPC port, or rocketmqs:// for TLS, "
    "or rocketmq4://host:9876 with version 4's name server, "
    "and any ACCESS_KEY:SECRET@ before the host, percent-encoded"
)
_OPTIONS = {  # what each must match, and what to say if it doesn't
    "topic": (r"[A-Za-z0-9_-]{1,120}", "up to 120 letters, digits, _ and -"),
    "delays": (r"timed|levels", "timed or levels"),
    "longest_delay": (r"[1-9][0-9]{0,7}", "a whole number of seconds, 1 or more"),
    "ca_file": (r"[^\0]+", "the path of a PEM file"),
    "namespace": (r"[A-Za-z0-9_.-]{1,120}", "up to 120 letters, digits, _ . and -"),
}


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    tls: bool
    ca_file: str | None
    access_key: str = field(repr=False)
    secret: str = field(repr=False)
    topic: str
    levels: bool
    longest_delay_ms: int
    namespace: str = ""


def is_version_4(url: str) -> bool:
    return url.lower().startswith("rocketmq4:")


def check_rocketmq_url(url: str) -> str:
    parse_address(url)
    return url


def parse_address(url: str) -> Address:
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
    except ValueError:
        # Not the library's message: in a mangled URL, the "port" can be the secret.
        raise ValueError(_FORMS) from None
    access_key, secret = unquote(parts.username or ""), unquote(parts.password or "")
    if (
        parts.scheme not in ("rocketmq", "rocketmqs", "rocketmq4")
        or not re.fullmatch(r"[a-z0-9_.:-]+", host)
        or port == 0
        or parts.path not in ("", "/")
        or parts.fragment
        or not re.fullmatch(r"[!-~]*", access_key)  # it goes in a header
        or bool(access_key) != bool(secret)
    ):
        raise ValueError(_FORMS)
    options = _read_options(parts.query)
    tls = parts.scheme == "rocketmqs"
    if "ca_file" in options and not tls:
        raise ValueError("ca_file is for TLS: write rocketmqs://")
    if parts.scheme == "rocketmq4" and ("namespace" in options or options.get("delays") == "timed"):
        raise ValueError("version 4 has no namespaces and no timed messages: remove that option")
    return Address(
        host=host,
        port=port or (NAME_SERVER_PORT if parts.scheme == "rocketmq4" else DEFAULT_PORT),
        tls=tls,
        ca_file=options.get("ca_file"),
        access_key=access_key,
        secret=secret,
        topic=options.get("topic", "orderclock-timers"),
        levels=options.get("delays") == "levels",
        longest_delay_ms=int(options.get("longest_delay", 12 * 3600)) * 1000,  # a proxy allows 24 h
        namespace=options.get("namespace", ""),
    )


def _read_options(query: str) -> dict[str, str]:
    options = dict(parse_qsl(query, keep_blank_values=True))
    for name, value in options.items():
        if name not in _OPTIONS:
            raise ValueError(f"has an unknown option: the options are {', '.join(_OPTIONS)}")
        pattern, advice = _OPTIONS[name]
        if not re.fullmatch(pattern, value):
            raise ValueError(f"its option {name} must be {advice}")
    return options
