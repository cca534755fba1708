"""PostgreSQL with a synchronous standby, and behind PgBouncer."""

import os
import shutil
import socket
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.servers import Child, Postgres, find_program, free_port
from tests.support.topologies.group import Group
from tests.support.waiting import wait_for


class Member(Postgres):
    """As a primary, it acknowledges no commit until a standby has it on disk."""

    def __init__(self, directory, is_synchronous=True):
        self._is_synchronous = is_synchronous
        names = "--synchronous_standby_names=" + ("*" if is_synchronous else "")
        super().__init__(directory, names, "--wal_retrieve_retry_interval=200ms")

    def ask(self, statement):
        flags = ["--no-psqlrc", "--tuples-only", "--no-align", f"--command={statement}"]
        command = [self._programs / "psql", *self._address, *flags]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    def follow(self, primary):
        """Throw away this server's data, and start it as a standby of `primary`."""
        for path in self._data.glob("*"):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
        options = ["--checkpoint=fast", "--write-recovery-conf", "--no-sync", "--no-manifest"]
        options += [*primary._address, f"--pgdata={self._data}"]
        self._run("pg_basebackup", *options, cwd="/", **self._owner)
        self.start()
        self.wait_until_following(primary)

    def wait_until_following(self, primary):
        state = "sync" if self._is_synchronous else "async"
        ask = f"SELECT count(*) FROM pg_stat_replication WHERE sync_state = '{state}'"
        wait_for(lambda: primary.ask(ask) == "1", seconds=60)


class ReplicatedPostgres(Group):
    """A primary and a synchronous standby, which can swap roles any number of times."""

    is_synchronous = True

    def _form(self):
        self.primary = self._start(Member(self._directory / "first", self.is_synchronous))
        self.standby = self._stack.push(Member(self._directory / "second", self.is_synchronous))
        self.standby.follow(self.primary)

    def create_database(self):
        """Make an empty database, and return a URL that leads to whichever server is primary."""
        name = urlsplit(self.primary.create_database()).path
        hosts = f"127.0.0.1:{self.primary.port},127.0.0.1:{self.standby.port}"
        return f"postgresql://postgres@{hosts}{name}?target_session_attrs=read-write"

    def promote(self):
        """Crash the primary, promote the standby, and rebuild the old primary as its standby."""
        self.primary.crash()
        self.swap()
        self.standby.follow(self.primary)

    def swap(self):
        """Promote the standby, and leave the old primary as it is."""
        if self.standby.ask("SELECT pg_promote()") != "t":
            raise RuntimeError(f"the standby was not promoted:\n{self.standby.output[-4_000:]}")
        self.primary, self.standby = self.standby, self.primary
        self.primary._names = self.standby._names


class LaggingPostgres(ReplicatedPostgres):
    is_synchronous = False

    def catch_up(self):
        written = self.primary.ask("SELECT pg_current_wal_lsn()")
        wait_for(lambda: self.standby.ask(f"SELECT pg_last_wal_replay_lsn() >= '{written}'") == "t")


class PgBouncer(Child):
    """Lends `pool_size` connections to one database, each for a transaction at a time."""

    def __init__(self, directory, database_url, pool_size=4, program="pgbouncer"):
        self.port = free_port()
        folder = Path(directory).resolve() / f"pgbouncer-{self.port}"
        super().__init__(folder / "pgbouncer.log")
        target = urlsplit(database_url)
        self.url = f"postgresql://{target.username}@127.0.0.1:{self.port}{target.path}"
        settings = folder / "pgbouncer.ini"
        settings.write_text(
            "[databases]\n"
            f"{target.path[1:]} = host=127.0.0.1 port={target.port} user={target.username}\n"
            "[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            f"auth_type = any\npool_mode = transaction\ndefault_pool_size = {pool_size}\n"
            # So that a client which counts on meeting the same server again is found out.
            "server_round_robin = 1\n"
        )
        # Debian keeps it in sbin, which only root has on PATH. And it refuses to run as root.
        found = shutil.which(program, path="/usr/sbin") or find_program(program)
        self._command = [found, *(["--user=nobody"] if os.geteuid() == 0 else []), settings]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self._spawn(self._command, cwd="/")
        self._wait_until(self._listens)

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
