"""The life of a process: start its loops and its port, and on a signal stop them in order."""

import asyncio
import gc
import signal
import socket
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Literal, cast

import structlog

from app.api.apps import api_app, worker_app
from app.api.pages.countdown.languages import languages
from app.api.server.database_slots import LimitedDatabase, SilenceWatch
from app.api.server.uvicorn_server import Server
from app.integrations.delay_server.intake import Intake
from app.integrations.delay_server.wiring import delay_server_loops
from app.kit import metrics
from app.kit.errors import StartupError
from app.kit.loops import Supervisor
from app.monitoring.disk import DiskWatch, WatchedDatabase
from app.monitoring.heartbeat import Heartbeat
from app.people.keys import list_keys
from app.service import Service, open_service
from app.settings import PREFIX, Settings

log = structlog.get_logger()

Role = Literal["serve", "api", "worker"]


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise StartupError(
            f"cannot listen on {host}:{port} ({error.strerror}): choose another --host or --port"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def catch_stop_signals() -> asyncio.Event:
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    return stopping


async def _insist_on_a_key(service: Service) -> None:
    named = [each for each in await list_keys(service.database) if not each.revoked_at]
    if not (service.settings.api_keys or named):
        raise StartupError(
            f"there is no key: run `orderclock keys create`, or set {PREFIX}API_KEYS to one "
            "from `openssl rand -hex 24`"
        )


async def run_process(
    role: Role,
    settings: Settings,
    listener: socket.socket | None,
    on_ready: Callable[[], None] = lambda: None,
) -> None:
    """Run until SIGTERM or SIGINT, then finish the work in hand."""
    stopping = catch_stop_signals()

    async with AsyncExitStack() as stack:
        disk = DiskWatch()
        service = await stack.enter_async_context(
            open_service(settings, wrap=lambda plain: LimitedDatabase(WatchedDatabase(plain, disk)))
        )
        service.monitor.disk = disk
        languages(settings.locales_dir)  # so that a bad catalogue stops the start
        await service.announce_parties(is_worker=role != "api")
        if role == "api":
            await _insist_on_a_key(service)
            loops = service.api_loops()
        else:
            loops = [*service.worker_loops(), *delay_server_loops(service)]
        loops += [] if role == "worker" else [service.keyring]
        # Only now, since a group would wrap the error of a start that fails.
        tasks = await stack.enter_async_context(asyncio.TaskGroup())
        histograms = {
            "lateness": metrics.lateness.unreported,
            "latency": metrics.unreported_latency,
        }
        intake = next((loop for loop in loops if isinstance(loop, Intake)), None)
        parties = [*service.parties, *(receiver.id for receiver in service.receivers)]
        heartbeat = Heartbeat(
            service.database, role, histograms, intake, disk, parties, service.trust
        )
        supervisor = Supervisor(
            [*loops, heartbeat, SilenceWatch(cast(LimitedDatabase, service.database))]
        )
        tasks.create_task(supervisor.run())
        server = Server((worker_app if role == "worker" else api_app)(service, supervisor))
        serving = tasks.create_task(server.serve([listener])) if listener else None
        gc.freeze()  # what is loaded by now stays, and collections that skip it are short
        gc.set_threshold(20_000)  # most objects of a batch are gone before any collection
        on_ready()
        log.info("started", role=role, timer=settings.timer)

        await stopping.wait()
        log.info("stopping")
        service.sequencer.release_watchers()
        server.should_exit = True
        if serving:
            await serving  # requests first: the loops must still send the timers that they set
        supervisor.stop()
