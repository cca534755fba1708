// Keeps the server-rendered page up to date. Zero means "checking": only the server ends an order.

import { clockFace } from "./clock-face.js";
import { Watch } from "./watch.js";

const URGENT_SECONDS = 60;
const REMINDERS = [300, 60]; // the only seconds at which a screen reader is told the time

const byId = (id) => document.getElementById(id);
const main = document.querySelector("main");
const { status: first, created_at, locale, wordings } = JSON.parse(byId("facts").textContent);
const path = location.pathname.replace(/\/$/, "");
const watch = new Watch(`${path}/status${location.search}`, first, draw);
const localTime = new Intl.DateTimeFormat(locale, { dateStyle: "medium", timeStyle: "short" });

let secondsShown = 0;
let nextDraw;

function draw() {
  const words = watch.status.free ? wordings.free : wordings.priced;
  const seconds = watch.open ? Math.max(Math.ceil(watch.remaining / 1000), 0) : 0;
  const state = stateOf(watch, seconds);
  const { title } = words.states[state];
  const hint = [words.states[state].hint, watch.status.status === "cancelled" && words.money[fateOf(watch.status)]].filter(Boolean).join(" ");
  const face = clockFace(seconds, words);
  const offline = watch.open && watch.failures > 1; // one lost request is not worth a worry
  const extended = watch.open && state !== "processing" && watch.status.expires_at > byId("deadline").dateTime;
  const shortened = state === "pending" && watch.status.expires_at < byId("deadline").dateTime;
  const repriced = watch.status.total !== byId("amount").textContent;

  if (extended) announce(`${words.extended}. ${face.spoken}`);
  else if (state !== main.dataset.state || hint !== byId("hint").textContent) announce(`${title}. ${hint}`);
  else if (shortened) announce(`${words.shortened}. ${face.spoken}`);
  else if (repriced) announce(`${words.total}: ${watch.status.total}`);
  else if (offline && byId("offline").hidden) announce(words.offline);
  else if (state === "pending" && REMINDERS.some((at) => seconds <= at && at < secondsShown)) announce(face.spoken);
  else if (!offline && byId("announcer").textContent === words.offline) announce("");

  main.dataset.state = state;
  main.classList.toggle("urgent", seconds <= URGENT_SECONDS);
  write(byId("title"), title);
  write(byId("hint"), hint);
  document.title = title;
  byId("offline").hidden = !offline;
  if (extended || shortened || seconds === 0) {
    byId("extended").hidden = !extended;
    byId("shortened").hidden = !shortened;
  }
  secondsShown = seconds;

  clearTimeout(nextDraw);
  drawTerms(words); // also at the end, since a lowered price can be what pays the order
  if (watch.open) drawOpenOrder(face);
  if (seconds > 0) nextDraw = setTimeout(draw, (watch.remaining % 1000) + 5);
}

function drawTerms(words) {
  const { total, description, payment_url, shop_url } = watch.status;
  for (const id of ["left", "extended", "shortened", "pay"]) write(byId(id), words[id]);
  write(byId("deadline-label"), words.deadline);
  write(byId("amount"), total);
  byId("terms").classList.toggle("long", total.length > 15);
  write(byId("description"), description ?? "");
  byId("description").hidden = !description;
  if (payment_url) byId("pay").href = payment_url;
  byId("pay").hidden = !payment_url;
  if (shop_url) byId("back").href = shop_url;
  byId("back").hidden = !shop_url;
  for (const name of ["received", "refunded", "due_back"]) drawSum(name, watch.status[name]);
}

function drawSum(id, text) {
  byId(id).hidden = !text;
  write(byId(id).querySelector("dd"), text ?? "");
}

function drawOpenOrder(face) {
  const { expires_at, still_to_pay } = watch.status;
  for (const [id, text] of Object.entries(face)) write(byId(id), text);
  byId("digits").classList.toggle("long", face.digits.length > 5);

  const hold = Math.max(Date.parse(expires_at) - Date.parse(created_at), 1);
  byId("ring").setAttribute("stroke-dasharray", `${Math.max(watch.remaining, 0) / hold} 2`);
  byId("deadline").dateTime = expires_at;
  write(byId("deadline"), localTime.format(new Date(expires_at)));
  drawSum("due", still_to_pay);
}

function stateOf({ status: { status, cancel_reason, payment_processing, payment_mismatch, paused }, isUnsure }, seconds) {
  if (status !== "pending") return cancel_reason === "timeout" ? "timeout" : status;
  if (payment_mismatch) return "mismatch";
  if (payment_processing) return "processing";
  if (paused) return "paused";
  if (isUnsure) return "unsure";
  return seconds > 0 ? "pending" : "checking";
}

function fateOf({ due_back, refunded, received }) {
  return due_back ? "due" : refunded ? "refunded" : received ? "kept" : "none";
}

function announce(text) {
  write(byId("announcer"), text);
}

// Writing the same text again would drop a selection, and move a screen reader's cursor.
function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

draw();
watch.start();
document.documentElement.dataset.live = ""; // for countdown-fallback.js
byId("still").hidden = true;
