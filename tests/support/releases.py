"""orderclock's own releases, installed from git so that they can run beside today's code."""

import fcntl
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.servers import ROOT

# To add a release, add its line.
RELEASES = {
    "0.1.0": "a7c75f0c5da365ca6957d64af700026175b12d32",
    "0.2.0": "183e8fc6336e2527bdc711c6e8e4565f8e3f497b",
}
LAST = [*RELEASES][-1]  # the only one that must run beside today's schema


def installed(version: str) -> Path:
    """Return a folder for PYTHONPATH that holds the release. It uses today's dependencies."""
    commit = RELEASES[version]
    target = ROOT / ".releases" / commit
    target.parent.mkdir(exist_ok=True)
    with (target.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # test files run in several processes
        if not target.exists():
            _install(commit, target)
    return target


def _install(commit: str, target: Path) -> None:
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        archive, staged = Path(folder, "source.tar"), Path(folder, "staged")
        export = ["git", "archive", "--prefix=source/", f"--output={archive}", commit]
        subprocess.run(export, cwd=ROOT, check=True)
        pip = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--quiet", "install"]
        subprocess.run([*pip, "--no-deps", f"--target={staged}", str(archive)], check=True)
        staged.rename(target)
