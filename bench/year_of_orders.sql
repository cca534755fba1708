-- Fill an empty database with a year of orders, evenly spaced, with their payments and refunds.
-- `lot` scatters the kinds: it takes each value from 0 to 999 once in every thousand orders.
-- The rare kinds have lots that even a tiny run of 500 orders draws.
CREATE TEMPORARY TABLE plan AS
SELECT seq, 'stored-' || lpad(seq::text, 7, '0') AS id, lot, kind, created_at, now_ms,
    created_at + 900000 AS expires_at, 500 + seq * 37 % 20000 AS amount,
    (ARRAY['USD', 'USD', 'USD', 'USD', 'EUR', 'EUR', 'CNY'])[seq % 7 + 1] AS currency,
    (ARRAY['stripe', 'alipay', 'bank'])[seq % 3 + 1] AS provider,
    created_at + seq * 7717 % 890000 + CASE kind WHEN 'late' THEN 900001 ELSE 0 END AS paid_at,
    CASE WHEN lot < 982 THEN 'due' ELSE 'settled' END AS refund
FROM generate_series(1, CAST(:orders AS bigint)) AS seq,
    CAST(date_part('epoch', now()) * 1000 AS bigint) AS now_ms,
    LATERAL (SELECT seq * 377 % 1000 AS lot,
        now_ms - 3600000 - (:orders - seq) * (31536000000 / :orders) AS created_at) AS placed,
    LATERAL (SELECT CASE WHEN seq > :orders - 60 THEN 'overdue' WHEN lot < 600 THEN 'paid'
        WHEN lot < 930 THEN 'timeout' WHEN lot < 980 THEN 'requested' ELSE 'late' END AS kind) AS sorted;

INSERT INTO orders (
    seq, id, status, amount, currency, description, metadata_json, created_at, expires_at, check_at,
    paid_at, cancelled_at, cancel_reason, version, open_attempts, attempts_unverified,
    amount_received, amount_kept, amount_refund_due, amount_refunded
)
SELECT seq, id, CASE kind WHEN 'overdue' THEN 'pending' WHEN 'paid' THEN 'paid' ELSE 'cancelled' END,
    amount, currency, 'Two seats, row ' || lot, '{"customer":"c-' || seq || '"}', created_at, expires_at,
    CASE kind WHEN 'overdue' THEN expires_at END, CASE kind WHEN 'paid' THEN paid_at END,
    CASE WHEN kind IN ('timeout', 'late') THEN expires_at WHEN kind = 'requested' THEN paid_at END,
    CASE WHEN kind IN ('timeout', 'late') THEN 'timeout' WHEN kind = 'requested' THEN kind END,
    CASE kind WHEN 'overdue' THEN 1 ELSE 2 END, 0, kind = 'timeout' AND lot = 601,
    amount * (kind IN ('paid', 'late'))::int, amount * (kind = 'paid')::int,
    amount * (kind = 'late' AND refund = 'due')::int, amount * (kind = 'late' AND refund = 'settled')::int
FROM plan;

-- A payment for no known order arrives beside one order in a thousand.
INSERT INTO payments (id, order_id, provider, reference, amount, currency, paid_at, recorded_at, outcome)
SELECT 'pay_' || id, CASE WHEN kind <> 'timeout' THEN id END, provider, 'txn-' || md5(id), amount,
    currency, paid_at, paid_at, CASE kind WHEN 'timeout' THEN 'unmatched' ELSE kind END
FROM plan WHERE kind IN ('paid', 'late') OR kind = 'timeout' AND lot = 602;

INSERT INTO refunds (id, order_id, payment_id, amount, currency, reason, status, created_at, settled_at, reference)
SELECT 'ref_' || id, id, 'pay_' || id, amount, currency, 'late', refund, paid_at,
    CASE refund WHEN 'settled' THEN paid_at END, CASE refund WHEN 'settled' THEN 're-' || md5(id) END
FROM plan WHERE kind = 'late';

INSERT INTO attempts (id, order_id, provider, reference, status, created_at, closed_at, calls)
SELECT 'att_' || id, id, provider, 'cs-' || md5(id), 'closed', created_at, expires_at, 1
FROM plan WHERE kind = 'timeout' AND lot < 700;

SELECT setval('orders_seq_seq', :orders);
DROP TABLE plan;
