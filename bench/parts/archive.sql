-- Change a year of orders so that pending orders and due refunds add up, and the oldest have events.
UPDATE orders SET status = 'pending', cancelled_at = NULL, cancel_reason = NULL, version = 1,
    expires_at = created_at + 40000000000, check_at = created_at + 40000000000
WHERE cancel_reason = 'requested';

UPDATE orders SET amount_refund_due = amount_refunded, amount_refunded = 0 WHERE amount_refunded > 0;
UPDATE refunds SET status = 'due', settled_at = NULL, reference = NULL WHERE status = 'settled';

-- Two events each, in batches of their own, as when orders come one at a time.
INSERT INTO event_batches (id, last_position, size, type, written_at)
SELECT 2 * seq - 2 + n, 2 * seq - 2 + n, 1,
    CASE n WHEN 1 THEN 'order.created' ELSE 'order.' || replace(status, 'pending', 'updated') END,
    created_at
FROM orders, generate_series(1, 2) AS n WHERE seq <= :orders / 50;

INSERT INTO events (
    batch_id, n, version, order_seq, expires_at, status,
    amount_received, amount_kept, amount_refund_due, amount_refunded
)
SELECT 2 * seq - 2 + n, 1, n, seq, expires_at, status, 0, 0, 0, 0
FROM orders, generate_series(1, 2) AS n WHERE seq <= :orders / 50;

UPDATE feed SET head = (SELECT max(id) FROM event_batches);
SELECT setval('event_batches_id_seq', (SELECT head FROM feed));
