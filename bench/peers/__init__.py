"""The delay queues that orderclock is raced against, each installed in a folder of its own.

A peer is one program with two modes. Both read DATABASE_URL and REDIS_URL, print `ready`, and
start no other process. `work` runs cancel.sql once for each job. `produce` schedules the lines
`ORDER_ID DUE_EPOCH_MS` on its input, and answers an empty line with `ok` once Redis has them all.
The programs for the whole path have other modes, which the `path` package describes.
"""

import hashlib
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

HERE = Path(__file__).resolve().parent
JOB = str(HERE / "cancel.sql")


@dataclass(frozen=True)
class Peer:
    name: str
    tuning: str
    redis_config: Mapping[str, str]
    install: Callable[[Path], list[str]]
    """Fill the folder, unless it is up to date, and return the command that takes a mode."""
    modes: Sequence[str] = ("work", "produce")


def _build(folder: Path, inputs: Sequence[str], *steps: Sequence[str]) -> None:
    """Copy `inputs` to the folder and run the steps there, unless that is already done."""
    digest = hashlib.sha256(b"".join((HERE / name).read_bytes() for name in inputs)).hexdigest()
    stamp = folder / "installed"
    if stamp.exists() and stamp.read_text() == digest:
        return
    folder.mkdir(parents=True, exist_ok=True)
    stamp.unlink(missing_ok=True)
    shutil.rmtree(folder / "jars", ignore_errors=True)  # Maven would leave old versions there.
    for name in inputs:
        shutil.copy(HERE / name, folder)
    for step in steps:
        if shutil.which(step[0]) is None:
            raise RuntimeError(f"{step[0]} is not installed: install it, or pass --no-peers")
        done = subprocess.run(step, cwd=folder, capture_output=True, text=True)
        if done.returncode != 0:
            raise RuntimeError(f"`{' '.join(step)}` failed:\n{done.stdout}{done.stderr}")
    stamp.write_text(digest)


def _install_redisson(folder: Path) -> list[str]:
    copy_jars = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
    _build(
        folder,
        ["pom.xml", "RedissonPeer.java"],
        ["mvn", "--batch-mode", "--quiet", copy_jars, "-DoutputDirectory=jars"],
        ["javac", "-cp", "jars/*", "RedissonPeer.java"],
    )
    classes = f"{folder.resolve()}:{folder.resolve()}/jars/*"
    return ["java", "-XX:+UseParallelGC", "-cp", classes, "RedissonPeer", JOB]


def _install_bullmq(program: str, arguments: Sequence[str], folder: Path) -> list[str]:
    _build(
        folder,
        ["package.json", "bullmq_peer.mjs", "path/bullmq_path.mjs", "path/statements.sql"],
        ["npm", "install", "--no-package-lock", "--no-audit", "--no-fund"],
    )
    return ["node", str(folder.resolve() / program), *arguments]


def _install_python(pins: str, program: str, arguments: Sequence[str], folder: Path) -> list[str]:
    python = str(folder.resolve() / "venv" / "bin" / "python")
    _build(
        folder,
        [pins],
        [sys.executable, "-m", "venv", "--clear", "venv"],
        [python, "-m", "pip", "install", "--quiet", "--requirement", pins],
    )
    return [python, str(HERE / program), *arguments]


PEERS: list[Peer] = [
    Peer(
        name="Redisson",
        tuning="4.8.0, RDelayedQueue, 16 threads with a connection each, string codec, 10 ms tick",
        redis_config={},
        install=_install_redisson,
    ),
    Peer(
        name="BullMQ",
        tuning="6.9.0, concurrency 100, 16 connections, finished jobs removed, Redis at hz 100",
        redis_config={"hz": "100"},
        install=partial(_install_bullmq, "bullmq_peer.mjs", [JOB]),
    ),
    Peer(
        name="Celery",
        tuning="5.7.0, 8 threads, unlimited prefetch, no results, msgpack, hiredis",
        redis_config={},
        install=partial(_install_python, "celery.txt", "celery_peer.py", [JOB]),
    ),
    Peer(
        name="pydocket",
        tuning="0.36.1, concurrency 50, 16 connections, 5 ms polls, no results, uvloop, hiredis",
        redis_config={"hz": "100"},
        install=partial(_install_python, "docket.txt", "docket_peer.py", [JOB]),
    ),
]

PATH_PEERS: list[Peer] = [
    Peer(
        name="BullMQ",
        tuning="6.9.0, concurrency 100, 16 connections, finished jobs removed, Redis at hz 100",
        redis_config={"hz": "100"},
        install=partial(_install_bullmq, "bullmq_path.mjs", []),
        modes=("work", "serve"),
    ),
    Peer(
        name="Celery",
        tuning="5.7.0, 8 threads, unlimited prefetch, late acks, no results, msgpack, hiredis",
        redis_config={},
        install=partial(_install_python, "celery.txt", "path/celery_path.py", []),
        modes=("work", "serve"),
    ),
    Peer(
        name="DBOS",
        tuning="3.9.0, async workflows, a durable sleep and three steps, 8 threads, no pre-ping",
        redis_config={},
        install=partial(_install_python, "dbos.txt", "path/dbos_path.py", []),
        modes=("serve",),
    ),
]

BARE_LOOP = Peer(
    name="A bare loop",
    tuning="timers in memory, shared commits, no checks and no retries",
    redis_config={},
    install=lambda _: [sys.executable, "-m", "bench.peers.path.bare_loop"],
    modes=("serve",),
)
