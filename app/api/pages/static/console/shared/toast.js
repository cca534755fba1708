// A short word on how something went.

import { byId, h, show } from "./dom.js";

const SHOWN_MS = 8000;
let timer;

export function toast(text, { failed } = {}) {
  if (byId("board").hidden) return; // signed out meanwhile
  show(byId("toast"), h(failed ? "span.failed" : "span", text));
  clearTimeout(timer);
  timer = setTimeout(() => show(byId("toast")), SHOWN_MS);
}
