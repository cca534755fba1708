"""Booking what a provider has taken back of a payment.

It starts from all that the provider has said so far, and so ends the same in whatever order the
words came, and however often.
"""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from app.orders.money import Account, Refund, Reversal
from app.orders.rules.refunds import fail, new_refund, settle_part


def follow_provider(account: Account, now: int) -> Account:
    payment = account.payment
    usable = [each for each in account.reversals if each.currency == payment.currency]
    reversals = [
        replace(each, payment_id=payment.id, counted=amount)
        for each, amount in _with_own_amounts(usable, payment.amount)
    ]
    for n, each in enumerate(reversals):
        if each.failure and not each.is_undone:
            account = _undo(account, each, now)
            reversals[n] = replace(each, booked=0, is_undone=True)
    for n, each in enumerate(reversals):
        # One that was booked for a running total has already covered those before it.
        unbooked = sum(r.counted - r.booked for r in reversals if not r.failure)
        if not each.failure and (amount := min(each.counted - each.booked, unbooked)) > 0:
            account, rest = _take_back(account, each, amount, now)
            reversals[n] = replace(each, booked=each.booked + amount - rest)
    if payment.order_id is None and payment.outcome != "dismissed":
        payment = replace(payment, outcome="returned" if account.is_spent else "unmatched")
    return Account(payment, account.refunds, tuple(reversals))


def _with_own_amounts(reversals: Sequence[Reversal], paid: int) -> Iterator[tuple[Reversal, int]]:
    """Yield them oldest first, each with what it moved by itself."""
    released = {paid - each.captured for each in reversals if each.captured is not None}
    so_far = 0
    for each in sorted(reversals, key=_as_they_happened):
        if each.captured is not None:
            amount = paid - each.captured
        elif each.amount is None:
            amount = (each.total or 0) - so_far
        else:
            amount = 0 if each.may_be_release and each.amount in released else each.amount
        so_far += 0 if each.failure else max(amount, 0)
        yield each, max(amount, 0)


def _as_they_happened(each: Reversal) -> tuple[int, bool, int, bool]:
    """Providers give whole seconds. Nothing can be refunded after a chargeback."""
    return each.moved_at or 0, each.reason == "chargeback", each.total or 0, each.amount is None


def _take_back(account: Account, back: Reversal, amount: int, now: int) -> tuple[Account, int]:
    """Return the account, and how much of the amount the payment no longer had."""
    for refund in _candidates(account, back, amount):
        is_kept = refund is None
        if not (part := min(amount, account.kept if refund is None else _unconfirmed(refund))):
            continue
        refund = refund or new_refund(account, part, back.reason, now)
        told = replace(refund, confirmed=refund.confirmed + part)
        if refund.status == "due" or told.confirmed == refund.amount == part:
            told = replace(told, reversal=back.reference, settled_at=back.moved_at)
        if refund.status == "due":
            told = replace(told, status="settled", amount=part, reference=back.reference)
        account = (
            account.with_refund(told)
            if is_kept or refund.status != "due"
            else settle_part(account, refund, told)
        )
        amount -= part
    return account, amount


def _candidates(account: Account, back: Reversal, amount: int) -> list[Refund | None]:
    """List where a reversal's money may come from, likeliest first. None is the kept money.

    A shop that refunds at its provider also settles by hand, and that must not count twice.
    """
    due = [each for each in account.refunds if each.status == "due"]
    unsent = [each for each in due if not each.is_with_provider]
    by_hand = [each for each in account.refunds if each.status == "settled" and _unconfirmed(each)]
    by_hand = [] if back.reason == "chargeback" else by_hand
    named = [each for each in (*due, *by_hand) if _names(back, each)]
    alike = [each for each in by_hand if _unconfirmed(each) == amount]
    likeliest = {each.id: each for each in (*named, *alike, *unsent)}
    last = (each for each in (*by_hand, *due) if each.id not in likeliest)
    return [*likeliest.values(), None, *last]


def _names(back: Reversal, refund: Refund) -> bool:
    is_ours = back.send_key is not None and back.send_key == refund.send_key
    return is_ours or back.reference == refund.reference


def _unconfirmed(refund: Refund) -> int:
    return refund.amount - refund.confirmed


def _undo(account: Account, back: Reversal, now: int) -> Account:
    cause = back.failure or ""
    if not back.booked:  # its failure is the first that is heard of it
        if ours := [each for each in account.refunds if _names(back, each)]:
            return fail(account, ours[0], now, cause) if _counts_on(ours[0], back) else account
        if back.is_revoked:
            return account
        account = _take_back(account, back, back.counted, now)[0]
    for refund in [each for each in account.refunds if each.reversal == back.reference]:
        account = fail(account, refund, now, cause)
        was_never_owed = back.is_revoked and refund.reason == back.reason
        if was_never_owed or refund.order_id is None or _was_sent_again(account, back):
            kept = replace(account.refund(refund.id), status="kept", kept_at=now)
            account = account.with_refund(kept)
    return account


def _counts_on(refund: Refund, back: Reversal) -> bool:
    is_settled_by_hand = refund.status == "settled" and not refund.confirmed
    return refund.is_on_its_way or (
        is_settled_by_hand and refund.reference in (None, back.reference)
    )


def _was_sent_again(account: Account, failed: Reversal) -> bool:
    """A later refund made up for it, and was heard of first. It came out of the kept money."""
    return any(
        (each.status, each.reason, each.confirmed) == ("settled", "at_provider", failed.counted)
        and (each.settled_at or 0) >= (failed.failed_at or 0)
        for each in account.refunds
    )
