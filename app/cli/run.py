"""The commands that run the service, and the one that prepares its database."""

import os
import shlex
import socket
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import structlog
import typer
import uvloop

from app.db.postgres_options import unmet_demands
from app.embedded.key import key_file, read_or_make_key
from app.embedded.redis import private_redis
from app.kit.logs import configure_logs
from app.settings import PREFIX, Settings, load_settings
from app.tools.unknown_settings import unknown_settings

log = structlog.get_logger()

Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")]
HealthPort = Annotated[
    int | None, typer.Option(min=0, max=65535, help="Serve health and metrics on this port.")
]
HOST, PORT = "127.0.0.1", 8000


def serve(host: Host = HOST, port: Port = PORT) -> None:
    """Run the API and a worker in one process. Migrates by itself, and needs no settings."""
    from app.process import listen, run_process

    settings = configured()
    with ExitStack() as stack:
        listener = stack.enter_context(listen(host, port))
        shown_key = _shell_words_for_key(settings)
        settings.api_keys = settings.api_keys or [read_or_make_key(settings.data_dir)]
        _migrate(settings)
        if _lacks_redis(settings):
            settings.redis_url = stack.enter_context(private_redis(settings.data_dir))
        _fall_back_to_heap(settings, "no redis-server or valkey-server is on PATH")
        uvloop.run(run_process("serve", settings, listener, lambda: _greet(listener, shown_key)))


def api(host: Host = HOST, port: Port = PORT) -> None:
    """Run the API alone. Needs a key and a migrated database."""
    from app.process import listen, run_process

    settings = configured()
    with listen(host, port) as listener:
        uvloop.run(run_process("api", settings, listener, lambda: _without_redis(settings)))


def worker(host: Host = HOST, port: HealthPort = None) -> None:
    """End overdue orders and tell the shop. Run any number."""
    from app.process import listen, run_process

    settings = configured()
    with ExitStack() as stack:
        listener = None if port is None else stack.enter_context(listen(host, port))
        uvloop.run(run_process("worker", settings, listener, lambda: _without_redis(settings)))


def migrate() -> None:
    """Bring the schema up to date. Safe to run again, and twice at once."""
    _migrate(configured())
    typer.echo("The schema is up to date.")


def configured() -> Settings:
    settings = load_settings()
    configure_logs(settings.log_level)
    for name, nearest in unknown_settings():
        log.warning("an unknown setting is ignored", name=name, nearest=nearest)
    if settings.database.startswith("postgresql:"):
        for option in unmet_demands(settings.database.partition("?")[2]):
            log.warning(
                f"{option}=require in {PREFIX}DATABASE_URL is not supported, and is ignored: to "
                "check the server, add sslmode=verify-full and sslrootcert=system or =FILE"
            )
    return settings


def _migrate(settings: Settings) -> None:
    from app.db import migrate

    uvloop.run(migrate.migrate(settings.database))


def _lacks_redis(settings: Settings) -> bool:
    return settings.timer in ("redis", "keyspace") and not settings.redis_url


def _without_redis(settings: Settings) -> None:
    _fall_back_to_heap(settings, f"{PREFIX}REDIS_URL is not set")


def _fall_back_to_heap(settings: Settings, why: str) -> None:
    if _lacks_redis(settings):
        settings.timer = "heap"
        log.warning(f"{why}, so the in-process heap timer is used")


def _shell_words_for_key(settings: Settings) -> str:
    """Have the user's shell fetch the key, so that it is in no log."""
    first_key = f"${{{PREFIX}API_KEYS%%,*}}"
    if not settings.api_keys:
        return f"$(cat {shlex.quote(str(key_file(settings.data_dir).absolute()))})"
    if os.environ.get(f"{PREFIX}API_KEYS"):
        return first_key
    return f"$(. {shlex.quote(str(Path('.env').absolute()))}; echo {first_key})"


def _greet(listener: socket.socket, key: str) -> None:
    """Show a first request."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": HOST, "::": "::1"}.get(host, host)
    root = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    order = '{"amount": 1999, "currency": "USD", "expires_in": 5}'
    typer.echo(
        f"\norderclock is serving {root} (the API is explained at {root}/docs).\n"
        "Create an order that lasts five seconds:\n\n"
        f'curl {root}/v1/orders -H "Authorization: Bearer {key}" '
        f"-H 'Content-Type: application/json' -d '{order}'\n"
    )
