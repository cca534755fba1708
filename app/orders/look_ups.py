"""Looking up the payments that hints have named, and taking the provider's word on them.

Look-ups may use only a share of a provider's rate, so that no stranger can hold up a deadline.
A row stays for a while after its call, and repeats of its hint wait that out.
"""

from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple, Protocol

import structlog
from aiohttp import ClientError, ClientSession
from msgspec.structs import replace

from app.db.base import Row
from app.db.chain import Chain
from app.db.incidents import count_incidents
from app.kit.errors import Outage
from app.kit.times import DAY, HOUR, MINUTE, SECOND
from app.orders.errors import Invalid, Refused
from app.orders.ledger import Ledger
from app.orders.models import Hint, Notice
from app.orders.provider_news import ProviderNews
from app.outbound.calls import CallFailed, Result, plan_retry
from app.outbound.http import Outbound, as_failure
from app.outbound.pace import NoTurn, Pace
from app.outbound.queue import Queue
from app.outbound.table import Line, Table

log = structlog.get_logger()

CALL_SECONDS = 20.0
SHARE_IF_KNOWN, SHARE_IF_UNKNOWN = 1 / 2, 1 / 20  # look-ups a second, against the rate
REPEAT_AFTER = (SECOND, 2 * SECOND, 5 * SECOND, 15 * SECOND, MINUTE)
RETRY_AFTER = (*REPEAT_AFTER, 5 * MINUTE, 15 * MINUTE, HOUR)
GIVE_UP_AFTER = 7 * DAY

_MINE = "id = :id AND leased_by = :me"
_REST = Chain(
    {
        "rested": f"""
            UPDATE look_ups SET hints = hints - :served, tries = tries + 1, last_error = :error,
                queued_at = CASE WHEN :served > 0 THEN now_ms() ELSE queued_at END,
                next_at = now_ms() + :pause, not_before = now_ms() + :least, leased_by = NULL
            WHERE {_MINE} RETURNING id
        """
    },
    ["SELECT id FROM rested"],
    durable=False,
)
_DROP_UNLESS_HINTED = Chain(
    {"dropped": f"DELETE FROM look_ups WHERE {_MINE} AND hints <= :served RETURNING id"},
    ["SELECT id FROM dropped"],
    durable=False,
)


class Finder(Protocol):
    """The part of a provider's adapter that this needs."""

    async def look_up(self, http: ClientSession, hint: Hint) -> Notice | None: ...


class LookUpRoute(NamedTuple):
    finder: Finder
    share: Pace
    pace: Pace
    outbound: Outbound


class Wanted(NamedTuple):
    hint: Hint
    order_id: str | None  # if the shop itself has named the payment
    hints: int  # that have come since the last look. With none, the row only has to go


class LookUps(Queue[Wanted, None]):
    name = "look-ups"
    table = Table(
        "look_ups",
        key="id",
        party="party",
        lines={"first": "true"},
        may_call="({party} = ANY(:parties))",
        stood_for="false",
        columns="provider, reference, topic, order_id, hints",
    )
    circuit_prefix = "look-ups:"
    at_once: ClassVar[dict[Line, int]] = {"first": 8}

    def __init__(self, ledger: Ledger, worker: int, routes: Mapping[str, LookUpRoute]) -> None:
        """`routes` are by `hints.party`."""
        super().__init__(ledger.database, worker, parties=list(routes))
        self._routes = routes
        self._news = ProviderNews(ledger)

    def pace(self, party: str) -> Pace | None:
        return self._routes[party].share if party in self._routes else None

    async def items(self, rows: Sequence[Row], *related: Sequence[Row]) -> list[Wanted | None]:
        return [Wanted(Hint(*row[4:7]), *row[7:]) for row in rows]

    async def call(self, party: str, items: Sequence[Wanted]) -> list[None]:
        route, [(hint, order_id, hints)] = self._routes[party], items
        if not hints:
            return [None]
        await route.share.take_turn()
        try:
            async with route.pace.calling(CALL_SECONDS):
                notice = await route.finder.look_up(route.outbound.session, hint)
            if notice:
                own = replace(notice, order_id=order_id, needs_attempt=False)
                await self._news.take_notice(own if order_id else notice)
            elif order_id:
                await self._warn(
                    hint, f"it knows of no money that was reported for order {order_id}"
                )
        except (CallFailed, NoTurn, Outage):
            raise
        except (Refused, Invalid) as error:
            raise CallFailed(f"its payment could not be recorded: {error}", "declined") from None
        except Exception as error:
            if not isinstance(error, ClientError | TimeoutError):
                log.exception("payment could not be looked up", provider=hint.provider)
            raise as_failure(error) from None
        return [None]

    async def record(self, results: Sequence[Result[Wanted, None]]) -> list[Result[Wanted, None]]:
        for each in results:
            await self._record(each)
        return []

    async def close(self) -> None:
        for route in self._routes.values():
            await route.outbound.close()

    async def _record(self, result: Result[Wanted, None]) -> None:
        job, failure, hints = result.job, result.outcome, result.job.item.hints
        if not hints or (failure and job.leased_at - job.queued_at > GIVE_UP_AFTER):
            [dropped] = await self.write(_DROP_UNLESS_HINTED, id=job.key, served=hints)
            if not dropped:
                await self.put_off([job.key], 0)
            return
        retry = plan_retry(RETRY_AFTER if failure else REPEAT_AFTER, job.tries + 1, failure)
        await self.write(
            _REST,
            id=job.key,
            served=0 if failure else hints,
            error=failure and failure.cause,
            pause=min(retry.pause, HOUR),
            least=min(retry.least, HOUR),
        )
        if failure and job.tries:
            cause = f"a look-up keeps failing, and is tried again: {failure.cause}"
            await self._warn(job.item.hint, cause)

    async def _warn(self, hint: Hint, cause: str) -> None:
        async with self.database.single_write() as session:
            await count_incidents(session, "callbacks_refused", f"{hint.provider}: {cause}")
