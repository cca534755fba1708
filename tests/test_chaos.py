"""`make chaos` passes on the shipped code, and fails once a safeguard is taken out."""

import os
import re
import subprocess
import sys

import pytest

from chaos.sabotage import SAFEGUARDS, Edit, Sabotage, copy_source
from chaos.traps import Moment, Trap
from tests.support.cross_checks import audit_ledger, audit_webhooks, digest
from tests.support.records import Payment
from tests.support.servers import ROOT


def chaos(directory, *args):
    """Return a run's exit code and all that it printed."""
    with subprocess.Popen(
        [sys.executable, "-m", "chaos", *args],
        cwd=ROOT,
        env={**os.environ, "TMPDIR": str(directory)} if os.geteuid() else None,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as run:
        try:
            output, _ = run.communicate()
        finally:
            run.terminate()  # after a timeout, this lets it stop its servers
    return run.returncode, output


@pytest.mark.slow
def test_the_six_promises_hold_through_an_upgrade_and_faults(tmp_path):
    options = ("--seed=0", "--seconds=28", "--pause=2.5", "--upgrade", "--patience=60")
    code, output = chaos(tmp_path, *options)
    assert code == 0, output
    assert int(re.search(r"Faults: (\d+)", output)[1]) >= 8, output
    assert int(re.search(r"Orders: ([\d,]+)", output)[1].replace(",", "")) >= 350, output
    assert re.search(r"Confirm hook: [1-9].*\nPauses: [1-9]", output), output
    assert re.search(r"^switched the APIs +[1-9]", output, re.MULTILINE), output
    for counted in ("in the flash sale", "changed", "free", "with reminders", "take the shop down"):
        assert re.search(rf"^ +[1-9][\d,]*  {counted}$", output, re.MULTILINE), output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("safeguard", "promise", "symptom"),
    [
        ("status-guard", "once", "a client was told|ended more than once"),
        ("deadline-guard", "never early", "before its deadline"),
        ("sweeper", "never forgotten", "stayed pending while Redis was down"),
        ("feed-ordering", "always told", "the live reader missed|the receiver never accepted"),
        ("confirm-gate", "never blind", "gave up on the confirm hook"),
        ("hold", "never blind", "gave up on its provider"),
        ("near-miss", "never blind", "timed out with a near miss"),
        ("refund-once", "no money lost", "the provider paid back"),
    ],
)
def test_a_run_without_a_safeguard_names_the_broken_promise(tmp_path, safeguard, promise, symptom):
    """A missing safeguard does harm only when a race goes the wrong way, so some runs see none."""
    for seed in range(3):
        options = (f"--without={safeguard}", f"--seed={seed}", "--seconds=6", "--patience=3")
        code, output = chaos(tmp_path, *options)
        if f"{promise}: BROKEN" in output:
            break
    assert code == 1, output
    assert re.search(rf"^{promise}: BROKEN.*\n    .*({symptom})", output, re.MULTILINE), output


@pytest.mark.parametrize("safeguard", SAFEGUARDS)
def test_each_safeguard_is_taken_out_of_the_copy_alone(tmp_path, safeguard):
    copy_source(tmp_path, [safeguard])
    for edit in SAFEGUARDS[safeguard].edits:
        assert edit.old not in (tmp_path / "app" / edit.file).read_text()
        assert edit.old in (ROOT / "app" / edit.file).read_text()


def test_a_safeguard_whose_text_has_gone_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setitem(SAFEGUARDS, "gone", Sabotage((Edit("service.py", "no such text", ""),), ()))
    with pytest.raises(LookupError, match=r"service\.py has 'no such text' 0 times"):
        copy_source(tmp_path, ["gone"])


IDLE, OPEN = b"Z\0\0\0\x05I", b"Z\0\0\0\x05T"
REFUSED_PAYMENT = [
    (b"lock order-1", b"C\0\0\0\x0dSELECT 1\0" + OPEN),
    (b"COMMIT", b"C\0\0\0\x0bCOMMIT\0" + IDLE),
]
PAYMENT = [REFUSED_PAYMENT[0], (b"save", b"C\0\0\0\x0dUPDATE 1\0" + OPEN), REFUSED_PAYMENT[1]]
CANCEL = [(b"cancel order-1", b"order-1 C\0\0\0\x0dSELECT 1\0" + IDLE)]
CANCEL_TOO_EARLY = [
    (b"cancel order-1", b"C\0\0\0\x0dSELECT 0\0" + IDLE),
    (b"order-1", CANCEL[0][1]),
]


@pytest.mark.parametrize(
    ("moment", "exchanges", "lost"),
    [
        (Moment.MID_BATCH, CANCEL, [CANCEL[0][0]]),
        (Moment.MID_TRANSACTION, PAYMENT, [PAYMENT[1][1]]),
        (Moment.MID_TRANSACTION, REFUSED_PAYMENT, []),
        (Moment.AFTER_COMMIT, PAYMENT * 2, [PAYMENT[2][1]]),
        (Moment.AFTER_COMMIT, REFUSED_PAYMENT, []),
        (Moment.AFTER_AUTOCOMMIT, CANCEL, [CANCEL[0][1]]),
        (Moment.AFTER_AUTOCOMMIT, CANCEL_TOO_EARLY, []),
    ],
)
def test_a_trap_springs_once_and_only_at_its_moment_of_a_write(moment, exchanges, lost):
    trap = Trap(moment, "order-", lambda: False)
    chunks = [pair for asked, told in exchanges for pair in ((asked, False), (told, True))]
    assert [chunk for chunk, is_reply in chunks if not trap("link", chunk, is_reply)] == lost
    assert trap.disarm() == bool(lost)


@pytest.mark.parametrize(
    ("sent", "accepted", "details"),
    [
        ([("a", {"y": 2, "x": 1})], {"a"}, []),
        ([("a", {"x": 1, "y": 2})], set(), ["the receiver never accepted a"]),
        ([("a", {"x": 1, "y": 3})], {"a"}, ["a webhook's body differs from the feed's a"]),
        ([("b", {"x": 1, "y": 2})], {"a"}, ["a webhook came as b, which is no id in the feed"]),
    ],
)
def test_webhooks_must_bring_each_event_as_the_feed_has_it(sent, accepted, details):
    digests = [(id_, digest(body)) for id_, body in sent]
    breaches = audit_webhooks({"a": digest({"x": 1, "y": 2})}, digests, accepted)
    assert [breach.detail for breach in breaches] == details


def test_payments_must_match_the_providers_ledger_both_ways():
    charge = ("stripe", "pi_1", "order-1", 1000, "USD")
    payment = Payment("pay_1", "order-1", "stripe", "pi_1", 1000, "USD", "paid")
    assert audit_ledger([charge], [payment], ["stripe"]) == []
    assert audit_ledger([], [payment], ["alipay"]) == []
    [lost] = audit_ledger([charge], [], ["stripe"])
    [invented] = audit_ledger([], [payment], ["stripe"])
    assert "is not listed" in lost.detail
    assert "never took it" in invented.detail
