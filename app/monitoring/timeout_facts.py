"""How the pause, the held orders and the calls about them stand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import get_args

from app.db.base import Database
from app.kit.times import MINUTE
from app.orders.store.gates import PAUSE, PROVIDER, Period, read_period
from app.outbound.circuit import Failing
from app.timeouts import confirms
from app.timeouts.closes import Closes
from app.timeouts.held import Held, count_held
from app.timeouts.states import State

RECENT = 15 * MINUTE  # the next call, which would close a circuit, can be an hour away


@dataclass(frozen=True)
class TimeoutFacts:
    pause: Period | None = None  # while it is on
    held: Mapping[State, Held] = field(default_factory=dict)
    hook_down: Failing | None = None
    unasked_ms: int = 0  # how long the next call to the confirm hook has been due, since any pause
    providers_down: Sequence[tuple[str, Failing]] = ()  # each with its provider's name
    furthest_behind: str = ""  # the provider whose call has been due the longest
    behind_ms: int = 0

    @property
    def orders_held(self) -> dict[str, int]:
        return {state: self.held.get(state, Held()).orders for state in get_args(State)}

    @property
    def for_shop(self) -> Held:
        return self.held.get("confirm_hook", Held())


async def read_timeout_facts(
    database: Database, grace: int, circuits: Mapping[str, Failing]
) -> TimeoutFacts:
    pause, held = await read_period(database, PAUSE), await count_held(database, grace)
    next_due = await database.read(Closes.table.next_due, parties=[])
    behind_ms, provider = max(
        ((now - max(at, pause.ends_at), name) for name, _, now, at, _ in next_due if at),
        default=(0, ""),
    )
    for_shop = held.get("confirm_hook", Held())
    return TimeoutFacts(
        pause=pause if pause.is_on else None,
        held=held,
        hook_down=circuits.get(confirms.CIRCUIT) if for_shop.orders else None,
        unasked_ms=min(for_shop.unasked_ms, pause.now - pause.ends_at),
        providers_down=[
            (name.removeprefix(PROVIDER), row)
            for name, row in circuits.items()
            if name.startswith(PROVIDER) and row.now - row.failed_at <= RECENT
        ],
        furthest_behind=provider,
        behind_ms=behind_ms,
    )
