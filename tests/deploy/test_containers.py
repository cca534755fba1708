"""docker-compose.yml in real containers, by the manual's commands: `make test-containers`.

Docker Compose drives Podman, in a network namespace of its own. PostgreSQL's and Redis's images are
stand-ins with Debian's servers.
"""

import json
import re
import shutil
import subprocess
import threading
from contextlib import ExitStack

import pytest

from tests.support.images import Images
from tests.support.processes import API_KEY
from tests.support.servers import ROOT, find_program
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.containers, pytest.mark.timeout(1800)]

# What the official image's entry point does on a first start.
START_POSTGRES = """
    export PGDATA=/var/lib/postgresql/data PATH=$PATH:$(echo /usr/lib/postgresql/*/bin)
    if [ ! -e $PGDATA ]; then
        echo "$POSTGRES_PASSWORD" | initdb --username="$POSTGRES_USER" --pwfile=/dev/stdin
        echo "host all all all scram-sha-256" >> $PGDATA/pg_hba.conf
        echo "CREATE DATABASE $POSTGRES_DB" | postgres --single postgres
    fi
    exec "$@" -c listen_addresses='*' -c unix_socket_directories=/tmp
"""
START_REDIS = 'exec "$@" --protected-mode no'  # as the official image is built
PODMAN_SETTINGS = """
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
[network]
network_backend = "netavark"
network_config_dir = "{0}/networks"
"""
SELL = """
    set -- -fsS -H "Authorization: Bearer $KEY" --noproxy '*' http://127.0.0.1:8000/v1/orders
    curl "$@" -d '{"id": "'$ID'", "amount": 1999, "currency": "USD", "expires_in": 1}'
    sleep 3
    curl "$@"/$ID
"""


def blocks_under(heading):
    section = (ROOT / "docs/deployment.md").read_text().split(f"\n## {heading}\n")[1]
    return re.findall(r"(?s)```sh\n(.*?)```", section.split("\n## ")[0])


class Machine(ExitStack):
    """Podman's service, and a shell beside it in which `docker compose` reaches it."""

    def __init__(self, images, project):
        super().__init__()
        self._images, self._project = images, project
        folder = images.folder
        (folder / "containers.conf").write_text(PODMAN_SETTINGS.format(folder))
        self._environment = images.environment | {
            "CONTAINERS_CONF": str(folder / "containers.conf"),
            "DOCKER_HOST": f"unix://{folder}/podman.sock",
            "KEY": API_KEY,
            "no_proxy": "127.0.0.1",
        }
        serve = ["podman", "system", "service", "--time=0", self._environment["DOCKER_HOST"]]
        self._service = subprocess.Popen([ROOT / "scripts/offline", *serve], env=self._environment)
        self.callback(self._service.wait)
        self.callback(self._service.terminate)
        wait_for((folder / "podman.sock").exists, 60)
        self.callback(self.shell, "docker compose down --volumes")
        checker = threading.Thread(target=self._check_health, args=[stop := threading.Event()])
        checker.start()
        self.callback(checker.join)
        self.callback(stop.set)

    def shell(self, script, **variables):
        compose = f'docker() {{ shift; {find_program("docker-compose")} "$@"; }}\n'
        inside = ["nsenter", f"--net=/proc/{self._service.pid}/ns/net", "sh", "-ec"]
        options = {"cwd": self._project, "env": self._environment | variables}
        return self._images.run(*inside, compose + script, **options)

    def _check_health(self, stop):
        """Podman leaves that to systemd, which may not be there."""
        while not stop.wait(2):
            self.shell("podman ps --quiet | xargs -rn1 podman healthcheck run || true")


def test_the_manuals_commands_start_it_and_upgrade_the_workers_first(tmp_path_factory):
    images, project = Images(tmp_path_factory.mktemp("c")), tmp_path_factory.mktemp("p") / "shop"
    images.build("docker.io/library/orderclock")
    postgres = ["--user=postgres", "--entrypoint", json.dumps(["sh", "-ec", START_POSTGRES, "-"])]
    redis = ["--entrypoint", json.dumps(["sh", "-ec", START_REDIS, "-"])]
    servers = {
        "docker.io/library/redis:8": ["--workingdir=/data", "--env=PATH=/usr/bin", *redis],
        "docker.io/library/postgres:18": postgres,
    }
    images.stand_in("postgresql,redis-server", servers)
    project.mkdir()
    for name in ("docker-compose.yml", ".env.example"):
        shutil.copy(ROOT / name, project)
    [start], [upgrade] = blocks_under("Docker Compose"), blocks_under("Stopping and upgrading")
    copy, start = start.split("\n", 1)
    secrets = f"printf 'POSTGRES_PASSWORD=p@ss/word\\nORDERCLOCK_API_KEYS={API_KEY}\\n' >> .env"

    with Machine(images, project) as machine:
        # The build needs the network, which this namespace lacks, so it has been done above.
        ready = machine.shell(f"{copy}\n{secrets}\n{start.replace(' --build', '')}")
        assert json.loads(ready)["status"] == "ok"
        assert '"cancel_reason":"timeout"' in machine.shell(SELL, ID="before")

        newer = images.buildah("from", "--pull-never", "orderclock")
        images.buildah("commit", "--format=docker", newer, "docker.io/library/orderclock")
        machine.shell(upgrade.replace("docker compose build\n", ""))
        assert '"cancel_reason":"timeout"' in machine.shell(SELL, ID="after")
        oldest_first = machine.shell("podman ps --sort=created --format='{{.Names}} {{.Status}}'")
        assert re.findall(r"shop-(worker|api)-.*\(healthy\)", oldest_first) == ["worker"] * 3 + [
            "api"
        ]
