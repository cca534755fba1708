"""Named keys, their roles, the console's cookie, and the trail of who did what."""

import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import pytest
from fastapi import APIRouter

from app.api.access import NEEDS
from app.api.routing import KeyedRoute
from tests.support.calls import (
    TERMS,
    bearer,
    cancel,
    create,
    ended,
    events,
    from_now,
    listed,
    ok,
    overdue,
    problem,
    refunds,
    report,
    unique,
)
from tests.support.processes import API_KEY, READ_KEY
from tests.support.proxy import Proxy
from tests.support.waiting import wait_for

ROLES = ("read", "support", "finance", "shop", "admin")
CONSOLE = {"orderclock-console": "1"}
# Said again here, in other terms than the source's table, so that a slip in either one shows.
MAY_WRITE = {
    "read": "",
    "support": r"PATCH .*|POST /v1/orders/{id}/(extend|cancel|erase)|POST /v1/releases",
    "finance": r"POST /v1/(refunds|payments)/{id}/.*",
    "shop": r"\w+ /v1/(orders|payments|refunds).*",
    "admin": ".*",
}
NEED_NO_KEY = r"/(healthz|readyz|c/.*|v1/providers/.*)"


@pytest.fixture(scope="module")
def team(new_deployment):
    with new_deployment(name="Brand A, staging") as deployment:
        keys = {role: deployment.key(f"the-{role}", role) for role in ROLES}
        served = deployment.serve()
        yield SimpleNamespace(deployment=deployment, keys=keys, api=served, client=served.client)


def client_of(api, key=None, **options):
    return httpx.Client(
        base_url=api.url, headers=bearer(key) if key else CONSOLE, trust_env=False, **options
    )


def signed_in(api, key):
    browser = client_of(api)
    ok(browser.post("/v1/session", headers=bearer(key)))
    assert ok(browser.get("/v1/session"))["caller"]
    return browser


def test_every_route_is_open_to_just_the_roles_that_may_use_it(team):
    documented = {
        f"{method.upper()} {path}"
        for path, operations in ok(team.client.get("/openapi.json"))["paths"].items()
        for method in operations
        if not re.fullmatch(NEED_NO_KEY, path)
    }
    assert documented - NEEDS.keys() == set()
    for route in NEEDS:
        method, path = re.sub(r"{\w+}", "none", route).split()
        for role, key in team.keys.items():
            # A body that no route takes, so that nothing is changed.
            body = None if method == "GET" else {"unknown": 1}
            response = team.client.request(method, path, json=body, headers=bearer(key))
            if method == "GET" or path == "/v1/session" or re.fullmatch(MAY_WRITE[role], route):
                assert response.status_code in (200, 404, 422), (route, role, response.text)
            else:
                assert role in problem(response, 403, "forbidden")["detail"], (route, role)


def test_a_route_that_declares_nothing_cannot_be_made():
    with pytest.raises(KeyError, match="POST /v1/new"):
        APIRouter(route_class=KeyedRoute).post("/v1/new")(lambda: None)


def test_support_releases_only_one_order_at_a_time(team):
    support = bearer(team.keys["support"])
    for many in ({"held_by": "attempts"}, {"order_ids": ["a", "b"]}):
        problem(team.client.post("/v1/releases", json=many, headers=support), 403, "forbidden")
    ok(team.client.post("/v1/releases", json={"order_ids": ["a"]}, headers=support))


def test_support_cannot_pay_an_order_by_lowering_its_amount(team):
    order = create(team.client)
    ok(report(team.client, order, amount=100), 201)
    path, support = f"/v1/orders/{order['id']}", bearer(team.keys["support"])
    problem(team.client.patch(path, json={"amount": 100}, headers=support), 403, "forbidden")
    assert ok(team.client.patch(path, json={"amount": 101}, headers=support))["status"] == "pending"


def test_a_key_is_shown_once_works_at_once_and_ends_with_its_sessions(team):
    run, name = team.deployment.run, unique()
    key = team.deployment.key(name, "finance")
    with client_of(team.api, key) as program:
        browser = signed_in(team.api, key)
        ok(program.get("/v1/orders"))
        again = run("keys", "create", name, "--role", "read")
        assert (again.returncode, "has a key already" in again.stderr) == (1, True)

        assert run("keys", "revoke", name).returncode == 0
        wait_for(lambda: program.get("/v1/orders").status_code == 401, 5)
        problem(browser.get("/v1/orders"), 401, "unauthorized")
        browser.close()
    shown = run("keys", "list").stdout
    assert re.search(f"{name} +finance .* revoked 20", shown)
    assert key not in shown + team.api.output
    assert run("keys", "revoke", name).returncode == 1
    acts = listed(team.client, "/v1/activity")[-2:]
    assert [(a["action"], a["actor"][:3]) for a in acts] == [
        ("key.create", "cli"),
        ("key.revoke", "cli"),
    ]
    if (url := team.deployment.database_url).startswith("sqlite"):
        stored = "\n".join(sqlite3.connect(url.removeprefix("sqlite:///")).iterdump())
        assert (name in stored, key[4:] in stored) == (True, False)


@pytest.mark.parametrize(
    ("name", "role", "cause"),
    [("stripe", "read", "own actors"), ("a b", "read", "letters"), ("ada", "boss", "one of read")],
)
def test_a_key_needs_a_plain_name_of_its_own_and_a_role(team, name, role, cause):
    refused = team.deployment.run("keys", "create", name, "--role", role)
    assert refused.returncode != 0
    assert cause in refused.stderr


def test_the_cookie_hides_from_scripts_and_counts_only_with_the_consoles_header(team):
    with client_of(team.api) as browser:
        response = browser.post("/v1/session", headers=bearer(team.keys["support"]))
        assert ok(response)["caller"]["name"] == "the-support"
        cookie = response.headers["set-cookie"]
        assert re.fullmatch(
            r"orderclock_\w+=ocs_\w+; HttpOnly; Max-Age=43200; SameSite=strict", cookie
        )
        ok(browser.get("/v1/orders"))
        problem(browser.post("/v1/pause", json={"expires_in": 1}), 403, "forbidden")
        problem(browser.post("/v1/session"), 401, "unauthorized")

        stolen = {"Cookie": cookie.split(";")[0]}
        url = f"{team.api.url}/v1/orders"
        assert httpx.get(url, headers=stolen, trust_env=False).status_code == 401
        asked = {"Origin": "https://elsewhere.example", "Access-Control-Request-Method": "POST"}
        assert "access-control-allow-origin" not in browser.options(url, headers=asked).headers

        ok(browser.delete("/v1/session"))
        assert not browser.cookies
        problem(browser.get("/v1/orders", headers=stolen), 401, "unauthorized")
        behind_tls = bearer(READ_KEY) | {"X-Forwarded-Proto": "https"}
        assert "Secure" in browser.post("/v1/session", headers=behind_tls).headers["set-cookie"]


def test_two_installations_on_one_host_keep_their_own_cookies(team, deployment):
    other = deployment.api()
    with client_of(team.api) as browser:
        for api, key in ((team.api, team.keys["finance"]), (other, READ_KEY)):
            ok(browser.post(f"{api.url}/v1/session", headers=bearer(key)))
        callers = [ok(browser.get(f"{api.url}/v1/session"))["caller"] for api in (team.api, other)]
    assert [each["role"] for each in callers] == ["finance", "read"]


def test_checking_a_key_takes_no_query_and_outlasts_the_database(deployment, postgres):
    key = deployment.key("books", "finance")
    with Proxy(postgres.port) as wire:
        api = deployment.api(database_url=wire.reroute(deployment.database_url))
        browser = signed_in(api, key)
        wire.tap = lambda *_: False  # so any query would be a 503
        problem(browser.get("/v1/orders"), 503, "database_unavailable")
        for headers in ({}, bearer(key)):
            assert ok(browser.get("/v1/session", headers=headers))["caller"]["name"] == "books"
            problem(browser.post("/v1/pause", headers=headers), 403, "forbidden")
        problem(browser.get("/v1/orders", headers=bearer(key + "0")), 401, "unauthorized")
        browser.close()


def test_each_event_names_its_actor_and_erasing_leaves_it(team):
    with (
        client_of(team.api, team.keys["shop"]) as shop,
        client_of(team.api, team.keys["support"]) as support,
        client_of(team.api, team.keys["finance"]) as finance,
    ):
        since, order = from_now(0), create(shop, description="For Ada")
        ok(cancel(support, order))
        ok(cancel(support, order))  # a repeat is no act
        ok(report(shop, order), 201)
        [refund] = refunds(finance, order)
        assert ok(finance.post(f"/v1/refunds/{refund['id']}/settle"))["closed_by"] == "the-finance"
        ok(support.post(f"/v1/orders/{order['id']}/erase"))
    assert [(e["type"], e["actor"]) for e in events(team.client, order)] == [
        ("order.created", "the-shop"),
        ("order.cancelled", "the-support"),
        ("payment.recorded", "the-shop"),
        ("refund.due", "the-shop"),
        ("refund.settled", "the-finance"),
        ("order.erased", "the-support"),
    ]
    acts = listed(team.client, "/v1/activity", order_id=order["id"], since=since)
    assert [(each["actor"], each["action"]) for each in acts] == [
        ("the-support", "order.cancel"),
        ("the-finance", "refund.settle"),
        ("the-support", "order.erase"),
    ]
    assert {key: acts[1][key] for key in TERMS} == TERMS


def test_a_timeout_is_the_timers_and_a_key_of_the_settings_is_not_revealed(team):
    order = ended(team.client, create(team.client, expires_in=0.05))
    creator, canceller = (each["actor"] for each in events(team.client, order))
    assert (bool(re.fullmatch("api-key-[0-9a-f]{6}", creator)), canceller) == (True, "timer")
    assert creator[-6:] not in API_KEY


def test_orders_that_are_created_together_each_keep_their_own_actor(team):
    def sell(role):
        with client_of(team.api, team.keys[role]) as client:
            return [(create(client), f"the-{role}") for _ in range(10)]

    with ThreadPoolExecutor(6) as pool:
        sold = [each for some in pool.map(sell, ["shop", "admin"] * 3) for each in some]
    assert [events(team.client, o)[0]["actor"] for o, _ in sold] == [name for _, name in sold]


def test_a_pause_is_in_the_activity_and_an_old_form_cannot_replace_a_newer_one(team):
    with client_of(team.api, team.keys["admin"]) as admin:
        first = ok(admin.post("/v1/pause", json={"expires_in": "1h", "version": 0}))
        order = overdue(team.client)
        longer = ok(admin.post("/v1/pause", json={"expires_in": "2h", "version": first["version"]}))
        stale = {"version": first["version"]}
        problem(admin.post("/v1/pause", json={"expires_in": 5, **stale}), 409, "version_conflict")
        problem(admin.delete("/v1/pause", params=stale), 409, "version_conflict")
        assert ok(admin.get("/v1/pause")) == longer
        assert ok(admin.get(f"/v1/orders/{order['id']}"))["status"] == "pending"
        ok(admin.delete("/v1/pause", params=(ended_one := {"version": longer["version"]})))
        again = admin.post("/v1/pause", json={"expires_in": 5, **ended_one})
        problem(again, 409, "version_conflict")
    acts = listed(team.client, "/v1/activity", actor="the-admin")
    assert [(each["action"], each["until"]) for each in acts[-3:]] == [
        ("pause.start", first["expires_at"]),
        ("pause.start", longer["expires_at"]),
        ("pause.end", None),
    ]


def test_the_name_is_in_the_console_and_on_every_metric(team):
    assert "<title>Brand A, staging · orderclock" in team.client.get("/dashboard").text
    samples = re.findall("^orderclock_.*", team.client.get("/metrics").text, re.M)
    assert len(samples) > 20
    assert [each for each in samples if 'installation="Brand A, staging"' not in each] == []
