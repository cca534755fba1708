// The console's entry: signing in and out, and the controls that every view shares.

import { Session } from "./session.js";
import { addressOf } from "./shared/address.js";
import { call } from "./shared/api.js";
import { byId, h, show } from "./shared/dom.js";
import { showTitle } from "./shared/navigation.js";
import { toast } from "./shared/toast.js";
import { showWaiting } from "./shared/verdict.js";

const WRONG_KEY = "orderclock doesn't know this key. It may have been revoked.";
const ENDED = "You were signed out: the time was up, or your key is no longer accepted.";
const NO_COOKIE = "This browser did not keep the cookie that signs you in. Allow cookies for this site.";
let session = null;

function enter(caller) {
  clear();
  session = new Session(caller, () => leave(ENDED));
  show(byId("caller"), h("span.unseen", "Signed in as "), h("b", caller.name), ` · ${caller.role}`);
  byId("key").value = "";
  byId("gate").hidden = true;
  byId("board").hidden = false;
  showWaiting();
  session.refresh();
}

function clear() {
  session?.end();
  session = null;
  byId("ask").close();
  for (const part of document.querySelectorAll("[data-live]")) part.replaceChildren();
  byId("search").reset();
}

function leave(reason = "") {
  clear();
  showTitle("Sign in");
  byId("board").hidden = true;
  byId("gate").hidden = false;
  show(byId("refusal"), reason);
  byId("key").focus();
}

async function signIn(key) {
  // fetch refuses other characters in a header, with the error of an outage.
  if (!/^[ -~]+$/.test(key)) return show(byId("refusal"), WRONG_KEY);
  show(byId("refusal"));
  try {
    await call("session", { method: "POST", key });
    await followCookie(NO_COOKIE);
    if (session) byId("content").focus({ preventScroll: true });
  } catch ({ status, message }) {
    show(byId("refusal"), status === 401 ? WRONG_KEY : message);
  }
}

async function signOut() {
  try {
    await call("session", { method: "DELETE" });
    leave();
  } catch ({ message }) {
    toast(`You are still signed in. ${message}`, { failed: true });
  }
}

/** All tabs share the cookie, so another of them may have signed someone in or out. */
async function followCookie(ifNobody) {
  const { caller } = await call("session");
  if (!caller) leave(ifNobody);
  else if (JSON.stringify(caller) !== JSON.stringify(session?.caller)) enter(caller);
  else session.poll(); // browsers slow a hidden tab's timers down
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(byId("key").value.trim());
});
byId("sign-out").addEventListener("click", signOut);
byId("skip").addEventListener("click", () => byId("content").focus());
byId("search").addEventListener("submit", (event) => {
  event.preventDefault();
  const q = byId("wanted").value.trim();
  if (!q) return;
  const address = addressOf("search", { q });
  if (address === location.hash) session.refresh(); // the payment may have arrived since
  else location.hash = address;
});
addEventListener("hashchange", () => session?.followAddress());
addEventListener("focus", () => session && followCookie(ENDED).catch(() => session?.poll()));

followCookie().catch(({ message }) => leave(message));
try {
  localStorage.removeItem(`orderclock key for ${location.pathname}`); // where 0.2.0 left a key
} catch {
  // Storage is blocked, so it holds none.
}
