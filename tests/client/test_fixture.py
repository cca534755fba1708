"""The `orderclock` fixture, and the manual's Django shop, tested as a shop would test it."""

import shutil
import socket
from pathlib import Path

import pytest

from orderclock_client.testing import Server, ServerError
from tests.support.client_manual import blocks_under, run_pytest
from tests.support.processes import clean_environment
from tests.support.servers import ROOT


def test_a_missing_command_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ServerError, match="--orderclock-command"), Server():
        pass


@pytest.mark.slow
def test_a_wrong_setting_is_shown(orderclock_command):
    with pytest.raises(ServerError, match="CONFIRM_URL"), Server(orderclock_command, confirm_url=1):
        pass


@pytest.mark.slow
def test_the_server_ignores_the_shops_settings_and_leaves_nothing_behind(
    orderclock_command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ORDERCLOCK_DATABASE_URL", f"sqlite:///{tmp_path}/real.db")
    (tmp_path / ".env").write_text("ORDERCLOCK_PUBLIC_URL=https://shop.example\n")
    with Server(orderclock_command, default_hold_seconds=60) as server:
        order = server.client.orders.create(amount=1, currency="USD")
        assert (order.expires_at - order.created_at).total_seconds() == 60
        assert order.countdown_url.startswith(server.url)
        server.client.pause.start(expires_in="1h")
        with pytest.raises(TimeoutError, match="held by `pause`"):
            server.time_out(order.id, seconds=0.05)
    assert [each.name for each in tmp_path.iterdir()] == [".env"]
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int(server.url.split(":")[-1])))


@pytest.mark.slow
def test_the_manuals_django_shop_works_as_printed(orderclock_command, tmp_path):
    models, deadlines = blocks_under("A Django shop")
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop" / "models.py").write_text(models)
    (tmp_path / "shop" / "deadlines.py").write_text(deadlines)
    here = Path(__file__).with_name("django_shop")
    shutil.copy(here / "project.py", tmp_path / "conftest.py")
    tests = blocks_under("Testing your shop")[1] + (here / "scenarios.py").read_text()
    (tmp_path / "test_shop.py").write_text(tests)

    environment = clean_environment() | {"PYTHONPATH": str(ROOT / "client")}
    options = ["--disable-plugin-autoload", "-p", "orderclock_client.pytest_plugin"]
    options.append(f"--orderclock-command={orderclock_command}")
    output = run_pytest(tmp_path, environment, *options)
    assert "\n2 passed in" in output, output
