"""The one interface that every provider's adapter offers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

from aiohttp import ClientSession

from app.orders.models import Answer, Attempt, Hint, Notice, Order
from app.orders.refund_calls import RefundNews, RefundOrder
from app.outbound.calls import CallFailed


class NoAnswer(CallFailed):
    """The provider said nothing that can be acted on."""


class UnreadablePayment(NoAnswer):
    """The provider says that it has taken money, and not how much or under what name."""


class Throttled(CallFailed):
    """The provider has had too many calls. It is no NoAnswer, so that no second call follows."""

    def __init__(self, cause: str, retry_after: int = 0) -> None:
        super().__init__(cause, "throttled", retry_after)


class NotAuthentic(Exception):
    """A callback is not signed by the provider, is too old, or is for another account."""


class SignatureProbe(NotAuthentic):
    """The provider is testing that a bad signature is refused. Nothing is wrong."""


class NoHint(Exception):
    """An unsigned callback names no payment. Anyone can have sent it, so nobody is warned."""


class NotOurs(Exception):
    """An authentic callback is for a mode or an account that suggests a mistake in the settings.

    It is acknowledged and records nothing, and the operator is warned.
    """


class Malformed(Exception):
    """An authentic callback lacks something that it must have."""


class MalformedPayment(Malformed):
    """What it lacks is a fact about money that was paid."""


class Callback(NamedTuple):
    """How the API's page describes a provider's route."""

    summary: str
    description: str
    media_type: str = "application/json"


class Advice(NamedTuple):
    """What `doctor` warns of."""

    subject: str
    detail: str
    remedy: str


class Closer(ABC):
    @abstractmethod
    async def close(self, http: ClientSession, order: Order, attempt: Attempt) -> Answer:
        """Stop an attempt from taking money, or find that it has. Safe to call again.

        A close that is refused for a checkout which could be closed is a NoAnswer, and not `open`.
        The caller limits the time.
        """


class Provider(Closer):
    name: ClassVar[str]
    acknowledgement: ClassVar[tuple[str, bytes]]  # the media type and body that accept a callback
    callback: ClassVar[Callback]
    can_close: bool  # whether the settings allow calls to the provider
    takes_callbacks = True  # and its callbacks to be verified
    sends_hints: ClassVar[bool] = False  # so `look_up` is needed
    has_aliases: ClassVar[bool] = False  # a shop sees several ids of one payment

    @classmethod
    @abstractmethod
    def if_set_up(cls, settings: Any) -> Self | None:
        """Return the adapter, if the settings turn it on."""

    @abstractmethod
    async def try_key(self, http: ClientSession) -> str:
        """Make a call that changes nothing, and return the key's mode in words, or raise."""

    def advice(self) -> list[Advice]:
        return []

    @abstractmethod
    async def find_refunds(self, http: ClientSession, order: RefundOrder) -> RefundNews:
        """Return what has gone back of the payment: at least whatever was sent under the key."""

    @abstractmethod
    async def send_refund(self, http: ClientSession, order: RefundOrder) -> RefundNews:
        """Raise RefundRefused only if it is sure that no money has moved. Safe to call again."""

    @abstractmethod
    def read_callback(self, headers: Mapping[str, str], body: bytes) -> Notice | Hint | None:
        """Return what a callback says once it is verified, or else the payment that it names.

        Header names are lower case.
        """

    async def look_up(self, http: ClientSession, hint: Hint) -> Notice | None:
        """Read a payment and change nothing. Return None if there is no news, or no such one."""
        return None
