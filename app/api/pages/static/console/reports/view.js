// Reports over a range of days: how long buyers take, each day's orders, and the money that moved.

import { addressWith } from "../shared/address.js";
import { exactNumbers } from "../shared/api.js";
import { h } from "../shared/dom.js";
import { downloadButton } from "../shared/download.js";
import { days, filters, select } from "../shared/filters.js";
import { ZONE, count } from "../shared/format.js";
import { sum, whole } from "../shared/money.js";
import { card, choices, empty } from "../shared/parts.js";
import { moneyCard } from "./money.js";
import { timeToPay } from "./time-to-pay.js";

const PATIENCE_SECONDS = 120;
const ZONES = [...new Set(["UTC", ZONE, ...Intl.supportedValuesOf("timeZone")])];
const COUNTS = { created: "Created", paid: "Paid", timed_out: "Timed out", cancelled: "Cancelled" };
const AMOUNTS = { amount_kept: "Kept", amount_refund_due: "Refund due", amount_refunded: "Refunded" };
const FIELDS = Object.keys({ ...COUNTS, ...AMOUNTS });

export const reports = {
  tab: "reports",
  title: () => "Reports",
  async load(session, params) {
    const options = { query: range(session, params), reviver: exactNumbers, patience: PATIENCE_SECONDS };
    const read = (name) => session.call(`reports/${name}`, options);
    const [daily, foreign, paying, moved] = await Promise.all(["daily", "wrong-currency", "time-to-pay", "money"].map(read));
    return { rows: addedUp([...daily.data, ...foreign.data]), paying, moved: moved.data };
  },
  head(session, params) {
    const chosen = range(session, params);
    const preset = ([name, { from, to }]) => [name, addressWith({ ...chosen, from, to }), from === chosen.from && to === chosen.to];
    const zones = Object.fromEntries([...ZONES, chosen.timezone].map((zone) => [zone, zone]));
    return [
      choices("Ranges", Object.entries(presets(session, chosen.timezone)).map(preset)),
      filters(days(chosen), select("Time zone", "timezone", chosen, zones)),
    ];
  },
  body(session, params, { rows, paying, moved }) {
    const money = moved.length > 0 && moneyCard(range(session, params), moved);
    if (!rows.length) return [h("div.card", empty("No order was created on these days.")), money];
    const { from, to, timezone } = range(session, params);
    const hint = "By the day that each order was created, as it stands now. Money counts in the currency that it was paid in.";
    const download = downloadButton(`daily-${from}-to-${to}.csv`, ["date", "currency", ...FIELDS], async () => rows, timezone);
    return [
      card("time-to-pay", "Time to pay", timeToPay(paying)),
      card("daily", "Each day", h("div.toolbar", h("p.hint", hint), download), dailyTable(rows)),
      money,
    ];
  },
};

function range(session, { from, to, timezone = ZONE }) {
  const usual = presets(session, timezone)["30 days"];
  return { from: from || usual.from, to: to || usual.to, timezone };
}

function presets({ stats }, zone) {
  const [year, month, day] = today(stats.now, zone).split("-").map(Number);
  const date = (months, dayOfMonth) => new Date(Date.UTC(year, month - 1 + months, dayOfMonth)).toJSON().slice(0, 10);
  return {
    "30 days": { from: date(0, day - 29), to: date(0, day) },
    "This month": { from: date(0, 1), to: date(1, 0) },
    "Last month": { from: date(-1, 1), to: date(0, 0) },
  };
}

function today(now, timeZone) {
  try {
    return new Date(now).toLocaleDateString("sv", { timeZone }); // Swedish dates are ISO dates
  } catch {
    return now.slice(0, 10); // the API says what is wrong with the zone
  }
}

/** One row for each day and currency, in that order. */
function addedUp(rows) {
  const groups = Map.groupBy(rows, ({ date, currency }) => `${date} ${currency}`);
  return [...groups.keys()].sort().map((key) => {
    const group = groups.get(key);
    const add = (name) => [name, group.reduce((total, row) => total + whole(row[name] ?? 0), 0n)];
    return { ...group[0], ...Object.fromEntries(FIELDS.map(add)) };
  });
}

function dailyTable(rows) {
  const line = (row) =>
    h(
      "tr",
      h("th", { scope: "row" }, row.date),
      h("td.text", row.currency),
      Object.keys(COUNTS).map((name) => h("td", count(row[name]))),
      Object.keys(AMOUNTS).map((name) => h("td", sum(row[name], row.currency))),
    );
  const totals = addedUp(rows.map((row) => ({ ...row, date: "Total" })));
  const heads = Object.values({ ...COUNTS, ...AMOUNTS }).map((name) => h("th", { scope: "col" }, name));
  const head = h("thead", h("tr", h("th", { scope: "col" }, "Day"), h("th.text", { scope: "col" }, "Currency"), heads));
  const table = h("table.figures", head, h("tbody.total", totals.map(line)), h("tbody", rows.toSorted((a, b) => b.date.localeCompare(a.date)).map(line)));
  return h("div.slides", { tabindex: 0, role: "group", "aria-label": "Each day's figures" }, table);
}
