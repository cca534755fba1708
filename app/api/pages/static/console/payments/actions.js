// What a person does with a payment: record, accept or dismiss it, or record its refund.

import { Mistake, ask, field, noteField } from "../shared/ask.js";
import { amountOf, fromDecimal, money, toDecimal } from "../shared/money.js";
import { action } from "../shared/parts.js";
import { assign } from "./assign.js";

const nameOf = (payment) => `${amountOf(payment)} from ${payment.provider} ${payment.reference}`;

/** On an order's page, `order` and its `refunds` say what more can be done. */
export function paymentActions(session, payment, { order, refunds = [] } = {}) {
  const isUnmatched = payment.outcome === "unmatched";
  const isAllDue = refunds.some((each) => each.payment_id === payment.id && each.status === "due" && each.amount === payment.amount && !each.sent_at);
  const button = (needs, name, question) =>
    action(session, needs, name, () => ask(session, question(session, payment, order)), { label: `${name} ${nameOf(payment)}` });
  return [
    order?.status === "pending" && Boolean(payment.mismatch_for || payment.outcome === "partial") && button("payment.accept", "Accept", accept),
    (isUnmatched || isAllDue) && button("payment.assign", "Assign", assign),
    isUnmatched && button("payment.dismiss", "Dismiss", dismiss),
    Boolean(order || isUnmatched) && payment.amount !== 0 && payment.outcome !== "returned" && button("refund.record", "Record refund", recordRefund),
  ];
}

export const recordButton = (session) => action(session, "payment.record", "Record a payment", () => ask(session, recordPayment(session)));

export function readAmount(text, currency) {
  const amount = fromDecimal(text, currency);
  if (!amount) throw new Mistake(`Write an amount above 0 like ${toDecimal(1999, currency)}, with no commas.`);
  return amount;
}

const referenceField = (hint) => field("Reference", "reference", { required: true, maxlength: 255, hint, spellcheck: "false" });

const recordPayment = (session) => ({
  title: "Record a payment",
  text: "This is for money that has arrived and names no order, such as a bank transfer. It stays unmatched until you assign it.",
  fields: [
    field("Amount", "amount", { required: true, inputmode: "decimal" }),
    field("Currency", "currency", { required: true, minlength: 3, maxlength: 3, hint: "Such as EUR." }),
    field("Provider", "provider", { required: true, maxlength: 64, value: "bank", autocapitalize: "off" }),
    referenceField("The bank's id for the transfer. Recording it twice changes nothing."),
    field("Paid at (optional)", "paid_at", { type: "datetime-local", hint: "The money report counts it on this day. By default, now." }),
    noteField(),
  ],
  confirm: "Record the payment",
  async run({ amount, currency, provider, reference, paid_at, note }) {
    const body = { amount: readAmount(amount, currency.toUpperCase()), currency, provider: provider.trim(), reference: reference.trim() };
    const payment = await session.write("payments", { ...body, paid_at: paid_at ? new Date(paid_at) : null, note: note || null });
    return `${nameOf(payment)} is on record.`;
  },
});

const recordRefund = (session, payment) => ({
  title: `Record a refund of ${nameOf(payment)}`,
  text: "This is for money that you have already given back. It settles a due refund first. It moves no money, and can't be undone.",
  fields: [
    field(`Amount in ${payment.currency}`, "amount", { required: true, inputmode: "decimal" }),
    referenceField("The provider's or the bank's id for the refund. Recording it twice changes nothing."),
    noteField(),
  ],
  confirm: "Record the refund",
  async run({ amount, reference, note }) {
    const body = { amount: readAmount(amount, payment.currency), reference: reference.trim(), note: note || null };
    const { wasDone } = await session.write(`payments/${payment.id}/refunds`, body);
    return `A refund of ${money(body.amount, payment.currency)} ${wasDone ? "was already" : "is"} on record.`;
  },
});

const accept = (session, payment, order) => ({
  title: `Accept ${amountOf(payment)} for an order of ${amountOf(order)}?`,
  text: `The ${nameOf(payment)} counts as enough, so order ${order.id} is paid and your shop is told to deliver. This can't be undone.`,
  fields: [noteField()],
  confirm: "Accept the payment",
  async run({ note }) {
    await session.write(`payments/${payment.id}/accept`, { note: note || null });
    return `Order ${order.id} is paid.`;
  },
});

const dismiss = (session, payment) => ({
  title: `Dismiss ${amountOf(payment)}?`,
  text: `This records that the ${nameOf(payment)} is none of yours. No refund is listed for it, and you can't undo this here.`,
  fields: [noteField()],
  confirm: "Dismiss the payment",
  danger: true,
  async run({ note }) {
    const dismissed = await session.write(`payments/${payment.id}/dismiss`, { note: note || null });
    if ((dismissed.note ?? "") === note) return `Dismissed ${nameOf(payment)}.`;
    return { title: "This was already done", lines: [`${nameOf(payment)} was already dismissed, and keeps the note that it had.`] };
  },
});
