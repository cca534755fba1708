// One of the API's lists, a page at a time. The address holds the page's cursor.

import { addressWith } from "./address.js";
import { exactNumbers } from "./api.js";
import { h } from "./dom.js";
import { empty, table } from "./parts.js";

const PAGE_SIZE = 100;
const DOWNLOAD_PATIENCE_SECONDS = 60;
const cursorBefore = new Map(); // a cursor leads only forward

export const loadPage = (session, path, { after }, query, options) =>
  session.call(path, { query: { ...query, after, limit: PAGE_SIZE }, ...options });

export async function loadAll(session, path, query) {
  const rows = [];
  let after;
  do {
    const page = await session.call(path, { query: { ...query, after, limit: 1000 }, reviver: exactNumbers, patience: DOWNLOAD_PATIENCE_SECONDS });
    rows.push(...page.data);
    after = page.next_cursor;
  } while (after);
  return rows;
}

export function pagedTable(columns, { data, next_cursor }, { after }, ifEmpty) {
  if (next_cursor) cursorBefore.set(next_cursor, after);
  const link = (name, cursor) => h("a.button", { href: addressWith({ after: cursor }), "data-key": name }, name);
  const back = after && (cursorBefore.has(after) ? link("Previous", cursorBefore.get(after)) : link("First page"));
  return [
    data.length ? h("div.paged", table(columns, data)) : empty(after ? "Nothing is left on this page." : ifEmpty),
    Boolean(back || next_cursor) && h("nav.paging", { "aria-label": "Pages" }, back, next_cursor && link("Next", next_cursor)),
  ];
}
