// How an order stands, in sentences that support can read out to a buyer.

import { h } from "../shared/dom.js";
import { many, span, whenExactly } from "../shared/format.js";
import { amountOf, money } from "../shared/money.js";
import { REFUND_REASONS, byWhom, holdOf, isFlagged } from "../shared/words.js";

export function story(history) {
  const { order, refunds, attempts, held_by, failure, deliveries, events } = history;
  const isOnItsWay = order.remaining_ms > 0 && attempts.some((each) => each.processing);
  const refused = deliveries.filter((each) => each.last_error).length;
  const silent = order.unconfirmed ? "your shop" : "its provider";
  return [
    h("p", ending(order, isOnItsWay || Boolean(held_by), events.findLast(({ type }) => type === "order.cancelled")?.actor)),
    refunds.map((refund) => h("p", aboutRefund(refund))),
    isOnItsWay && h("p", "A payment is on its way by a slow method. The order will wait for it, even past its deadline."),
    held_by && !failure && hold(history),
    failure && h("p.notice.bad", `Ending it has failed ${many(failure.failures, "time")}: ${failure.error}`),
    isFlagged(order) && h("p.notice.bad", `It timed out with no word from ${silent}. Check whether the buyer paid.`),
    refused > 0 && h("p.notice.warn", `Your shop may not know all this yet: it has not accepted ${many(refused, "webhook")}.`),
  ];
}

function hold({ held_by, held_since, last_error, next_try_at }) {
  const next = next_try_at && held_by !== "pause" ? ` The next try is due on ${whenExactly(next_try_at)}.` : "";
  return h(
    "div.notice.warn",
    h("p", holdOf(held_by).why),
    h("p", `It has been held since ${whenExactly(held_since)}.${next}`),
    last_error && h("p.id", `Last error: ${last_error}`),
  );
}

function ending(order, mayBePaid, canceller) {
  const { status, amount, amount_kept, currency, remaining_ms } = order;
  const [deadline, paid] = [whenExactly(order.expires_at), amount ? "paid" : "confirmed"];
  if (status === "paid") return `This order was ${paid} on ${whenExactly(order.paid_at)}.`;
  if (order.cancel_reason === "timeout") return `This order timed out, because it was not known to be ${paid} by ${deadline}.`;
  if (status === "cancelled") return `This order was cancelled ${byWhom(canceller) ?? "on request"} on ${whenExactly(order.cancelled_at)}.`;
  const missing = mayBePaid ? "is not known to have arrived" : "is still to be paid";
  const owed = amount ? `${money(amount - amount_kept, currency)} ${missing}` : "It is still to be confirmed";
  if (remaining_ms) return `${owed}. The deadline is in ${span(remaining_ms)}, on ${deadline}.`;
  return `${owed}. The order is still pending, although its deadline passed on ${deadline}.`;
}

function aboutRefund(refund) {
  const why = `The buyer ${REFUND_REASONS[refund.reason] ?? `is owed money (${refund.reason})`}`;
  if (refund.moved_to) return `${why}, and the ${amountOf(refund)} was moved to order ${refund.moved_to}.`;
  if (refund.status === "due" && refund.sent_at) return `${why}, and ${amountOf(refund)} is on its way back.`;
  if (refund.status === "due" && refund.failure) return `${why}, but the refund of ${amountOf(refund)} failed, and is due again.`;
  if (refund.status === "due") return `${why}, so ${amountOf(refund)} must be given back.`;
  if (refund.status === "kept") return `${why}, and ${refund.closed_by ?? "you"} chose to keep the ${amountOf(refund)}.`;
  return `${why}, and ${amountOf(refund)} was given back on ${whenExactly(refund.settled_at)}.`;
}
