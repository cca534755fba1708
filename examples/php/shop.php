<?php
// A shop that sells tickets. It has no timer for deadlines: orderclock says how each order ended.
// Serve it with `php -S`. Run `php shop.php` from cron, to send what a crash or an outage has lost.
declare(strict_types=1);

const PRICE = ['amount' => 4500, 'currency' => 'USD'];

function setting(string $name): string
{
    return (string) getenv("SHOP_$name");
}

$db = new PDO('sqlite:' . setting('DATABASE'));
$db->exec('CREATE TABLE IF NOT EXISTS stock AS SELECT ' . (int) setting('SEATS') . ' AS free, 0 AS sold;
    CREATE TABLE IF NOT EXISTS orders (
        id TEXT PRIMARY KEY, expires_at TEXT, payable INT DEFAULT 1, voucher TEXT, sent INT DEFAULT 0);
    CREATE TABLE IF NOT EXISTS events (id TEXT PRIMARY KEY)');

/** Run a statement, and return its rows. */
function sql(string $text, ?string ...$values): array
{
    $statement = $GLOBALS['db']->prepare($text);
    $statement->execute($values);
    return $statement->fetchAll(PDO::FETCH_ASSOC);
}

/** Post to an API, and return its answer. Throw on any refusal but the one that is expected. */
function post(string $url, string $key, string $body, string $expected = ''): array
{
    $curl = curl_init($url);
    curl_setopt_array($curl, [
        CURLOPT_POSTFIELDS => $body,
        CURLOPT_HTTPHEADER => ["Authorization: Bearer $key"],
        CURLOPT_RETURNTRANSFER => true,
        CURLOPT_TIMEOUT => 10,
    ]);
    $text = curl_exec($curl) ?: throw new RuntimeException(curl_error($curl));
    $answer = json_decode($text, true, flags: JSON_THROW_ON_ERROR);
    if (curl_getinfo($curl, CURLINFO_RESPONSE_CODE) >= 300 && ($answer['code'] ?? null) !== $expected) {
        throw new RuntimeException($text);
    }
    return $answer;
}

function clock(string $path, array $body, string $expected = ''): array
{
    return post(setting('ORDERCLOCK_URL') . "/v1/$path", setting('ORDERCLOCK_KEY'), json_encode($body), $expected);
}

/** Tell orderclock of an order, and of its voucher if it has one. It is safe to repeat. */
function send(string $id): void
{
    [['expires_at' => $deadline, 'voucher' => $voucher]] = sql('SELECT * FROM orders WHERE id = ?', $id);
    clock('orders', ['id' => $id, 'expires_at' => $deadline, 'allow_overdue' => true] + PRICE, 'order_closed');
    if ($voucher) {
        clock("orders/$id/payments", ['provider' => 'voucher', 'reference' => $voucher] + PRICE);
    }
    sql('UPDATE orders SET sent = 1 WHERE id = ? AND voucher IS ?', $id, $voucher);
}

function sendIfPossible(string $id): void
{
    try {
        send($id);
    } catch (Exception $error) {
        error_log("$id is not sent yet: {$error->getMessage()}");
    }
}

function respond(int $status, mixed $body): never
{
    header('Content-Type: application/json', response_code: $status);
    exit(json_encode($body));
}

/** Return the body, if orderclock has signed it in the last five minutes, as Standard Webhooks says. */
function verified(): array
{
    [$id, $time] = [$_SERVER['HTTP_WEBHOOK_ID'] ?? '', (int) ($_SERVER['HTTP_WEBHOOK_TIMESTAMP'] ?? 0)];
    $body = file_get_contents('php://input');
    $secret = base64_decode(substr(setting('WEBHOOK_SECRET'), strlen('whsec_')));
    $expected = 'v1,' . base64_encode(hash_hmac('sha256', "$id.$time.$body", $secret, true));
    foreach (explode(' ', $_SERVER['HTTP_WEBHOOK_SIGNATURE'] ?? '') as $signature) {
        if ($secret && hash_equals($expected, $signature) && abs(time() - $time) <= 300) {
            return json_decode($body, true);
        }
    }
    respond(400, 'The signature is wrong.');
}

function buy(PDO $db): never
{
    $id = bin2hex(random_bytes(16));
    $deadline = gmdate(DATE_RFC3339, time() + (int) setting('HOLD'));
    $db->beginTransaction();
    sql('UPDATE stock SET free = free - 1 WHERE free > 0 RETURNING 1') or respond(409, 'Sold out.');
    sql('INSERT INTO orders (id, expires_at) VALUES (?, ?)', $id, $deadline);
    $db->commit();
    send($id);

    $session = post(setting('STRIPE_URL') . '/v1/checkout/sessions', setting('STRIPE_KEY'), http_build_query([
        'mode' => 'payment',
        'client_reference_id' => $id,
        'success_url' => setting('PUBLIC_URL'),
        'line_items' => [['quantity' => 1, 'price_data' => [
            'unit_amount' => PRICE['amount'],
            'currency' => strtolower(PRICE['currency']),
            'product_data' => ['name' => 'A ticket'],
        ]]],
    ]));
    // Before the buyer sees the checkout, so that orderclock can always close it.
    clock("orders/$id/attempts", ['provider' => 'stripe', 'reference' => $session['id']]);
    respond(201, ['id' => $id, 'checkout_url' => $session['url']]);
}

/** Money that the shop takes itself. A real shop would check a code. */
function takeVoucher(string $id): never
{
    $take = 'UPDATE orders SET voucher = coalesce(voucher, ?), sent = 0
        WHERE id = ? AND (payable OR voucher IS NOT NULL) RETURNING 1';
    sql($take, bin2hex(random_bytes(16)), $id) or respond(409, "This order can't be paid any more.");
    sendIfPossible($id);
    respond(200, 'Paid.');
}

/** orderclock asks before any order times out. One statement looks for money and stops taking any. */
function confirm(array $order): array
{
    $id = $order['id'];
    $voucher = sql('UPDATE orders SET payable = 0 WHERE id = ? RETURNING voucher', $id)[0]['voucher'] ?? null;
    $paid = ['status' => 'paid', 'provider' => 'voucher', 'reference' => $voucher] + PRICE;
    return ['id' => $id] + ($voucher ? $paid : ['status' => 'unpaid']);
}

/** An event can come twice, so its id is stored in the transaction that acts on it. */
function hear(PDO $db, array $event): never
{
    $pile = ['order.paid' => 'sold', 'order.cancelled' => 'free'][$event['type']] ?? null;
    $db->beginTransaction();
    if (
        $pile && sql('INSERT OR IGNORE INTO events VALUES (?) RETURNING 1', $event['id'])
        && sql('UPDATE orders SET payable = 0 WHERE id = ? RETURNING 1', $event['data']['order']['id'])
    ) {
        sql("UPDATE stock SET $pile = $pile + 1");
    }
    $db->commit();
    respond(200, 'Thanks.');
}

if (PHP_SAPI === 'cli') {
    array_map(sendIfPossible(...), array_column(sql('SELECT id FROM orders WHERE NOT sent'), 'id'));
    exit;
}

// Without this, PHP may show the error and still answer 200, and orderclock would not call again.
set_exception_handler(function (Throwable $error): void {
    error_log($error->getMessage());
    respond(503, 'Please try again soon.');
});
$route = $_SERVER['REQUEST_METHOD'] . ' ' . parse_url($_SERVER['REQUEST_URI'], PHP_URL_PATH);
match (true) {
    $route === 'GET /' => respond(200, sql('SELECT * FROM stock')[0]),
    $route === 'POST /orders' => buy($db),
    preg_match('#^POST /orders/(\w+)/voucher$#', $route, $found) === 1 => takeVoucher($found[1]),
    $route === 'POST /confirm' => respond(200, ['orders' => array_map(confirm(...), verified()['orders'])]),
    $route === 'POST /webhook' => hear($db, verified()),
    default => respond(404, 'There is no such page.'),
};
