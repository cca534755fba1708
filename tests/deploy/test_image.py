"""The Dockerfile builds, and its image ends an order as its own user."""

import json
import shutil
import signal
from pathlib import Path

import psutil
import pytest

from tests.support.calls import bearer, create, ended
from tests.support.images import Images
from tests.support.processes import Process
from tests.support.servers import find_program, free_port

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def test_the_image_serves_with_no_settings_and_cancels_an_order(tmp_path):
    images = Images(tmp_path)
    images.build("orderclock")
    image = json.loads(images.buildah("inspect", "--type=image", "orderclock"))["OCIv1"]["config"]
    container, port = images.buildah("from", "--pull-never", "orderclock"), free_port()
    data = Path(images.buildah("mount", container), "data")
    on_loopback = [word.replace("0.0.0.0", "127.0.0.1") for word in image["Cmd"]]
    command = [find_program("buildah"), "run", container, *image["Entrypoint"], *on_loopback]
    options = {"port": port, "log": tmp_path / "image.log", "environment": images.environment}
    with Process([*command, "--port", port], **options) as running:
        *_, serve = psutil.Process(running.pid).children(recursive=True)
        try:
            running.client.headers.update(bearer((data / "api-key").read_text().strip()))
            order = ended(running.client, create(running.client, expires_in=0.2))
            assert order["cancel_reason"] == "timeout"
            assert serve.uids().effective == (data / "orderclock.db").stat().st_uid == 10001
        finally:
            serve.send_signal(signal.SIGTERM)
            serve.wait(30)
    shutil.rmtree(tmp_path / "graph")
