// One delayed BullMQ job for each order, retried as a whole, and removed when the order is paid.
// It has the settings of bullmq_peer.mjs.
import { createHmac } from "node:crypto";
import { readFileSync } from "node:fs";
import http from "node:http";
import { Queue, Worker } from "bullmq";
import { Redis } from "ioredis";
import pg from "pg";

const CONCURRENCY = 100;
const CONNECTIONS = 16;

const { DATABASE_URL, REDIS_URL, PORT, SHOP_URL, SECRET } = process.env;
const key = Buffer.from(SECRET.replace("whsec_", ""), "base64");
const shop = { host: "127.0.0.1", port: new URL(SHOP_URL).port, method: "POST" };
const agent = new http.Agent({ keepAlive: true });
const connection = new Redis(REDIS_URL, { maxRetriesPerRequest: null });
const pool = new pg.Pool({ connectionString: DATABASE_URL, max: CONNECTIONS, idleTimeoutMillis: 0 });

const statements = readFileSync(new URL("statements.sql", import.meta.url), "utf8");
const parts = statements.split(/^-- name: /m).slice(1);
const sql = Object.fromEntries(parts.map((part) => part.match(/(\w+)\n(.*)/s).slice(1)));
const query = (name, ...values) => pool.query({ name, text: sql[name], values });

function read(stream) {
  return new Promise((resolve, reject) => {
    let text = "";
    stream.on("data", (chunk) => (text += chunk));
    stream.on("end", () => resolve(text)).on("error", reject);
  });
}

// node:http is quicker than fetch.
async function post(path, id, body) {
  const now = Math.floor(Date.now() / 1000);
  const signature = createHmac("sha256", key).update(`${id}.${now}.${body}`).digest("base64");
  const headers = {
    "content-type": "application/json",
    "webhook-id": id,
    "webhook-timestamp": now,
    "webhook-signature": `v1,${signature}`,
  };
  const reply = await new Promise((resolve, reject) => {
    http.request({ ...shop, path, agent, headers }, resolve).on("error", reject).end(body);
  });
  const answer = await read(reply);
  if (reply.statusCode >= 300) throw new Error(`${path} answered ${reply.statusCode}`);
  return answer;
}

async function expire({ id }) {
  const [{ status, body }] = (await query("read", id)).rows;
  if (status === "paid") return;
  if (status === "pending" && JSON.parse(await post("/close", id, body)).status !== "closed") {
    throw new Error("the checkout is not closed");
  }
  for (const event of (await query("cancel", id)).rows) await post("/hook", id, event.body);
}

async function work() {
  const options = { connection, concurrency: CONCURRENCY, removeOnComplete: { count: 0 } };
  const worker = new Worker("orders", expire, options);
  worker.on("error", console.error).on("failed", (_, error) => console.error(error));
  await worker.waitUntilReady();
  console.log("ready");
}

async function serve() {
  const defaultJobOptions = { attempts: 10, backoff: { type: "exponential", delay: 1000 } };
  const streams = { events: { maxLen: 1 } };
  const queue = new Queue("orders", { connection, defaultJobOptions, streams });
  const routes = {
    async orders(_, { id, amount, currency, expires_at, attempt }) {
      const due = Date.parse(expires_at);
      const written = await (attempt
        ? query("create_with_attempt", id, amount, currency, due, attempt.provider, attempt.reference)
        : query("create", id, amount, currency, due));
      const timestamp = Date.now();
      await queue.add("e", {}, { jobId: id, timestamp, delay: Math.max(0, due - timestamp) });
      return written;
    },
    attempts: (id, { provider, reference }) => query("attempt", id, provider, reference),
    async payments(id, { provider, reference, amount }) {
      const written = await query("pay", id, provider, reference, amount);
      if (written.rowCount) await queue.remove(id);
      return written;
    },
  };
  const server = http.createServer(async (request, response) => {
    const [id, route] = request.url.split("/").slice(-2);
    const { rowCount } = await routes[route](id, JSON.parse(await read(request)));
    response.writeHead(rowCount ? 201 : 409, { "content-length": 2 }).end("{}");
  });
  await queue.waitUntilReady();
  server.listen(PORT, "127.0.0.1", () => console.log("ready"));
}

const clients = await Promise.all(Array.from({ length: CONNECTIONS }, () => pool.connect()));
clients.forEach((client) => client.release());
await { work, serve }[process.argv[2]]();
