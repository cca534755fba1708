// Pausing and resuming timeouts, and the banner that every view shows meanwhile.

import { ask, field, noteField } from "./dashboard-ask.js";
import { byId, h, show } from "./dashboard-dom.js";
import { when } from "./dashboard-format.js";
import { action } from "./dashboard-parts.js";

const LENGTHS = { "15m": "15 minutes", "30m": "30 minutes", "1h": "1 hour", "4h": "4 hours", "24h": "24 hours" };

export function showPause(session) {
  const [{ paused, expires_at, note }, banner] = [session.pause, byId("pause")];
  if (!paused && banner.contains(document.activeElement)) byId("content").focus({ preventScroll: true });
  show(
    banner,
    paused && [
      h("p", h("b", `Timeouts are paused until ${when(expires_at)}.`), " ", h("span.id", { dir: "auto" }, note)),
      action(session, "Resume", () => resume(session)),
    ],
  );
}

export const pauseButton = (session) => !session.pause.paused && action(session, "Pause timeouts", () => pause(session));

function pause(session) {
  const options = Object.entries(LENGTHS).map(([value, text]) => h("option", { value }, text));
  ask(session, {
    title: "Pause every timeout?",
    text: "No order will time out, and late payments will count as in time. Unpaid orders keep their stock meanwhile.",
    fields: [field("For", "length", { tag: "select" }, options), noteField()],
    confirm: "Pause",
    async run({ length, note }) {
      session.pause = await session.write("pause", { expires_in: length, note: note || null });
      return "Timeouts are paused.";
    },
  });
}

function resume(session) {
  ask(session, {
    title: "Resume timeouts?",
    text: "Every unpaid order that is past its deadline will then time out, unless it is held for an answer or a payment. That can't be undone.",
    confirm: "Resume timeouts",
    async run() {
      session.pause = await session.write("pause", undefined, "DELETE");
      return "Timeouts have resumed.";
    },
  });
}
