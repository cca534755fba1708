"""A shop with one order of each kind, and the command line run inside the test's process."""

import asyncio
import json
import os
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from app.cli import cli
from app.orders.models import Deadline
from app.orders.money import Money
from app.orders.rules import lifecycle
from app.orders.store import lookups
from tests.support.inprocess import create, listed, past

HOUR = 3_600_000


@pytest.fixture
async def shop(service):
    """Each order's id says what has become of it."""
    ledger, payment_service = service.ledger, service.payment_service
    await create(
        service, "pending", "extended", "paying", "part-paid", "paid", "owed", "refunded", "foreign"
    )
    await ledger.apply("extended", lambda c: lifecycle.extend(c, Deadline(HOUR), ledger.holds))
    await service.attempt_service.open("paying", "bank", "checkout")
    await payment_service.report("part-paid", Money("bank", "part", 400, "USD"))
    await payment_service.pay_in_full("paid", "bank", "full")
    await payment_service.report("owed", Money("bank", "too-much", 1500, "USD"))
    await payment_service.report("foreign", Money("bank", "euros", 1000, "EUR"))
    await ledger.apply("refunded", lambda c: lifecycle.cancel_on_request(c, None))
    await payment_service.report("refunded", Money("bank", "late", 1000, "USD"))
    await service.refund_service.settle(
        (await listed(service, lookups.refunds, order_id="refunded"))[0].id
    )
    await payment_service.keep_unmatched(Money("bank", "stray", 5, "USD"))
    [order] = await create(service, "timed-out", expires_in=1)
    await past(service, order.expires_at)
    await service.expiry.check(["timed-out"], by="timer")
    await service.sequencer.catch_up()
    return service


@pytest.fixture
def command(monkeypatch, tmp_path):
    """Run `orderclock` in a thread, on a database and with other settings by name."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("app.cli.run.configure_logs", lambda level: None)
    for name in [name for name in os.environ if name.startswith("ORDERCLOCK_")]:
        monkeypatch.delenv(name)

    async def run(database_url, *args, stdin=None, **settings):
        settings["database_url"] = database_url
        env = {f"ORDERCLOCK_{name.upper()}": str(value) for name, value in settings.items()}
        done = await asyncio.to_thread(
            CliRunner().invoke, cli, args, input=stdin, env=env, catch_exceptions=False, color=True
        )
        # Unconfigured, logs go to stdout, and so come before the answer.
        parsed = json.loads(done.stdout.splitlines()[-1]) if "--json" in args else None
        return SimpleNamespace(code=done.exit_code, text=done.output, json=parsed)

    return run
