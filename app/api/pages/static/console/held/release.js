// Releasing held orders, one or all of a reason: a person ends the wait for an answer.

import { ask, field, noteField } from "../shared/ask.js";
import { many } from "../shared/format.js";
import { amountOf } from "../shared/money.js";
import { action } from "../shared/parts.js";
import { holdOf } from "../shared/words.js";

export const NOT_IN_A_PAUSE = "No order times out during a pause, so none can be released until timeouts are resumed.";

export function releaseButton(session, order, label) {
  const question = () => ({
    title: `Release this order for ${amountOf(order)}?`,
    text: `Order ${order.id} may have been paid. ${holdOf(order.held_by).check} ${consequence("It times")}`,
    fields: [noteField()],
    confirm: "Release the order",
    danger: true,
    run: ({ note }) => release(session, { order_ids: [order.id] }, note, "The order has ended, has a later deadline, or is failing to end. Its page says which."),
  });
  return Boolean(order.held_by) && order.held_by !== "pause" && action(session, "order.release", "Release", () => ask(session, question()), { label, kind: "risky" });
}

export function releaseAllButton(session, held_by, number) {
  const { name, check } = holdOf(held_by);
  const hint = "Such as stripe. Orders with no open checkout there stay held.";
  const question = () => ({
    title: `Release all orders under “${name}”?`,
    text: `That is ${many(number, "order")} now, and any that join them before you confirm. They may have been paid. ${check} ${consequence("They time")}`,
    fields: [...(["confirm_hook", "payment_mismatch"].includes(held_by) ? [] : [field("Only at this provider (optional)", "provider", { hint, autocapitalize: "off" })]), noteField()],
    confirm: "Release them all",
    danger: true,
    run: ({ provider, note }) => release(session, { held_by, provider: provider?.trim() || null }, note, "No such order is held any more, or those that are fail to end."),
  });
  return action(session, "order.release_many", "Release all", () => ask(session, question()), { label: `Release all under ${name}`, kind: "risky" });
}

const consequence = (theyTime) =>
  `${theyTime} out now, and your shop is told to release the stock. Money that turns up later becomes a refund. This can't be undone.`;

async function release(session, which, note, ifNone) {
  const { released } = await session.write("releases", { ...which, note: note || null });
  if (released) return `Released ${many(released, "order")}.`;
  session.pause = await session.call("pause"); // it may have begun since the page last asked
  return { title: "Nothing was released", lines: [session.pause.paused ? NOT_IN_A_PAUSE : ifNone] };
}
