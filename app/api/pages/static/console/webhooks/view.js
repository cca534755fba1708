// Each receiver's state, and the webhooks that it has not accepted.

import { h } from "../shared/dom.js";
import { listDownload } from "../shared/download.js";
import { filters, select } from "../shared/filters.js";
import { between, count, span } from "../shared/format.js";
import { loadPage, pagedTable } from "../shared/pager.js";
import { action, actionsColumn, card, empty, orderLink, pill, table, time } from "../shared/parts.js";
import { discard, move, resend, resendAll } from "./actions.js";

const RECEIVERS = { ok: ["good", "Working"], refusing: ["warn", "Refusing some"], down: ["bad", "Down"] };
const DELIVERIES = { sending: ["info", "Queued"], retrying: ["warn", "Retrying"], failed: ["bad", "Failed"] };
const STATUSES = { "": "Any", sending: "Queued", retrying: "Retrying", failed: "Failed" };
const NOT_CONFIGURED = "No process has this receiver any more, so nothing will send its webhooks.";
const EXPORTED = ["id", "status", "url", "event_id", "event_type", "order_id", "tries", "last_error", "queued_at", "next_try_at"];

export const webhooks = {
  tab: "webhooks",
  isLive: () => true,
  title: () => "Webhooks",
  async load(session, params) {
    const [page, receivers] = await Promise.all([
      loadPage(session, "deliveries", params, { status: params.status }),
      session.call("receivers"),
    ]);
    return { page, receivers: receivers.data };
  },
  head: (session, params) => [
    h(
      "div.buttons",
      listDownload(session, "deliveries", { status: params.status }, EXPORTED, { name: "webhooks" }),
      action(session, "webhook.replay", "Resend all", () => resendAll(session), { kind: "primary" }),
    ),
    filters(select("Status", "status", params, STATUSES)),
  ],
  body: (session, params, { page, receivers }) => [
    card("receivers", "Receivers", receivers.length ? table(receiverColumns(session, receivers), receivers) : empty("No receiver is configured.")),
    card("deliveries", "Not yet accepted", pagedTable(deliveryColumns(session, receivers), page, params, "No webhook is waiting.")),
  ],
};

const receiverColumns = (session, receivers) => [
  ["Receiver", ({ id, url }) => [h("b.id", url), h("p.hint.id", id)], "long"],
  ["State", (receiver) => state(receiver, session.stats.now)],
  ["Backlog", ({ waiting, failed }) => `${count(waiting)} waiting, ${count(failed)} failed`],
  ["Last error", ({ last_error }) => (last_error ? h("p.bad.id", last_error) : h("p.hint", "No error")), "long"],
  actionsColumn((receiver) => {
    const inUse = receivers.filter((each) => each.configured);
    const button = (needs, name, onclick, kind) => action(session, needs, name, onclick, { label: `${name} the webhooks for ${receiver.url}`, kind });
    return !receiver.configured && [
      inUse.length > 0 && button("webhook.replay", "Move", () => move(session, receiver, inUse)),
      button("webhook.discard", "Discard", () => discard(session, receiver), "risky"),
    ];
  }),
];

function state({ configured, status, down_since }, now) {
  if (!configured) return [pill("bad", "Not configured"), h("p.hint", NOT_CONFIGURED)];
  return [pill(...(RECEIVERS[status] ?? ["muted", status])), down_since && h("span.hint", ` for ${span(between(down_since, now))}`)];
}

function deliveryColumns(session, receivers) {
  const isStranded = ({ receiver_id }) => receivers.some(({ id, configured }) => id === receiver_id && !configured);
  const button = ({ id, event_type, order_id }) =>
    action(session, "webhook.replay", "Resend", () => resend(session, id), { label: `Resend ${event_type}${order_id ? ` for order ${order_id}` : ""}` });
  return [
    ["Event", ({ event_type, queued_at }) => [h("b", event_type), h("p.hint", time(queued_at))], "main"],
    ["Order", ({ order_id }) => order_id && orderLink(order_id)],
    ["Last try", ({ last_error, tries, url }) => [h("p.id", last_error ? `${last_error} on try ${tries}` : "No answer yet"), h("p.hint.id", url)], "long"],
    ["Status", (delivery) => (isStranded(delivery) ? pill("bad", "No receiver") : pill(...(DELIVERIES[delivery.status] ?? ["muted", delivery.status])))],
    actionsColumn((delivery) => !isStranded(delivery) && button(delivery)),
  ];
}
