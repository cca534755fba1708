// Starting, lengthening and ending a pause, and the banner that every view shows meanwhile.

import { ask, field } from "./ask.js";
import { byId, h, show } from "./dom.js";
import { keepFocus } from "./focus.js";
import { when } from "./format.js";
import { action } from "./parts.js";

const MINUTES = { 15: "15 minutes", 30: "30 minutes", 60: "1 hour", 240: "4 hours", 720: "12 hours" };
const NO_PAUSE = 0; // a version that no pause has

export function showPause(session) {
  const { paused, note } = session.pause;
  show(
    byId("pause"),
    paused && [
      h("p", h("b", pausedUntil(session.pause)), " ", h("span.id", { dir: "auto" }, note)),
      h("div.buttons", action(session, "pause.start", "Make it longer", () => lengthen(session)), action(session, "pause.end", "Resume", () => resume(session))),
    ],
  );
  keepFocus();
}

export const pauseButton = (session) => !session.pause.paused && action(session, "pause.start", "Pause timeouts", () => start(session));

const pausedUntil = ({ expires_at }) => `Timeouts are paused until ${when(expires_at)}.`;

const lengthFields = (label, lengths, note) => [
  field(label, "minutes", { tag: "select" }, Object.entries(lengths).map(([value, text]) => h("option", { value }, text))),
  field("Note (optional)", "note", { maxlength: 500, value: note }),
];

function start(session) {
  ask(session, {
    title: "Pause every timeout?",
    text: "No order will time out, and late payments will count as in time. Unpaid orders keep their stock meanwhile.",
    fields: lengthFields("For", { ...MINUTES, 1440: "24 hours" }),
    confirm: "Pause",
    run: ({ minutes, note }) => change(session, "pause", { expires_in: minutes * 60, note: note || null, version: NO_PAUSE }),
  });
}

function lengthen(session) {
  const { expires_at, version, note } = session.pause;
  const later = (minutes) => new Date(Date.parse(expires_at) + minutes * 60_000);
  ask(session, {
    title: "Make the pause longer?",
    text: `${pausedUntil(session.pause)} No order times out in between.`,
    fields: lengthFields("By", MINUTES, note),
    confirm: "Lengthen the pause",
    run: ({ minutes, note }) => change(session, "pause", { expires_at: later(minutes), note: note || null, version }),
  });
}

function resume(session) {
  const { version } = session.pause;
  ask(session, {
    title: "Resume timeouts?",
    text: "Every unpaid order that is past its deadline will then time out, unless it is held for an answer or a payment. That can't be undone.",
    confirm: "Resume timeouts",
    run: () => change(session, `pause?version=${version}`, undefined, "DELETE"),
  });
}

/** The version keeps a form that was left open from undoing a colleague's newer pause. */
async function change(session, ...request) {
  try {
    session.pause = await session.write(...request);
    return session.pause.paused ? pausedUntil(session.pause) : "Timeouts have resumed.";
  } catch (failure) {
    if (failure.code !== "version_conflict") throw failure;
    const pause = (session.pause = await session.call("pause"));
    const now = pause.paused ? `${pausedUntil(pause)} ${pause.note ?? ""}` : "Timeouts are not paused.";
    return { title: "The pause has changed", lines: ["It was set or ended after you opened this form, so this try changed nothing.", now] };
  }
}
