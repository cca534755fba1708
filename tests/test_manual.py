"""The manual's links lead somewhere, and the README's and the how-to's commands work as printed."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.support.processes import clean_environment
from tests.support.servers import ROOT, free_port
from tests.support.waiting import wait_for

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("[a-z]*/*.md")])


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def broken_links(page):
    for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    assert list(broken_links(page)) == []


def test_a_missing_page_or_heading_is_a_broken_link(tmp_path):
    (page := tmp_path / "a.md").write_text("# It's here\n[1](#its-here) [2](a.md#gone) [3](b.md)")
    assert list(broken_links(page)) == ["a.md#gone", "b.md"]


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\(docs/([\w-]+\.md)", prose(ROOT / "README.md")))
    assert linked == {page.name for page in PAGES if page.parent.name == "docs"}


@contextmanager
def following(page, folder):
    """Start a page's first block in one terminal, and give its blocks and a second terminal.

    The folder is a clone in which `make` has nothing to install. Only the port differs.
    """
    blocks = re.findall(r"(?s)```sh\n(.*?)```", (ROOT / page).read_text())
    for each in ROOT.iterdir():
        if each.name not in (".env", ".orderclock"):
            (folder / each.name).symlink_to(each)
    port, log = free_port(), folder / "log"
    # The make that runs the tests passes its own ARGS down in MAKEFLAGS.
    ours = {"no_proxy": "localhost", "ARGS": f"--port {port}", "MAKEFLAGS": ""}
    environment = clean_environment() | ours
    options = {"cwd": folder, "env": environment, "text": True}

    def run(*scripts):
        script = "".join(scripts).replace("localhost:8000", f"localhost:{port}")
        return subprocess.check_output(["sh", "-ec", script], timeout=60, **options)

    with log.open("w") as output:
        first = ["sh", "-ec", blocks[0]]
        server = subprocess.Popen(first, stderr=output, start_new_session=True, **options)
    try:
        wait_for(lambda: '"ok"' in run("curl -s localhost:8000/readyz || true"), 60)
        yield blocks[1:], run
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()
        sys.stderr.write(log.read_text())


def answers(output):
    return [
        json.loads(line) for line in output.replace("}{", "}\n{").split("\n") if line[:1] == "{"
    ]


@pytest.mark.slow
def test_the_readme_has_an_order_cancelled(tmp_path_factory):
    """Its last block, which installs the command, is left to tests/deploy/test_install.py."""
    with following("README.md", tmp_path_factory.mktemp("r")) as ((sell, _), run):
        order, feed = answers(run(sell))
    assert order["status"] == "pending"
    assert [event["data"]["order"]["cancel_reason"] for event in feed["data"]] == ["timeout"]


@pytest.mark.slow
def test_the_how_to_goes_from_an_order_to_a_refund_and_an_import(tmp_path_factory):
    with following("docs/how-to.md", tmp_path_factory.mktemp("h")) as (blocks, run):
        told = answers(run(*blocks))
    new, overdue, attempt, paid, _, feed, deliveries, late, refund, pending = told
    assert [each["status"] for each in (new, overdue, attempt)] == ["pending", "pending", "open"]
    assert paid["order"]["status"] == "paid"
    assert [event["data"]["order"]["unconfirmed"] for event in feed["data"]] == [True]
    assert "B-1" in {each["order_id"] for each in deliveries["data"]}
    assert (late["payment"]["outcome"], refund["status"]) == ("late", "settled")
    assert [order["id"] for order in pending["data"]] == ["C-1", "C-2"]
