// Refunds: what is owed in each currency, and the list to work through.

import { exactNumbers } from "./dashboard-api.js";
import { h } from "./dashboard-dom.js";
import { exportButton } from "./dashboard-download.js";
import { days, filters, period, select } from "./dashboard-filters.js";
import { between, many, span } from "./dashboard-format.js";
import { moneyTabs } from "./dashboard-money-tabs.js";
import { sum, totalOf } from "./dashboard-money.js";
import { loadPage, pagedTable } from "./dashboard-pager.js";
import { action, actionsColumn, orderLink, pill, reference, time } from "./dashboard-parts.js";
import { keep, nameOf, send, settle } from "./dashboard-refund-actions.js";
import { REFUND_REASONS } from "./dashboard-words.js";

const STATUSES = { "": "Due", settled: "Settled", kept: "Kept", any: "Any" };
const ticked = new Set(); // ids. Only those that are on the page and still due ever count.
const isDue = (refund) => refund.status === "due";

/** What is due comes oldest first, since those buyers have waited longest. */
function query(params) {
  const status = params.status || "due";
  return { status: status !== "any" && status, newest_first: status !== "due", ...period(params) };
}

export const refunds = {
  tab: "money",
  live: true,
  title: () => "Refunds",
  async load(session, params) {
    const [page, owed] = await Promise.all([
      loadPage(session, "refunds", params, { ...query(params), expand: "payment" }),
      session.call("reports/refunds-due", { reviver: exactNumbers }),
    ]);
    return { page, owed: owed.data };
  },
  head: (session, params) => [
    h("div.buttons", moneyTabs(session, "refunds"), exportButton(session, "refunds", query(params))),
    filters(select("Status", "status", params, STATUSES), days(params)),
  ],
  body(session, params, { page, owed }) {
    const due = page.data.filter(isDue);
    for (const id of ticked) if (!due.some((refund) => refund.id === id)) ticked.delete(id);
    const canTick = session.canWrite && due.length > 0;
    const columns = [canTick && tickColumn(session), ...refundColumns(session, { withOrder: true })];
    const isFiltered = params.status || params.from || params.to;
    return [
      owed.length > 0 && h("dl.totals", { id: "owed" }, owed.map(total)),
      h(
        "div.card",
        { id: "refunds" },
        canTick && bulkBar(session, due),
        pagedTable(columns, page, params, isFiltered ? "No refund matches." : "Nobody is owed money."),
      ),
    ];
  },
};

const total = ({ currency, amount, refunds }) =>
  h("div.card", h("dt", `Due in ${currency}`), h("dd.figure", sum(amount, currency)), h("dd.hint", many(refunds, "refund")));

export function refundColumns(session, { withOrder }) {
  const why = (refund) => h("p.hint", REFUND_REASONS[refund.reason] ?? refund.reason);
  const buttons = (refund) =>
    isDue(refund) && [
      !refund.sent_at && action(session, "Send", () => send(session, [refund]), { label: `Send ${nameOf(refund)}` }),
      action(session, "Settle", () => settle(session, [refund]), { label: `Settle ${nameOf(refund)}` }),
      !refund.sent_at && action(session, "Keep", () => keep(session, [refund]), { label: `Keep ${nameOf(refund)}` }),
    ];
  return [
    ["Refund", (refund) => [h("b", sum(refund.amount, refund.currency)), why(refund)], "main"],
    withOrder && ["Order", (refund) => (refund.order_id ? orderLink(refund.order_id) : h("span.hint", "No order"))],
    ["Payment to refund", ({ payment }) => payment && reference(payment), "long"],
    ["Status", (refund) => state(refund, session.stats.now)],
    actionsColumn(session, buttons),
  ];
}

function state(refund, now) {
  if (isDue(refund) && refund.sent_at) return [pill("info", "On its way"), " ", time(refund.sent_at)];
  if (isDue(refund)) {
    const owed = h("span.warn", `Owed for ${span(between(refund.created_at, now))}`);
    return [owed, refund.failure && h("p.bad.id", `It failed: ${refund.failure}`)];
  }
  const remarks = [refund.reference, refund.note].filter(Boolean).join(" · ");
  const label = refund.status === "kept" ? pill("muted", "Kept") : pill("good", "Settled");
  return [label, " ", time(refund.settled_at ?? refund.kept_at), h("p.hint.id", { dir: "auto" }, remarks)];
}

function checkbox(session, refunds, label) {
  const onchange = ({ checked }) => {
    for (const { id } of refunds) checked ? ticked.add(id) : ticked.delete(id);
    session.redraw();
  };
  return h("input", { type: "checkbox", "aria-label": label, checked: refunds.every(({ id }) => ticked.has(id)), onchange });
}

const tickColumn = (session) => [
  h("span.unseen", "Selected"),
  (refund) => isDue(refund) && checkbox(session, [refund], `Select ${nameOf(refund)}`),
  "ticks",
];

function bulkBar(session, due) {
  const chosen = due.filter(({ id }) => ticked.has(id));
  return h(
    "div.toolbar.bulk",
    h("label.tick", checkbox(session, due), "Select all on this page"),
    chosen.length > 0 &&
      h(
        "div.buttons",
        h("span", `${chosen.length} selected: `, h("b", totalOf(chosen))),
        action(session, "Send selected", () => send(session, chosen)),
        action(session, "Settle selected", () => settle(session, chosen), { kind: "primary" }),
        action(session, "Keep selected", () => keep(session, chosen)),
      ),
  );
}
