// One order's page: how it stands, its money and its history.

import { paymentColumns } from "../payments/view.js";
import { refundColumns } from "../refunds/view.js";
import { exactNumbers } from "../shared/api.js";
import { h } from "../shared/dom.js";
import { moment } from "../shared/format.js";
import { money, sum, totalOf } from "../shared/money.js";
import { card, pill, reference, table } from "../shared/parts.js";
import { isFlagged, standing } from "../shared/words.js";
import { orderActions } from "./actions.js";
import { story } from "./story.js";
import { timeline } from "./timeline.js";

const CHECKOUTS = { open: ["info", "Open"], processing: ["info", "Processing"], paid: ["good", "Paid"], closed: ["muted", "Closed"] };

export const order = {
  tab: "orders",
  isLive: () => true,
  title: ({ id }) => `Order ${id}`,
  load: (session, { id }) => session.call(`orders/${encodeURIComponent(id)}/history`, { reviver: exactNumbers }),
  body(session, _, history) {
    const { order, payments, attempts, reminders } = history;
    const refunds = history.refunds.map((each) => ({ ...each, payment: payments.find(({ id }) => id === each.payment_id) }));
    const lead = h("div.lead", h("span.figure", sum(order.amount, order.currency)), pill(...standing(order)), isFlagged(order) && pill("bad", "Flagged"));
    return [
      h(
        "section.card",
        { id: "summary", "aria-label": "Summary" },
        h("div.toolbar", lead, h("div.buttons", orderActions(session, order))),
        h("div", { id: "story" }, story(history)),
        sums(history),
      ),
      payments.length > 0 && card("payments", "Payments", table(paymentColumns(session, history), payments)),
      refunds.length > 0 && card("refunds", "Refunds", table(refundColumns(session, { withOrder: false }), refunds)),
      h(
        "div.halves",
        card("history", "History", timeline(history)),
        h(
          "div.stack",
          card("details", "Details", details(order)),
          attempts.length > 0 && card("checkouts", "Checkouts", h("ul.rows", attempts.map(checkout))),
          reminders.length > 0 && card("reminders", "Reminders", h("ul.timeline", reminders.map(reminder))),
        ),
      ),
    ];
  },
};

/** The order's own sums leave out money in other currencies, which a buyer is owed all the same. */
function sums({ order, payments, refunds }) {
  const isForeign = ({ currency, order_id, moved_to }) => currency !== order.currency && order_id && !moved_to;
  const foreignRefunds = (status) => refunds.filter((each) => isForeign(each) && each.status === status);
  const gone = [...foreignRefunds("due"), ...foreignRefunds("settled")].map((each) => ({ ...each, amount: -each.amount }));
  const foreignKept = [...payments.filter(isForeign), ...gone];
  const cell = (name, amount, foreign) => {
    const hasSome = (code) => foreign.reduce((total, each) => total + (each.currency === code ? each.amount : 0), 0);
    const currencies = [...new Set(foreign.map((each) => each.currency))].filter(hasSome);
    const totals = currencies.map((currency) => totalOf(foreign.filter((each) => each.currency === currency)));
    if (amount || !totals.length) totals.unshift(money(amount, order.currency));
    return h("div", h("dt", name), totals.map((total) => h("dd.amount", total)));
  };
  return h(
    "dl.sums",
    cell("Received", order.amount_received, payments.filter(isForeign)),
    cell("Kept", order.amount_kept, foreignKept),
    cell("Refund due", order.amount_refund_due, foreignRefunds("due")),
    cell("Refunded", order.amount_refunded, foreignRefunds("settled")),
  );
}

function details(order) {
  const hasMetadata = Object.keys(order.metadata).length > 0;
  const rows = [
    ["Description", order.description],
    ["Created", moment(order.created_at)],
    ["Deadline", moment(order.expires_at)],
    ["Payment URL", order.payment_url],
    ["Metadata", hasMetadata && h("pre", JSON.stringify(order.metadata, null, 2))],
  ];
  return h("dl.facts", rows.map(([name, value]) => (value ? [h("dt", name), h("dd.id", { dir: "auto" }, value)] : null)));
}

function checkout(attempt) {
  const status = attempt.processing ? "processing" : attempt.status;
  return h("li", { "data-key": attempt.id }, h("div", reference(attempt)), pill(...(CHECKOUTS[status] ?? ["muted", status])));
}

function reminder({ name, status, due_at, fired_at }) {
  const due = due_at ? `Waiting until ${moment(due_at)}` : "Waiting for the order to be paid";
  const text = status === "waiting" ? due : fired_at ? `Fired ${moment(fired_at)}` : "Dropped";
  return h("li", { "data-tone": fired_at ? "good" : "plain" }, h("b", name), h("p", text));
}
