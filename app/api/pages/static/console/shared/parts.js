// The pieces that views are made of.

import { addressOfOrder } from "./address.js";
import { h } from "./dom.js";
import { moment, when } from "./format.js";
import { toast } from "./toast.js";

export const orderLink = (id) => h("a.id", { href: addressOfOrder(id) }, id);
export const pill = (tone, text) => h(`span.pill.${tone}`, text);
export const time = (at) => h("time", { datetime: at, title: moment(at) }, when(at));
export const empty = (text) => h("p.empty", text);

export const card = (id, title, ...content) =>
  h("section.card", { id, "data-key": id, "aria-label": title }, h("h2", title), content);

/** A button that changes something. `needs` is the action that the caller's role must allow. */
export const action = (session, needs, name, onclick, { label, kind = "plain" } = {}) =>
  session.may(needs) && h(`button.${kind}`, { "aria-label": label, "data-key": name, onclick }, name);

/** Links of which one is the present place. Each is its name, its address and whether it is that one. */
export const choices = (label, links) =>
  h("nav.choices", { "aria-label": label }, links.map(([name, href, here]) => h("a", { href, "aria-current": here && "page" }, name)));

/** Each column is its heading, a function from a row to its cell, and perhaps a class. */
export function table(columns, rows) {
  const shown = columns.filter(Boolean);
  const heads = shown.map(([name, , kind = "text"]) => h(`th.${kind}`, { scope: "col" }, name));
  const line = (row) =>
    h("tr", { "data-key": row.id ?? row.order_id }, shown.map(([, cell, kind = "text"]) => h(`td.${kind}`, cell(row))));
  return h("table.list", h("thead", h("tr", heads)), h("tbody", rows.map(line)));
}

export const actionsColumn = (buttons) => [h("span.unseen", "Actions"), (row) => h("div.buttons", buttons(row)), "actions"];

/** A payment's provider, and its reference to copy. */
export function reference({ provider, reference }) {
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(reference);
      toast(`Copied ${reference}.`);
    } catch {
      toast("The browser allows no copying on this page. Click the reference to select it.", { failed: true });
    }
  };
  const button = h("button.quiet.small", { "aria-label": `Copy ${reference}`, onclick: copy }, "Copy");
  return [h("div.reference", h("code.id", reference), button), h("p.hint", provider)];
}
