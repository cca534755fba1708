// Each receiver's state, and the webhooks that it has not accepted.

import { act } from "./dashboard-ask.js";
import { h } from "./dashboard-dom.js";
import { csvButton } from "./dashboard-download.js";
import { filters, select } from "./dashboard-filters.js";
import { between, count, many, span } from "./dashboard-format.js";
import { loadAll, loadPage, pagedTable } from "./dashboard-pager.js";
import { action, actionsColumn, card, empty, orderLink, pill, table, time } from "./dashboard-parts.js";

const RECEIVERS = { ok: ["good", "Working"], refusing: ["warn", "Refusing some"], down: ["bad", "Down"] };
const DELIVERIES = { sending: ["info", "Queued"], retrying: ["warn", "Retrying"], failed: ["bad", "Failed"] };
const STATUSES = { "": "Any", sending: "Queued", retrying: "Retrying", failed: "Failed" };
const NOT_CONFIGURED = "This receiver is no longer in WEBHOOK_URLS. Put it back there, or move its webhooks to its new address through the API.";
const EXPORTED = ["id", "status", "url", "event_id", "event_type", "order_id", "tries", "last_error", "queued_at", "next_try_at"];

export const webhooks = {
  tab: "webhooks",
  live: true,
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
      csvButton("webhooks.csv", EXPORTED, () => loadAll(session, "deliveries", { status: params.status })),
      action(session, "Resend all", () => resendAll(session), { kind: "primary" }),
    ),
    filters(select("Status", "status", params, STATUSES)),
  ],
  body: (session, params, { page, receivers }) => [
    card("receivers", "Receivers", receivers.length ? table(receiverColumns(session), receivers) : empty("No worker has a receiver in WEBHOOK_URLS.")),
    card("deliveries", "Not yet accepted", pagedTable(deliveryColumns(session), page, params, "No webhook is waiting.")),
  ],
};

const receiverColumns = ({ stats }) => [
  ["Receiver", ({ id, url }) => [h("b.id", url), h("p.hint.id", id)], "long"],
  [
    "State",
    ({ status, down_since }) => [
      pill(...(RECEIVERS[status] ?? ["muted", status])),
      down_since && h("span.hint", ` for ${span(between(down_since, stats.now))}`),
    ],
  ],
  ["Backlog", ({ waiting, failed }) => `${count(waiting)} waiting, ${count(failed)} failed`],
  ["Last error", ({ last_error }) => (last_error ? h("p.bad.id", last_error) : h("p.hint", "No error")), "long"],
];

const deliveryColumns = (session) => [
  ["Event", ({ event_type, queued_at }) => [h("b", event_type), h("p.hint", time(queued_at))], "main"],
  ["Order", ({ order_id }) => order_id && orderLink(order_id)],
  ["Last try", ({ last_error, tries, url }) => [h("p.id", last_error ? `${last_error} on try ${tries}` : "No answer yet"), h("p.hint.id", url)], "long"],
  ["Status", ({ status }) => pill(...(DELIVERIES[status] ?? ["muted", status]))],
  actionsColumn(session, ({ id, event_type, order_id }) => {
    const label = `Resend ${event_type}${order_id ? ` for order ${order_id}` : ""}`;
    return action(session, "Resend", () => act(session, () => resend(session, id)), { label });
  }),
];

const queued = (number) => `${many(number, "webhook")} queued to be sent again.`;

async function resend(session, id) {
  try {
    return queued((await session.write(`deliveries/${id}/replay`)).replayed);
  } catch (failure) {
    if (failure.code === "receiver_not_configured") failure.message = NOT_CONFIGURED;
    throw failure;
  }
}

/** The failed ones come last, or they would be among the retrying and count twice. */
function resendAll(session) {
  const replay = async (status) => (await session.write("deliveries/replay", { status })).replayed;
  act(session, async () => `${queued((await replay("retrying")) + (await replay("failed")))} Any receiver that is down is tried now.`);
}
