// Refunds: what is owed in each currency, and the list to work through.

import { exactNumbers } from "../shared/api.js";
import { h } from "../shared/dom.js";
import { listDownload } from "../shared/download.js";
import { daysBy, filters, period, select } from "../shared/filters.js";
import { between, many, span } from "../shared/format.js";
import { moneyTabs } from "../shared/money-tabs.js";
import { sum } from "../shared/money.js";
import { loadPage, pagedTable } from "../shared/pager.js";
import { action, actionsColumn, orderLink, pill, reference, time } from "../shared/parts.js";
import { REFUND_REASONS, byWhom } from "../shared/words.js";
import { keep, nameOf, send, settle } from "./actions.js";
import { bulkBar, tickColumn } from "./ticks.js";

const STATUSES = { "": "Due", settled: "Settled", kept: "Kept", any: "Any" };
const FIELDS = [
  ...["id", "order_id", "status", "reason", "amount", "currency", "provider", "payment_reference", "payment_id", "created_at"],
  ...["settled_at", "kept_at", "closed_by", "reference", "note", "sent_at", "failed_at", "failure", "moved_to"],
];
const flatten = ({ payment, ...refund }) => ({ ...refund, provider: payment.provider, payment_reference: payment.reference });
const isDue = (refund) => refund.status === "due";

function dates({ status }) {
  const [created, closed] = ["When it became due", "When it was closed"];
  return !status ? { created } : status === "any" ? { created, closed } : { closed, created };
}

/** What is due comes oldest first, since those buyers have waited longest. */
function query(params) {
  const status = params.status || "due";
  return { status: status !== "any" && status, newest_first: status !== "due", ...period(dates(params), params), expand: "payment" };
}

export const refunds = {
  tab: "money",
  isLive: () => true,
  title: () => "Refunds",
  async load(session, params) {
    const [page, owed] = await Promise.all([
      loadPage(session, "refunds", params, query(params)),
      session.call("reports/refunds-due", { reviver: exactNumbers }),
    ]);
    return { page, owed: owed.data };
  },
  head: (session, params) => [
    h("div.buttons", moneyTabs(session, "refunds"), listDownload(session, "refunds", query(params), FIELDS, { flatten })),
    filters(select("Status", "status", params, STATUSES), daysBy(dates(params), params)),
  ],
  body(session, params, { page, owed }) {
    const due = page.data.filter(isDue);
    const canTick = session.may("refund.settle") && (due.length > 0 || session.ticked.size > 0);
    const bar = canTick && bulkBar(session, due);
    const columns = [canTick && tickColumn(session), ...refundColumns(session, { withOrder: true })];
    const isFiltered = params.status || params.from || params.to;
    return [
      owed.length > 0 && h("dl.totals", { id: "owed" }, owed.map(total)),
      h(
        "div.card",
        { id: "refunds" },
        bar,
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
      !refund.sent_at && action(session, "refund.send", "Send", () => send(session, [refund]), { label: `Send ${nameOf(refund)}` }),
      action(session, "refund.settle", "Settle", () => settle(session, [refund]), { label: `Settle ${nameOf(refund)}` }),
      !refund.sent_at && action(session, "refund.keep", "Keep", () => keep(session, [refund]), { label: `Keep ${nameOf(refund)}` }),
    ];
  return [
    ["Refund", (refund) => [h("b", sum(refund.amount, refund.currency)), why(refund)], "main"],
    withOrder && ["Order", (refund) => (refund.order_id ? orderLink(refund.order_id) : h("span.hint", "No order"))],
    ["Payment to refund", ({ payment }) => payment && reference(payment), "long"],
    ["Status", (refund) => state(refund, session.stats.now)],
    actionsColumn(buttons),
  ];
}

function state(refund, now) {
  if (isDue(refund) && refund.sent_at) return [pill("info", "On its way"), " ", time(refund.sent_at)];
  if (isDue(refund)) {
    const owed = h("span.warn", `Owed for ${span(between(refund.created_at, now))}`);
    return [owed, refund.failure && h("p.bad.id", `It failed: ${refund.failure}`)];
  }
  const remarks = [byWhom(refund.closed_by), refund.reference, refund.note].filter(Boolean).join(" · ");
  const label = refund.status === "kept" ? pill("muted", "Kept") : pill("good", "Settled");
  return [label, " ", time(refund.settled_at ?? refund.kept_at), h("p.hint.id", { dir: "auto" }, remarks)];
}
