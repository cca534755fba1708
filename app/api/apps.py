"""The two web applications: the API, and a worker's health port."""

from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from app.api.observing import Observing
from app.api.openapi import INTRODUCTION, complete_document
from app.api.problems import answer_errors
from app.api.routes import (
    attempts,
    countdown,
    dashboard,
    deliveries,
    events,
    exports,
    health,
    held,
    history,
    home,
    monitoring,
    orders,
    pause,
    payments,
    people,
    providers,
    receivers,
    refunds,
    reminders,
    reports,
    sweeps,
)
from app.api.server.admission import Admission
from app.api.server.connections import connection_limit
from app.kit.loops import Supervisor
from app.service import Service


def api_app(service: Service, supervisor: Supervisor) -> FastAPI:
    app = FastAPIOffline(
        title="orderclock",
        version=version("orderclock"),
        description=INTRODUCTION,
        docs_url=None,  # routes/home.py has the page, and this serves only Swagger UI's files
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    for module in (
        orders,
        history,
        attempts,
        reminders,
        payments,
        refunds,
        events,
        deliveries,
        receivers,
        reports,
        exports,
        countdown,
        providers,
        monitoring,
        people,
        sweeps,
        held,
        pause,
        dashboard,
        home,
    ):
        app.router.routes += module.router.routes  # an included router is searched twice
    complete_document(app)
    app.add_middleware(Observing)
    return _with_health(app, service, supervisor)


def worker_app(service: Service, supervisor: Supervisor) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.include_router(monitoring.worker_router)
    return _with_health(app, service, supervisor)


def _with_health(app: FastAPI, service: Service, supervisor: Supervisor) -> FastAPI:
    app.state.service = service
    app.state.supervisor = supervisor
    app.state.admission = Admission(connection_limit(), service.settings.database_connections)
    app.include_router(health.router)
    answer_errors(app)
    return app
