// Sending, settling or keeping refunds, one or many.

import { ask, field, noteField } from "./dashboard-ask.js";
import { many, whenExactly } from "./dashboard-format.js";
import { amountOf, totalOf } from "./dashboard-money.js";

export const nameOf = (refund) => `${amountOf(refund)} for ${refund.order_id ? `order ${refund.order_id}` : "no order"}`;
const nameAll = (refunds) => (refunds.length === 1 ? nameOf(refunds[0]) : `${totalOf(refunds)} in ${many(refunds.length, "refund")}`);

export function send(session, refunds) {
  ask(session, {
    title: `Send ${totalOf(refunds)} back?`,
    text: `orderclock has the provider pay back ${nameAll(refunds)}. This moves money, and can't be undone.`,
    confirm: "Send the money",
    danger: true,
    run: closer(session, refunds, "send", "Sent"),
  });
}

export function settle(session, refunds) {
  const hint = refunds.length > 1 ? "It is stored on each of them." : "The provider's id for the refund.";
  ask(session, {
    title: `Have you paid back ${totalOf(refunds)}?`,
    text: `Settling records that you have given back ${nameAll(refunds)}. It moves no money, and can't be undone.`,
    fields: [field("Reference (optional)", "reference", { maxlength: 255, hint }), noteField()],
    confirm: "Yes, it was paid back",
    run: closer(session, refunds, "settle", "Settled"),
  });
}

export function keep(session, refunds) {
  ask(session, {
    title: `Keep ${totalOf(refunds)}?`,
    text: `Keeping records that you will not give back ${nameAll(refunds)}, as when you delivered after all. This can't be undone.`,
    fields: [noteField()],
    confirm: "Keep the money",
    danger: true,
    run: closer(session, refunds, "keep", "Kept"),
  });
}

/** Close them one by one. After a failure, the next try goes on from where this one stopped. */
function closer(session, refunds, verb, pastTense) {
  const [left, done, news, unanswered] = [[...refunds], [], [], new Set()];
  let isAllOld = true;
  return async (values, { progress }) => {
    const body = Object.fromEntries(Object.entries(values).map(([name, text]) => [name, text.trim() || null]));
    while (left.length && !session.ended) {
      const [refund, finished] = [left[0], refunds.length - left.length];
      if (refunds.length > 1) progress(`${finished} of ${refunds.length} done…`);
      try {
        const closed = await session.write(`refunds/${refund.id}/${verb}`, body);
        if (closed.wasDone) news.push(alreadyClosed(closed, unanswered.has(refund)));
        else done.push(refund);
      } catch (failure) {
        if (!["refund_closed", "refund_sent", "cannot_send"].includes(failure.code)) {
          if (!failure.refused) unanswered.add(refund);
          if (finished) failure.message += ` ${finished} of ${refunds.length} are done, and another try goes on from there.`;
          throw failure;
        }
        const closedAs = { keep: "settled", settle: "kept", send: "closed" }[verb];
        const isClosed = failure.code === "refund_closed";
        isAllOld &&= isClosed;
        news.push(isClosed ? `${nameOf(refund)} was already ${closedAs} by someone else, and stays so.` : `${nameOf(refund)}: ${failure.message}`);
      }
      left.shift();
    }
    const summary = done.length > 0 && `${pastTense} ${nameAll(done)}.`;
    if (!news.length) return summary;
    const title = isAllOld ? (done.length ? "Some were already done" : "This was already done") : "Not all could be done";
    return { title, lines: [summary, ...news].filter(Boolean) };
  };
}

function alreadyClosed(refund, mayBeOurs) {
  if (refund.status === "due") return `${nameOf(refund)} was already sent on ${whenExactly(refund.sent_at)}, and goes only once.`;
  const reference = refund.reference ? `, with the reference ${refund.reference}` : "";
  const fact = `${nameOf(refund)} was already ${refund.status} on ${whenExactly(refund.settled_at ?? refund.kept_at)}${reference}.`;
  if (mayBeOurs) return `${fact} That may have been your own try, whose answer was lost.`;
  return refund.status === "settled" ? `${fact} Check that the buyer is not paid twice.` : fact;
}
