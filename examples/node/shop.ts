// A shop that sells tickets. It has no timer for deadlines: orderclock says how each order ended.
import { createClient as openDatabase } from "@libsql/client";
import express, { type Request } from "express";
import createClient from "openapi-fetch";
import { Webhook, WebhookVerificationError } from "standardwebhooks";
import type { components, paths } from "./orderclock.js"; // made by `npm run check`

type Schemas = components["schemas"];

const setting = (name: string) => process.env[`SHOP_${name}`] ?? "";
const price = { amount: 4500, currency: "USD" };
const clock = createClient<paths>({
  baseUrl: setting("ORDERCLOCK_URL"),
  headers: { Authorization: `Bearer ${setting("ORDERCLOCK_KEY")}` },
  fetch: (request) => fetch(request, { signal: AbortSignal.timeout(10_000) }),
});
const db = openDatabase({ url: `file:${setting("DATABASE")}` });
await db.executeMultiple(`
  CREATE TABLE IF NOT EXISTS stock AS SELECT ${Number(setting("SEATS"))} AS free, 0 AS sold;
  CREATE TABLE IF NOT EXISTS orders (
    id TEXT PRIMARY KEY, expires_at TEXT, payable INT DEFAULT 1, voucher TEXT, sent INT DEFAULT 0);
  CREATE TABLE IF NOT EXISTS events (id TEXT PRIMARY KEY)`);

/** Tell orderclock of an order, and of its voucher if it has one. It is safe to repeat. */
async function send(id: string) {
  const [row] = (await db.execute("SELECT * FROM orders WHERE id = ?", [id])).rows;
  const terms = { id, ...price, expires_at: String(row.expires_at), allow_overdue: true };
  const created = await clock.POST("/v1/orders", { body: terms });
  if (created.error && created.error.code !== "order_closed") throw Error(created.error.detail);
  if (row.voucher) {
    const body = { provider: "voucher", reference: String(row.voucher), ...price };
    const { error } = await clock.POST("/v1/orders/{id}/payments", { params: { path: { id } }, body });
    if (error) throw Error(error.detail);
  }
  await db.execute("UPDATE orders SET sent = 1 WHERE id = ? AND voucher IS ?", [id, row.voucher]);
}

/** Make up for calls that a crash or an outage has lost. */
async function sendLeftovers() {
  for (const { id } of (await db.execute("SELECT id FROM orders WHERE NOT sent")).rows) {
    await send(String(id)).catch((error) => console.warn(`${id} is not sent yet: ${error}`));
  }
  setTimeout(sendLeftovers, 1000);
}

/** Return the body, or throw unless orderclock has signed it. */
function verified(request: Request): string {
  const names = ["webhook-id", "webhook-timestamp", "webhook-signature"];
  const headers = Object.fromEntries(names.map((name) => [name, request.get(name) ?? ""]));
  new Webhook(setting("WEBHOOK_SECRET")).verify(request.body ?? "", headers);
  return request.body;
}

const app = express().use(express.text({ type: "*/*", limit: "10mb" }));

app.get("/", async (_, response) => response.json((await db.execute("SELECT * FROM stock")).rows[0]));

app.post("/orders", async (_, response) => {
  const id = crypto.randomUUID();
  const deadline = new Date(Date.now() + 1000 * parseFloat(setting("HOLD"))).toISOString();
  const [reserved] = await db.batch([
    "UPDATE stock SET free = free - 1 WHERE free > 0",
    ["INSERT INTO orders (id, expires_at) SELECT ?, ? WHERE changes()", [id, deadline]],
  ]);
  if (!reserved.rowsAffected) return response.status(409).send("Sold out.");
  await send(id);

  const opened = await fetch(`${setting("STRIPE_URL")}/v1/checkout/sessions`, {
    method: "POST",
    headers: { Authorization: `Bearer ${setting("STRIPE_KEY")}` },
    body: new URLSearchParams({
      mode: "payment",
      client_reference_id: id,
      success_url: setting("PUBLIC_URL"),
      "line_items[0][quantity]": "1",
      "line_items[0][price_data][unit_amount]": String(price.amount),
      "line_items[0][price_data][currency]": price.currency.toLowerCase(),
      "line_items[0][price_data][product_data][name]": "A ticket",
    }),
  });
  if (!opened.ok) throw Error(`Stripe answered ${opened.status}`);
  const session: { id: string; url: string } = await opened.json();
  // Before the buyer sees the checkout, so that orderclock can always close it.
  const body = { provider: "stripe", reference: session.id };
  const { error } = await clock.POST("/v1/orders/{id}/attempts", { params: { path: { id } }, body });
  if (error) throw Error(error.detail);
  return response.status(201).json({ id, checkout_url: session.url });
});

// Money that the shop takes itself. A real shop would check a code.
app.post("/orders/:id/voucher", async ({ params: { id } }, response) => {
  const taken = await db.execute(
    `UPDATE orders SET voucher = coalesce(voucher, ?), sent = 0
     WHERE id = ? AND (payable OR voucher IS NOT NULL)`,
    [crypto.randomUUID(), id],
  );
  if (!taken.rowsAffected) return response.status(409).send("This order can't be paid any more.");
  await send(id).catch(console.warn);
  return response.send("Paid.");
});

// orderclock asks before any order times out. One statement looks for money and stops taking any.
app.post("/confirm", async (request, response) => {
  const asked: Schemas["ConfirmRequest"] = JSON.parse(verified(request));
  const orders: Schemas["ConfirmEntry"][] = [];
  for (const { id } of asked.orders) {
    const stop = "UPDATE orders SET payable = 0 WHERE id = ? RETURNING voucher";
    const voucher = (await db.execute(stop, [id])).rows[0]?.voucher;
    const payment = { provider: "voucher", reference: String(voucher), ...price };
    orders.push(voucher ? { id, status: "paid", ...payment } : { id, status: "unpaid" });
  }
  response.json({ orders });
});

// An event can come twice, so its id is stored in the transaction that acts on it.
app.post("/webhook", async (request, response) => {
  const event: Schemas["Event"] = JSON.parse(verified(request));
  if (event.type === "order.paid" || event.type === "order.cancelled") {
    const pile = event.type === "order.paid" ? "sold" : "free";
    await db.batch([
      ["INSERT OR IGNORE INTO events VALUES (?)", [event.id]],
      ["UPDATE orders SET payable = 0 WHERE id = ? AND changes()", [event.data.order.id]],
      `UPDATE stock SET ${pile} = ${pile} + changes()`,
    ]);
  }
  response.sendStatus(204);
});

app.use((error: Error, _: Request, response: express.Response, _next: express.NextFunction) => {
  console.warn(String(error));
  response.sendStatus(error instanceof WebhookVerificationError ? 400 : 503);
});

app.listen(Number(setting("PORT")), "127.0.0.1", (error) => {
  if (error) throw error;
  console.log(`The shop is open: ${setting("PUBLIC_URL")}/`);
});
sendLeftovers();
