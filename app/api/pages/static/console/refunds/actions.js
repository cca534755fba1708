// Sending, settling or keeping refunds, one or many.

import { readAmount } from "../payments/actions.js";
import { Mistake, ask, field, noteField } from "../shared/ask.js";
import { many, whenExactly } from "../shared/format.js";
import { amountOf, money, toDecimal, totalOf } from "../shared/money.js";
import { byWhom } from "../shared/words.js";

export const nameOf = (refund) => `${amountOf(refund)} for ${refund.order_id ? `order ${refund.order_id}` : "no order"}`;
const nameAll = (refunds) => (refunds.length === 1 ? nameOf(refunds[0]) : `${totalOf(refunds)} in ${many(refunds.length, "refund")}`);

export function send(session, refunds) {
  ask(session, {
    title: `Send ${totalOf(refunds)} back?`,
    text: `orderclock has the provider pay back ${nameAll(refunds)}. This moves money, and can't be undone.`,
    confirm: "Send the money",
    danger: true,
    ...closer(session, refunds, "send", "Sent"),
  });
}

export function settle(session, refunds) {
  const [{ amount, currency, sent_at }] = refunds;
  const isOne = refunds.length === 1;
  const { run, leftUndone } = closer(session, refunds, "settle", "Settled");
  const hint = "If it was only a part, the rest stays due.";
  ask(session, {
    title: `Have you paid back ${totalOf(refunds)}?`,
    text: `Settling records that you have given back ${nameAll(refunds)}. It moves no money, and can't be undone.`,
    fields: [
      field("Reference (optional)", "reference", { maxlength: 255, hint: isOne ? "The provider's id for the refund." : "It is stored on each of them." }),
      isOne && !sent_at && field(`Amount paid back, in ${currency}`, "amount", { value: toDecimal(amount, currency), inputmode: "decimal", required: true, hint }),
      noteField(),
    ],
    confirm: "Yes, it was paid back",
    leftUndone,
    async run({ amount: typed, ...values }, tools) {
      const part = typed && readAmount(typed, currency);
      return part && part !== amount ? settlePart(session, refunds[0], part, values) : run(values, tools);
    },
  });
}

async function settlePart(session, refund, amount, { reference, note }) {
  if (amount > refund.amount) throw new Mistake(`Only ${amountOf(refund)} is due. Record any more from the order's page, as a refund of its payment.`);
  const closed = await session.write(`refunds/${refund.id}/settle`, { amount, reference: reference.trim() || null, note: note || null });
  session.ticked.delete(refund.id);
  if (closed.wasDone) return { title: "This was already done", lines: [alreadyClosed(closed, refund)] };
  return `Settled ${amountOf(closed)}.${stillDue(closed, refund)}`;
}

const stillDue = (closed, asked) => (closed.amount < asked.amount ? ` The other ${money(asked.amount - closed.amount, asked.currency)} is still due.` : "");

export function keep(session, refunds) {
  ask(session, {
    title: `Keep ${totalOf(refunds)}?`,
    text: `Keeping records that you will not give back ${nameAll(refunds)}, as when you delivered after all. This can't be undone.`,
    fields: [noteField()],
    confirm: "Keep the money",
    danger: true,
    ...closer(session, refunds, "keep", "Kept"),
  });
}

/** Close them one by one. After a failure, the next try goes on from where this one stopped. */
function closer(session, refunds, verb, pastTense) {
  const [left, done, news, unanswered] = [[...refunds], [], [], new Set()];
  let isAllOld = true;
  const summary = () => done.length > 0 && `${pastTense} ${nameAll(done)}.`;

  function leftUndone() {
    if (!left.length || (left.length === refunds.length && !unanswered.size)) return null;
    const doubt = unanswered.has(left[0]) && `It is not known whether ${nameOf(left[0])} was done.`;
    const rest = left.slice(doubt ? 1 : 0);
    return [summary(), ...news, doubt, rest.length > 0 && `Not done, and still selected: ${nameAll(rest)}.`].filter(Boolean).join(" ");
  }

  async function run(values, { progress }) {
    const body = Object.fromEntries(Object.entries(values).map(([name, text]) => [name, text.trim() || null]));
    while (left.length && !session.ended) {
      const [refund, finished] = [left[0], refunds.length - left.length];
      if (refunds.length > 1) progress(`${finished} of ${refunds.length} done…`);
      try {
        const closed = await session.write(`refunds/${refund.id}/${verb}`, body);
        if (closed.wasDone) news.push(alreadyClosed(closed, refund, unanswered.has(refund)));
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
      session.ticked.delete(left.shift().id);
    }
    if (!news.length) return summary();
    const title = isAllOld ? (done.length ? "Some were already done" : "This was already done") : "Not all could be done";
    return { title, lines: [summary(), ...news].filter(Boolean) };
  }

  return { run, leftUndone };
}

function alreadyClosed(refund, asked, mayBeOurs) {
  if (refund.status === "due") return `${nameOf(refund)} was already sent on ${whenExactly(refund.sent_at)}, and goes only once.`;
  const reference = refund.reference ? `, with the reference ${refund.reference}` : "";
  const fact = `${nameOf(refund)} was already ${[refund.status, byWhom(refund.closed_by)].filter(Boolean).join(" ")} on ${whenExactly(refund.settled_at ?? refund.kept_at)}${reference}.${stillDue(refund, asked)}`;
  if (mayBeOurs) return `${fact} That may have been your own try, whose answer was lost.`;
  return refund.status === "settled" ? `${fact} Check that the buyer is not paid twice.` : fact;
}
