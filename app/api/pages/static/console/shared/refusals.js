// The API's refusals, for people. Its own words are for programs, with minor units, fields and routes.

import { whenExactly } from "./format.js";
import { money } from "./money.js";
import { standing } from "./words.js";

const BAD_TIME = "A date is not valid.";
const REFUSALS = {
  unauthorized: "You are not signed in.",
  read_only_key: "Your key can only read.",
  forbidden: ({ detail }) => (detail.includes("would pay") ? detail : "Your role does not allow this."),
  not_found: "There is nothing at this address.",
  order_not_found: "No order has this number. It must match exactly, in case too.",
  payment_not_found: "This payment is not on record.",
  refund_not_found: "This refund is not on record.",
  delivery_not_found: "This webhook is no longer waiting. It may have been accepted since.",
  order_closed: ({ order }) => `The order has ended, as “${standing(order)[1]}”, which is final.`,
  order_pending: "The order has not ended yet.",
  already_paid: "The order is already paid.",
  deadline_passed: "The deadline has passed and nothing holds the order, so it is about to end.",
  payment_conflict: "This payment is already on record in another way. Search for its reference to see how.",
  version_conflict: "Someone has changed this since you opened it.",
  amount_below_received: ({ order }) => `The order has already received ${money(order.amount_kept, order.currency)}. Ask for that much or more.`,
  refund_closed: "The refund is already settled or kept.",
  refund_conflict: "A refund with this reference is already on record for this payment, with another amount.",
  refund_sent: "A refund of this money is already on its way to the buyer.",
  payment_spent: "Nothing is left of this payment: it has gone back, or is owed back.",
  cannot_send: "orderclock has no key for this payment's provider. Pay it back there, and then settle it.",
  receiver_not_configured: "This receiver is no longer configured, so nothing would be sent.",
  body_too_large: "That is too much text.",
  invalid_request: ({ errors }) => [...new Set(errors.map(aboutField))].join(" "),
  internal_error: "orderclock has met a fault, which is in its log.",
  database_unavailable: "The API can't reach its database.",
  overloaded: "The API is at its capacity.",
};

const FIELDS = {
  id: REFUSALS.order_not_found,
  order_id: REFUSALS.order_not_found,
  amount: (message) => (message.includes("more than is left") ? "That is more than is left of this payment." : "That amount is too large."),
  currency: "Write the currency as its three letters, such as EUR.",
  provider: "Write the provider as one word, such as stripe or bank.",
  reference: "Write the reference as one line of at most 255 characters.",
  description: "The description is too long, or has a character that can't be stored.",
  note: "The note is too long, or has a character that can't be stored.",
  payment_url: "The payment URL must be a whole address that starts with https:// or http://.",
  metadata: "The metadata must be one JSON object, of 8 KiB at most.",
  paid_at: BAD_TIME,
  expires_at: aboutDeadline,
  expires_in: aboutDeadline,
  timezone: "That time zone is not known.",
  from: "Choose a first day that is not after the last.",
  to: BAD_TIME,
  after: "This page's address has gone out of date. Go to the first page.",
  since: BAD_TIME,
  until: BAD_TIME,
};

export const inPlainWords = (problem) => said(REFUSALS[problem.code], problem) ?? "orderclock can't do this as things stand. Look again first.";

const said = (words, about) => (typeof words === "function" ? words(about) : words);

const aboutField = ({ field, message }) => said(FIELDS[field.split(".")[0]], message) ?? "A filter or a field has a value that is not allowed.";

function aboutDeadline(message) {
  const [, latest] = /the latest is (\S+)/.exec(message) ?? [];
  if (latest) return `That is longer than an order may be held. The latest deadline is ${whenExactly(latest)}.`;
  return message.includes("24 hours") ? "A pause can end 24 hours from now at the latest." : "That time must lie ahead.";
}
