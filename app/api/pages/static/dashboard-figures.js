// The numbers of /v1/stats: tiles, percentiles and processes.

import { h } from "./dashboard-dom.js";
import { between, count, many, measure, span } from "./dashboard-format.js";

const MOST_COUNTED = 100_000;
const PERCENTILES = { average: "Average", tp50: "TP50", tp99: "TP99", tp999: "TP999", max: "Maximum" };
const ROLES = { api: "API", worker: "Worker", serve: "API and worker" };

export function tiles(stats, isPaused) {
  const { workers_live: workers, orders_overdue: overdue, orders_failing: failing } = stats;
  const { refunds_due: refunds, webhooks_failed: failed, webhooks_retrying: retrying } = stats;
  const { orders_pending: pending, payments_unmatched: unmatched } = stats;
  const held = Object.values(stats.orders_held).reduce((total, number) => total + number, 0);
  const unanswered = held - stats.orders_held.payment_processing;
  const heldNote = unanswered ? `${count(unanswered)} with no answer` : held ? "money on its way" : "none in doubt";
  const oldest = (ms) => `oldest ${span(ms)}`;
  const noneOverdue = isPaused ? "paused ones don't count" : "none waiting";
  return h("dl", { id: "tiles" }, [
    tile("Pending orders", "#orders?status=pending", pending, "", "not yet paid"),
    tile("Held orders", "#held", held, unanswered && "warn", isPaused ? "the pause holds the rest" : heldNote),
    tile("Overdue orders", "#orders?overdue=true", overdue, overdue && "bad", overdue ? oldest(stats.oldest_overdue_ms) : noneOverdue),
    tile("Failing orders", "#failing", failing, failing && "bad", failing ? "being retried" : "none stuck"),
    tile("Live workers", null, workers, !workers && "bad", `timer is ${stats.timer}`),
    tile("Refunds due", "#refunds", refunds, refunds && "warn", refunds ? oldest(stats.oldest_refund_ms) : "nobody owed"),
    tile("Unmatched", "#unmatched", unmatched, unmatched && "warn", unmatched ? "paid for no order" : "no stray money"),
    tile("Failed webhooks", "#webhooks", failed, failed && "warn", `${retrying ? count(retrying) : "none"} retrying`),
  ]);
}

function tile(name, href, number, tone, note) {
  const figure = count(number) + (number >= MOST_COUNTED ? "+" : "");
  return h("div.card", h("dt", href ? h("a", { href }, name) : name), h(`dd.figure.${tone || "plain"}`, figure), h("dd.hint", note));
}

export function spread(times, noun, minutes) {
  const cells = Object.entries(PERCENTILES).map(([field, name]) => {
    const [value, unit] = times[field] === null ? ["–"] : measure(times[field]);
    return h("div", h("dt", name), h("dd", value, unit && h("small", ` ${unit}`)));
  });
  return [h("dl.spread", cells), h("p.hint", `${many(times.count, noun)} in ${minutes} minutes`)];
}

export function processes({ processes, now }) {
  if (!processes.length) return h("p.empty.bad", "No process has reported lately.");
  const rows = processes.map((each) =>
    h(
      "li",
      h("div", h("b", ROLES[each.role] ?? each.role), h("p.hint", `${each.host} · pid ${each.pid}`)),
      h("span.pill.good", `up ${span(between(each.started_at, now))}`),
    ),
  );
  return h("ul.rows", rows);
}

export function nightly({ nightly, now }) {
  const runs = nightly.map(({ job, finished_at, ok }) => {
    if (!finished_at) return `Nightly ${job}: not run yet.`;
    return `Nightly ${job}: ${ok ? "passed" : "failed"} ${span(between(finished_at, now))} ago.`;
  });
  return h("p.hint.foot", runs.join(" "));
}
