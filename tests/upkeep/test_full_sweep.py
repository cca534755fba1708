import json

from app.orders.money import Money
from app.upkeep.full_sweep import full_sweep
from tests.support import calls
from tests.support.inprocess import create, execute, read
from tests.support.processes import Deployment


async def test_a_full_sweep_ends_an_order_whose_check_lies_too_late(service):
    await create(service, "a", expires_in=3_600_000)
    await service.payment_service.report("a", Money("bank", "part", 1, "USD"))
    await execute(service, "UPDATE orders SET expires_at = created_at")
    swept = await full_sweep(service.ledger, service.expiry)
    assert (swept.cancelled, swept.ok, (await read(service, "a")).amount_refund_due) == (1, True, 1)


def test_the_command_and_the_route_each_sweep_their_own_shard(tmp_path, database_url):
    with Deployment(tmp_path, database_url, None) as deployment:
        deployment.migrate()
        client = deployment.api().client
        orders = [calls.overdue(client) for _ in range(6)]

        def statuses():
            return sorted(calls.read(client, order)["status"] for order in orders)

        swept = calls.ok(client.post("/v1/sweeps", json={"shard": 1, "shards": 2}))
        assert (swept["ok"], swept["cancelled"]) == (True, 3)
        assert statuses() == ["cancelled"] * 3 + ["pending"] * 3
        done = deployment.run("sweep", "--shard", 0, "--shards", 2, "--json")
        assert (done.returncode, json.loads(done.stdout)["cancelled"]) == (0, 3)
        assert statuses() == ["cancelled"] * 6
        calls.invalid(client.post("/v1/sweeps", json={"shard": 2, "shards": 2}), "shard")
        assert deployment.run("sweep", "--shard", 1).returncode == 2
