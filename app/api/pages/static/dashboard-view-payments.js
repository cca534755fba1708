// Payments: all of them, and those that matched no order.

import { h } from "./dashboard-dom.js";
import { exportButton } from "./dashboard-download.js";
import { days, filters, period, select } from "./dashboard-filters.js";
import { moneyTabs } from "./dashboard-money-tabs.js";
import { sum } from "./dashboard-money.js";
import { loadPage, pagedTable } from "./dashboard-pager.js";
import { actionsColumn, orderLink, pill, reference, time } from "./dashboard-parts.js";
import { paymentActions, recordButton } from "./dashboard-payment-actions.js";
import { OUTCOMES } from "./dashboard-words.js";

const TONES = { paid: "good", partial: "info", dismissed: "muted", returned: "muted" };
const UNMATCHED = { outcome: "unmatched" };

export const paymentColumns = (session, history) => [
  ["Payment", ({ amount, currency, recorded_at }) => [h("b", sum(amount, currency)), h("p.hint", time(recorded_at))], "main"],
  !history && ["Order", ({ order_id, mismatch_for }) => (order_id ? orderLink(order_id) : h("span.hint", mismatch_for ? ["Names ", orderLink(mismatch_for)] : "No order"))],
  ["Reference", reference, "long"],
  ["Outcome", ({ outcome, note }) => [pill(TONES[outcome] ?? "warn", OUTCOMES[outcome] ?? outcome), h("p.hint.id", { dir: "auto" }, note)]],
  actionsColumn(session, (payment) => paymentActions(session, payment, history)),
];

const query = (params) => ({ outcome: params.outcome, ...period(params), newest_first: true });

export const payments = {
  tab: "money",
  title: () => "Payments",
  load: (session, params) => loadPage(session, "payments", params, query(params)),
  head: (session, params) => [
    h("div.buttons", moneyTabs(session, "payments"), exportButton(session, "payments", query(params))),
    filters(select("Outcome", "outcome", params, { "": "Any", ...OUTCOMES }), days(params)),
  ],
  body: (session, params, page) => h("div.card", pagedTable(paymentColumns(session), page, params, "No payment matches.")),
};

export const unmatched = {
  tab: "money",
  live: true,
  title: () => "Unmatched payments",
  load: (session, params) => loadPage(session, "payments", params, UNMATCHED),
  head: (session) => [
    h("div.buttons", moneyTabs(session, "unmatched"), recordButton(session), exportButton(session, "payments", UNMATCHED)),
    h("p.hint", "This money was reported for no order that orderclock knows. Look each reference up at its provider to see whose it is."),
  ],
  body: (session, params, page) => h("div.card", pagedTable(paymentColumns(session), page, params, "Every payment has its order.")),
};
