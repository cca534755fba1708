// The first thing on the page: all is well, what is wrong, or that we can't tell.

import { addressOf } from "./address.js";
import { byId, h, show } from "./dom.js";
import { many, secondOf, span } from "./format.js";
import { showHeadline } from "./navigation.js";
import { holdOf } from "./words.js";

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
  webhooks_refused: WEBHOOKS,
};
// In place of the API's own, which name its routes and fields.
const REMEDIES = {
  orders_held: "They keep their stock until there is an answer. Mend the cause, or check that they are unpaid and release them.",
  orders_failing: "",
  webhooks_stuck: "",
  payments_unmatched: "Assign or dismiss each.",
  cancelled_unverified: "Check whether their buyers paid.",
};
let announced;

export function showWaiting() {
  showVerdict("waiting", "Asking orderclock…", []);
}

export function showStanding(stats, pause) {
  const warnings = needingAPerson(stats, pause);
  const asOf = h("p.as-of", `Live · ${secondOf(stats.now)}`);
  if (!warnings.length) {
    const held = Object.values(stats.orders_held).reduce((total, number) => total + number, 0);
    const orders = held ? `Nobody needs to act on the ${many(held, "held order")} yet` : "No order is overdue";
    const text = `${orders}, with ${many(stats.workers_live, "worker")} on watch. Nobody is owed money.`;
    return showVerdict("calm", "All clear", [h("p", text), asOf]);
  }
  const tone = warnings[0].severity;
  const headline = tone === "critical" ? "Act now" : "Worth a look";
  showVerdict(tone, headline, [h("ul", warnings.map(item)), asOf], warnings.map((each) => each.code));
}

/** A fresh refund or a refused webhook wakes nobody, so the API has no warning yet. Neither is "all clear". */
function needingAPerson({ warnings, refunds_due, webhooks_retrying }, pause) {
  const own = (code, message) => ({ code, severity: "warning", message });
  const lacks = (...codes) => !warnings.some(({ code }) => codes.includes(code));
  return [
    ...warnings.filter(({ code }) => code !== "paused"), // it lags behind the button, and has a banner
    pause.paused && own("paused", "Timeouts are paused, so unpaid orders keep their stock."),
    refunds_due > 0 && lacks("refunds_ageing") && own("refunds_due", `${many(refunds_due, "refund")} to pay back.`),
    webhooks_retrying > 0 && lacks("receiver_down", "webhooks_stuck") && own("webhooks_refused", `Your shop has not accepted ${many(webhooks_retrying, "webhook")}.`),
  ].filter(Boolean);
}

function item({ code, message, cause }) {
  const [href, name] = ROWS[code] ?? [];
  const told = code in REMEDIES ? `${cause} ${REMEDIES[code]}`.trim() : message;
  const text = told.replace(/held as `(\w+)`/g, (_, reason) => `held as “${holdOf(reason).name}”`);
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
