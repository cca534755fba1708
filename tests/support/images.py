"""Container images with no registry: each base image is a stand-in, made of Debian's packages."""

import os
import subprocess

from tests.support.servers import ROOT, find_program

PYTHON = "docker.io/library/python:3.13-slim"
_CERTIFICATES = "/etc/ssl/certs"


class Images:
    """A store of its own in `folder`. It needs root, and builds with no container runtime."""

    def __init__(self, folder):
        self.folder = folder
        (storage := folder / "storage.conf").write_text(
            f'[storage]\ndriver = "vfs"\ngraphroot = "{folder}/graph"\nrunroot = "{folder}/run"\n'
        )
        self.environment = os.environ | {
            "CONTAINERS_STORAGE_CONF": str(storage),
            "BUILDAH_ISOLATION": "chroot",
        }

    def buildah(self, *words):
        return self.run(find_program("buildah"), *words)

    def run(self, *command, **options):
        options = {"env": self.environment, **options}
        done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def stand_in(self, packages, images):
        """Make images from one set of packages. `images` has the configuration for each name."""
        container = self.buildah("from", "scratch")
        root = self.buildah("mount", container)
        debian = ["--variant=minbase", f"--include={packages}", "--skip=check/empty", "bookworm"]
        self.run(find_program("mmdebstrap"), *debian, root)
        for name, configuration in images.items():
            self.buildah("config", *configuration, container)
            self.buildah("commit", "--format=docker", container, name)
        self.buildah("rm", container)

    def build(self, tag):
        """Build the Dockerfile. Its pip uses this machine's index, and trusts what that trusts."""
        pip = [
            f"--env={n}={v}" for n, v in os.environ.items() if n in ("PIP_INDEX_URL", "PIP_CERT")
        ]
        path = "--env=PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"
        self.stand_in("python3-venv,python-is-python3,passwd", {PYTHON: [path, *pip]})
        trust = f"--volume={_CERTIFICATES}:{_CERTIFICATES}:ro"
        self.buildah("build", "--pull-never", "--format=docker", trust, f"--tag={tag}", ROOT)
