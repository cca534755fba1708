// The lists of orders: all of them by filter, and those that fail to end.

import { h } from "../shared/dom.js";
import { listDownload } from "../shared/download.js";
import { daysBy, filters, period, select, tick } from "../shared/filters.js";
import { many, secondOf } from "../shared/format.js";
import { sum } from "../shared/money.js";
import { loadPage, pagedTable } from "../shared/pager.js";
import { orderLink, pill, time } from "../shared/parts.js";
import { isFlagged, standing } from "../shared/words.js";

export const ORDER_COLUMNS = [
  ["Order", (order) => [orderLink(order.id), h("p.hint.clipped", { dir: "auto" }, order.description)], "main"],
  ["Amount", ({ amount, currency }) => h("b", sum(amount, currency)), "number"],
  ["Status", (order) => [pill(...standing(order)), " ", isFlagged(order) && pill("bad", "Flagged")]],
  ["Created", (order) => time(order.created_at)],
  ["Deadline", (order) => time(order.expires_at), "wide-only"],
  ["Ended", ({ paid_at, cancelled_at }) => (paid_at ?? cancelled_at) && [h("span.hint.narrow-only", "Ended "), time(paid_at ?? cancelled_at)]],
];
export const ORDER_FIELDS = [
  ...["id", "status", "cancel_reason", "cancel_note", "amount", "currency", "amount_received", "amount_kept", "amount_refund_due", "amount_refunded"],
  ...["description", "created_at", "expires_at", "paid_at", "cancelled_at", "held_by", "unconfirmed", "attempts_unverified", "metadata"],
];

function dates({ status, cancel_reason, overdue, flagged }) {
  const [created, ended] = ["When it was created", "When it ended"];
  if (status === "pending" || overdue) return { created };
  return status || cancel_reason || flagged ? { ended, created } : { created, ended };
}

function query(params) {
  const { status, cancel_reason, overdue, flagged } = params;
  return { status, cancel_reason, overdue, flagged, ...period(dates(params), params), newest_first: true };
}

export const orders = {
  tab: "orders",
  isLive: ({ overdue }) => overdue, // otherwise a busy shop's newest rows would move from under the pointer
  title: () => "Orders",
  load: (session, params) => loadPage(session, "orders", params, query(params)),
  head: (session, params) => [
    h("div.buttons", h("a.button", { href: "#held" }, "Held orders"), h("button", { onclick: () => session.refresh() }, "Refresh"), listDownload(session, "orders", query(params), ORDER_FIELDS)),
    filters(
      select("Status", "status", params, { "": "Any", pending: "Pending", paid: "Paid", cancelled: "Cancelled" }),
      select("Reason", "cancel_reason", params, { "": "Any", timeout: "Timed out", requested: "On request" }),
      daysBy(dates(params), params),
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
  isLive: () => true,
  title: () => "Failing orders",
  load: (session, params) => loadPage(session, "failing-orders", params),
  head: (session) => listDownload(session, "failing-orders", {}, ["order_id", "failures", "retry_at", "error"]),
  body: (_, params, page) => h("div.card", pagedTable(FAILING_COLUMNS, page, params, "No order is failing to end.")),
};
