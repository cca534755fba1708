"""The parts of one running orderclock, wired together. The API and the worker both start here."""

import secrets
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from math import ceil

from app.db.base import Database
from app.db.connect import Installation, open_database, read_installation
from app.db.trust import Trust
from app.delay.base import Source, Timers
from app.delay.broker.timers import BrokerTimers
from app.delay.heap import Heap
from app.delay.keyspace.keys import ExpiringKeys
from app.delay.keyspace.timers import KeyspaceTimers
from app.delay.memory import MemoryTimers
from app.delay.poll import PollTimers
from app.delay.redis.queue import Queue
from app.delay.redis.timers import RedisTimers
from app.delay.wheel import Wheel
from app.events.feed import Feed
from app.events.sequencer import Sequencer
from app.events.webhooks import registration
from app.events.webhooks.dispatcher import Dispatcher
from app.events.webhooks.http_transport import HttpTransport
from app.events.webhooks.receivers import Receiver
from app.integrations.brokers.registry import make_broker
from app.kit.loops import Clock, Loop
from app.kit.signing import Signer
from app.kit.times import DAY, SECOND
from app.kit.tokens import Tokens
from app.monitoring.monitor import Monitor
from app.orders.attempt_service import AttemptService
from app.orders.creation import OrderCreator
from app.orders.ledger import Ledger
from app.orders.look_ups import SHARE_IF_KNOWN, SHARE_IF_UNKNOWN, LookUpRoute, LookUps
from app.orders.models import HoldLimits
from app.orders.payment_service import PaymentService
from app.orders.provider_news import ProviderNews
from app.orders.refund_calls import RefundCalls, RefundRoute
from app.orders.refund_policy import RefundPolicy
from app.orders.reminder_service import ReminderService
from app.orders.store import hints
from app.orders.store.schedule import Schedule
from app.outbound.http import Outbound
from app.outbound.pace import Pace
from app.outbound.runner import Runner
from app.people.keyring import Keyring
from app.providers.base import Closer
from app.providers.refusals import Refusals
from app.providers.registry import ANY_CASE, KEYS_FOR_CALLS, adapters, make_providers
from app.schemas import answers
from app.settings import Settings
from app.timeouts import parties
from app.timeouts.claim import Callers
from app.timeouts.closes import HOOK, Closes, Route
from app.timeouts.confirms import Confirms
from app.timeouts.consumer import Consumer
from app.timeouts.expiry import Expiry
from app.timeouts.finish import Finisher
from app.timeouts.hooks import CloseHook, ConfirmHook
from app.timeouts.sweeper import SLACK_MS, Sweeper
from app.timeouts.waits import Waits
from app.upkeep.audit import audit_at
from app.upkeep.full_sweep import Shard, Swept, full_sweep
from app.upkeep.nightly import Job, Nightly
from app.upkeep.retention import Pruner

CONSUMERS = 3  # so that in a burst the database never waits for a claim or an ack


class Service:
    def __init__(
        self, settings: Settings, database: Database, installation: Installation, clock: Clock
    ) -> None:
        self.settings = settings
        self.database = database
        self.tokens = Tokens(installation.secret)
        self.installation_id = installation.id
        self.keyring = Keyring(
            database,
            installation.secret,
            {"api": settings.api_keys, "read": settings.read_keys, "sweep": settings.sweep_keys},
        )
        self.schedule = Schedule(database)
        self.timers = make_timers(settings, installation, self.schedule)
        self._clock = clock
        self._worker = secrets.randbits(53) + 1  # marks its leases
        self.trust = Trust()
        self._waits = Waits(holds := _holds(settings), self.trust)
        with_aliases = [each.name for each in adapters() if each.has_aliases]
        policy = RefundPolicy(KEYS_FOR_CALLS.keys(), settings.auto_refund, with_aliases)
        self.ledger = Ledger(database, self.timers, holds, self._waits, policy, self.trust)
        self.creator = OrderCreator(self.ledger)
        self.payment_service = PaymentService(self.ledger)
        self.attempt_service = AttemptService(self.ledger)
        self.refund_service = self.payment_service.refunds
        self.provider_news = ProviderNews(self.ledger)
        self.reminder_service = ReminderService(self.ledger)
        self.providers = make_providers(settings)
        ANY_CASE.update(self.providers)
        self.parties = [kind for kind, name in parties.SETTINGS.items() if getattr(settings, name)]
        self.on_hint: list[Callable[[], None]] = []
        self.refusals = Refusals(database)
        self.sequencer = Sequencer(database, self.ledger.events_written)
        self.feed = Feed(database, self.sequencer)
        self.receivers: list[Receiver] = []  # once they are registered
        self.dispatcher = Dispatcher(database, self.sequencer, self._worker, clock)
        self._finisher = Finisher(self.ledger, self.dispatcher, self._worker)
        self._loops_ledger = self.ledger.for_loops()
        self.expiry = Expiry(self._loops_ledger, self.schedule, self._finisher)
        self.monitor = Monitor(self.ledger, self.receivers)

    async def register_receivers(self) -> None:
        """Call before making any event, so that a new receiver misses none."""
        named = self.settings.receivers
        self.receivers += await registration.register(self.database, self.sequencer, named)

    async def announce_parties(self, is_worker: bool) -> None:
        """Call before a process says that it is up: until then, others time orders out unasked."""
        if is_worker:
            off = [kind for kind, name in parties.SETTINGS.items() if self.settings.is_off(name)]
            await parties.insist_on_all(self.database, self.parties, off)
        await parties.remember(self.database, self.parties)

    def api_loops(self) -> list[Loop]:
        return [*self.timers.producer_loops(), self.sequencer, self.refusals]

    def worker_loops(self) -> list[Loop]:
        timers, expiry, clock = self.timers, self.expiry, self._clock
        consumers = [Consumer(number, timers, expiry, clock) for number in range(CONSUMERS)]
        routes = self._routes()
        expiry.callers = callers = self._callers(routes)
        self._waits.on_calls_planned = [runner.look_now for runner in callers]
        signer = Signer(self.settings.webhook_secrets)
        for each in (each for each in self.receivers if not each.is_topic):
            self.dispatcher.send_to(each, HttpTransport(each.url, signer, answers.Event.of))
        return [
            *self.api_loops(),
            *timers.worker_loops(),
            *consumers,
            Sweeper(timers, expiry, consumers, clock),
            *callers,
            *self._refund_loops(routes),
            *self._look_up_loops(routes),
            *([self.dispatcher, self.dispatcher.runner] if self.receivers else []),
            *self._upkeep_loops(),
        ]

    async def sweep_alone(self, shard: Shard) -> Swept:
        """Do a full sweep that needs no worker: it calls the providers and the shop itself."""
        await self.announce_parties(is_worker=False)
        callers = self._callers(self._routes())
        return await full_sweep(self.ledger, self.expiry, shard=shard, callers=callers)

    def _routes(self) -> dict[str | None, Route]:
        settings, signer = self.settings, Signer(self.settings.webhook_secrets)

        def route(name: str, closer: Closer, rate: float | None, proxy: str | None) -> Route:
            pace = Pace(self.database, name, rate, self._clock)
            return Route(name, closer, pace, Outbound(proxy, [pace.wait_for_turn]))

        routes: dict[str | None, Route] = {
            name: route(name, adapter, getattr(settings, f"{name}_rate"), settings.provider_proxy)
            for name, adapter in self.providers.items()
            if adapter.can_close
        }
        if url := settings.close_url:
            routes[None] = route(HOOK, CloseHook(url, signer), settings.close_rate, None)
        return routes

    def _callers(self, routes: dict[str | None, Route]) -> Callers:
        signer = Signer(self.settings.webhook_secrets)
        hook = ConfirmHook(url, signer) if (url := self.settings.confirm_url) else None
        shared = (self._loops_ledger, self._finisher, self._worker, self.parties)
        shop = Runner(Confirms(*shared, hook), self._clock)
        return Callers(Runner(Closes(*shared, routes, shop), self._clock), shop)

    def _refund_loops(self, routes: dict[str | None, Route]) -> list[Loop]:
        """Refunds share each provider's rate with the closes."""
        proxy = self.settings.provider_proxy
        refunders = {
            name: RefundRoute(
                self.providers[name], route.pace, Outbound(proxy, [route.pace.wait_for_turn])
            )
            for name, route in routes.items()
            if name
        }
        if not refunders:
            return []
        runner = Runner(RefundCalls(self._loops_ledger, self._worker, refunders), self._clock)
        self.ledger.on_refund_sent.append(runner.look_now)
        return [runner]

    def _look_up_loops(self, routes: dict[str | None, Route]) -> list[Loop]:
        finders = {}
        for name, route in routes.items():
            if name and self.providers[name].sends_hints:
                rate = getattr(self.settings, f"{name}_rate")
                outbound = Outbound(self.settings.provider_proxy, [route.pace.wait_for_turn])
                for is_known, share in ((True, SHARE_IF_KNOWN), (False, SHARE_IF_UNKNOWN)):
                    party = hints.party(name, is_known)
                    pace = Pace(self.database, f"look-ups:{party}", rate * share, self._clock)
                    finders[party] = LookUpRoute(self.providers[name], pace, route.pace, outbound)
        if not finders:
            return []
        runner = Runner(LookUps(self._loops_ledger, self._worker, finders), self._clock)
        self.on_hint.append(runner.look_now)
        return [runner]

    def _upkeep_loops(self) -> list[Loop]:
        settings = self.settings
        jobs: dict[str, Job] = {
            "sweep": lambda: full_sweep(self.ledger, self.expiry, SLACK_MS, patience=60),
            "audit": lambda: audit_at(settings.database, gently=True),
        }
        loops: list[Loop] = [Nightly(self.database, settings.nightly_at, jobs)]
        if settings.retention_days is not None:
            receivers = [receiver.id for receiver in self.receivers]
            loops.append(
                Pruner(self.database, ceil(settings.retention_days * DAY), receivers, self.trust)
            )
        return loops


@asynccontextmanager
async def open_service(
    settings: Settings,
    dry_run: bool = False,
    wrap: Callable[[Database], Database] = lambda database: database,
    clock: Clock = time.monotonic,
) -> AsyncIterator[Service]:
    """`wrap` lets a process that takes requests put its limits around the database.

    The database's clock decides every deadline and wait. `clock` only paces the loops.
    """
    async with open_database(settings.database, settings.database_connections) as database:
        service = Service(settings, wrap(database), await read_installation(database), clock)
        try:
            if not dry_run:
                await service.register_receivers()
            yield service
        finally:
            await service.timers.close()


def make_timers(settings: Settings, installation: Installation, source: Source) -> Timers:
    if settings.timer == "redis" and settings.redis_url:
        return RedisTimers(Queue(settings.redis_url, installation.id), source)
    if settings.timer == "keyspace" and settings.redis_url:
        return KeyspaceTimers(ExpiringKeys(settings.redis_url, installation.id), source)
    if settings.timer in ("rabbitmq", "rocketmq"):
        return BrokerTimers(make_broker(settings.timer, settings, installation.id), source)
    if settings.timer == "poll":
        return PollTimers(source, settings.poll_seconds)
    return MemoryTimers(source, Wheel() if settings.timer == "wheel" else Heap())


def _holds(settings: Settings) -> HoldLimits:
    return HoldLimits(
        default=ceil(settings.default_hold_seconds * SECOND),
        longest=ceil(settings.max_hold_seconds * SECOND),
        grace=settings.grace_ms,
        max_wait=ceil(wait * SECOND) if (wait := settings.max_wait_seconds) else None,
        confirms=settings.confirm_url is not None,
    )
