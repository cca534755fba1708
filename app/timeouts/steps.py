"""One step of an overdue order: take what was heard, apply the rule, and plan the next calls.

It does no I/O, and is safe to repeat: it makes whatever row the order's state needs.
"""

from typing import NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from app.kit.times import DAY, HOUR, MINUTE, SECOND
from app.orders.models import HELD, Attempt, Change, Heard, HoldLimits, Said
from app.orders.rules import attempts
from app.orders.rules.lifecycle import cancel
from app.outbound.calls import plan_retry
from app.timeouts.states import CLEARING, NO_ANSWER, State, TimeOut, Times, Word, next_state

# The pause after each try. The last one repeats.
ASK_PROVIDER = (*(s * SECOND for s in (1, 2, 4, 8, 16, 30, 30, 30)), MINUTE, 2 * MINUTE, 5 * MINUTE)
ASK_SHOP = tuple(s * SECOND for s in (1, 2, 4, 8, 10))
ASK_ABOUT_DEBIT = (SECOND, 5 * SECOND, 15 * SECOND, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR)
CLEAN_UP = (*(SECOND * 2**n for n in range(12)), HOUR)
CLEAN_UP_FOR = DAY  # after the order has ended. A payment that is found then becomes a refund
LONGEST_RETRY_AFTER = MINUTE
STALE_AFTER = MINUTE  # for a word on a checkout that can still be paid


class Call(Struct, frozen=True, kw_only=True):
    """A row that the runner calls about. app/outbound/table.py explains most of it."""

    queued_at: int
    next_at: int | None = None
    not_before: int | None = None
    leased_by: int | None = None
    review_at: int | None = None  # from when a failed probe would change something for it
    tries: int = 0
    said: Said | None = None
    last_error: str | None = None


class Wait(Call, frozen=True):
    """An order that is held. It has been in its state since `queued_at`."""

    order_id: str
    order_seq: int
    state: State
    taken_at: int
    late_ms: int | None = None  # set once an answer has kept it waiting, which is no lateness
    told: str = ""  # the states for which `order.held` has been written


class Close(Call, frozen=True):
    attempt_id: str
    order_id: str
    provider: str
    live: bool  # its order is pending. Otherwise the call only cleans up
    asked_at: int | None = None


class Case(NamedTuple):
    change: Change
    wait: Wait | None
    closes: dict[str, Close]  # by attempt


C = TypeVar("C", bound=Call)


def advance(case: Case, holds: HoldLimits) -> Case:
    change, heard = case.change, _if_still_leased(case)
    if change.order.status == "pending" and change.now < change.order.expires_at:
        return _before_the_deadline(case, heard)
    case = _hear_provider(case._replace(closes=_needed_closes(case)), heard)
    if change.order.status == "pending":
        case = _decide(case, heard, holds)
    return case if case.change.order.status == "pending" else _clean_up(case, heard)


def _before_the_deadline(case: Case, heard: Heard | None) -> Case:
    """It has been extended, or the shop wants a checkout closed early. Only such calls go on."""
    early = {each.id for each in case.change.open_attempts if each.close_asked}
    closes = {id_: close for id_, close in _needed_closes(case).items() if id_ in early}
    change, deadline = case.change, case.change.order.expires_at
    if heard and heard.attempt_id in closes:
        change, _, closes = _hear_provider(Case(change, None, closes), heard)
        close = _after_call(closes[heard.attempt_id], heard, change.now, ASK_PROVIDER, deadline)
        closes |= {close.attempt_id: close}
    for attempt in (
        each for each in change.open_attempts if each.said_open and each.id not in early
    ):
        change = change.with_attempt(replace(attempt, said_open=False))
    return Case(change.with_order(check_at=deadline), None, closes)


def _if_still_leased(case: Case) -> Heard | None:
    """A row that a callback has started afresh may be this worker's again, for a later call."""
    if (heard := case.change.heard) is None:
        return None
    row = case.closes.get(heard.attempt_id) if heard.attempt_id else case.wait
    if row is None or row.leased_by != heard.worker or heard.asked_at < row.queued_at:
        return None
    if row.said == "paid" and heard.said in NO_ANSWER:  # which does not unsay it
        return replace(heard, said="paid")
    return heard


def _needed_closes(case: Case) -> dict[str, Close]:
    """Each open attempt has a call. One that a callback has just changed is asked about now."""
    change, now = case.change, case.change.now
    is_live = change.order.status == "pending"
    has_just_ended = any(type_ in ("order.paid", "order.cancelled") for type_, _ in change.events)
    closes = {}
    for each in change.open_attempts:
        if each.id in case.closes and each not in change.attempts:
            closes[each.id] = case.closes[each.id]
        elif is_live or has_just_ended or each.id in case.closes or _is_asked_for(each, change):
            about = (each.id, each.order_id, each.provider, is_live)
            closes[each.id] = Close(*about, queued_at=now, next_at=now, review_at=now)
    return closes


def _is_asked_for(attempt: Attempt, change: Change) -> bool:
    return attempt.close_asked and attempt in change.attempts


def _hear_provider(case: Case, heard: Heard | None) -> Case:
    change = case.change
    attempt = next((a for a in change.open_attempts if heard and a.id == heard.attempt_id), None)
    if heard is None or attempt is None:
        return case
    close = case.closes[attempt.id]
    if heard.said != "nobody" and (heard.failure is None or heard.failure.was_tried):
        said_open = attempt.said_open or heard.said in ("open", "processing")
        attempt = replace(attempt, calls=attempt.calls + 1, said_open=said_open)
    if heard.said in ("open", "processing", "not_begun"):
        change = attempts.take_word(change, attempt, heard.said)
    elif attempt not in change.open_attempts:
        change = change.with_attempt(attempt)
    tries = 0 if heard.said == "processing" and not attempt.processing else close.tries
    close = replace(close, said=heard.said, asked_at=heard.asked_at, tries=tries)
    return Case(change, case.wait, case.closes | {attempt.id: close})


def _decide(case: Case, heard: Heard | None, holds: HoldLimits) -> Case:
    change, wait, closes = case
    now, order, gates = change.now, change.order, change.gates
    if wait is None and gates.is_paused(now):  # the sweeper finds it when the pause ends
        return Case(
            change.with_order(held_by="pause", check_at=min(order.check_at or 0, now)), None, {}
        )
    due_at, taken_at = gates.due_at(order), wait.taken_at if wait else now
    wait_ends = holds.max_wait and max(taken_at, gates.pause_ends) + holds.max_wait
    times = Times(due_at, due_at + holds.grace, wait_ends)
    words = {each.id: _word_on(each, closes[each.id]) for each in change.open_attempts}
    shop = Word(heard.said, heard.asked_at) if heard and heard.attempt_id is None else Word()
    is_released = change.cause == "release"
    asked = [*words.values()], shop if gates.confirms else None
    state = next_state(*asked, times, is_released, order.mismatches is not None)
    if isinstance(state, TimeOut) and not is_released:
        if stale := _ask_again_if_stale(closes, now):
            state, closes = "attempts", closes | stale
        elif wait and wait.state == "confirm_hook" and not gates.confirms:  # a person gave it up
            state = state._replace(unconfirmed=True, overruled_by="release")

    late_ms = wait.late_ms if wait else None
    is_held_by_answer = heard and (heard.was_held_up or heard.said not in CLEARING)
    if late_ms is None and (is_held_by_answer or is_released or order.mismatches):
        late_ms = max(taken_at - due_at, 0)
    if isinstance(state, TimeOut):
        if gates.is_paused(now):
            return _decide(Case(change, None, {}), None, holds)
        return Case(replace(_time_out(change, state, words), late_ms=late_ms), None, closes)

    if wait is None or wait.state != state:
        ask_at, told = now if state == "confirm_hook" else None, wait.told if wait else ""
        about = (order.id, order.seq, state, taken_at, late_ms, told)
        wait = Wait(*about, queued_at=now, next_at=ask_at, review_at=ask_at)
    held_by = "pause" if gates.is_paused(now) else state
    change, wait = change.with_order(check_at=HELD, held_by=held_by), replace(wait, late_ms=late_ms)
    if state == "payment_mismatch":  # which no call decides
        change, wait = _tell_once(change, wait)
    if heard is None:
        return Case(change, wait, closes)
    return _plan_next(Case(change, wait, closes), wait, heard, times, holds.grace)


def _word_on(attempt: Attempt, close: Close) -> Word:
    if attempt.processing:  # which no silence undoes
        return Word("processing")
    return Word(close.said, close.asked_at or 0)


def _ask_again_if_stale(closes: dict[str, Close], now: int) -> dict[str, Close]:
    """While someone else held the order, its buyer may have paid."""
    return {
        id_: replace(close, said=None, next_at=close.next_at if close.leased_by else now)
        for id_, close in closes.items()
        if close.said in ("open", "not_begun") and (close.asked_at or 0) < now - STALE_AFTER
    }


def _time_out(change: Change, how: TimeOut, words: dict[str, Word]) -> Change:
    for attempt in change.open_attempts:
        change = change.with_attempt(replace(attempt, last_word=words[attempt.id].said or "none"))
    is_confirmed = change.gates.confirms and not how.unconfirmed
    return cancel(change.with_order(confirmed_unpaid=is_confirmed, **how._asdict()), "timeout")


def _plan_next(case: Case, wait: Wait, heard: Heard, times: Times, grace: int) -> Case:
    """Tell the shop of the hold if it is time, and call again when an answer would next matter."""
    change, closes, now = case.change, case.closes, case.change.now
    tell_at = max(wait.queued_at, times.due_at) + (
        0 if wait.state == "payment_processing" else grace
    )
    is_silent = heard.said in NO_ANSWER or wait.state == "payment_processing"
    if is_silent and now >= tell_at:
        change, wait = _tell_once(change, wait)
    moments = [times.wait_ends, None if wait.state in wait.told else tell_at]
    moments += [times.grace_ends] if heard.said in ("open", "nobody") else []
    if heard.asked_at < times.due_at:  # the buyer has had another chance since
        moments = [now]
    review_at = min((at for at in moments if at and at > heard.asked_at), default=None)

    if heard.attempt_id in closes:
        is_debit = any(a.id == heard.attempt_id and a.processing for a in change.open_attempts)
        schedule = (
            ASK_ABOUT_DEBIT if is_debit else (HOUR,) if heard.said == "nobody" else ASK_PROVIDER
        )
        close = _after_call(closes[heard.attempt_id], heard, now, schedule, review_at)
        return Case(change, wait, closes | {close.attempt_id: close})
    if heard.attempt_id is None and wait.state == "confirm_hook":
        wait = _after_call(replace(wait, said=heard.said), heard, now, ASK_SHOP, review_at)
    return Case(change, wait, closes)


def _tell_once(change: Change, wait: Wait) -> tuple[Change, Wait]:
    if wait.state in wait.told:
        return change, wait
    return change.with_event("order.held"), replace(wait, told=f"{wait.told} {wait.state}".strip())


def _clean_up(case: Case, heard: Heard | None) -> Case:
    """The order has ended. Go on closing what is open, for as long as it might take money."""
    change, order = case.change, case.change.order
    is_too_old = change.now > (order.cancelled_at or order.paid_at or 0) + CLEAN_UP_FOR
    closes = {}
    for attempt in (each for each in change.open_attempts if each.id in case.closes):
        close = replace(case.closes[attempt.id], live=False, review_at=None)
        if heard and heard.attempt_id == attempt.id:
            if heard.said == "nobody" or (is_too_old and not attempt.processing):
                continue
            close = _after_call(close, heard, change.now, CLEAN_UP, None)
        closes[attempt.id] = close
    return Case(change, None, closes)


def _after_call(
    row: C, heard: Heard, now: int, schedule: tuple[int, ...], review_at: int | None
) -> C:
    failure = heard.failure
    if failure and failure.retry_after > LONGEST_RETRY_AFTER:
        failure = replace(failure, retry_after=LONGEST_RETRY_AFTER)
    tries = row.tries + (failure is None or failure.was_tried)
    retry = plan_retry(schedule, tries, failure)
    next_at = min(now + retry.pause, max(review_at or HELD, now))
    return replace(
        row,
        next_at=next_at,
        not_before=min(now + retry.least, next_at),
        review_at=review_at,
        leased_by=None,
        tries=tries,
        last_error=failure.cause if failure else None,
    )
