"""What both clients do with responses that a healthy server never gives."""

import inspect
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from types import SimpleNamespace

import httpx
import pytest

from orderclock_client import AsyncClient, Client, errors, senders

PAUSE = {"paused": False, "expires_at": None, "note": None}
LATER = "2030-01-01T00:00:00Z"


def problem(status, code, **headers):
    return httpx.Response(status, json={"code": code, "detail": "Why."}, headers=headers)


NEVER_STARTED = [httpx.ConnectError("refused"), problem(503, "overloaded"), httpx.Response(429)]
UNKNOWN = [
    httpx.ReadTimeout("slow"),
    httpx.RemoteProtocolError("hung up"),
    problem(503, "database_unavailable"),
    httpx.Response(502, text="<html>"),
]
REPEATABLE = {
    "create": lambda clock: clock.orders.create(amount=1, currency="USD", expires_in=5),
    "extend to a time": lambda clock: clock.orders.extend("A", expires_at=LATER),
    "update a description": lambda clock: clock.orders.update("A", description="New"),
    "pay": lambda clock: clock.orders.pay("A", provider="wallet", reference="1"),
}
NOT_REPEATABLE = {
    "extend by a span": lambda clock: clock.orders.extend("A", expires_in=5),
    "time out now": lambda clock: clock.orders.update("A", expires_in=0),
    "update a version": lambda clock: clock.orders.update("A", description="New", version=1),
    "update an amount": lambda clock: clock.orders.update("A", amount=5),
    "pause for a span": lambda clock: clock.pause.start(expires_in=5),
    "release": lambda clock: clock.orders.release(held_by="attempts"),
    "replay": lambda clock: clock.deliveries.replay_all(),
}


class Script:
    """Gives its outcomes in turn, and then the last one for ever."""

    def __init__(self, kind):
        self.requests, self.waits = [], []
        self._kind = kind

    async def play(self, outcomes, call=lambda clock: clock.pause.get(), **options):
        def respond(request):
            self.requests.append(request)
            outcome = outcomes[min(len(self.requests), len(outcomes)) - 1]
            if isinstance(outcome, Exception):
                raise outcome
            # httpx uses a response up, so each request gets a copy.
            return httpx.Response(
                outcome.status_code, headers=outcome.headers, content=outcome.content
            )

        transport = httpx.MockTransport(respond)
        result = call(self._kind("http://clock.test/base", "key", transport=transport, **options))
        return await result if inspect.isawaitable(result) else result


@pytest.fixture(params=[Client, AsyncClient])
def script(request, monkeypatch):
    script = Script(request.param)

    async def sleep(seconds):
        script.waits.append(seconds)

    monkeypatch.setattr(senders, "time", SimpleNamespace(sleep=script.waits.append))
    monkeypatch.setattr(senders, "asyncio", SimpleNamespace(sleep=sleep))
    return script


@pytest.mark.parametrize("name", [*REPEATABLE, *NOT_REPEATABLE])
async def test_a_call_that_was_never_started_is_sent_again(script, name):
    with pytest.raises(errors.OrderClosed):
        await script.play(
            [*NEVER_STARTED, problem(409, "order_closed")], (REPEATABLE | NOT_REPEATABLE)[name]
        )
    assert len(script.requests) == 4


@pytest.mark.parametrize("name", REPEATABLE)
async def test_a_repeatable_call_is_sent_again_unchanged_after_an_unknown_outcome(script, name):
    with pytest.raises(errors.OrderClosed):
        await script.play([*UNKNOWN, problem(409, "order_closed")], REPEATABLE[name], retries=9)
    assert len(script.requests) == 5
    assert len({(each.content, str(each.headers.raw)) for each in script.requests}) == 1


@pytest.mark.parametrize("name", NOT_REPEATABLE)
async def test_any_other_call_is_sent_once_if_its_outcome_is_unknown(script, name):
    for outcome in UNKNOWN:
        with pytest.raises(errors.OrderclockError):
            await script.play([outcome], NOT_REPEATABLE[name])
    assert len(script.requests) == len(UNKNOWN)


async def test_retries_back_off_and_end(script):
    with pytest.raises(errors.Unreachable, match=r"clock\.test"):
        await script.play([httpx.ConnectError("refused")])
    assert len(script.requests) == 4
    assert 0.125 <= script.waits[0] <= script.waits[1] <= script.waits[2] <= 1


async def test_retry_after_is_heeded_as_seconds_or_a_date_and_ignored_if_unreadable(script):
    date = format_datetime(datetime.now(UTC) + timedelta(minutes=10), usegmt=True)
    busy = [problem(503, "overloaded", **{"Retry-After": each}) for each in ("3", date, "soon")]
    assert not (await script.play([*busy, httpx.Response(200, json=PAUSE)], max_wait=999)).paused
    assert script.waits == [3, pytest.approx(600, abs=60), pytest.approx(0.75, abs=0.25)]


async def test_a_wait_that_would_pass_the_limit_is_not_begun(script):
    with pytest.raises(errors.Overloaded):
        await script.play([problem(503, "overloaded", **{"Retry-After": "6"})])
    assert script.waits == [6]


async def test_an_unknown_code_is_an_api_error_and_an_unknown_field_is_ignored(script):
    with pytest.raises(errors.ApiError) as refusal:
        await script.play([problem(409, "new_code")])
    assert (type(refusal.value), refusal.value.code) == (errors.ApiError, "new_code")
    assert not (await script.play([httpx.Response(200, json=PAUSE | {"new": [1]})])).paused


async def test_a_page_that_is_not_orderclocks_is_an_error(script):
    with pytest.raises(errors.UnreadableMessage):
        await script.play([httpx.Response(200, text="<html>")])
    with pytest.raises(errors.ApiError, match="301 Moved") as refusal:
        await script.play([httpx.Response(301)])
    assert refusal.value.code is None


async def test_a_long_poll_keeps_the_urls_prefix_and_gets_time_for_its_wait(script):
    empty = httpx.Response(200, json={"data": [], "next_cursor": "c"})
    await script.play([empty], lambda clock: clock.events.list(wait=60).page(), timeout=5)
    assert script.requests[0].url == "http://clock.test/base/v1/events?wait=60"
    assert script.requests[0].extensions["timeout"]["read"] == 65
