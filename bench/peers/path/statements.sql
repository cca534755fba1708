-- Every peer's statements. Each is a transaction of its own, and is prepared once.

-- name: tables
CREATE TABLE orders (
    id text COLLATE "C" PRIMARY KEY, status text NOT NULL, amount bigint NOT NULL,
    currency text NOT NULL, expires_at bigint NOT NULL, version integer NOT NULL
);
CREATE TABLE attempts (
    provider text, reference text COLLATE "C", order_id text COLLATE "C" NOT NULL,
    status text NOT NULL, PRIMARY KEY (provider, reference)
);
CREATE INDEX ON attempts (order_id);
CREATE TABLE payments (
    provider text, reference text COLLATE "C", order_id text NOT NULL, amount bigint NOT NULL,
    PRIMARY KEY (provider, reference)
);
CREATE TABLE events (id bigserial PRIMARY KEY, order_id text NOT NULL, type text NOT NULL)

-- name: create
WITH created AS (INSERT INTO orders VALUES ($1, 'pending', $2, $3, $4, 1) RETURNING id)
INSERT INTO events (order_id, type) SELECT id, 'order.created' FROM created

-- name: create_with_attempt
WITH created AS (INSERT INTO orders VALUES ($1, 'pending', $2, $3, $4, 1) RETURNING id),
registered AS (INSERT INTO attempts SELECT $5, $6, id, 'open' FROM created)
INSERT INTO events (order_id, type) SELECT id, 'order.created' FROM created

-- name: attempt
INSERT INTO attempts SELECT $2, $3, id, 'open' FROM orders WHERE id = $1 AND status = 'pending'

-- name: pay
WITH recorded AS (INSERT INTO payments VALUES ($2, $3, $1, $4)),
taken AS (UPDATE attempts SET status = 'paid' WHERE provider = $2 AND reference = $3),
paid AS (
    UPDATE orders SET status = 'paid', version = version + 1
    WHERE id = $1 AND status = 'pending' AND amount = $4
    RETURNING id
)
INSERT INTO events (order_id, type)
SELECT id, unnest('{payment.recorded,order.paid}'::text[]) FROM paid

-- name: read
-- The close hook's body. A job that runs again finds the order cancelled, and only tells the shop.
SELECT o.status, json_build_object('order', o, 'attempt', a)::text AS body
FROM orders o JOIN attempts a ON a.order_id = o.id WHERE o.id = $1

-- name: cancel
-- Returns the webhook's body, unless the order has been paid. A second run writes nothing.
WITH closed AS (UPDATE attempts SET status = 'closed' WHERE order_id = $1 AND status = 'open'),
cancelled AS (
    UPDATE orders SET status = 'cancelled', version = version + 1
    WHERE id = $1 AND status = 'pending'
    RETURNING *
),
event AS (INSERT INTO events (order_id, type) SELECT id, 'order.cancelled' FROM cancelled)
SELECT json_build_object('type', 'order.cancelled', 'data', json_build_object('order', o))::text AS body
FROM (TABLE cancelled UNION ALL SELECT * FROM orders WHERE id = $1 AND status = 'cancelled') o

-- name: cancel_many
-- The bare loop's only statement.
WITH closed AS (UPDATE attempts SET status = 'closed' WHERE order_id = ANY($1) AND status = 'open'),
cancelled AS (
    UPDATE orders SET status = 'cancelled', version = version + 1
    WHERE id = ANY($1) AND status = 'pending'
    RETURNING id
)
INSERT INTO events (order_id, type) SELECT id, 'order.cancelled' FROM cancelled
