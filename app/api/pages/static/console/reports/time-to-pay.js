// How many buyers had paid after how long, and what another hold would have won or lost.

import { h, svg } from "../shared/dom.js";
import { count, duration, many } from "../shared/format.js";
import { empty } from "../shared/parts.js";

const TOP = 26;
const BASE = 226;
const HEIGHT = 248;
const OTHER_HOLDS = [1 / 3, 2 / 3, 1, 4 / 3, 2, 4]; // as multiples of the present one

export function timeToPay(report) {
  const { paid, late, hold_seconds: hold } = report;
  if (!paid && !late) return empty("Nobody paid for an order of these days.");
  const steps = addedUp(report.data);
  const usual = `Half had paid after ${duration(report.p50_seconds)}, 90% after ${duration(report.p90_seconds)} and 99% after ${duration(report.p99_seconds)}.`;
  return [
    h("p.hint", `The share of paying buyers who had paid, by the time since their order. ${usual}`),
    h(
      "div.plot-and-table",
      h(
        "div",
        h("ul.legend", h("li.paid", h("b", count(paid)), " paid in time"), h("li.late", h("b", count(late)), " paid too late")),
        h("div.plot", plot(steps, paid + late, hold)),
      ),
      hold ? otherHolds(steps, paid + late, hold) : null,
    ),
  ];
}

/** Each step with its start, and with everyone who had paid by its end. */
function addedUp(steps) {
  let [end, paid, late] = [0, 0, 0];
  return steps.map((step) => ({ start: end, end: (end = step.up_to_seconds), paid: (paid += step.paid), late: (late += step.late) }));
}

const percent = (share) => share.toLocaleString("en", { style: "percent", maximumFractionDigits: 1 });

/** The hold is in the middle. Across, all is in percent, so that text keeps its size at any width. */
function plot(steps, buyers, hold) {
  const width = hold ? 2 * hold : steps.at(-1).end;
  const across = (seconds) => `${(100 * seconds) / width}%`;
  const up = (number) => (number / buyers) * (BASE - TOP);
  const column = ({ start, end, paid, late }, at) => {
    const place = { x: across(start), width: across((at === steps.length - 1 ? width : Math.min(end, width)) - start) };
    return svg(
      "g",
      svg("title", `Within ${duration(end)}: ${many(paid + late, "buyer")}, ${percent((paid + late) / buyers)}`),
      svg("rect.paid", { ...place, y: BASE - up(paid), height: up(paid) }),
      svg("rect.late", { ...place, y: BASE - up(paid + late), height: up(late) }),
    );
  };
  const gridLine = (share) => {
    const y = BASE - up(share * buyers);
    return [svg("line", { x1: 0, x2: "100%", y1: y, y2: y }), svg("text", { x: -6, y: y + 4, "text-anchor": "end" }, percent(share))];
  };
  const tick = (share, anchor) => svg("text", { x: across(share * width), y: HEIGHT - 4, "text-anchor": anchor }, duration(share * width));
  return svg(
    "svg.chart.steps",
    { height: HEIGHT, role: "img", "aria-label": "The share of buyers who had paid, over time. The table gives its figures." },
    [0, 0.25, 0.5, 0.75, 1].map(gridLine),
    steps.filter(({ start }) => start < width).map(column),
    [tick(0, "start"), tick(0.5, "middle"), tick(1, "end")],
    hold ? svg("line.hold", { x1: "50%", x2: "50%", y1: TOP - 8, y2: BASE }) : null,
    hold ? svg("text.hold", { x: "50%", y: TOP - 13, "text-anchor": "middle" }, `Hold: ${duration(hold)}`) : null,
  );
}

/** Only the ends of steps are offered, because only there is the count exact. */
function otherHolds(steps, buyers, hold) {
  const nearest = (seconds) => steps.reduce((best, step) => (Math.abs(step.end - seconds) < Math.abs(best.end - seconds) ? step : best));
  const within = ({ paid, late }) => paid + late;
  const row = (step) => {
    const gain = within(step) - within(nearest(hold));
    const effect = gain ? `${gain > 0 ? "wins" : "loses"} ${many(Math.abs(gain), "order")}` : "no change";
    const cell = step.end === hold ? h("td", h("b", "your hold")) : h(`td.${gain > 0 ? "good" : gain ? "bad" : "hint"}`, effect);
    return h("tr", h("th", { scope: "row" }, duration(step.end)), h("td", percent(within(step) / buyers)), cell);
  };
  const rows = [...new Set(OTHER_HOLDS.map((times) => nearest(times * hold)))].map(row);
  const heads = ["Hold", "Paid by then", "Effect"].map((name) => h("th", { scope: "col" }, name));
  return h(
    "div",
    h("table.figures", h("thead", h("tr", heads)), h("tbody", rows)),
    h("p.hint.foot", "A longer hold may win more than this, because buyers who gave up at the deadline are not counted."),
  );
}
