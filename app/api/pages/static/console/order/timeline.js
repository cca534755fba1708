// An order's events, attempts and undelivered webhooks, told in order.

import { h } from "../shared/dom.js";
import { between, measure, moment, span, whenExactly } from "../shared/format.js";
import { amountOf } from "../shared/money.js";
import { OUTCOMES, REFUND_REASONS, byWhom, holdOf } from "../shared/words.js";

const nameOf = ({ provider, reference }) => `${provider} ${reference}`;
const wasOwed = ({ reason }) => !["at_provider", "chargeback", "not_captured"].includes(reason);
const isFree = ({ amount }) => amount === 0;
const dueBy = (order) => `To be ${isFree(order) ? "confirmed" : "paid"} by ${whenExactly(order.expires_at)}`;
const joined = (...parts) => parts.filter(Boolean).join(" · ") || null;

// Each is given an event's data and the order before it, and gives a tone, a title and a detail.
const TELLERS = {
  "order.created": ({ order }) => ["plain", "Created", dueBy(order)],
  "order.extended": ({ order }) => ["plain", "Extended", dueBy(order)],
  "order.updated": ({ order }, before = order) => ["plain", "Changed", changes(before, order)],
  "order.erased": () => ["plain", "Text erased", "Its description, metadata, payment URL and notes were emptied"],
  "order.reminder": ({ reminder }) => ["plain", `Reminder ${reminder.name}`, `Due ${moment(reminder.due_at)}`],
  "order.held": ({ order }) => ["warn", "Held", holdOf(order.held_by).name],
  "order.paid": ({ order }) => ["good", isFree(order) ? "Confirmed" : "Paid"],
  "order.cancelled": ({ order }) =>
    order.cancel_reason === "timeout"
      ? ["warn", "Timed out", joined(lateness(order), order.cancel_note)]
      : ["warn", "Cancelled on request", order.cancel_note],
  "payment.recorded": ({ payment }) => [
    ["paid", "partial"].includes(payment.outcome) ? "good" : "warn",
    `Payment of ${amountOf(payment)}`,
    `${OUTCOMES[payment.outcome] ?? payment.outcome} · ${nameOf(payment)} · made ${moment(payment.paid_at)}`,
  ],
  "refund.due": ({ refund }) => [
    "bad",
    `Refund of ${amountOf(refund)} due`,
    `The buyer ${REFUND_REASONS[refund.reason] ?? refund.reason}`,
  ],
  "refund.sent": ({ refund }) => ["plain", `Refund of ${amountOf(refund)} sent`],
  "refund.failed": ({ refund }) => ["bad", `Refund of ${amountOf(refund)} failed`, refund.failure],
  "refund.settled": ({ refund }) => [
    "good",
    `Refund of ${amountOf(refund)} settled`,
    joined(refund.reference, refund.note),
  ],
  "refund.kept": ({ refund }) => ["good", `${amountOf(refund)} kept, not refunded`, refund.note],
  "attempt.opened": ({ attempt }) => ["plain", "Checkout started", nameOf(attempt)],
  "attempt.processing": ({ attempt }) => ["plain", "Payment on its way", nameOf(attempt)],
  "attempt.failed": ({ attempt }) => ["warn", "Payment failed", nameOf(attempt)],
  "attempt.ended": ({ attempt }) => ["plain", `Checkout ${attempt.status}`, nameOf(attempt)],
};

function changes(before, after) {
  const differs = (field) => JSON.stringify(before[field]) !== JSON.stringify(after[field]);
  return joined(
    differs("amount") && `From ${amountOf(before)} to ${amountOf(after)}`,
    differs("expires_at") && dueBy(after),
    differs("description") && "Description",
    differs("payment_url") && "Payment URL",
    differs("metadata") && "Metadata",
  );
}

function lateness({ expires_at, cancelled_at, attempts_unverified, unconfirmed }) {
  const doubt = attempts_unverified ? ", with a checkout that could not be verified" : "";
  const silence = unconfirmed ? ". Unconfirmed: the shop never said whether it was paid" : "";
  const ms = between(expires_at, cancelled_at);
  return `${ms < 120_000 ? measure(ms).join(" ") : span(ms)} after its deadline${doubt}${silence}`;
}

export function timeline(history) {
  const steps = [...history.events, ...stepsWithNoEvent(history)];
  steps.sort((a, b) => between(b.timestamp, a.timestamp));
  return h("ol.timeline", steps.map((step) => item(step, history)));
}

/** An attempt's start and end have no events, and the events of the rest may have been pruned. */
function stepsWithNoEvent({ order, events, attempts, payments, refunds }) {
  const step = (type, timestamp, data, actor) => ({ type, timestamp, data, actor });
  const about = ({ type, data }) =>
    `${type} ${type.startsWith("order.") ? "" : data[type.split(".")[0]]?.id}`;
  const told = new Set(events.map(about));
  return [
    step("order.created", order.created_at, { order }),
    ...attempts.map((attempt) => step("attempt.opened", attempt.created_at, { attempt })),
    ...attempts.map((attempt) => step("attempt.ended", attempt.closed_at, { attempt })),
    ...payments.map((payment) => step("payment.recorded", payment.recorded_at, { payment })),
    step("order.paid", order.paid_at, { order }),
    step("order.cancelled", order.cancelled_at, { order }),
    ...refunds.filter(wasOwed).map((refund) => step("refund.due", refund.created_at, { refund })),
    ...refunds.map((refund) => step("refund.sent", refund.sent_at, { refund })),
    ...refunds.map((refund) => step("refund.settled", refund.settled_at, { refund }, refund.closed_by)),
    ...refunds.map((refund) => step("refund.kept", refund.kept_at, { refund }, refund.closed_by)),
  ].filter((each) => each.timestamp && !told.has(about(each)));
}

function item({ id, type, timestamp, data, actor }, { events, deliveries }) {
  const before = events.findLast((each) => each.data.order?.version < data.order?.version)?.data.order;
  const [tone, title, detail] = TELLERS[type]?.(data, before) ?? ["plain", type];
  const undelivered = deliveries
    .filter((each) => each.event_id === id)
    .map(({ url, status, last_error }) =>
      h("p.bad", `Webhook to ${url}: ${status}${last_error ? `, ${last_error}` : ""}`),
    );
  return h(
    "li",
    { "data-tone": tone },
    h("b", title),
    actor && type !== "refund.due" && h("span.actor.id", ` ${byWhom(actor)}`),
    h("time.hint", { datetime: timestamp }, moment(timestamp)),
    detail && h("p", detail),
    undelivered,
  );
}
