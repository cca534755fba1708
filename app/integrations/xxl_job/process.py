"""The life of an executor: serve and stay registered, and on a signal leave in order."""

import asyncio
import socket
from contextlib import aclosing

import structlog

from app.api.apps import worker_app
from app.api.server.uvicorn_server import Server
from app.integrations.xxl_job.admin import Admins, Callbacks, Registration
from app.integrations.xxl_job.executor import Executor
from app.integrations.xxl_job.routes import executor_routes
from app.integrations.xxl_job.settings import ExecutorSettings
from app.kit.loops import Supervisor
from app.monitoring.database_watch import WatchAlone
from app.process import catch_stop_signals
from app.service import open_service
from app.settings import Settings

log = structlog.get_logger()

RUNS_FINISH_SECONDS = 5


async def run_executor(settings: Settings, own: ExecutorSettings, listener: socket.socket) -> None:
    """Run until SIGTERM or SIGINT."""
    address = own.advertised(*listener.getsockname()[:2])
    stopping = catch_stop_signals()

    async with (
        open_service(settings) as service,
        aclosing(Admins(own)) as admins,
        asyncio.TaskGroup() as tasks,
    ):
        callbacks = Callbacks(admins)
        executor = Executor(service.sweep_alone, callbacks.add)
        watch = WatchAlone(service.database, service.trust)
        working = Supervisor([callbacks, watch, *service.timers.producer_loops()])
        registered = Supervisor([Registration(admins, own.app_name, address)])
        app = worker_app(service, working)
        app.include_router(executor_routes(executor, callbacks, own.access_token))
        server = Server(app)
        for part in (working.run(), server.serve([listener]), registered.run()):
            tasks.create_task(part)
        log.info("started", role="xxl-job", app_name=own.app_name, address=address)

        await stopping.wait()
        log.info("stopping")
        registered.stop()  # first, so that the admin sends its triggers elsewhere
        await executor.close(RUNS_FINISH_SECONDS)
        server.should_exit = True
        working.stop()  # which sends the last results
    if callbacks.unsent:
        log.warning("no XXL-JOB admin took the last results", count=len(callbacks.unsent))
