// Selecting refunds. A tick lasts across pages and views, until its refund is closed.

import { h } from "../shared/dom.js";
import { totalOf } from "../shared/money.js";
import { action } from "../shared/parts.js";
import { keep, nameOf, send, settle } from "./actions.js";

function checkbox(session, refunds, label) {
  const onchange = ({ checked }) => {
    for (const refund of refunds) checked ? tick(session, refund) : session.ticked.delete(refund.id);
    session.redraw();
  };
  const checked = refunds.length > 0 && refunds.every(({ id }) => session.ticked.has(id));
  return h("input", { type: "checkbox", "aria-label": label, checked, onchange });
}

const tick = (session, refund) => session.ticked.set(refund.id, { ...refund, page: location.hash });

export const tickColumn = (session) => [
  h("span.unseen", "Selected"),
  (refund) => refund.status === "due" && checkbox(session, [refund], `Select ${nameOf(refund)}`),
  "ticks",
];

export function bulkBar(session, due) {
  const { ticked } = session;
  for (const refund of due) if (ticked.has(refund.id)) tick(session, refund);
  const isHere = ({ id }) => due.some((refund) => refund.id === id);
  // One that has left the page on which it was seen has been closed by someone else.
  for (const refund of ticked.values()) if (refund.page === location.hash && !isHere(refund)) ticked.delete(refund.id);
  const chosen = [...ticked.values()].sort((a, b) => a.created_at.localeCompare(b.created_at));
  const elsewhere = chosen.filter((refund) => !isHere(refund)).length;
  const clear = () => {
    ticked.clear();
    session.redraw();
  };
  return h(
    "div.toolbar.bulk",
    h("label.tick", checkbox(session, due), "Select all on this page"),
    chosen.length > 0 &&
      h(
        "div.buttons",
        h("span", `${chosen.length} selected${elsewhere ? `, ${elsewhere} on other pages` : ""}: `, h("b", totalOf(chosen))),
        action(session, "refund.send", "Send selected", () => send(session, chosen)),
        action(session, "refund.settle", "Settle selected", () => settle(session, chosen), { kind: "primary" }),
        action(session, "refund.keep", "Keep selected", () => keep(session, chosen)),
        h("button.quiet", { onclick: clear }, "Clear"),
      ),
  );
}
