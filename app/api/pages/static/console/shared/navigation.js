// Where one is, and what waits elsewhere: the tabs, their counts and the window's title.

import { byId, h, show } from "./dom.js";
import { count } from "./format.js";

const PRODUCT = document.title; // with the installation's name, if it has one
let [place, headline] = ["", ""];

export function showPlace(tab, title) {
  byId("board").dataset.tab = tab;
  byId("content").setAttribute("aria-label", title);
  for (const link of byId("tabs").children) link.ariaCurrent = link.dataset.tab === tab ? "page" : null;
  place = title;
  showHeadline(headline);
}

/** It comes first in the title, so that trouble shows on a tab in the background. */
export function showHeadline(text) {
  headline = text;
  showTitle(headline, place);
}

export function showTitle(...parts) {
  document.title = [...parts, PRODUCT].filter(Boolean).join(" · ");
}

export function showBadges(stats) {
  const waiting = { money: stats.refunds_due + stats.payments_unmatched, webhooks: stats.webhooks_waiting + stats.webhooks_failed };
  for (const [tab, number] of Object.entries(waiting)) {
    const figure = number > 999 ? "999+" : count(number);
    show(byId(`${tab}-badge`), number > 0 && h("span.badge", figure, h("span.unseen", " waiting")));
  }
}
