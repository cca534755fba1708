"""The countdown page and its status over plain HTTP, as a browser with no script gets them."""

import re
from html import unescape
from urllib.parse import urljoin

import httpx
import pytest
from aiohttp import web
from babel.messages.pofile import read_po

from app.api.pages.countdown.words import FREE, PRICED
from tests.support.calls import cancel, create, ok, overdue, pay, problem, report
from tests.support.installation import HOLD
from tests.support.processes import Deployment
from tests.support.proxy import Proxy
from tests.support.receiver import SECRET
from tests.support.servers import ROOT
from tests.support.waiting import wait_for

MARKUP = '</script><img src=x onerror="document.title=1"> {{ 7 * 7 }} & more'


@pytest.fixture(scope="module")
def buyer():
    """A client with no key."""
    with httpx.Client(trust_env=False, timeout=30) as client:
        yield client


def text_of(page, element_id):
    found = re.search(rf'id="{element_id}"[^>]*>([^<]*)<', page.text)
    return found and unescape(found[1])


def test_the_page_is_complete_without_a_script(client, buyer):
    order = create(client, description="Noodles", expires_in="15m", payment_url="https://a.test/p")
    page = buyer.get(order["countdown_url"])
    assert text_of(page, "title") == "Waiting for payment"
    assert text_of(page, "description") == "Noodles"
    assert text_of(page, "amount") == "$10.00"
    assert re.fullmatch(r"15:00|14:\d\d", text_of(page, "digits"))
    assert text_of(page, "deadline").endswith(f"{order['expires_at'][11:16]} UTC")
    assert 'href="https://a.test/p"' in page.text


def test_a_hold_of_days_is_shown_in_days(client, buyer):
    page = buyer.get(create(client, expires_in="89d30m")["countdown_url"])
    assert text_of(page, "days") == "89 days"
    assert re.fullmatch(r"00:(30|29):\d\d", text_of(page, "digits"))


def test_an_order_with_no_payment_url_has_no_button(client, buyer):
    [tag] = re.findall(r'<a id="pay"[^>]*>', buyer.get(create(client)["countdown_url"]).text)
    assert (" hidden" in tag, "href" in tag) == (True, False)  # a change may give it a URL


@pytest.mark.parametrize(("end", "title"), [(pay, "Paid"), (cancel, "Order cancelled")])
def test_an_ended_order_has_no_button(client, buyer, end, title):
    order = create(client, payment_url="https://a.test/p")
    end(client, order).raise_for_status()
    page = buyer.get(order["countdown_url"])
    assert text_of(page, "title") == title
    assert '<a id="pay" hidden' in page.text


def test_an_overdue_order_is_being_checked_until_it_is_ended(client, buyer):
    order = overdue(client)
    assert text_of(buyer.get(order["countdown_url"]), "title") == "Checking payment"
    status = ok(buyer.get(order["countdown_url"] + "/status"))
    assert (status["status"], status["remaining_ms"]) == ("pending", 0)


@pytest.mark.parametrize("gate", ["pause", "hook"])
def test_an_order_is_being_checked_while_a_gate_holds_it(
    gate, sqlite_template, tmp_path, receiver, buyer
):
    def answer(received):
        return web.json_response({"orders": [{"id": "held", "status": status}]})

    status, receiver.answer = "wait", answer
    hook = {"confirm_url": receiver.url, "webhook_secrets": SECRET} if gate == "hook" else {}
    url = sqlite_template.copy(tmp_path / "orders.db")
    with Deployment(tmp_path, url, None, timer="heap", **hook) as deployment:
        client = deployment.serve().client
        if gate == "pause":
            ok(client.post("/v1/pause", json={"expires_in": "1h"}))
        link = overdue(client, id="held")["countdown_url"]
        if gate == "hook":
            wait_for(lambda: receiver.received)
        else:
            assert ok(client.post("/v1/sweeps"))["paused"]
        title = "Checking payment" if gate == "hook" else "Your order is still held"
        assert text_of(buyer.get(link), "title") == title

        status = "unpaid"
        ok(client.delete("/v1/pause"))
        wait_for(lambda: ok(buyer.get(link + "/status"))["status"] == "cancelled")


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
async def test_a_slow_payment_is_on_its_way_before_and_after_the_deadline(installation, fake):
    async def seen():
        page = await oc.client.get(link)
        status = ok(await oc.client.get(f"{link}/status"))
        assert not re.search("stripe|held_by", page.text + str(status))
        return text_of(page, "title"), status["payment_processing"]

    oc = await installation.start(**fake.settings("stripe"))
    [checkout] = await oc.checkouts(fake, "stripe", "a")
    link = (await oc.order("a"))["countdown_url"]
    assert await seen() == ("Waiting for payment", False)
    fake.start_slow_payment(checkout.reference)
    await oc.call_back(fake, checkout)
    assert await seen() == ("Your payment is on its way", True)
    oc.clock.skip(HOLD)
    await oc.held("payment_processing", 1)
    assert await seen() == ("Your payment is on its way", True)
    assert text_of(await oc.client.get(f"{link}?lang=zh"), "title") == "付款处理中"
    await oc.post("releases", order_ids=["a"])
    assert await seen() == ("Order cancelled", False)


@pytest.mark.parametrize(
    ("query", "accepted", "tag"),
    [
        ("", "", "en"),
        ("", "zh-CN,zh;q=0.9,en;q=0.8", "zh-Hans"),
        ("", "en;q=0.2, ZH-tw;q=0.7", "zh-Hans"),
        ("", "nl,zh;q=0.5", "zh-Hans"),
        ("", "zh;q=0,nl", "en"),
        ("", "zh;q=many,;;,*", "en"),
        ("?lang=en", "zh", "en"),
        ("?lang=zh_CN", "en", "zh-Hans"),
        ("?lang=<b>", "zh", "zh-Hans"),
    ],
)
def test_the_language_follows_the_link_and_then_the_browser(client, buyer, query, accepted, tag):
    page = buyer.get(create(client)["countdown_url"] + query, headers={"Accept-Language": accepted})
    assert f'<html lang="{tag}">' in page.text
    assert text_of(page, "title") == {"en": "Waiting for payment", "zh-Hans": "等待支付"}[tag]


@pytest.mark.parametrize(
    ("query", "accepted", "title", "amount"),
    [
        ("", "de-DE,de", "Warten auf Zahlung", "1.234,50\xa0€"),
        ("", "pt-BR", "Aguardando pagamento", "€\xa01.234,50"),
        ("", "nl-NL", "Waiting for payment", "€\xa01.234,50"),
        ("?lang=de", "de-AT,en", "Warten auf Zahlung", "€\xa01.234,50"),
        ("?lang=en", "de-DE", "Waiting for payment", "€1,234.50"),
    ],
)
def test_amounts_follow_the_buyers_locale(client, buyer, query, accepted, title, amount):
    link = create(client, amount=123450, currency="EUR")["countdown_url"]
    page = buyer.get(link + query, headers={"Accept-Language": accepted})
    assert (text_of(page, "title"), text_of(page, "amount")) == (title, amount)


@pytest.mark.parametrize("code", ["de", "fr", "es", "pt", "it", "ja", "zh"])
def test_each_catalogue_has_just_the_pages_texts(code):
    def texts(words):
        return {t for w in words.values() for t in (texts(w) if isinstance(w, dict) else [w]) if t}

    with (ROOT / f"app/api/pages/countdown/locales/{code}.po").open("rb") as file:
        catalogue = {each.id: each.string for each in read_po(file) if each.id}
    assert catalogue.keys() == texts(PRICED) | texts(FREE)
    assert all(text and ("{time}" in text) == ("{time}" in id_) for id_, text in catalogue.items())


def test_a_shop_adds_a_language_and_corrects_another_with_no_code(site, buyer, tmp_path):
    entry = 'msgid "Waiting for payment"\r\nmsgstr "{}"\r\n'
    (tmp_path / "nl.po").write_text(entry.format("Wachten <op> betaling"), encoding="utf-8-sig")
    (tmp_path / "de.po").write_text(entry.format("Bitte zahlen"))
    link = create(site.api(locales_dir=tmp_path).client)["countdown_url"]
    dutch, german = (buyer.get(f"{link}?lang={code}") for code in ("nl", "de"))
    assert text_of(dutch, "title") == "Wachten <op> betaling"
    assert (text_of(german, "title"), text_of(german, "pay")) == ("Bitte zahlen", "Jetzt bezahlen")

    (tmp_path / "fr.po").write_text("Waiting for payment = En attente")
    with pytest.raises(RuntimeError, match=r"cannot read .*fr\.po"):
        site.api(locales_dir=tmp_path)


def test_the_shops_text_stays_text(client, buyer):
    url = 'https://a.test/"><b>?x=1&copy=2'
    page = buyer.get(create(client, description=MARKUP, payment_url=url)["countdown_url"])
    assert text_of(page, "description") == MARKUP
    assert unescape(re.search(r'id="pay"[^>]* href="([^"]*)"', page.text)[1]) == url


def test_neither_page_nor_status_shows_the_shops_own_notes(client, buyer):
    order = create(client, metadata={"margin": "private"})
    urls = [order["countdown_url"], order["countdown_url"] + "/status"]
    answers = [buyer.get(url) for url in urls]
    ok(cancel(client, order, note="private"))
    for answer in answers + [buyer.get(url) for url in urls]:
        assert answer.status_code == 200
        assert "private" not in answer.text


def test_the_page_is_not_cached_and_gives_its_address_to_nobody(client, buyer):
    headers = buyer.head(create(client)["countdown_url"]).raise_for_status().headers
    assert (headers["cache-control"], headers["referrer-policy"]) == ("no-store", "no-referrer")
    policy = dict(part.split(" ", 1) for part in headers["content-security-policy"].split("; "))
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert re.fullmatch(r"'self' 'sha256-[\w+/]+='", policy.pop("script-src"))
    assert set(policy.values()) == {"'none'", "'self'", "'script'"}


def test_status_is_for_any_origin_and_never_cached(client, buyer):
    order = create(client, expires_in=600)
    ok(report(client, order, amount=250), 201)
    answer = buyer.get(order["countdown_url"] + "/status")
    assert answer.headers["access-control-allow-origin"] == "*"
    assert answer.headers["cache-control"] == "no-store"
    status = ok(answer)
    assert 0 < status.pop("remaining_ms") <= order["remaining_ms"]
    assert status == {
        "status": "pending",
        "expires_at": order["expires_at"],
        "payment_processing": False,
        "payment_mismatch": False,
        "paused": False,
        "cancel_reason": None,
        "still_to_pay": "$7.50",
        "total": "$10.00",
        "free": False,
        "description": None,
        "payment_url": None,
        "received": "$2.50",
        "due_back": None,
        "refunded": None,
        "shop_url": None,
    }


def test_the_page_shows_money_received_owed_due_back_and_refunded(client, buyer):
    def sums():
        page = buyer.get(order["countdown_url"]).text
        return dict(re.findall(r"<div id=(?![^>]*hidden)[^>]*>\s*<dt>(.*)</dt><dd>(.*)</dd>", page))

    order = create(client)
    assert sums() == {}
    ok(report(client, order, amount=250), 201)
    assert sums() == {"Received": "$2.50", "Still to pay": "$7.50"}
    ok(cancel(client, order))
    assert sums() == {"Received": "$2.50", "Due back to you": "$2.50"}
    [refund] = ok(client.get("/v1/refunds", params={"order_id": order["id"]}))["data"]
    ok(client.post(f"/v1/refunds/{refund['id']}/settle"))
    assert sums() == {"Received": "$2.50", "Refunded": "$2.50"}


def way_back(page):
    return re.search(r'id="back" (?:href="([^"]*)"|hidden)', page.text)[1]


def test_a_payment_url_leads_back_only_if_it_is_on_the_pages_own_site(client, buyer):
    for payment_url, back in (
        ("https://checkout.stripe.com/c/pay/cs_1", None),
        ("https://me:secret@shop.test/pay?id=1#top", "https://shop.test/"),
        ("https://hop.test/pay", None),
    ):
        link = create(client, payment_url=payment_url)["countdown_url"]
        assert way_back(buyer.get(link, headers={"Host": "clock.shop.test"})) == back


def test_the_shop_url_comes_first_and_also_leads_back_from_a_wrong_link(site, buyer):
    url = "https://shop.test/basket"
    link = create(site.api(shop_url=url).client, payment_url="https://a.test/p")["countdown_url"]
    assert way_back(buyer.get(link)) == way_back(buyer.get(link[:-1])) == url
    assert ok(buyer.get(link + "/status"))["shop_url"] == url


def test_the_way_back_is_never_a_script(site, client):
    script = "javascript://a.test/%0Aalert(1)"
    assert "SHOP_URL: must be an absolute http" in site.run("migrate", shop_url=script).stderr
    terms = {"amount": 1, "currency": "USD", "payment_url": script}
    problem(client.post("/v1/orders", json=terms), 422, "invalid_request")


def test_any_address_below_c_gets_a_page_and_its_files(client, buyer):
    link = create(client)["countdown_url"]
    base = link.rpartition("/")[0]
    wrong = (f"{link[:-1]}/", base, f"{base}/", f"{link}/more", f"{link}/status/x/")
    for url, status in ((f"{link}/", 200), *((each, 404) for each in wrong)):
        page = buyer.get(url)
        files = re.findall(r'="([^"]*assets/[^"]+)"', page.text)
        assert page.status_code == status
        assert {buyer.get(urljoin(url, name)).status_code for name in files} == {200}


def test_a_wrong_link_gets_a_friendly_404(client, buyer):
    order = create(client)
    create(client)
    cursor = ok(client.get("/v1/orders?limit=1"))["next_cursor"]
    base, token = order["countdown_url"].rsplit("/", 1)
    for wrong in (token[:-1], token.swapcase(), order["id"], cursor, "订单", "%00"):
        page = buyer.get(f"{base}/{wrong}")
        assert (page.status_code, text_of(page, "title")) == (404, "We can't find this order")
        status = buyer.get(f"{base}/{wrong}/status")
        problem(status, 404, "order_not_found")
        assert status.headers["access-control-allow-origin"] == "*"


def test_only_this_releases_assets_are_cached(client, buyer):
    url = create(client)["countdown_url"]
    script = urljoin(url, re.search(r'src="(assets/[^"]+)"', buyer.get(url).text)[1])
    assert "immutable" in buyer.get(script).headers["cache-control"]
    assert buyer.get(urljoin(url, "assets/old/watch.js")).headers["cache-control"] == "no-store"
    assert buyer.get(urljoin(script, "render.py")).status_code == 404


def test_a_database_outage_gets_a_friendly_503_that_passes(tmp_path, postgres, postgres_url, buyer):
    proxy = Proxy(postgres.port)
    through_proxy = proxy.reroute(postgres_url)
    with Deployment(tmp_path, through_proxy, None, timer="heap") as deployment:
        with proxy:
            url = create(deployment.serve().client)["countdown_url"]
        page, status = buyer.get(url), buyer.get(url + "/status")
        with proxy:
            wait_for(lambda: text_of(buyer.get(url), "title") == "Waiting for payment")

    assert (page.status_code, text_of(page, "title")) == (503, "Back in a moment")
    assert page.headers["refresh"] == page.headers["retry-after"] == "5"
    problem(status, 503, "database_unavailable")
    assert status.headers["access-control-allow-origin"] == "*"
