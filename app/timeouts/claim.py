"""Claiming due orders that someone must be asked about, a batch in one statement.

It holds each order, queues its calls, and leases them to this worker if that has room. It waits
for no fsync: if a claim is lost, the order is overdue again, and its calls are only repeated.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from app.db.chain import Chain
from app.orders.ledger import Ledger
from app.orders.models import HELD, Order
from app.orders.store.gates import HAS_CONFIRM_HOOK
from app.orders.store.overdue import CHECK_AT, STORED_COLUMNS
from app.outbound.runner import NO_LEASE, Runner
from app.timeouts import closes, confirms
from app.timeouts.finish import NOW, pending_and_due
from app.timeouts.parties import MAY_CLOSE, MAY_CONFIRM

_MUST_ASK = f"""
    {CHECK_AT} <= {NOW} AND mismatches IS NULL
    AND (open_attempts > 0 OR :confirms OR {HAS_CONFIRM_HOOK})
"""
_JOB = f"0 AS tries, {NOW} AS queued_at, {NOW} AS leased_at"

_CLAIM = Chain(
    {
        "claimed": f"""
            UPDATE orders SET check_at = {HELD}
            WHERE {pending_and_due("string_to_array(:ids, ' ')", NOW, _MUST_ASK)}
            RETURNING id, seq, CASE
                WHEN open_attempts = 0 THEN 'confirm_hook' ELSE 'attempts'
            END AS state
        """,
        "checkouts": f"""
            SELECT id, order_id, provider, progress,
                CASE WHEN {MAY_CLOSE.format(party="provider")} THEN :close_lease ELSE 0 END AS lease
            FROM attempts WHERE order_id = ANY(ARRAY(SELECT id FROM claimed)) AND status = 'open'
        """,
        "held": f"""
            INSERT INTO timeouts (order_id, order_seq, state, taken_at, told, queued_at, tries,
                review_at, next_at, not_before, leased_by)
            SELECT id, seq, CASE WHEN is_processing THEN 'payment_processing' ELSE state END,
                {NOW}, '', {NOW}, 0, CASE WHEN state = 'confirm_hook' THEN {NOW} END,
                {NOW} + lease, {NOW} + lease, CASE WHEN lease > 0 THEN CAST(:me AS bigint) END
            FROM (
                SELECT id, seq, state,
                    id = ANY(ARRAY(SELECT order_id FROM checkouts WHERE progress = 'processing'))
                        AS is_processing,
                    CASE WHEN state = 'confirm_hook' THEN
                        CASE WHEN {MAY_CONFIRM} THEN :confirm_lease ELSE 0 END
                    END AS lease
                FROM claimed
            ) AS waits WHERE true
            ON CONFLICT DO NOTHING RETURNING order_id, leased_by
        """,
        "queued": f"""
            INSERT INTO closes (attempt_id, order_id, provider, live, queued_at, tries,
                review_at, next_at, not_before, leased_by)
            SELECT id, order_id, provider, true, {NOW}, 0, {NOW}, {NOW} + lease, {NOW} + lease,
                CASE WHEN lease > 0 THEN CAST(:me AS bigint) END
            FROM checkouts WHERE true
            ON CONFLICT DO NOTHING RETURNING attempt_id, order_id, provider, leased_by
        """,
        "leased": "SELECT attempt_id, order_id, provider FROM queued WHERE leased_by IS NOT NULL",
    },
    [
        "SELECT id FROM claimed",
        f"SELECT attempt_id, {_JOB}, order_id, provider FROM leased",
        f"SELECT order_id, {_JOB} FROM held WHERE leased_by IS NOT NULL",
        f"""
        SELECT {STORED_COLUMNS} FROM orders WHERE id = ANY(ARRAY(
            SELECT order_id FROM leased UNION SELECT order_id FROM held WHERE leased_by IS NOT NULL
        ))
        """,
        closes.ITS_ATTEMPTS,
    ],
    durable=False,
)


class Callers(NamedTuple):
    providers: Runner[closes.Checkout, closes.Reply]
    shop: Runner[Order, confirms.Reply]


async def claim(ledger: Ledger, callers: Callers | None, ids: Sequence[str]) -> dict[str, None]:
    """Return the ids that this call claimed. With no `callers`, a worker finds their calls."""
    to_close, to_confirm = (
        (each.lease_for(len(ids)) for each in callers) if callers else [NO_LEASE] * 2
    )
    claimed, closing, confirming, orders, attempts = await ledger.database.write_chain(
        _CLAIM,
        ids=ids,
        confirms=ledger.holds.confirms,
        close_lease=to_close.ms,
        confirm_lease=to_confirm.ms,
        **ledger.trust.parameters(),
        **(callers.providers.queue.parameters if callers else {"me": 0, "parties": []}),
    )
    if callers:
        jobs = await callers.providers.queue.jobs(closing, orders, attempts)
        jobs.sort(key=lambda job: job.item.attempt.provider)
        for provider, its_jobs in groupby(jobs, lambda job: job.item.attempt.provider):
            callers.providers.take(provider, its_jobs)
        if confirming:
            callers.shop.take(confirms.PARTY, await callers.shop.queue.jobs(confirming, orders))
        if len(closing) + len(confirming) < len(claimed):
            for runner in callers:
                runner.look_now()
    return dict.fromkeys(row[0] for row in claimed)
