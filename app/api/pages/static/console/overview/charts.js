// Bar charts by the minute. Across, all is in percent, so that text keeps its size at any width.

import { h, svg } from "../shared/dom.js";
import { count, minuteOf } from "../shared/format.js";

const TOP = 10;
const BASE = 140;
const HEIGHT = 162;
const NAMES = { created: "created", paid: "paid", cancelled: "cancelled", orders: "due unless paid" };

export const trafficChart = (stats) =>
  barChart(stats.orders, [["created"], ["paid", "cancelled"]], "No orders in this time");
export const deadlineChart = (stats) => barChart(stats.deadlines_ahead, [["orders"]], "No deadlines in this time");

/** Each of `stacks` lists the fields that one bar piles up. A second bar stands before the first. */
function barChart(minutes, stacks, ifEmpty) {
  const fields = stacks.flat();
  const total = (field) => sum(minutes.map((minute) => minute[field]));
  const tallest = Math.max(...minutes.flatMap((m) => stacks.map((s) => sum(s.map((f) => m[f])))));
  const ceiling = roundUp(tallest);
  const legend = fields.map((f) => h(`li.${f}`, h("b", count(total(f))), ` ${NAMES[f]}`));
  const label = `Bar chart of ${minutes.length} minutes. Its figures are in the table below.`;
  const chart = svg(
    "svg.chart",
    { height: HEIGHT, role: "img", "aria-label": label },
    [0, 0.5, 1].map((share) => gridLine(share, ceiling)),
    minutes.map((minute, at) => column(minute, at, minutes.length, stacks, ceiling)),
    !tallest && svg("text", { x: "50%", y: 48, "text-anchor": "middle" }, ifEmpty),
  );
  const figures = h("div.scrolls", { tabindex: 0, role: "group", "aria-label": "By minute" }, table(minutes, fields));
  return [h("ul.legend", legend), h("div.plot", chart), h("details", h("summary", "As a table"), figures)];
}

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

/** A round number whose half is whole too. */
function roundUp(number) {
  const power = 10 ** Math.floor(Math.log10(Math.max(number, 1)));
  return [1, 2, 3, 4, 6, 8, 10].map((step) => step * power).find((n) => n >= number && n % 2 === 0);
}

function gridLine(share, ceiling) {
  const y = BASE - share * (BASE - TOP);
  const label = (share * ceiling).toLocaleString("en", { notation: "compact" });
  return [
    svg("line", { x1: 0, x2: "100%", y1: y, y2: y }),
    svg("text", { x: -8, y: y + 4, "text-anchor": "end" }, label),
  ];
}

function column(minute, at, columns, stacks, ceiling) {
  const across = (share) => `${(100 * share) / columns}%`;
  const bars = stacks.map((stack, place) => {
    const width = place ? 0.5 : 0.84;
    let y = BASE;
    return stack.map((field) => {
      // One order among thousands still shows.
      const height = minute[field] && Math.max((minute[field] / ceiling) * (BASE - TOP), 1);
      y -= height;
      const x = across(at + (1 - width) / 2);
      return svg(`rect.${field}`, { x, y, width: across(width), height, rx: 1.5 });
    });
  });
  const time = minuteOf(minute.minute);
  const figures = stacks.flat().map((field) => `${count(minute[field])} ${NAMES[field]}`);
  const labelled = (Date.parse(minute.minute) / 60_000) % (columns > 15 ? 15 : 3) === 0;
  return svg(
    "g",
    svg("title", `${time}: ${figures.join(", ")}`),
    svg("rect.lane", { x: across(at), y: TOP, width: across(1), height: BASE - TOP }),
    bars,
    labelled && svg("text", { x: across(at + 0.5), y: HEIGHT - 4, "text-anchor": "middle" }, time),
  );
}

function table(minutes, fields) {
  const row = (minute) =>
    h("tr", h("th", { scope: "row" }, minuteOf(minute.minute)), fields.map((f) => h("td", count(minute[f]))));
  const heads = ["minute", ...fields.map((f) => NAMES[f])].map((name) => h("th", { scope: "col" }, name));
  return h("table.minutes", h("thead", h("tr", heads)), h("tbody", minutes.map(row)));
}
