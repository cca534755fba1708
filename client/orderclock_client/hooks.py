"""Verifies and answers what orderclock posts to a shop, in any web framework."""

import logging
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, Literal, Protocol, TypeVar

import msgspec
from standardwebhooks.webhooks import Webhook, WebhookVerificationError

from orderclock_client.errors import UnreadableMessage, VerificationError
from orderclock_client.results import Attempt, Event, OrderState, Result, decode

T = TypeVar("T")
Json = dict[str, Any]

log = logging.getLogger("orderclock_client")


class Headers(Protocol):
    def items(self) -> Iterable[tuple[str, str]]: ...


class Paid(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Money that the shop has taken, named as the shop would report it."""

    provider: str | None = None  # the close hook needs none, as it knows the attempt's
    reference: str
    amount: int
    currency: str
    paid_at: datetime | None = None

    def __post_init__(self) -> None:
        if type(self.amount) is not int:
            raise TypeError("amount must be an integer of minor units: write 1999 for 19.99")


ConfirmAnswer = Literal["unpaid", "wait"] | Paid | Sequence[Paid]
CloseAnswer = Literal["closed", "open", "processing"] | Paid


class ConfirmRequest(Result, frozen=True):
    orders: list[OrderState]


class CloseRequest(Result, frozen=True):
    order: OrderState
    attempt: Attempt


class Hooks:
    """Each method takes a request's raw body and its headers, and checks the signature first."""

    def __init__(self, secrets: str) -> None:
        """Give one secret, or several with commas between, as in ORDERCLOCK_WEBHOOK_SECRETS."""
        self._verifiers = [Webhook(each.strip()) for each in secrets.split(",") if each.strip()]
        if not self._verifiers:
            raise ValueError("secrets is empty: give one of ORDERCLOCK_WEBHOOK_SECRETS")

    def event(self, body: bytes, headers: Headers) -> Event:
        """Read a webhook."""
        return self._read(body, headers, Event)

    def confirm(
        self, body: bytes, headers: Headers, decide: Callable[[OrderState], ConfirmAnswer]
    ) -> Json:
        """Answer the confirm hook. An order for which `decide` fails is answered with `wait`."""
        entries: list[Json] = []
        for order in self._read(body, headers, ConfirmRequest).orders:
            with _waiting_on_failure(order, entries):
                entries += _confirm_entries(order, decide(order))
        return {"orders": entries}

    async def aconfirm(
        self,
        body: bytes,
        headers: Headers,
        decide: Callable[[OrderState], Awaitable[ConfirmAnswer]],
    ) -> Json:
        """Like `confirm`. The orders take turns, so `decide` may use one database session."""
        entries: list[Json] = []
        for order in self._read(body, headers, ConfirmRequest).orders:
            with _waiting_on_failure(order, entries):
                entries += _confirm_entries(order, await decide(order))
        return {"orders": entries}

    def close(
        self, body: bytes, headers: Headers, close: Callable[[OrderState, Attempt], CloseAnswer]
    ) -> Json:
        """Answer the close hook. A request is about one checkout, so a failure is just raised."""
        request = self._read(body, headers, CloseRequest)
        return _close_body(close(request.order, request.attempt))

    async def aclose(
        self,
        body: bytes,
        headers: Headers,
        close: Callable[[OrderState, Attempt], Awaitable[CloseAnswer]],
    ) -> Json:
        request = self._read(body, headers, CloseRequest)
        return _close_body(await close(request.order, request.attempt))

    def _read(self, body: bytes, headers: Headers, kind: type[T]) -> T:
        self._verify(body, dict(headers.items()))
        try:
            return decode(body, kind)
        except msgspec.DecodeError as error:
            raise UnreadableMessage(f"the body is no {kind.__name__}: {error}") from error

    def _verify(self, body: bytes, headers: dict[str, str]) -> None:
        for verifier in self._verifiers:
            try:
                verifier.verify(body, headers)
            # Older versions of the library raise ValueError for a malformed signature.
            except (WebhookVerificationError, ValueError) as error:
                failure = error
            else:
                return
        raise VerificationError(str(failure)) from failure


@contextmanager
def _waiting_on_failure(order: OrderState, entries: list[Json]) -> Iterator[None]:
    try:
        yield
    except Exception:
        log.exception("could not confirm order %s, so orderclock will ask again", order.id)
        entries.append({"id": order.id, "status": "wait"})


def _confirm_entries(order: OrderState, answer: ConfirmAnswer) -> list[Json]:
    if answer in ("unpaid", "wait"):
        return [{"id": order.id, "status": answer}]
    payments = answer if isinstance(answer, Sequence) else [answer]
    if not payments or not all(isinstance(each, Paid) and each.provider for each in payments):
        raise TypeError(f'answer "unpaid", "wait" or Paid with a provider, not {answer!r}')
    return [{"id": order.id, "status": "paid", **msgspec.to_builtins(each)} for each in payments]


def _close_body(answer: CloseAnswer) -> Json:
    if isinstance(answer, Paid):
        payment = msgspec.structs.replace(answer, provider=None)
        return {"status": "paid", **msgspec.to_builtins(payment)}
    if answer not in ("closed", "open", "processing"):
        raise TypeError(f'answer "closed", "open", "processing" or Paid, not {answer!r}')
    return {"status": answer}
