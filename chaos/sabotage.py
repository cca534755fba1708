"""The copy of app/ that a run uses, with safeguards taken out if that is asked for.

Other safeguards hide the loss of each on a good day, so each names the faults that expose it.
"""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tests.support.servers import ROOT


class Edit(NamedTuple):
    file: str
    old: str
    new: str


class Sabotage(NamedTuple):
    edits: tuple[Edit, ...]
    faults: tuple[str, ...]
    hook: bool = False  # a confirm hook has guards of its own, which would hide the loss of others
    rate: int = 0  # orders a second, if few orders need this safeguard


SAFEGUARDS = {
    # A timer fires for an order that has ended, when its removal or its ack is lost.
    "status-guard": Sabotage(
        (
            Edit("timeouts/finish.py", "status NOT IN ('paid', 'cancelled')", "true"),
            Edit("timeouts/finish.py", "{CHECK_AT} <= {NOW}", "true"),
        ),
        ("lose the reply to a batch of timeouts", "silence an API's Redis"),
    ),
    # The old timer fires, when the API cannot tell Redis of an extension.
    "deadline-guard": Sabotage(
        (
            Edit("timeouts/finish.py", "expires_at <= {by}", "true"),
            Edit("timeouts/finish.py", "{CHECK_AT} <= {NOW}", "true"),
        ),
        ("silence an API's Redis", "delay an API's Redis"),
    ),
    # The rebuild makes up for a flush, but not for the Redis that stays down as every run ends.
    "sweeper": Sabotage(
        (Edit("service.py", "Sweeper(timers, expiry, consumers, clock),", ""),),
        ("flush Redis",),
    ),
    # Positions follow the ids drawn before the commit, so readers pass a slow transaction by.
    "feed-ordering": Sabotage(
        (
            Edit("events/sequencer.py", "+ placed.total", "* 0 + placed.id * 1000"),
            Edit(
                "events/sequencer.py", "row[0] for row in placed", "[head, *(r[0] for r in placed)]"
            ),
        ),
        ("delay an API's database",),
    ),
    # Plain orders still wait for the shop, but one with a checkout or a part payment does not.
    "confirm-gate": Sabotage(
        (Edit("timeouts/states.py", 'if hook == "hold":', "if False:"),),
        ("make the confirm hook fail",),
        hook=True,
    ),
    # A provider's silence counts as `open`, so the order goes on once the grace is over.
    "hold": Sabotage(
        (Edit("timeouts/states.py", '("open", "nobody")', '("open", "nobody", "none")'),),
        ("silence the provider",),
    ),
    # A near miss is an ordinary part payment, so its order times out with the money in hand.
    "near-miss": Sabotage(
        (Edit("timeouts/states.py", "if has_mismatch:", "if False:"),), ("flush Redis",), rate=300
    ),
    # A refund whose answer was lost is sent again, unasked and under a new key.
    "refund-once": Sabotage(
        (
            Edit(
                "providers/stripe/adapter.py",
                "return _decode(reply, Refunds).news()",
                "return RefundNews()",
            ),
            Edit("providers/stripe/adapter.py", 'f"{order.key}-{order.sent_at}"', "None"),
        ),
        ("lose the replies to refunds",),
    ),
}


def copy_source(target: Path, without: Sequence[str] = ()) -> None:
    """Copy even what stays whole, so that an edit during a long run reaches no restart."""
    for package in ("app", "migrations"):
        shutil.copytree(ROOT / package, target / package)
    edits = {edit: name for name in without for edit in SAFEGUARDS[name].edits}  # some are shared
    for edit, name in edits.items():
        path = target / "app" / edit.file
        text = path.read_text()
        if (count := text.count(edit.old)) != 1:
            raise LookupError(
                f"app/{edit.file} has {edit.old!r} {count} times, not once: "
                f"update {name} in chaos/sabotage.py"
            )
        path.write_text(text.replace(edit.old, edit.new))
