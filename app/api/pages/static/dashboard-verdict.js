// The first thing on the page: all is well, what is wrong, or that we can't tell.

import { addressOf } from "./dashboard-address.js";
import { byId, h, show } from "./dashboard-dom.js";
import { many, secondOf, span } from "./dashboard-format.js";
import { showHeadline } from "./dashboard-navigation.js";

const MARKS = { calm: "✓", warning: "!", critical: "!", lost: "?", waiting: "…" };
const OVERDUE = ["#orders?overdue=true", "See the overdue orders"];
const held = (held_by) => [addressOf("held", { held_by }), "See the held orders"];
const REFUNDS = ["#refunds", "See the refunds"];
const WEBHOOKS = ["#webhooks", "See the webhooks"];
// Where the rows behind a warning are.
const ROWS = {
  no_workers: OVERDUE,
  orders_overdue: OVERDUE,
  orders_held: held(),
  confirm_failing: held("confirm_hook"),
  provider_failing: held("attempts"),
  paused: held(),
  orders_failing: ["#failing", "See the failing orders"],
  cancelled_unverified: ["#orders?flagged=true", "See the flagged orders"],
  payments_unmatched: ["#unmatched", "See the payments"],
  refunds_ageing: REFUNDS,
  refunds_failed: REFUNDS,
  refunds_stuck: REFUNDS,
  refunds_due: REFUNDS,
  receiver_down: WEBHOOKS,
  webhooks_failed: WEBHOOKS,
  webhooks_stuck: WEBHOOKS,
};
let announced;

export function showWaiting() {
  showVerdict("waiting", "Asking orderclock…", []);
}

export function showStanding(stats, pause) {
  const warnings = needingAPerson(stats, pause);
  const asOf = h("p.as-of", `Live · ${secondOf(stats.now)}`);
  if (!warnings.length) {
    const text = `No order is overdue, with ${many(stats.workers_live, "worker")} on watch. Nobody is owed money.`;
    return showVerdict("calm", "All clear", [h("p", text), asOf]);
  }
  const tone = warnings[0].severity;
  const headline = tone === "critical" ? "Act now" : "Worth a look";
  showVerdict(tone, headline, [h("ul", warnings.map(item)), asOf], warnings.map((each) => each.code));
}

/** A fresh refund wakes nobody, so the API has no warning for it. It still waits for a person. */
function needingAPerson({ warnings, refunds_due }, pause) {
  const own = (code, message) => ({ code, severity: "warning", message });
  const isOwed = refunds_due > 0 && !warnings.some(({ code }) => code === "refunds_ageing");
  return [
    ...warnings.filter(({ code }) => code !== "paused"), // it lags behind the button, and has a banner
    pause.paused && own("paused", "Timeouts are paused, so unpaid orders keep their stock."),
    isOwed && own("refunds_due", `${many(refunds_due, "refund")} to pay back.`),
  ].filter(Boolean);
}

function item({ code, message }) {
  const [href, name] = ROWS[code] ?? [];
  const text = href ? message.replace(/\. [^.]*`GET \/v1\/[^.]*\.$/, ".") : message; // the link replaces the request
  return h("li", { "data-key": code }, h("span", withCode(text)), " ", href && h("a", { href }, name));
}

export function showSilence(failure, lastHeard) {
  const age = lastHeard
    ? `The figures below are from ${secondOf(lastHeard)}, ${span(Date.now() - lastHeard)} ago.`
    : "";
  showVerdict("lost", "orderclock is not answering", [
    h("ul", h("li", failure.message), h("li", `Orders may not be ending. ${age}`)),
    h("p.as-of", "Trying again…"),
  ]);
}

const withCode = (text) => text.split("`").map((part, at) => (at % 2 ? h("code", part) : part));

function showVerdict(tone, headline, body, codes = []) {
  byId("board").dataset.tone = tone;
  showHeadline(headline);
  const mark = h("span.mark", { "aria-hidden": true }, MARKS[tone]);
  show(byId("verdict"), mark, h("h2", headline), body);
  // The ages in a warning change at every refresh. A screen reader is told only of what is new.
  const news = [tone, ...codes].join();
  if (news !== announced) {
    const details = [...byId("verdict").querySelectorAll("li")].map((item) => item.firstChild.textContent);
    show(byId("announcement"), [`${headline}.`, ...details].join(" "));
  }
  announced = news;
}
