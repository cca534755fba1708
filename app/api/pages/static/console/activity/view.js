// What people did, newest first.

import { addressWith } from "../shared/address.js";
import { h } from "../shared/dom.js";
import { listDownload } from "../shared/download.js";
import { daysBy, filters, period, text } from "../shared/filters.js";
import { count, when } from "../shared/format.js";
import { sum } from "../shared/money.js";
import { loadPage, pagedTable } from "../shared/pager.js";
import { orderLink, time } from "../shared/parts.js";

const ACTS = {
  "order.create": "Registered an order",
  "order.change": "Changed an order",
  "order.extend": "Extended an order",
  "order.cancel": "Cancelled an order",
  "order.erase": "Erased an order's text",
  "order.release": "Released held orders",
  "order.pay": "Paid an order",
  "attempt.register": "Registered a checkout",
  "attempt.close": "Closed a checkout",
  "reminder.set": "Set a reminder",
  "reminder.drop": "Dropped a reminder",
  "payment.report": "Reported a payment",
  "payment.record": "Recorded a payment",
  "payment.accept": "Accepted a payment",
  "payment.assign": "Assigned a payment",
  "payment.dismiss": "Dismissed a payment",
  "refund.record": "Recorded a refund",
  "refund.settle": "Settled a refund",
  "refund.keep": "Kept a refund's money",
  "refund.send": "Sent a refund",
  "pause.start": "Started or lengthened a pause",
  "pause.end": "Resumed timeouts",
  "webhook.replay": "Sent webhooks again",
  "webhook.discard": "Discarded webhooks",
  "sweep.run": "Ran a sweep",
  "key.create": "Made a key",
  "key.revoke": "Revoked a key",
};
const DATES = { created: "When it was done" };
const FIELDS = ["timestamp", "actor", "action", "order_id", "subject", "amount", "currency", "count", "until"];

const detail = ({ count: number, until, subject }) =>
  [number > 1 && `${count(number)} of them`, until && `until ${when(until)}`, subject].filter(Boolean).join(" · ");

const COLUMNS = [
  ["What", (act) => [h("b", ACTS[act.action] ?? act.action), h("p.hint.id", detail(act))], "main"],
  ["Amount", ({ amount, currency }) => currency && sum(amount, currency), "number"],
  ["Order", ({ order_id }) => order_id && orderLink(order_id)],
  ["Who", ({ actor }) => h("a.id", { href: addressWith({ actor, after: null }) }, actor)],
  ["When", ({ timestamp }) => time(timestamp)],
];

const query = (params) => ({ actor: params.actor?.trim(), ...period(DATES, params), newest_first: true });
const withKey = (act) => ({ ...act, id: `${act.timestamp} ${act.action} ${act.subject}` });

export const activity = {
  tab: "activity",
  title: () => "Activity",
  async load(session, params) {
    const page = await loadPage(session, "activity", params, query(params));
    return { ...page, data: page.data.map(withKey) };
  },
  head: (session, params) => [
    h("div.buttons", h("button", { onclick: () => session.refresh() }, "Refresh"), listDownload(session, "activity", query(params), FIELDS)),
    filters(text("Who", "actor", params), daysBy(DATES, params)),
  ],
  body: (_, params, page) => h("div.card", pagedTable(COLUMNS, page, params, "Nobody has done anything that matches.")),
};
