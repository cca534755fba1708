"""orderclock as it is deployed: separate processes, set up through the environment."""

import os
import subprocess
import sys
from pathlib import Path

import httpx

from tests.support.forking import Fork, run_forked
from tests.support.servers import ROOT, Child, free_port
from tests.support.templates import migrate_now

API_KEY = "full-key-for-tests-0123456789"
READ_KEY = "read-key-for-tests-0123456789"
ORDERCLOCK = (sys.executable, "-m", "app")


def clean_environment():
    """Return this process's environment without the developer's own settings."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith("ORDERCLOCK_")
    }


class Process(Child):
    """One long-running command that answers /healthz on `port`."""

    def __init__(self, command, *, port, log, environment):
        super().__init__(log)
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self.client = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {API_KEY}"},
            timeout=30,
            trust_env=False,
            verify=False,  # It speaks plain HTTP, and loading the certificates takes 30 ms.
            # Well short of uvicorn's 5 s, so that no request is sent as the server hangs up.
            limits=httpx.Limits(keepalive_expiry=2),
        )
        self._command = command
        self._environment = environment

    def __enter__(self):
        self.restart()
        return self

    def __exit__(self, *_):
        self.kill()
        self.client.close()

    def launch(self):
        # It runs beside its log, away from any .env in the checkout.
        self._spawn(self._command, cwd=self._log.parent, env=self._environment)

    def wait_until_healthy(self):
        self._wait_until(self._healthy)

    def restart(self):
        """Start again on the same port, stopping first if it still runs."""
        self.stop()
        self.launch()
        self.wait_until_healthy()

    def _healthy(self):
        try:
            return self.client.get("/healthz", timeout=2).status_code == 200
        except httpx.TransportError:
            return False


class ForkedProcess(Process):
    """A Process whose command is only the arguments of `orderclock`."""

    def _open(self, command, **options):
        return Fork(command, stdout=self._log, stderr=self._log, **options)


class Deployment:
    """Processes that share a database and a Redis, and are all killed on the way out.

    Settings are the lower-case names of ORDERCLOCK_* variables; `None` leaves one unset.
    `source` is the folder that holds the `app` package: the checkout, or an installed release.
    """

    # Whether the checkout's commands start as forks. Tests turn it on; benchmarks must not.
    forks = False

    def __init__(self, directory, database_url, redis_url, source=ROOT, **settings):
        self.source = source
        self.directory = Path(directory).resolve()
        self.directory.mkdir(parents=True, exist_ok=True)
        self.database_url = database_url
        self.redis_url = redis_url
        self.processes = []
        self._settings = {
            "database_url": database_url,
            "redis_url": redis_url,
            "api_keys": API_KEY,
            "read_keys": READ_KEY,
            **settings,
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.__exit__()

    def run(self, *args, **settings):
        """Run a one-shot command, and return its exit code and its output as text."""
        if self._is_forked:
            environment = self._environment(settings)
            return run_forked(args, cwd=self.directory, env=environment, timeout=120)
        return subprocess.run(
            [*ORDERCLOCK, *map(str, args)],
            cwd=self.directory,
            env=self._environment(settings),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )

    def migrate(self):
        """In this process, which spares a start."""
        migrate_now(self.database_url)

    def key(self, name, role):
        made = self.run("keys", "create", name, "--role", role)
        assert made.returncode == 0, made.stderr
        return made.stdout.split()[-1]

    def serve(self, **settings):
        return self._start("serve", 1, settings)[0]

    def api(self, **settings):
        return self._start("api", 1, settings)[0]

    def worker(self, **settings):
        return self._start("worker", 1, settings)[0]

    def workers(self, count, **settings):
        return self._start("worker", count, settings)

    @property
    def _is_forked(self):
        return self.forks and self.source == ROOT

    def _start(self, role, count, settings):
        started = [self._launch(role, settings) for _ in range(count)]
        for process in started:
            process.wait_until_healthy()
        return started

    def _launch(self, role, settings):
        port = free_port()
        kind, program = (ForkedProcess, ()) if self._is_forked else (Process, ORDERCLOCK)
        process = kind(
            [*program, role, "--port", port],
            port=port,
            log=self.directory / f"{role}-{port}.log",
            environment=self._environment(settings),
        )
        self.processes.append(process)
        process.launch()
        return process

    def _environment(self, settings):
        environment = clean_environment()
        environment |= {"PYTHONPATH": str(self.source), "PYTHONUNBUFFERED": "1"}
        for name, value in {**self._settings, **settings}.items():
            if value is not None:
                text = ",".join(value) if isinstance(value, list | tuple) else str(value)
                environment[f"ORDERCLOCK_{name.upper()}"] = text
        return environment
