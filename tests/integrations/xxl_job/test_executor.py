"""The executor as a process, its calls to the admin, and its settings."""

import json
import os
import signal
from contextlib import aclosing

import pytest
from aiohttp import web

from app.integrations.xxl_job.admin import MOST_UNSENT, Admins, Callbacks, Registration
from app.integrations.xxl_job.messages import Result
from app.integrations.xxl_job.settings import PREFIX, load_executor_settings
from app.kit.errors import Outage, StartupError
from app.kit.loops import running
from tests.integrations.xxl_job.admin import (
    ACCEPTED,
    HEADERS,
    TOKEN,
    Admin,
    start_executor,
    trigger,
)
from tests.support.calls import cancel, create, ok, overdue, read, unique
from tests.support.receiver import SECRET
from tests.support.servers import free_port
from tests.support.waiting import eventually, wait_for


@pytest.fixture
def settings_with(monkeypatch, tmp_path):
    def load(**settings):
        monkeypatch.chdir(tmp_path)
        settings = {"admin_urls": "http://127.0.0.1:1", "access_token": TOKEN, **settings}
        for name, value in settings.items():
            monkeypatch.setenv(PREFIX + name.upper(), value)
        return load_executor_settings()

    return load


@pytest.mark.slow
def test_an_executor_refuses_what_it_should_and_outlasts_its_admins(
    unattended_shop, api, admin, tmp_path
):
    executor = start_executor(unattended_shop, f"http://127.0.0.1:{free_port()}", admin.url + "/")
    registration = {
        "registryGroup": "EXECUTOR",
        "registryKey": "orderclock",
        "registryValue": f"{executor.url}/",
    }
    assert wait_for(lambda: admin.bodies("registry")) == [registration]
    order = overdue(api.client)

    def call(path, body, headers=HEADERS):
        content = json.dumps(body) if isinstance(body, dict) else body
        return ok(executor.client.post(path, content=content, headers=headers))

    for path in ("/beat", "/idleBeat", "/run", "/trigger", "/kill", "/log"):
        for headers in ({}, *({"XXL-JOB-ACCESS-TOKEN": t} for t in ("", TOKEN[:-1], b"\xff"))):
            refusal = call(path, trigger(1), headers)
            assert (refusal["code"], "access token" in refusal["msg"]) == (500, True)
    for body, words in [
        (trigger(1, glueType="GLUE_SHELL", glueSource=f"touch {tmp_path}/ran"), "GLUE"),
        (trigger(1, executorHandler="demoJobHandler"), "JobHandler to sweep"),
        (trigger(1, broadcastIndex=2, broadcastTotal=2), "shard"),
        (trigger(1, broadcastIndex=-1), "broadcastIndex"),
        (trigger(1, executorBlockStrategy="OTHER"), "executorBlockStrategy"),
        (trigger(1, executorParams="x" * 70_000), "64 KiB"),
        (iter([b" " * 40_000] * 2), "64 KiB"),
        ({}, "jobId"),
        (b'{"glueType": "\xff"}', "not one of"),
        (b'{"a":' * 10_000, "not one of"),
    ]:
        refusal = call("/run", body)
        assert (refusal["code"], words in refusal["msg"]) == (500, True), refusal
    assert read(api.client, order)["status"] == "pending"
    assert not (tmp_path / "ran").exists()

    admin.answer = 200, json.dumps({"code": 500, "msg": f"{TOKEN} is wrong"})
    assert call("/run", trigger(1)) == {"code": 200}
    wait_for(lambda: admin.refused >= 2)
    admin.answer = ACCEPTED
    assert admin.result(1)[0] == 200
    assert read(api.client, order)["status"] == "cancelled"

    assert call("/trigger", trigger(2)) == {"code": 200}
    assert executor.stop() == 0
    assert [each["logId"] for each in admin.bodies("callback")[-1]["callbackList"]] == [2]
    assert admin.bodies("registryRemove") == [registration]
    assert "*** is wrong" in executor.output
    assert TOKEN not in executor.output
    assert all(json.loads(line)["level"] != "error" for line in executor.output.splitlines())


def test_a_stopping_executor_leaves_the_admin_first_and_ends_its_call_to_a_provider(
    unattended_shop, api, admin, receiver
):
    async def close_once_it_has_left(_):
        os.kill(executor.pid, signal.SIGTERM)
        await eventually(lambda: admin.bodies("registryRemove"))
        beats.append(ok(executor.client.post("/beat", headers=HEADERS)))
        return web.json_response({"status": "closed"})

    beats, receiver.answer = [], close_once_it_has_left
    hook = {"close_url": receiver.url, "webhook_secrets": SECRET}
    executor = start_executor(unattended_shop, admin.url, **hook)
    order = create(api.client)
    attempt = {"provider": "bank", "reference": unique()}
    ok(api.client.post(f"/v1/orders/{order['id']}/attempts", json=attempt), 201)
    ok(cancel(api.client, order))  # which makes the call due

    assert ok(executor.client.post("/run", json=trigger(1), headers=HEADERS))["code"] == 200
    assert admin.result(1)[0] == 200
    assert beats == [{"code": 500, "msg": "This executor is stopping."}]
    [attempt] = ok(api.client.get(f"/v1/orders/{order['id']}/attempts"))["data"]
    assert attempt["status"] == "closed"
    wait_for(lambda: not executor.running)


async def test_registration_is_renewed_with_whichever_admin_answers(
    admin, settings_with, monkeypatch
):
    monkeypatch.setattr("app.integrations.xxl_job.admin.RENEW_SECONDS", 0.01)
    with Admin() as spare:
        async with aclosing(Admins(settings_with(admin_urls=f"{admin.url},{spare.url}"))) as admins:
            async with running([Registration(admins, "orderclock", "http://127.0.0.1:1/")]):
                await eventually(lambda: len(admin.bodies("registry")) >= 3)
                assert spare.calls == []
                admin.answer = 503, ""
                await eventually(lambda: len(spare.bodies("registry")) >= 3)
            assert (admin.refused, len(spare.bodies("registryRemove"))) == (1, 1)


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ((307, ""), "HTTP 307"),
        ((200, "<html>"), "not an admin's"),
        ((200, '{"code":1}'), "refused"),
    ],
)
async def test_results_wait_within_a_limit_until_an_admin_truly_takes_them(
    admin, settings_with, answer, words
):
    async with aclosing(Admins(settings_with(admin_urls=admin.url))) as admins:
        callbacks = Callbacks(admins)
        for log_id in range(MOST_UNSENT + 1):
            callbacks.add(Result(log_id, 0, 0, 200, ""))
        admin.answer = answer
        with pytest.raises(Outage, match=words):
            await callbacks.run_once()
        assert admin.refused == 1  # a redirect is not followed
        admin.answer = ACCEPTED
        await callbacks.finish()
    sent = [each["logId"] for body in admin.bodies("callback") for each in body]
    assert sent == list(range(MOST_UNSENT))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("admin_urls", ""),
        ("admin_urls", ","),
        ("admin_urls", "secret:8080"),
        ("admin_urls", "http://admin:secret@127.0.0.1"),
        ("access_token", ""),
        ("access_token", "a secret"),
        ("app_name", "x" * 65),
        ("address", "127.0.0.1:9999"),
    ],
)
def test_a_wrong_setting_is_named_in_one_line_without_its_value(settings_with, name, value):
    with pytest.raises(StartupError, match=f"^{PREFIX}{name.upper()}[: ].*$") as caught:
        settings_with(**{name: value})
    assert "secret" not in str(caught.value)


def test_the_advertised_address_is_one_that_an_admin_can_call(settings_with):
    assert settings_with().advertised("::1", 9999) == "http://[::1]:9999/"
    with pytest.raises(StartupError, match=f"{PREFIX}ADDRESS is needed"):
        settings_with().advertised("0.0.0.0", 9999)
    assert settings_with(address="http://a:1").advertised("0.0.0.0", 9999) == "http://a:1/"
