// The lists of orders: all of them by filter, and those that fail to end.

import { h } from "./dashboard-dom.js";
import { csvButton, exportButton } from "./dashboard-download.js";
import { days, filters, period, select, tick } from "./dashboard-filters.js";
import { many, secondOf } from "./dashboard-format.js";
import { sum } from "./dashboard-money.js";
import { loadAll, loadPage, pagedTable } from "./dashboard-pager.js";
import { orderLink, pill, time } from "./dashboard-parts.js";
import { isFlagged, standing } from "./dashboard-words.js";

export const ORDER_COLUMNS = [
  ["Order", (order) => [orderLink(order.id), h("p.hint.clipped", { dir: "auto" }, order.description)], "main"],
  ["Amount", ({ amount, currency }) => h("b", sum(amount, currency)), "number"],
  ["Status", (order) => [pill(...standing(order)), " ", isFlagged(order) && pill("bad", "Flagged")]],
  ["Created", (order) => time(order.created_at)],
  ["Deadline", (order) => time(order.expires_at), "wide-only"],
];

function query(params) {
  const { status, cancel_reason, overdue, flagged } = params;
  return { status, cancel_reason, overdue, flagged, ...period(params), newest_first: true };
}

// It is not live: in a busy shop the newest rows would move from under the pointer.
export const orders = {
  tab: "orders",
  title: () => "Orders",
  load: (session, params) => loadPage(session, "orders", params, query(params)),
  head: (session, params) => [
    h("div.buttons", h("a.button", { href: "#held" }, "Held orders"), h("button", { onclick: () => session.refresh() }, "Refresh"), exportButton(session, "orders", query(params))),
    filters(
      select("Status", "status", params, { "": "Any", pending: "Pending", paid: "Paid", cancelled: "Cancelled" }),
      select("Reason", "cancel_reason", params, { "": "Any", timeout: "Timed out", requested: "On request" }),
      days(params),
      tick("Overdue", "overdue", params),
      tick("Flagged", "flagged", params),
    ),
  ],
  body: (_, params, page) => h("div.card", pagedTable(ORDER_COLUMNS, page, params, "No order matches.")),
};

const FAILING_COLUMNS = [
  ["Order", ({ order_id }) => orderLink(order_id), "main"],
  ["Error", ({ error }) => h("p.bad.id", error), "long"],
  ["Tries", ({ failures, retry_at }) => `${many(failures, "failure")}, next try at ${secondOf(retry_at)}`],
];

export const failing = {
  tab: "orders",
  live: true,
  title: () => "Failing orders",
  load: (session, params) => loadPage(session, "failing-orders", params),
  head: (session) => csvButton("failing-orders.csv", ["order_id", "failures", "retry_at", "error"], () => loadAll(session, "failing-orders")),
  body: (_, params, page) => h("div.card", pagedTable(FAILING_COLUMNS, page, params, "No order is failing to end.")),
};
