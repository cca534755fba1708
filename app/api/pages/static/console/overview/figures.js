// The numbers of /v1/stats: tiles, percentiles and processes.

import { h } from "../shared/dom.js";
import { between, count, many, measure, span } from "../shared/format.js";

const MOST_COUNTED = 100_000;
const PERCENTILES = { average: "Average", tp50: "TP50", tp99: "TP99", tp999: "TP999", max: "Maximum" };
const ROLES = { api: "API", worker: "Worker", serve: "API and worker" };

/** Each counts the rows of the list that it leads to. */
export function tiles(stats, isPaused) {
  const { workers_live: workers, orders_past_deadline: late, orders_failing: failing } = stats;
  const { refunds_due: refunds, webhooks_failed: failed, webhooks_retrying: retrying } = stats;
  const { orders_pending: pending, payments_unmatched: unmatched } = stats;
  const oldest = (ms) => `oldest ${span(ms)}`;
  return h("dl", { id: "tiles" }, [
    tile("Pending orders", "#orders?status=pending", pending, "", "not yet paid"),
    tile("Overdue or held", "#held", late, ...whyLate(stats, isPaused)),
    tile("Failing orders", "#failing", failing, failing && "bad", failing ? "being retried" : "none stuck"),
    tile("Live workers", null, workers, !workers && "bad", `timer is ${stats.timer}`),
    tile("Refunds due", "#refunds", refunds, refunds && "warn", refunds ? oldest(stats.oldest_refund_ms) : "nobody owed"),
    tile("Unmatched", "#unmatched", unmatched, unmatched && "warn", unmatched ? "paid for no order" : "no stray money"),
    tile("Waiting webhooks", "#webhooks", stats.webhooks_waiting + failed, (retrying || failed) && "warn", `${retrying ? count(retrying) : "none"} retrying`),
    tile("Failed webhooks", "#webhooks?status=failed", failed, failed && "warn", failed ? "out of retries" : "none given up"),
  ]);
}

/** A tone and a note, for the worst of the reasons. */
function whyLate({ orders_past_deadline, orders_overdue, oldest_overdue_ms, orders_held }, isPaused) {
  const { payment_processing, ...inDoubt } = orders_held;
  const unanswered = Object.values(inDoubt).reduce((total, number) => total + number, 0);
  if (isPaused && orders_past_deadline) return ["warn", "held by the pause"];
  if (orders_overdue) return ["bad", `${count(orders_overdue)} overdue, oldest ${span(oldest_overdue_ms)}`];
  if (unanswered) return ["warn", `${count(unanswered)} in doubt`];
  return ["", payment_processing ? "money on its way" : orders_past_deadline ? "ending now" : "none waiting"];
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
