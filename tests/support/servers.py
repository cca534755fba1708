"""Throwaway PostgreSQL and Redis servers on loopback, each stopped by its process id."""

import itertools
import os
import pwd
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import weakref
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

import psutil
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.waiting import wait_for

ROOT = Path(__file__).resolve().parents[2]
LOCAL_PROGRAMS = ROOT / ".servers" / "bin"
# This ends only a hang, since a crash is seen at once. On busy cores Kafka can take over a minute.
START_SECONDS = 180

# Below the ephemeral range, so that no outgoing connection takes the port of a server that is
# between a kill and a restart. The order is unseeded, so that two runs at once don't collide.
_ports = itertools.cycle(random.SystemRandom().sample(range(12_000, 32_000), 20_000))


def free_port():
    """Return a loopback port that nothing holds, and a different one on each call."""
    for port in itertools.islice(_ports, 1_000):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port
    raise RuntimeError("found no free port on 127.0.0.1")


def find_program(name):
    """Look on PATH, in .servers/, then in PostgreSQL's own folder, which Debian keeps off PATH."""
    found = (
        shutil.which(name)
        or shutil.which(name, path=LOCAL_PROGRAMS)
        or shutil.which(name, path=os.pathsep.join(_postgres_folders()))
    )
    if found is None:
        raise RuntimeError(f"{name} is not installed: `make test-all` gets it")
    return Path(found)


def _postgres_folders():
    if shutil.which("pg_config"):
        ask = ["pg_config", "--bindir"]
        yield subprocess.run(ask, capture_output=True, text=True).stdout.strip()
    yield from map(str, Path("/usr/lib/postgresql").glob("*/bin"))


def is_alive(pid):
    """Say whether a process runs. A zombie doesn't: in a container nothing may ever reap it."""
    try:
        os.kill(pid, 0)
        return not Path("/proc").is_dir() or ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except (ProcessLookupError, FileNotFoundError):
        return False


class Child:
    """A process that logs to a file, and can be stopped, killed, frozen and started again."""

    everyone: ClassVar = weakref.WeakSet()

    def __init__(self, log):
        self.everyone.add(self)
        self._log = log
        self._process = None
        log.parent.mkdir(parents=True, exist_ok=True)

    @property
    def pid(self):
        return self._process.pid

    @property
    def running(self):
        return self._process is not None and self._process.poll() is None

    @property
    def output(self):
        """Everything it has written so far, over all of its starts."""
        return self._log.read_text(errors="replace")

    @property
    def latest_log(self):
        """Its log's name and end, if it has written to it in the last few minutes."""
        is_fresh = self._log.exists() and time.time() - self._log.stat().st_mtime < 400
        return (self._log.name, self.output[-6_000:]) if is_fresh else None

    def stop(self):
        """Ask it to finish, and return its exit code."""
        return self._end(signal.SIGTERM)

    def kill(self):
        self._end(signal.SIGKILL)

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def _spawn(self, command, **options):
        if self.running:
            raise RuntimeError(f"{self._log.stem} is already running")
        self._process = self._open(command, **options)

    def _open(self, command, **options):
        with self._log.open("ab") as log:
            return subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                **options,
            )

    def _wait_until(self, ready):
        try:
            wait_for(lambda: not self.running or ready(), seconds=START_SECONDS)
        except AssertionError:
            self.kill()
        if not self.running:
            raise RuntimeError(f"{self._log.stem} did not start:\n{self.output[-4_000:]}")

    def _end(self, how):
        if self._process is None:
            return None
        self._process.send_signal(how)
        self.thaw()  # A frozen process acts on no signal but SIGKILL.
        try:
            return self._process.wait(timeout=30)
        except subprocess.TimeoutExpired:
            self.kill()
            raise RuntimeError(
                f"{self._log.stem} ignored {how.name}:\n{self.output[-4_000:]}"
            ) from None


class Postgres(Child):
    """A PostgreSQL cluster that really commits: fsync stays on."""

    def __init__(self, directory, *extra_args):
        super().__init__(Path(directory) / "postgres.log")
        self.port = free_port()
        self.environment = {}
        self._extra_args = extra_args
        self._programs = find_program("initdb").resolve().parent
        self._names = (f"orders_{number}" for number in itertools.count(1))
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root, and nobody else may enter root's folders.
            user = pwd.getpwnam("nobody")
            self._data = Path(tempfile.mkdtemp(prefix="orderclock-postgres-"))
            os.chown(self._data, user.pw_uid, user.pw_gid)
            self._owner = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        else:
            self._data = Path(directory).resolve() / "postgres"
            self._owner = {}

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.crash()  # The data is about to go, so a last checkpoint would be wasted.
        shutil.rmtree(self._data, ignore_errors=True)

    def start(self):
        """Start on the same port and data as before, if there was a before."""
        if not (self._data / "PG_VERSION").exists():
            options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-locale"]
            self._run("initdb", *options, "--no-sync", self._data, cwd="/", **self._owner)
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "max_connections": 300,
            "fsync": "on",
        }
        flags = [f"--{name}={value}" for name, value in settings.items()]
        self._spawn(
            [self._programs / "postgres", "-D", self._data, *flags, *self._extra_args],
            cwd="/",
            env={
                **os.environ,
                "LC_ALL": "C",
                **self.environment,
            },  # On macOS it won't start with no locale set.
            **self._owner,
        )
        ask = [self._programs / "pg_isready", "--quiet", *self._address]
        self._wait_until(lambda: subprocess.run(ask).returncode == 0)

    def stop(self):
        """Shut down cleanly, without waiting for clients to leave."""
        return self._end(signal.SIGINT)

    def freeze(self):
        """Its port still accepts connections, and nothing answers."""
        self._signal_all(signal.SIGSTOP)

    def thaw(self):
        self._signal_all(signal.SIGCONT)

    def _signal_all(self, number):
        self._process.send_signal(number)
        for child in psutil.Process(self.pid).children() if self.running else ():
            with suppress(psutil.NoSuchProcess):
                child.send_signal(number)

    def crash(self):
        """End every backend at once with no checkpoint, so that the next start replays the WAL."""
        self._end(signal.SIGQUIT)

    def create_database(self):
        """Make an empty database, and return its URL."""
        name = next(self._names)
        self._run("createdb", *self._address, name)
        return self._url(name)

    def copy_database(self, url, then):
        """Copy a database that nobody is using, run a statement in the copy, and return its URL."""
        name, original = next(self._names), url.rpartition("/")[2]
        script = f"CREATE DATABASE {name} TEMPLATE {original};\n\\connect {name}\n{then};"
        self._run("psql", "--no-psqlrc", *self._address, "--set=ON_ERROR_STOP=1", input=script)
        return self._url(name)

    def drop_database(self, url):
        self._run("dropdb", *self._address, "--force", url.rpartition("/")[2])

    def create_user(self, name, password, database):
        """Make a user who must give a password, and an empty database that they own."""
        rules = self._data / "pg_hba.conf"
        rules.write_text(f"host all {name} 127.0.0.1/32 scram-sha-256\n{rules.read_text()}")
        script = """
            SELECT pg_reload_conf();
            CREATE USER :"name" PASSWORD :'password';
            CREATE DATABASE :"database" OWNER :"name";
        """
        values = {"name": name, "password": password, "database": database, "ON_ERROR_STOP": 1}
        flags = [f"--set={key}={value}" for key, value in values.items()]
        self._run("psql", "--no-psqlrc", *self._address, *flags, input=script)

    def _url(self, name):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{name}"

    @property
    def _address(self):
        return ["--host=127.0.0.1", f"--port={self.port}", "--username=postgres"]

    def _run(self, program, *args, **options):
        command = [self._programs / program, *args]
        done = subprocess.run(command, capture_output=True, text=True, **options)
        if done.returncode != 0:
            raise RuntimeError(f"{program} failed:\n{done.stderr}")


class RedisServer(Child):
    """A Redis that saves nothing, unless `extra_args` say so: after a kill it comes back empty."""

    def __init__(self, directory, *extra_args, program="redis-server"):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self._directory = Path(directory).resolve() / f"redis-{self.port}"
        super().__init__(self._directory / "redis.log")
        self._command = [find_program(program), "--bind", "127.0.0.1", "--port", self.port]
        self._command += ["--save", "", *extra_args]
        self._clients = []

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        for client in self._clients:
            client.close()
        self.kill()

    def start(self):
        self._spawn(self._command, cwd=self._directory)
        self._wait_until(self._answers)

    def client(self, **options):
        """Return a redis-py client that never retries, and is closed with the server."""
        options = {"socket_timeout": 5, "retry": Retry(NoBackoff(), 0), **options}
        self._clients.append(redis.Redis(host="127.0.0.1", port=self.port, **options))
        return self._clients[-1]

    def flush(self):
        with self.client() as client:
            client.flushall()

    def _answers(self):
        try:
            with socket.create_connection(("127.0.0.1", self.port), timeout=1) as connection:
                connection.sendall(b"PING\r\n")
                return connection.recv(64).startswith((b"+PONG", b"-NOAUTH"))
        except OSError:
            return False
