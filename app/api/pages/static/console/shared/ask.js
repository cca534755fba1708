// Carrying out an action: asking first, and saying truthfully how it went.

import { Failure } from "./api.js";
import { byId, h, show } from "./dom.js";
import { keepFocus } from "./focus.js";
import { toast } from "./toast.js";

// The second half of a double tap lands wherever the dialog has put its buttons.
const DEAF_MS = 500;
const [dialog, form, yes, no] = ["ask", "ask-form", "ask-yes", "ask-no"].map(byId);
let current; // the question that is open

/** What was typed can't be sent. */
export class Mistake extends Error {}

/** A labelled control. Its `name` is its key in what `run` is given. */
export function field(label, name, { tag = "input", hint, ...attributes } = {}, ...content) {
  const [id, hintId] = [`field-${name}`, hint && `hint-${name}`];
  const control = h(tag, { id, name, autocomplete: "off", "aria-describedby": hintId, ...attributes }, content);
  return h("div.field", h("label", { for: id }, label), control, hint && h("p.hint", { id: hintId }, hint));
}

export const noteField = () => field("Note (optional)", "note", { maxlength: 500 });

/**
 * Ask, and on a yes call `run(values, {changed, progress})`. It returns a sentence for a toast,
 * `{title, lines}` for news that must be read, or `{next}` for a further question. If it fails, the
 * form stays for another try. Should the person give up then, `leftUndone()` may have a word to say.
 */
export function ask(session, question) {
  if (!dialog.open) pose(session, question);
}

/** Work that is under way keeps its dialog, which will say how it went. */
export function dropQuestion() {
  if (!current?.busy) dialog.close();
}

function pose(session, { title, text, fields = [], confirm, danger, run, leftUndone }) {
  show(byId("ask-title"), title);
  byId("ask-body").replaceChildren(h("p", { id: "ask-text" }, text), ...fields.filter(Boolean));
  show(byId("ask-status"));
  show(yes, confirm);
  show(no, "Go back");
  yes.className = danger ? "danger" : "primary";
  [yes.hidden, yes.disabled, no.disabled] = [false, true, false];
  dialog.classList.add("deaf");
  const question = (current = { session, run, leftUndone, initial: values() });
  if (dialog.open) no.focus();
  else dialog.showModal();
  setTimeout(() => {
    if (current !== question) return;
    yes.disabled = false;
    dialog.classList.remove("deaf");
  }, DEAF_MS);
}

/** For what does no harm, and so needs no question. */
export async function act(session, run) {
  try {
    toast(await run());
  } catch (failure) {
    toast(explain(failure), { failed: true });
  }
  if (!session.ended) session.refresh();
}

const values = () => Object.fromEntries(new FormData(form));

function explain(error) {
  if (error instanceof Mistake) return error.message;
  if (!(error instanceof Failure)) reportError(error);
  return `${error.refused ? "Refused." : "It may not have worked, and is safe to repeat."} ${error.message}`;
}

async function submit(question) {
  const { session, run, initial } = question;
  const isOpen = () => current === question && dialog.open;
  const say = (...content) => isOpen() && show(byId("ask-status"), content);
  const typed = values();
  const changed = (name) => typed[name] !== initial[name];
  question.busy = no.disabled = true;
  say(h("p.hint", "Working…"));
  const [outcome, error] = await run(typed, { changed, progress: (text) => (isOpen() ? say(h("p.hint", text)) : toast(`Still at work: ${text}`)) }).then(
    (outcome) => [outcome],
    (error) => [null, error],
  );
  question.busy = false;
  if (session.ended) return;
  if (isOpen()) no.disabled = false;
  if (outcome?.next) return isOpen() && pose(session, outcome.next);
  if (!isOpen()) toast(error ? explain(error) : (outcome.lines?.join(" ") ?? outcome), { failed: error || outcome.lines });
  else if (error) say(h("p.notice.bad", explain(error)));
  else if (outcome.lines) showNews(outcome);
  else {
    dialog.close();
    toast(outcome);
  }
  session.refresh();
}

function showNews({ title, lines }) {
  show(byId("ask-title"), title);
  byId("ask-body").replaceChildren();
  show(byId("ask-status"), h("div.notice.warn", lines.map((line) => h("p", line))));
  show(no, "Close");
  yes.hidden = yes.disabled = true;
  no.focus();
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (!current.busy) submit(current);
});
// A key that is held down must not answer the question that it opened.
form.addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault());
no.addEventListener("click", () => dialog.close());
dialog.addEventListener("cancel", (event) => current.busy && event.preventDefault());
dialog.addEventListener("close", () => {
  const undone = !dialog.open && !current.busy && current.leftUndone?.();
  if (undone) toast(undone, { failed: true });
  keepFocus(); // the row whose button opened it may be gone
});
addEventListener("beforeunload", (event) => current?.busy && event.preventDefault());
