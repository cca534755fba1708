// The money that moved on each day, to compare with a provider's own statement.

import { h } from "../shared/dom.js";
import { downloadButton } from "../shared/download.js";
import { sum, whole } from "../shared/money.js";
import { card } from "../shared/parts.js";

const AMOUNTS = { received: "Received", refunded: "Refunded", net: "Net" };
const HINT = "By the day that the money moved, and before fees. Unmatched money counts. A refund that failed counts back on that day.";

export function moneyCard({ from, to, timezone }, rows) {
  const download = downloadButton(`money-${from}-to-${to}.csv`, ["date", "provider", "currency", ...Object.keys(AMOUNTS)], async () => rows, timezone);
  const line = (row) =>
    h(
      "tr",
      h("th", { scope: "row" }, row.date),
      h("td.text", row.provider),
      Object.keys(AMOUNTS).map((name) => h("td", sum(row[name], row.currency))),
    );
  const heads = Object.values(AMOUNTS).map((name) => h("th", { scope: "col" }, name));
  const head = h("thead", h("tr", h("th", { scope: "col" }, "Day"), h("th.text", { scope: "col" }, "Provider"), heads));
  const days = rows.toSorted((a, b) => b.date.localeCompare(a.date));
  const table = h("table.figures", head, h("tbody.total", totals(rows).map(line)), h("tbody", days.map(line)));
  return card(
    "moved",
    "Money that moved",
    h("div.toolbar", h("p.hint", HINT), download),
    h("div.slides", { tabindex: 0, role: "group", "aria-label": "Each day's money" }, table),
  );
}

function totals(rows) {
  const groups = Map.groupBy(rows, ({ provider, currency }) => `${provider} ${currency}`);
  return [...groups.keys()].sort().map((key) => {
    const group = groups.get(key);
    const add = (name) => [name, group.reduce((total, row) => total + whole(row[name]), 0n)];
    return { ...group[0], date: "Total", ...Object.fromEntries(Object.keys(AMOUNTS).map(add)) };
  });
}
