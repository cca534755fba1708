"""A real worker is killed around the call that sends a refund."""

import asyncio
import threading

import pytest

from tests.support.calls import create, listed, ok, read, sums
from tests.support.console import execute
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow


def test_a_worker_that_is_killed_before_during_or_after_the_call_pays_once(deployment, fake):
    settings = fake.settings("stripe")
    api = deployment.api(**settings)
    fake.send_callbacks_to(api.url)
    moments = {}
    for moment in ("before", "during", "after"):
        order = create(api.client, id=moment, amount=900)
        moments[moment] = fake.open("stripe", order["id"], 1000, "USD")
        fake.pay(moments[moment].reference)
    wait_for(lambda: len(listed(api.client, "/v1/refunds")) == 3)
    fake.send_callbacks_to()

    for moment, checkout in moments.items():
        reached, killed = threading.Event(), threading.Event()

        async def stall(
            request, action, reference, act, moment=moment, reached=reached, killed=killed
        ):
            if action != ("find_refunds" if moment == "before" else "refund"):
                return act()
            reply = act() if moment == "after" else None
            reached.set()
            await asyncio.to_thread(killed.wait, 30)
            return reply or act()

        async def answer(*call, stall=stall):  # a provider goes on when its caller has gone
            return await asyncio.shield(stall(*call))

        fake.answer = answer
        worker = deployment.worker(**settings)
        [refund] = listed(api.client, "/v1/refunds", order_id=moment)
        ok(api.client.post(f"/v1/refunds/{refund['id']}/send"), 202)
        assert reached.wait(20)
        worker.kill()
        killed.set()
        wait_for(lambda c=checkout, m=moment: len(fake.refunds_of(c)) == (m != "before"))
        execute(
            deployment,
            "UPDATE refund_calls SET next_at = next_at + 600000, not_before = next_at + 600000",
        )

    del fake.answer
    fake.idempotency_keys.clear()
    execute(deployment, "UPDATE refund_calls SET next_at = 0")
    deployment.worker(**settings)
    wait_for(lambda: len(listed(api.client, "/v1/refunds", status="settled")) == 3, 30)
    assert [len(fake.refunds_of(each)) for each in moments.values()] == [1, 1, 1]
    assert {sums(read(api.client, {"id": id_})) for id_ in moments} == {(1000, 900, 0, 100)}
