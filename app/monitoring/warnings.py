"""What is wrong, in plain words, with what to do about it.

Each warning is one function under `@_warning`. /v1/stats, the dashboard, the gauge
`orderclock_warning` and the doctor all follow from it. docs/monitoring.md lists the codes.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

from msgspec import Struct

from app.kit.times import DAY, HOUR, MINUTE, SECOND, format_time
from app.monitoring.facts import NIGHTLY_JOBS, Facts
from app.orders.store.gates import CLOCK_JUMPED, DATA_LOST
from app.orders.store.overdue import MOST_COUNTED

WEBHOOKS_STUCK_AFTER = 5 * MINUTE
REFUNDS_OLD_AFTER = DAY
NIGHTLY_MISSED_AFTER = 26 * HOUR
UNASKED_AFTER = 5 * SECOND
ASKS_BEHIND_AFTER = MINUTE
CALLS_BEHIND_AFTER = 5 * MINUTE
_NO_ANSWER = "there is no final answer yet"
_TO_ACCEPT = "each has a payment that does not clearly pay it, which you can accept"

Severity = Literal["critical", "warning"]


class Trouble(NamedTuple):
    cause: str
    remedy: str


class Concern(Struct, frozen=True):
    code: str
    severity: Severity
    message: str  # the cause, and then the remedy
    cause: str = ""
    remedy: str = ""


Check = Callable[[Facts], Trouble | None]

WARNINGS: dict[str, tuple[Severity, Check]] = {}


def concerns(facts: Facts, timer_up: bool) -> Iterator[Concern]:
    """Yield the critical ones first, and otherwise in the order of this file."""
    facts = replace(facts, timer_up=timer_up)
    for code, (severity, check) in sorted(WARNINGS.items(), key=lambda w: w[1][0] != "critical"):
        if trouble := check(facts):
            yield Concern(code, severity, " ".join(trouble), *trouble)


def _warning(code: str, severity: Severity) -> Callable[[Check], Check]:
    def register(check: Check) -> Check:
        WARNINGS[code] = severity, check
        return check

    return register


@_warning("disk_full", "critical")
def _disk_full(facts: Facts) -> Trouble | None:
    if not facts.disk_error:
        return None
    return Trouble(
        f"The database's disk is full, so orders and payments are refused ({facts.disk_error}).",
        "Free some space, or raise the quota. Nothing needs a restart.",
    )


@_warning("standby_missing", "critical")
def _standby_missing(facts: Facts) -> Trouble | None:
    if not facts.awaited_standby:
        return None
    return Trouble(
        "PostgreSQL's synchronous standby does not answer, so orders and payments are refused "
        f"(synchronous_standby_names is {facts.awaited_standby}).",
        "Bring the standby back, or name another. Nothing needs a restart.",
    )


@_warning("data_lost", "critical")
def _data_lost(facts: Facts) -> Trouble | None:
    if not (pause := facts.timeouts.pause) or pause.note != DATA_LOST:
        return None
    return Trouble(
        f"The database has lost writes, as when a standby that lagged is promoted. Timeouts have "
        f"been paused since {format_time(pause.started_at)}, because paid orders may look unpaid.",
        'Follow "Restoring from a backup" in the runbook, from step 5. Only then resume.',
    )


@_warning("no_workers", "critical")
def _no_workers(facts: Facts) -> Trouble | None:
    if not facts.lacks_workers:
        return None
    return Trouble("No worker is running, so no order will time out.", "Start `orderclock worker`.")


@_warning("orders_overdue", "critical")
def _orders_overdue(facts: Facts) -> Trouble | None:
    orders, oldest_ms = facts.overdue
    if not orders:
        return None
    return Trouble(
        f"{_many(orders, 'order')} overdue, the oldest by {_span(oldest_ms)}. "
        "Their stock is still held.",
        "Run `orderclock sweep`, and read the workers' logs.",
    )


@_warning("orders_failing", "critical")
def _orders_failing(facts: Facts) -> Trouble | None:
    if not facts.failing_orders:
        return None
    return Trouble(
        f"{_many(facts.failing_orders, 'order')} failing to end, because the database refuses "
        f"the write ({facts.write_error}).",
        "Each is listed with its error, on the dashboard and by `GET /v1/failing-orders`.",
    )


@_warning("old_worker", "critical")
def _old_worker(facts: Facts) -> Trouble | None:
    if not (old := [f"{p.host} (pid {p.pid})" for p in facts.processes if p.is_old_worker]):
        return None
    return Trouble(
        "Workers of an older release are running, and leave every order that might have to be "
        f"held to a newer one: {', '.join(old)}.",
        "Stop or upgrade them.",
    )


@_warning("confirm_failing", "critical")
def _confirm_failing(facts: Facts) -> Trouble | None:
    timeouts, waiting = facts.timeouts, facts.timeouts.for_shop
    held = f"{_many(waiting.orders, 'order')} waiting for it."
    if timeouts.unasked_ms > UNASKED_AFTER and not facts.worker_has_hook:
        return Trouble(
            f"No worker is asking the confirm hook. {held}",
            "Start a worker that has `ORDERCLOCK_CONFIRM_URL`.",
        )
    if down := timeouts.hook_down:
        return Trouble(
            f"The confirm hook has not answered for {_span(facts.now - down.opened_at)} "
            f"({down.cause}). {held}",
            "Mend the hook. The orders keep their stock until it answers.",
        )
    if waiting.unusable and not timeouts.pause:
        return Trouble(
            f"The confirm hook gives no usable answer about some orders ({waiting.unusable}). "
            + held,
            "Make the hook answer `paid`, `unpaid` or `wait` for each order that it is sent.",
        )
    if timeouts.unasked_ms > ASKS_BEHIND_AFTER:
        return Trouble(
            f"The calls to the confirm hook are {_span(timeouts.unasked_ms)} behind. {held}",
            "Make the hook answer sooner, or add workers.",
        )
    return None


@_warning("orders_held", "warning")
def _orders_held(facts: Facts) -> Trouble | None:
    """A debit that is processing needs nobody."""
    causes = [
        f"{_many(held.orders, 'order')} held as `{state}`, the oldest for {_span(held.oldest_ms)} "
        f"({_TO_ACCEPT if state == 'payment_mismatch' else held.last_error or _NO_ANSWER})."
        for state, held in facts.timeouts.held.items()
        if held.stuck and state != "payment_processing"
    ]
    if not causes or facts.timeouts.pause:
        return None
    return Trouble(
        " ".join(causes),
        "They keep their stock until there is an answer. Mend the cause, or check that they are "
        "unpaid and run `orderclock release`.",
    )


@_warning("topic_unread", "critical")
def _topic_unread(facts: Facts) -> Trouble | None:
    readers = [worker for worker in facts.workers if worker.has_intake]
    if facts.takes_no_writes or any(not reader.intake_error for reader in readers):
        return None
    unread = "Nobody is reading the orders topic, so its orders get no deadline"
    if readers:
        return Trouble(
            f"{unread} ({readers[0].intake_error}).",
            "Check the broker, and that the orders and dead-letter topics exist.",
        )
    if facts.expects_intake:
        return Trouble(f"{unread}.", "Start a worker that has `ORDERCLOCK_DELAY_SERVER`.")
    return None


@_warning("paused", "warning")
def _paused(facts: Facts) -> Trouble | None:
    if not (pause := facts.timeouts.pause):
        return None
    note = f' The note says "{pause.note}".' if pause.note else ""
    return Trouble(
        f"Timeouts are paused until {format_time(pause.ends_at)}, so stock stays held.{note}",
        "To end the pause sooner, run `orderclock resume`.",
    )


def _nightly_failed(job: str, facts: Facts) -> Trouble | None:
    if facts.nightly[job].ok:
        return None
    return Trouble(f"The nightly {job} found a problem.", f"Run `orderclock {job}` to see it.")


def _nightly_missed(job: str, facts: Facts) -> Trouble | None:
    run = facts.nightly[job]
    if not run.ok or run.age_ms <= NIGHTLY_MISSED_AFTER:
        return None
    return Trouble(
        f"The nightly {job} has not run for {_span(run.age_ms)}.",
        "Workers run it, so read their logs.",
    )


for _job in NIGHTLY_JOBS:
    _warning(f"{_job}_failed", "critical")(partial(_nightly_failed, _job))
    _warning(f"{_job}_missed", "warning")(partial(_nightly_missed, _job))


@_warning("timer_down", "warning")
def _timer_down(facts: Facts) -> Trouble | None:
    if facts.timer_up:
        return None
    return Trouble(
        "Redis or the timers' broker is away or full. Orders still end, a little later.",
        "Run `orderclock doctor` for the cause.",
    )


@_warning("receiver_down", "warning")
def _receiver_down(facts: Facts) -> Trouble | None:
    causes = [
        f"Receiver {down.id} at {down.origin} has taken no event "
        f"for {_span(facts.now - down.since)} ({down.cause})."
        for down in facts.receivers_down
    ]
    if not causes:
        return None
    return Trouble(" ".join(causes), "Bring it back. Its events are kept, and are then sent.")


@_warning("webhooks_failed", "warning")
def _webhooks_failed(facts: Facts) -> Trouble | None:
    if not (failed := facts.webhooks.failed):
        return None
    return Trouble(f"{_many(failed, 'webhook')} out of retries.", "Mend the receiver, then replay.")


@_warning("webhooks_stuck", "warning")
def _webhooks_stuck(facts: Facts) -> Trouble | None:
    if facts.webhooks.failed or facts.webhooks.oldest_ms <= WEBHOOKS_STUCK_AFTER:
        return None
    return Trouble(
        f"An event has been undelivered for {_span(facts.webhooks.oldest_ms)}. "
        "The shop may not have released stock.",
        "See the errors with `GET /v1/deliveries`.",
    )


@_warning("provider_failing", "warning")
def _provider_failing(facts: Facts) -> Trouble | None:
    timeouts = facts.timeouts
    if causes := [
        f"Calls to {name} have been failing for {_span(facts.now - down.opened_at)} ({down.cause})."
        for name, down in timeouts.providers_down
    ]:
        return Trouble(
            " ".join(causes),
            "Check the provider's status, and its key and rate. Its orders are held meanwhile.",
        )
    if timeouts.behind_ms > CALLS_BEHIND_AFTER:
        return Trouble(
            f"The calls to {timeouts.furthest_behind} are {_span(timeouts.behind_ms)} behind, "
            "and their orders keep their stock.",
            "Raise its rate if the provider allows more.",
        )
    return None


@_warning("callbacks_refused", "warning")
def _callbacks_refused(facts: Facts) -> Trouble | None:
    times, last = facts.callbacks_refused
    if not times:
        return None
    return Trouble(
        f"In the last 15 minutes, {times:,} {'callback was' if times == 1 else 'callbacks were'} "
        f"refused, so payments may be missing (the last: {last}).",
        "Check the provider's secret or public key, and which events it sends.",
    )


@_warning("payments_unmatched", "warning")
def _payments_unmatched(facts: Facts) -> Trouble | None:
    if not facts.unmatched_payments:
        return None
    return Trouble(
        f"{_many(facts.unmatched_payments, 'payment')} not matched to an order.",
        "List them with `GET /v1/payments?outcome=unmatched`, then assign or dismiss each.",
    )


@_warning("cancelled_unverified", "warning")
def _cancelled_unverified(facts: Facts) -> Trouble | None:
    times, last = facts.cancelled_unverified
    if not times:
        return None
    return Trouble(
        f"In the last 24 hours, {times:,} {'order' if times == 1 else 'orders'} timed out with no "
        f"word from the shop or the provider, and may have been paid. The last was {last}.",
        "Check the payments of cancelled orders that have `unconfirmed` or `attempts_unverified`.",
    )


@_warning("clock_stepped", "warning")
def _clock_stepped(facts: Facts) -> Trouble | None:
    remedy = "Check that machine's time, and have NTP correct it gradually."
    if (pause := facts.timeouts.pause) and pause.note == CLOCK_JUMPED:
        jump = facts.clock_steps.detail or "ahead"
        return Trouble(
            f"The database's clock jumped {jump}, so timeouts are paused.",
            f"{remedy} Resume once the clock is right.",
        )
    if not facts.clock_steps.times:
        return None
    jump = facts.clock_steps.detail
    return Trouble(f"The database's clock jumped {jump}, which moves every deadline.", remedy)


@_warning("refunds_failed", "warning")
def _refunds_failed(facts: Facts) -> Trouble | None:
    if not facts.sends.failed:
        return None
    return Trouble(
        f"{_many(facts.sends.failed, 'refund')} due again, after failing ({facts.sends.failure}).",
        "Mend the cause and send each again, or pay the buyer in another way and settle it.",
    )


@_warning("refunds_stuck", "warning")
def _refunds_stuck(facts: Facts) -> Trouble | None:
    if not facts.sends.stuck:
        return None
    return Trouble(
        f"{_many(facts.sends.stuck, 'refund')} not getting through ({facts.sends.error}).",
        "Check the provider, and that its key may read and make refunds. The calls go on.",
    )


@_warning("refunds_ageing", "warning")
def _refunds_ageing(facts: Facts) -> Trouble | None:
    if facts.oldest_refund_ms <= REFUNDS_OLD_AFTER:
        return None
    return Trouble(
        f"A buyer has been owed a refund for {_span(facts.oldest_refund_ms)}.",
        "Send it, or pay it back yourself and settle it.",
    )


def _many(count: int, noun: str) -> str:
    more = " or more" if count >= MOST_COUNTED else ""
    return f"1 {noun} is" if count == 1 else f"{count:,}{more} {noun}s are"


def _span(ms: int) -> str:
    for size, unit in ((DAY, "days"), (HOUR, "hours"), (MINUTE, "minutes")):
        if ms >= 2 * size:
            return f"{ms // size} {unit}"
    return f"{ms // SECOND} s"
