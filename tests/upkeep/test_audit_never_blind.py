"""The audit catches a timeout that skipped a gate."""

import pytest

from app.orders.store import gates
from app.upkeep.audit import audit
from tests.support.inprocess import create, execute, past

HOUR = 3_600_000


async def timed_out(service):
    [order] = await create(service, "a", expires_in=1)
    await past(service, order.expires_at)
    await service.expiry.check(["a"], by="timer")


async def breaches(service):
    return [(b.promise, b.problem, b.examples) for b in (await audit(service.database)).breaches]


@pytest.mark.parametrize(
    ("gate", "problem"),
    [
        ("pause", "timed out during a pause"),
        ("confirm_hook", "timed out with no answer from the confirm hook, and is not flagged"),
    ],
)
async def test_a_timeout_while_a_gate_was_in_force_is_a_breach(service, gate, problem):
    await timed_out(service)
    await gates.start(service.database, gate, await service.database.now() + HOUR)
    await gates.stop(service.database, gate)
    assert await breaches(service) == []
    await execute(service, "UPDATE gates SET in_force_at = in_force_at - :ms", ms=HOUR)
    assert await breaches(service) == [("never_blind", problem, ["a"])]


async def test_a_timeout_with_a_checkout_open_is_a_breach_unless_it_is_flagged(service):
    await timed_out(service)
    await execute(
        service,
        """INSERT INTO attempts (id, order_id, provider, reference, status, created_at, calls)
        VALUES ('att', 'a', 'bank', 'checkout', 'open', 0, 0)""",
    )
    problem = "timed out with a checkout open, and is not flagged"
    await execute(service, "UPDATE attempts SET last_word = 'open'")
    assert await breaches(service) == [("never_blind", problem, ["a"])]
    await execute(service, "UPDATE orders SET attempts_unverified = true")
    assert await breaches(service) == []

    for word, words, excuses in [
        ("none", "with no answer", ["limit", "release"]),
        ("processing", "a payment was on its way", ["release"]),
    ]:
        await execute(service, "UPDATE attempts SET last_word = :word", word=word)
        for overruled_by in (None, "limit", "release"):
            await execute(service, "UPDATE orders SET overruled_by = :by", by=overruled_by)
            found = [words in problem for _, problem, _ in await breaches(service)]
            assert found == ([] if overruled_by in excuses else [True])


async def test_a_timeout_that_the_shop_never_confirmed_is_a_breach_unless_it_was_overruled(service):
    await timed_out(service)
    await execute(service, "UPDATE orders SET unconfirmed = true")
    [(promise, problem, _)] = await breaches(service)
    assert (promise, "neither a release nor a limit" in problem) == ("never_blind", True)
    await execute(service, "UPDATE orders SET rules = NULL")  # as by a release that gave up
    assert await breaches(service) == []
