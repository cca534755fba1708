"""The sweeper beside consumers that have a backlog."""

import pytest
from structlog.testing import capture_logs

from app.timeouts import consumer as consuming
from app.timeouts.consumer import BACKLOG, Consumer
from app.timeouts.sweeper import Sweeper
from tests.support.clock import MovableClock
from tests.support.inprocess import create, execute
from tests.support.waiting import eventually


@pytest.mark.parametrize(
    ("backlog_seconds", "caught_up", "left"),
    [
        pytest.param(100, False, ["queued"], id="draining"),
        pytest.param(0, False, [], id="the head arrived overdue"),
        pytest.param(100, True, [], id="the consumer has caught up"),
        pytest.param(300, False, [], id="the consumer has stalled"),
    ],
)
async def test_it_ends_an_order_that_consumers_have_passed_and_leaves_them_their_queue(
    open_on, postgres_url, redis_server, run, monkeypatch, backlog_seconds, caught_up, left
):
    monkeypatch.setattr(consuming, "DRAINING_SECONDS", 200)
    service = await open_on(postgres_url, redis_url=redis_server.url)
    timers, head = service.timers, [f"head-{n}" for n in range(BACKLOG + 1)]
    with capture_logs() as logs:
        await run(*timers.producer_loops(), *timers.worker_loops())
        await eventually(lambda: any(line["event"] == "timers rebuilt" for line in logs))
    await create(service, "lost", *head, "queued", expires_in=60_000)
    for pattern, late in [("lost", 90_000), ("head-%", 60_000), ("queued", 30_000)]:
        await execute(
            service,
            "UPDATE orders SET expires_at = now_ms() - :late, check_at = now_ms() - :late"
            ", created_at = 0 WHERE id LIKE :pattern",
            late=late,
            pattern=pattern,
        )
    timers.add(dict.fromkeys(head, 1))
    consumer = Consumer(0, timers, service.expiry, clock := MovableClock())

    async def pending():
        rows = await execute(service, "SELECT id FROM orders WHERE status = 'pending' ORDER BY id")
        return [row[0] for row in rows]

    async def head_is_ready():
        return (await timers.depths())["ready"] == len(head)

    async def head_has_ended():
        await consumer.run_once()
        return await pending() == ["lost", "queued"]

    await eventually(head_is_ready)
    await eventually(head_has_ended)
    if caught_up:
        await consumer.run_once()
    clock.skip(backlog_seconds)
    await Sweeper(timers, service.expiry, [consumer], clock).run_once()
    assert await pending() == left
