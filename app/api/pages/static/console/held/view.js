// The orders that are held past their deadline, by reason.

import { addressOf } from "../shared/address.js";
import { h } from "../shared/dom.js";
import { listDownload } from "../shared/download.js";
import { filters, select } from "../shared/filters.js";
import { between, many, span } from "../shared/format.js";
import { sum } from "../shared/money.js";
import { loadPage, pagedTable } from "../shared/pager.js";
import { actionsColumn, card, orderLink, pill, table, time } from "../shared/parts.js";
import { HELD_BY, holdOf } from "../shared/words.js";
import { NOT_IN_A_PAUSE, releaseAllButton, releaseButton } from "./release.js";

const REASONS = { "": "Any", ...Object.fromEntries(Object.entries(HELD_BY).map(([code, { name }]) => [code, name])) };
const EXPORTED = ["id", "amount", "currency", "expires_at", "held_by", "held_since", "last_error", "next_try_at"];

// During a pause every order is held by it, so a link to another reason would show none.
const query = ({ pause }, { held_by }) => ({ held_by: !pause.paused && held_by });
const flat = ({ order, ...hold }) => ({ ...order, ...hold });

export const held = {
  tab: "orders",
  isLive: () => true,
  title: () => "Held orders",
  async load(session, params) {
    const page = await loadPage(session, "held-orders", params, query(session, params));
    return { ...page, data: page.data.map(flat) };
  },
  head: (session, params) => [
    listDownload(session, "held-orders", query(session, params), EXPORTED, { flatten: flat }),
    h("p.hint", "These are past their deadline and keep their stock, because they may have been paid. Each ends by itself when its answer comes."),
    !session.pause.paused && filters(select("Reason", "held_by", params, REASONS)),
  ],
  body: (session, params, page) => [
    session.pause.paused ? h("p.notice.warn", NOT_IN_A_PAUSE) : reasons(session, params),
    card("held", "Orders", pagedTable(orderColumns(session), page, params, params.held_by ? "No order is held for this reason." : "No order is held.")),
  ],
};

function reasons(session, { held_by }) {
  const rows = Object.entries(session.stats.orders_held)
    .filter(([id, number]) => number > 0 && (!held_by || id === held_by))
    .map(([id, number]) => ({ id, number, ...holdOf(id) }));
  const columns = [
    ["Reason", ({ id, name, why }) => [h("a", { href: addressOf("held", { held_by: id }) }, name), h("p.hint", why)], "long"],
    ["Held", ({ number }) => h("b.amount", many(number, "order"))],
    actionsColumn(({ id, number }) => releaseAllButton(session, id, number)),
  ];
  return rows.length > 0 && card("reasons", "By reason", table(columns, rows));
}

const orderColumns = (session) => [
  ["Order", ({ id, description }) => [orderLink(id), h("p.hint.clipped", { dir: "auto" }, description)], "main"],
  ["Amount", ({ amount, currency }) => h("b", sum(amount, currency)), "number"],
  ["Reason", ({ held_by }) => pill(holdOf(held_by).tone, holdOf(held_by).name)],
  ["Held since", ({ held_since }) => [time(held_since), h("p.hint", `for ${span(between(held_since, session.stats.now))}`)]],
  ["Last error", ({ last_error }) => (last_error ? h("p.bad.id", last_error) : h("p.hint", "No error")), "long"],
  !session.pause.paused && actionsColumn((order) => releaseButton(session, order, `Release order ${order.id}`)),
];
