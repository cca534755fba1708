// Assigning a payment to an order. It can't be undone, so the order and the result are shown first.

import { Mistake, field } from "../shared/ask.js";
import { h } from "../shared/dom.js";
import { whenExactly } from "../shared/format.js";
import { amountOf, money } from "../shared/money.js";
import { pill } from "../shared/parts.js";
import { standing } from "../shared/words.js";

const WHY_NOT = { late: "it comes too late", duplicate: "the order is already paid", wrong_currency: "it is in another currency" };
const RESULTS = { paid: "It paid the order.", partial: "It paid a part of the order." };

export const assign = (session, payment) => ({
  title: `Assign ${amountOf(payment)} to which order?`,
  text: `It came from ${payment.provider}, as ${payment.reference}. You will see the order, and what the money would do, before anything changes.`,
  fields: [field("Order number", "order", { required: true, maxlength: 64, autocapitalize: "off", spellcheck: "false" })],
  confirm: "Show the order",
  async run({ order: typed }) {
    if (typed.trim() === payment.order_id) throw new Mistake("This payment already belongs to that order. Name another.");
    const foreseen = await session.write(`payments/${payment.id}/assign`, { order_id: typed.trim(), dry_run: true });
    const order = await session.call(`orders/${encodeURIComponent(foreseen.order.id)}`);
    return { next: confirmation(session, payment, order, foreseen) };
  },
});

const confirmation = (session, payment, order, foreseen) => ({
  title: `Assign ${amountOf(payment)} to order ${order.id}?`,
  text: `${forecast(order, foreseen)} This can't be undone.`,
  fields: [facts(order)],
  confirm: "Assign the payment",
  danger: foreseen.payment.outcome !== "paid",
  async run() {
    const { outcome } = (await session.write(`payments/${payment.id}/assign`, { order_id: order.id })).payment;
    const result = `Assigned ${amountOf(payment)} to order ${order.id}. ${RESULTS[outcome] ?? "It could not pay the order, and is now a refund due."}`;
    return outcome === foreseen.payment.outcome ? result : { title: "The order changed meanwhile", lines: [result] };
  },
});

function forecast(before, { payment, order: after }) {
  const inMoney = (amount) => money(amount, after.currency);
  const excess = after.amount_refund_due - before.amount_refund_due;
  if (payment.outcome === "paid") return `It will pay the order${excess > 0 ? `, and the ${inMoney(excess)} too much becomes a refund` : ""}.`;
  if (payment.outcome === "partial") return `It will not pay all of the order: ${inMoney(after.amount - after.amount_kept)} will still be missing.`;
  return `It will not pay the order, because ${WHY_NOT[payment.outcome] ?? "it does not fit"}. It becomes a refund.`;
}

function facts(order) {
  const rows = [
    ["Status", pill(...standing(order))],
    ["Amount", `${amountOf(order)}, with ${money(order.amount_received, order.currency)} received so far`],
    ["Description", order.description],
    ["Deadline", whenExactly(order.expires_at)],
  ];
  return h("dl.facts", rows.map(([name, value]) => (value ? [h("dt", name), h("dd.id", { dir: "auto" }, value)] : null)));
}
