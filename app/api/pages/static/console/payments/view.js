// Payments: all of them, and those that matched no order.

import { h } from "../shared/dom.js";
import { listDownload } from "../shared/download.js";
import { daysBy, filters, period, select } from "../shared/filters.js";
import { moneyTabs } from "../shared/money-tabs.js";
import { sum } from "../shared/money.js";
import { loadPage, pagedTable } from "../shared/pager.js";
import { actionsColumn, orderLink, pill, reference, time } from "../shared/parts.js";
import { OUTCOMES } from "../shared/words.js";
import { paymentActions, recordButton } from "./actions.js";

const TONES = { paid: "good", partial: "info", dismissed: "muted", returned: "muted" };
const UNMATCHED = { outcome: "unmatched" };
const DATES = { paid: "When it was made", created: "When it was recorded" };
export const PAYMENT_FIELDS = ["id", "order_id", "outcome", "provider", "reference", "amount", "currency", "paid_at", "recorded_at", "note", "mismatch_for"];

export const paymentColumns = (session, history) => [
  ["Payment", ({ amount, currency, paid_at }) => [h("b", sum(amount, currency)), h("p.hint", time(paid_at))], "main"],
  !history && ["Order", ({ order_id, mismatch_for }) => (order_id ? orderLink(order_id) : h("span.hint", mismatch_for ? ["Names ", orderLink(mismatch_for)] : "No order"))],
  ["Reference", reference, "long"],
  ["Outcome", ({ outcome, note }) => [pill(TONES[outcome] ?? "warn", OUTCOMES[outcome] ?? outcome), h("p.hint.id", { dir: "auto" }, note)]],
  actionsColumn((payment) => paymentActions(session, payment, history)),
];

const query = (params) => ({ outcome: params.outcome, ...period(DATES, params), newest_first: true });

export const payments = {
  tab: "money",
  title: () => "Payments",
  load: (session, params) => loadPage(session, "payments", params, query(params)),
  head: (session, params) => [
    h("div.buttons", moneyTabs(session, "payments"), listDownload(session, "payments", query(params), PAYMENT_FIELDS)),
    filters(select("Outcome", "outcome", params, { "": "Any", ...OUTCOMES }), daysBy(DATES, params)),
  ],
  body: (session, params, page) => h("div.card", pagedTable(paymentColumns(session), page, params, "No payment matches.")),
};

export const unmatched = {
  tab: "money",
  isLive: () => true,
  title: () => "Unmatched payments",
  load: (session, params) => loadPage(session, "payments", params, UNMATCHED),
  head: (session) => [
    h("div.buttons", moneyTabs(session, "unmatched"), recordButton(session), listDownload(session, "payments", UNMATCHED, PAYMENT_FIELDS)),
    h("p.hint", "This money was reported for no order that orderclock knows. Look each reference up at its provider to see whose it is."),
  ],
  body: (session, params, page) => h("div.card", pagedTable(paymentColumns(session), page, params, "Every payment has its order.")),
};
