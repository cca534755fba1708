"""The example shops in Node and PHP, against the real service."""

import json
import os
import re
import shutil
import subprocess
from datetime import UTC, datetime

import httpx
import pytest
from standardwebhooks import Webhook

from tests.support import calls
from tests.support.processes import API_KEY, Deployment, Process, clean_environment
from tests.support.receiver import SECRET
from tests.support.servers import LOCAL_PROGRAMS, ROOT, find_program, free_port
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

PHP_SHOP = ROOT / "examples/php/shop.php"


def npm(folder, *args, **environment):
    environment = os.environ | environment | {"PATH": f"{os.environ['PATH']}:{LOCAL_PROGRAMS}"}
    command = [find_program("npm"), *args]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def node_shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop") / "node"
    shutil.copytree(ROOT / "examples/node", folder, ignore=shutil.ignore_patterns("node_modules"))
    done = npm(folder, "install", "--no-audit", "--no-fund")
    assert done.returncode == 0, done.stderr
    return folder


class Shop(Process):
    def _healthy(self):
        try:
            return self.client.get("/").is_success
        except httpx.TransportError:
            return False


@pytest.fixture
def deployment(tmp_path, sqlite_template):
    with Deployment(tmp_path, sqlite_template.copy(tmp_path / "orders.db"), None) as deployment:
        yield deployment


@pytest.fixture(params=["node", "php"])
def running(request, deployment, fake, tmp_path):
    """Return the shop, orderclock, and a function that does what the shop's cron job would."""
    url = f"http://127.0.0.1:{(port := free_port())}"
    hooks = {"confirm_url": f"{url}/confirm", "webhook_urls": f"{url}/webhook"}
    settings = fake.settings("stripe") | hooks | {"webhook_secrets": SECRET, "timer": "heap"}
    served = deployment.serve(**settings)
    fake.send_callbacks_to(served.url)
    own = {
        "PORT": port,
        "PUBLIC_URL": url,
        "DATABASE": tmp_path / "shop.db",
        "SEATS": 4,
        "HOLD": "900s",
        "WEBHOOK_SECRET": SECRET,
        "ORDERCLOCK_URL": served.url,
        "ORDERCLOCK_KEY": API_KEY,
        "STRIPE_URL": fake.url,
        "STRIPE_KEY": settings["stripe_api_key"],
    }
    environment = clean_environment() | {f"SHOP_{name}": str(each) for name, each in own.items()}
    environment["no_proxy"] = "127.0.0.1"
    if request.param == "node":
        folder = request.getfixturevalue("node_shop")
        loader = folder / "node_modules/tsx/dist/loader.mjs"
        command, cron = [find_program("node"), "--import", loader, folder / "shop.ts"], ["true"]
    else:
        php = find_program("php")
        command, cron = [php, "-S", f"127.0.0.1:{port}", PHP_SHOP], [php, PHP_SHOP]
    with Shop(command, port=port, log=tmp_path / "shop.log", environment=environment) as shop:
        yield shop, served, lambda: subprocess.run(cron, env=environment, check=True)


def test_one_order_is_paid_one_times_out_and_two_outlast_an_outage(running, fake):
    shop, served, cron = running
    clock = served.client

    def stock():
        return tuple(shop.client.get("/").json().values())

    def end_now(order):
        calls.ok(calls.update(clock, order, expires_in=0))

    paid, unpaid, by_voucher, waiting = (
        calls.ok(shop.client.post("/orders"), 201) for _ in range(4)
    )
    assert shop.client.post("/orders").status_code == 409
    assert httpx.post(paid["checkout_url"], trust_env=False).is_success
    end_now(unpaid)
    wait_for(lambda: stock() == (1, 1))
    assert httpx.post(unpaid["checkout_url"], trust_env=False).status_code == 409
    assert shop.client.post(f"/orders/{unpaid['id']}/voucher").status_code == 409

    # A voucher's report is lost, and then the shop is down over two deadlines.
    served.kill()
    assert [shop.client.post(f"/orders/{by_voucher['id']}/voucher").status_code for _ in "12"] == [
        200
    ] * 2
    shop.kill()
    served.restart()
    for order in (by_voucher, waiting):
        end_now(order)
    wait_for(lambda: len(calls.listed(clock, "/v1/orders", held_by="confirm_hook")) == 2)
    shop.restart()
    wait_for(lambda: stock() == (2, 2), 40)
    cron()
    ends = [calls.read(clock, each) for each in (paid, unpaid, by_voucher, waiting)]
    assert [(each["status"], each["amount_received"], each["unconfirmed"]) for each in ends] == [
        ("paid", 4500, False),
        ("cancelled", 0, False),
    ] * 2

    [event] = calls.listed(clock, "/v1/events", order_id=unpaid["id"], type="order.cancelled")
    assert post_signed(shop, "/webhook", event).is_success
    forged = event | {"id": "evt_new"}
    assert post_signed(shop, "/webhook", forged, secret="whsec_" + "A" * 44).status_code == 400
    assert shop.client.post("/confirm", json={"orders": []}).status_code == 400
    assert stock() == (2, 2)

    # An order that orderclock never heard of is sent later, so its ticket comes back too.
    served.kill()
    assert shop.client.post("/orders").status_code == 503
    served.restart()
    cron()
    [leftover] = wait_for(lambda: calls.listed(clock, "/v1/orders", status="pending"))
    assert stock() == (1, 2)
    end_now(leftover)
    wait_for(lambda: stock() == (2, 2), 20)


def post_signed(shop, path, event, secret=SECRET):
    body, now = json.dumps(event), datetime.now(UTC)
    headers = {
        "content-type": "application/json",
        "webhook-id": event["id"],
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secret).sign(event["id"], now, body),
    }
    return shop.client.post(path, content=body, headers=headers)


def test_the_node_shop_and_each_union_compile_with_no_cast(node_shop, deployment):
    shutil.copy(ROOT / "tests/clients/narrowing.ts", node_shop)
    done = npm(node_shop, "run", "check", SHOP_ORDERCLOCK_URL=deployment.serve(timer="heap").url)
    assert done.returncode == 0, done.stdout + done.stderr
    for name in ("shop.ts", "narrowing.ts"):
        code = re.sub(r"//.*|import .*", "", (node_shop / name).read_text())
        assert not re.search(r"\bas\b|\bany\b(?! more)|\w!\W(?<!!=)", code)
