// Extending, changing, cancelling and erasing an order.

import { releaseButton } from "../held/release.js";
import { exactNumbers } from "../shared/api.js";
import { Mistake, ask, field, noteField } from "../shared/ask.js";
import { fieldTime, whenExactly } from "../shared/format.js";
import { amountOf, fromDecimal, money, toDecimal } from "../shared/money.js";
import { action } from "../shared/parts.js";

const pathOf = (order) => `orders/${encodeURIComponent(order.id)}`;

export function orderActions(session, order) {
  const button = (needs, name, question, kind) => action(session, needs, name, () => ask(session, question(session, order)), { kind });
  if (order.status !== "pending") return button("order.erase", "Erase", erase, "risky");
  return [
    canMoveDeadline(order) && button("order.extend", "Extend", extend),
    button("order.change", "Change", change),
    releaseButton(session, order),
    button("order.cancel", "Cancel order", cancel, "risky"),
  ];
}

/** The API's rule: until the deadline, and after it for as long as something holds the order. */
const canMoveDeadline = (order) => order.held_by !== "worker";

function extend(session, order) {
  // A fixed time is sent, so that a second try adds nothing more.
  const start = Math.max(Date.parse(order.expires_at), Date.parse(session.stats.now));
  return {
    title: `Extend order ${order.id}`,
    text: `Its deadline is ${whenExactly(order.expires_at)}. ${order.remaining_ms ? "" : "That has passed, so the minutes count from now."}`,
    fields: [field("Minutes to add", "minutes", { type: "number", min: 1, max: 5_256_000, value: 15, required: true })],
    confirm: "Extend",
    async run({ minutes }) {
      const extended = await session.write(`${pathOf(order)}/extend`, { expires_at: new Date(start + minutes * 60_000) });
      return `The deadline is now ${whenExactly(extended.expires_at)}.`;
    },
  };
}

function change(session, order) {
  const { currency, amount_kept: received } = order;
  const paysIt = received && session.may("payment.accept") ? `Lowering it to ${money(received, currency)}, which was received, marks the order as paid for good.` : null;
  const fixed = !canMoveDeadline(order) && { disabled: true, hint: "It has passed and nothing holds the order, so it can't be moved." };
  const readers = {
    amount: (text) => fromDecimal(text, currency) ?? mistake(`Write the amount like ${toDecimal(1999, currency)}, with no commas.`),
    // A slip in the date must not time the order out.
    expires_at: (text) => (new Date(text) > new Date(session.stats.now) ? new Date(text) : mistake("That deadline has passed. To end the order now, cancel it.")),
    description: (text) => text || null,
    payment_url: (text) => text.trim() || null,
    metadata: readMetadata,
  };
  return {
    title: `Change order ${order.id}`,
    text: `It is for ${amountOf(order)}. A checkout that is already open keeps its old price.`,
    fields: [
      field(`Amount in ${currency}`, "amount", { value: toDecimal(order.amount, currency), inputmode: "decimal", required: true, hint: paysIt }),
      field("Deadline", "expires_at", { type: "datetime-local", step: 1, value: fieldTime(order.expires_at), required: true, ...fixed }),
      field("Description", "description", { tag: "textarea", rows: 2, maxlength: 500 }, order.description),
      field("Payment URL", "payment_url", { inputmode: "url", value: order.payment_url }),
      field("Metadata, as JSON", "metadata", { tag: "textarea", rows: 3, spellcheck: "false" }, JSON.stringify(order.metadata, null, 2)),
    ],
    confirm: "Save changes",
    async run(values, { changed }) {
      const changes = Object.keys(readers).filter(changed).map((name) => [name, readers[name](values[name])]);
      if (!changes.length) return "Nothing was changed.";
      try {
        const saved = await session.write(pathOf(order), { ...Object.fromEntries(changes), version: order.version }, "PATCH");
        return `Saved. The order is for ${amountOf(saved)}, and is ${saved.status}.`;
      } catch (failure) {
        if (failure.code !== "version_conflict") throw failure;
        return { title: "The order has changed", lines: ["It changed after you opened this form, so this try saved nothing. Look at it again first."] };
      }
    },
  };
}

function mistake(message) {
  throw new Mistake(message);
}

function readMetadata(text) {
  try {
    return JSON.parse(text.trim() || "{}", exactNumbers);
  } catch {
    return mistake('Write the metadata as JSON, such as {"seat": "F7"}.');
  }
}

function cancel(session, order) {
  const refund = order.amount_kept ? ` The ${money(order.amount_kept, order.currency)} that was received becomes a refund.` : "";
  return {
    title: `Cancel this order for ${amountOf(order)}?`,
    text: `Order ${order.id} ends now, and your shop is told to release its stock.${refund} This can't be undone.`,
    fields: [noteField()],
    confirm: "Cancel the order",
    danger: true,
    async run({ note }) {
      const ended = await session.write(`${pathOf(order)}/cancel`, { note: note || null });
      return ended.cancel_reason === "timeout" ? `Order ${order.id} had already timed out.` : `Order ${order.id} is cancelled.`;
    },
  };
}

const erase = (session, order) => ({
  title: `Erase the text of this order for ${amountOf(order)}?`,
  text: `Order ${order.id} loses its description, metadata, payment URL and notes, in its events too. Money, references and times stay. This can't be undone.`,
  confirm: "Erase the text",
  danger: true,
  async run() {
    await session.write(`${pathOf(order)}/erase`);
    return `The text of order ${order.id} is erased.`;
  },
});
