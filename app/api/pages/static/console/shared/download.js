// Saving a list as CSV, for a spreadsheet: amounts are decimals, and times are as on the screen.

import { h } from "./dom.js";
import { ZONE, fieldTime } from "./format.js";
import { toDecimal } from "./money.js";
import { loadAll } from "./pager.js";
import { toast } from "./toast.js";

const FORMULA = /^\s*[=+\-@]|^[\t\r]|^(0\d+|\d{12,}|\d+[Ee]\d+)$/; // or a number that would be respelled
const AMOUNT = /^amount|^(received|refunded|net)$/;
const TIME = /_(at|since)$|^(timestamp|until)$/;
const running = new Set();

/** For all of one of the API's lists. `flatten` makes a row of each item. */
export const listDownload = (session, path, query, columns, { name = path, flatten = (row) => row } = {}) =>
  downloadButton(`${name}.csv`, columns, async () => (await loadAll(session, path, query)).map(flatten));

export function downloadButton(name, columns, getRows, zone = ZONE) {
  const onclick = async () => {
    if (running.has(name)) return;
    running.add(name);
    toast(`Preparing ${name}…`);
    try {
      const href = URL.createObjectURL(csvFile(columns, await getRows(), zone));
      h("a", { href, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
      toast(`Downloaded ${name}.`);
    } catch ({ message }) {
      toast(`Nothing was downloaded. ${message}`, { failed: true });
    } finally {
      running.delete(name);
    }
  };
  return h("button", { onclick, "data-key": "download" }, "Download CSV");
}

function csvFile(columns, rows, zone) {
  const heads = [...columns.map((name) => (AMOUNT.test(name) ? `${name}_decimal` : name)), "timezone"];
  const lines = [heads, ...rows.map((row) => [...columns.map((name) => cell(row, name)), zone])];
  return new Blob(["\ufeff", ...lines.map((line) => `${line.join(",")}\r\n`)], { type: "text/csv" });
}

function cell(row, name) {
  const value = row[name];
  if (value == null) return "";
  if (AMOUNT.test(name)) return toDecimal(value, row.currency);
  if (TIME.test(name)) return fieldTime(value).replace("T", " ");
  if (typeof value !== "string" && typeof value !== "object") return value;
  const text = typeof value === "string" ? value : JSON.stringify(value);
  return `"${FORMULA.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
}
